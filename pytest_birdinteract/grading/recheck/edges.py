"""Tells whether a difference on an altered copy needs a tie, an empty input or a repeated row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.workspace import Data, SqlFailed, Workspace
from pytest_birdinteract.grading.comparer.difference import RESULT, Difference
from pytest_birdinteract.grading.comparer.effects import Effects, Side, Uses, effects_of
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.grading.comparer.sides import Sides
from pytest_birdinteract.grading.recheck.ties import Ties, unmatched
from pytest_birdinteract.sql.text import SqlText, keys_of
from pytest_birdinteract.sql.tie_breaks import later_sort_keys

Edge = Literal["tie", "empty", "repeats", "unlike"]

_AGGREGATES = frozenset({"count", "sum", "total", "avg", "min", "max"})
_EXTREMES = frozenset({("limit", "1"), ("select", "max"), ("select", "min")})
_RANKINGS = ("rank", "dense_rank")


class Edges:
    """The edges at which a gold and a submission may differ, though they mean the same."""

    def __init__(self, workspace: Workspace, sides: Sides, gold: Ties, submission: Ties) -> None:
        self._workspace = workspace
        self._sides = sides
        self._gold = gold
        self._submission = submission
        self._gold_keys, self._keys = ({*keys_of(each.texts)} for each in (gold, submission))

    def of(self, found: Difference, data: Data, uses: Uses, comparer: Comparer) -> Edge | None:
        """Raises `SqlFailed` only if the time runs out."""
        if found.way == "columns":
            return None
        if self._is_over_no_rows(found, comparer):
            return "empty"
        try:
            with self._workspace.holding(data):
                if found.way != "error" and self._needs_a_tie(found, uses, comparer):
                    return "tie"
        except SqlFailed as error:
            if error.timed_out:
                raise
            return "tie"
        return "repeats" if _repeats_less(found, self._gold.texts) else None

    def _is_over_no_rows(self, found: Difference, comparer: Comparer) -> bool:
        """An aggregate of no rows is NULL, zero, no row or a division by zero, as the SQL happens to be."""
        if found.way != "error" and self._one_finds_no_extreme(found):
            return True
        if _AGGREGATES.isdisjoint(self._gold_keys | self._keys):
            return False
        if found.way == "error":
            return "division by zero" in str(found.submitted.rows)
        for side, result in ((self._gold, found.expected), (self._submission, found.submitted)):
            # As in a difference of two sums, of which one has no rows.
            if result.rows == [(None,)] and keys_of(side.texts).count("select") > 2:
                return True
        gold, ours = _with_zeros(found.expected), _with_zeros(found.submitted)
        return found.way not in ("order", "duplicates") and replace(comparer, ordered=False).same(gold, ours)

    def _one_finds_no_extreme(self, found: Difference) -> bool:
        """If the highest row joins to nothing, a subquery for it gives no row and a join the next one."""
        is_one_empty = not found.expected.rows or not found.submitted.rows
        return is_one_empty and all(_picks_an_extreme(side.texts) for side in (self._gold, self._submission))

    def _needs_a_tie(self, found: Difference, uses: Uses, comparer: Comparer) -> bool:
        gold, submission = self._with_ties_open
        if self._repeats_an_extreme(found) or self._agree_without_tie_rules(found, uses, comparer):
            return True
        both_cut = all(
            s.query.limit is not None and "ties" not in s.query.keywords for s in (gold, submission)
        )
        if both_cut and len(found.expected.rows or ()) != len(found.submitted.rows or ()):
            return False
        if found.way == "duplicates" and (gold.choices or submission.choices):
            return True
        if gold.choices and self._has_ties(gold, found, found.expected, uses, comparer):
            cut = gold.around_the_cut(found, replace(comparer, ordered=False))
            return not (cut and unmatched(comparer, cut[1], found.submitted).extra and found.way != "order")
        # With no ORDER BY at all, the submission leaves more than a tie to chance.
        if "order" in self._keys and (submission.choices or found.way == "order"):
            return self._has_ties(submission, found, found.submitted, uses, comparer)
        return not {"min", "max"}.isdisjoint(self._keys) and self._picks_any_extreme(found, uses, comparer)

    @cached_property
    def _with_ties_open(self) -> tuple[Ties, Ties]:
        """The two without their later sort keys, if they differ in those: `ORDER BY day, id` hides a tie."""
        if _later_keys(self._gold) == _later_keys(self._submission):
            return self._gold, self._submission

        def opened(side: Side, ties: Ties) -> Ties:
            sqls = [text.with_edits(_first_sort_keys(text)) for text in ties.texts]
            return Ties(self._workspace, replace(side, sqls=sqls))

        return opened(self._sides.gold, self._gold), opened(self._sides.submission, self._submission)

    def _repeats_an_extreme(self, found: Difference) -> bool:
        """Whether the gold has one row for an extreme, and the submission each row that reaches it."""
        if found.missing:
            return False
        gold, ours = self._gold, self._submission
        if found.way == "duplicates" and _matches_an_extreme(ours.texts) > _matches_an_extreme(gold.texts):
            return not {"min", "max"}.isdisjoint(self._gold_keys)
        columns = [] if _extremes_listed(ours) or found.output != RESULT else _extremes_listed(gold)
        extremes = [row[n] for row in found.expected.rows or () for n in columns]
        extra = [(found.submitted.rows or [])[n] for n in found.extra]
        return bool(extra) and all(any(value in extremes for value in row) for row in extra)

    def _has_ties(
        self, side: Ties, found: Difference, own: SqlResult, uses: Uses, comparer: Comparer
    ) -> bool:
        comparer = replace(comparer, ordered=found.way == "order")
        runs = side.broken(uses, len(own.columns), ())
        return any(not comparer.same(own, run.get(found.output, own)) for run in runs)

    def _picks_any_extreme(self, found: Difference, uses: Uses, comparer: Comparer) -> bool:
        """SQLite's `SELECT name, max(age)` gives the name in any one of the rows with that age."""
        with self._workspace.scanning_backwards():
            again = self._effects(self._sides.submission, uses).get(found.output, found.submitted)
        return not replace(comparer, ordered=False).same(found.submitted, again)

    def _agree_without_tie_rules(self, found: Difference, uses: Uses, comparer: Comparer) -> bool:
        """Whether they differ only in how they rank ties, or in the later keys of an ORDER BY."""
        sides = (self._sides.gold, self._sides.submission)
        plain = [_without_tie_rules(each.texts) for each in (self._gold, self._submission)]
        if plain == [list(side.sqls) for side in sides]:
            return False
        with suppress(KeyError):
            gold, ours = (
                self._effects(replace(side, sqls=sqls), uses)[found.output]
                for side, sqls in zip(sides, plain, strict=True)
            )
            return comparer.same(gold, ours)
        return False

    def _effects(self, side: Side, uses: Uses) -> Effects:
        return effects_of(self._workspace, side, uses)


def only_drops_repeats(found: Difference, gold: Sequence[SqlText]) -> bool:
    """Whether the submission returns each of the gold's rows once, where the gold repeats some."""
    rows = found.submitted.rows or ()
    return found.output == RESULT and _repeats_less(found, gold) and len({*map(repr, rows)}) == len(rows)


def _repeats_less(found: Difference, gold: Sequence[SqlText]) -> bool:
    """A gold repeats rows by accident more often than a request asks for it, unless it says ALL."""
    is_shown = found.output.part in ("result", "view", "call")
    return is_shown and found.way == "duplicates" and not found.extra and "all" not in keys_of(gold)


def _picks_an_extreme(texts: Sequence[SqlText]) -> bool:
    return not _EXTREMES.isdisjoint(pairwise(keys_of(texts)))


def _with_zeros(result: SqlResult) -> SqlResult:
    rows = [tuple(0 if value is None else value for value in row) for row in result.rows or () if any(row)]
    return replace(result, rows=rows)


def _matches_an_extreme(texts: Sequence[SqlText]) -> bool:
    return any(
        text.of(range(n, n + 3)) == ("=", "(", "select") and text.key(n + 3) in ("min", "max")
        for text in texts
        for n in range(len(text.keys))
    )


def _extremes_listed(side: Ties) -> list[int]:
    """The columns of the result that are a maximum or a minimum."""
    starts = ([token.key for token in item[:2]] for item in next(side.query.select_lists, []))
    return [n for n, start in enumerate(starts) if start in (["min", "("], ["max", "("])]


def _later_keys(side: Ties) -> list[Sequence[str]]:
    return [text.of(keys) for text in side.texts for keys in later_sort_keys(text)]


def _without_tie_rules(texts: Sequence[SqlText]) -> list[str]:
    return [text.with_edits([*_one_ranking(text), *_first_sort_keys(text)]) for text in texts]


def _one_ranking(text: SqlText) -> list[tuple[int, int, str]]:
    calls = (
        token for n, token in enumerate(text.tokens) if text.of(range(n + 1, n + 4)) == ("(", ")", "over")
    )
    return [(token.start, token.end, "row_number") for token in calls if token.key in _RANKINGS]


def _first_sort_keys(text: SqlText) -> list[tuple[int, int, str]]:
    return [(text.tokens[keys[0]].start, text.tokens[keys[-1]].end, "") for keys in later_sort_keys(text)]
