"""Tells whether a difference on an altered copy needs a tie, an empty input or a repeated row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.workspace import Data, SqlFailed, Workspace
from pytest_birdinteract.grading.comparer.difference import RESULT, Difference
from pytest_birdinteract.grading.comparer.effects import Effects, Side, Uses, effects_of
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.grading.comparer.sides import Sides
from pytest_birdinteract.grading.recheck.ties import Ties, unmatched
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.text import SqlText, keys_of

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
        gold, submission = self._gold, self._submission
        if self._agree_without_tie_rules(found, uses, comparer):
            return True
        both_cut = None not in (gold.query.limit, submission.query.limit)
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
        """Whether they differ only in how they rank ties, or in the later keys of the outer ORDER BY."""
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


def _without_tie_rules(texts: Sequence[SqlText]) -> list[str]:
    return [text.with_edits([*_one_ranking(text), *_first_sort_key(text)]) for text in texts]


def _one_ranking(text: SqlText) -> list[tuple[int, int, str]]:
    calls = (
        token for n, token in enumerate(text.tokens) if text.of(range(n + 1, n + 4)) == ("(", ")", "over")
    )
    return [(token.start, token.end, "row_number") for token in calls if token.key in _RANKINGS]


def _first_sort_key(text: SqlText) -> list[tuple[int, int, str]]:
    terms = Query.last_of(text.sql, text.dialect).sort_terms
    has_more = len(terms) > 1 and all(token.key != "over" for term in terms for token in term)
    return [(terms[0][-1].end, terms[-1][-1].end, "")] if has_more else []
