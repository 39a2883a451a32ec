"""Compares a gold and a submission on one set of rows, and rules out what would differ anyway."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.workspace import Data, SqlFailed, Workspace
from pytest_birdinteract.grading.recheck.effects import FAILED, Effects, Output, Side, Uses, effects_of
from pytest_birdinteract.grading.recheck.rows import Tolerance, has_near_tie
from pytest_birdinteract.grading.recheck.sides import Sides
from pytest_birdinteract.grading.recheck.thresholds import Watched, WatchedSql
from pytest_birdinteract.sql import tie_breaks
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rewrites import unwrap_round_calls
from pytest_birdinteract.sql.text import texts_of

Way = Literal["columns", "rows", "duplicates", "rounding", "order", "error"]
Outcome = Literal["same", "idle", "empty", "undecided", "timed_out"]

_RESULT = Output("result")
_SCRAMBLING = (37, 59, 23, 71, 43)


@dataclass(frozen=True)
class Difference:
    """How the two sides differ in one output. Only the gold has `missing`, and only the other `extra`."""

    output: Output
    way: Way
    missing: Sequence[Row] = field(default=(), repr=False)
    extra: Sequence[Row] = field(default=(), repr=False)
    columns: Sequence[str] = field(default=(), repr=False)


class Comparer:
    """The comparer of one gold and one submission. `data` is None for the real rows.

    With `views_in_order`, the rows of a view must also come in the gold's order.
    """

    def __init__(
        self, workspace: Workspace, sides: Sides, phase: Phase, tolerance: Tolerance, *, views_in_order: bool
    ) -> None:
        self._workspace = workspace
        self._sides = sides
        self._phase = phase
        self._views_in_order = views_in_order
        self._gold = texts_of(sides.gold.sqls, workspace.dialect)
        self._submission = texts_of(sides.submission.sqls, workspace.dialect)
        self._tolerance = replace(
            tolerance, any_list_order=any(map(tie_breaks.lists_in_any_order, self._gold))
        )
        self._choices = sum(map(tie_breaks.choices_in, self._gold))
        self._only_reads = all(text.only_reads for text in self._gold)
        is_sorted = bool(Query.last_of(self._gold[-1].sql, workspace.dialect).sort_terms)
        self._ordered = phase.conditions.order and is_sorted
        self._numbers_by_chance = any({"insert", "select"} <= set(text.keys) for text in self._gold)
        self._width = 1

    @cached_property
    def watched_gold(self) -> WatchedSql:
        return WatchedSql(self._gold, self._workspace.watch_function)

    @cached_property
    def watched_submission(self) -> WatchedSql:
        return WatchedSql(self._submission, self._workspace.watch_function)

    def compare(self, data: Data | None, uses: Uses) -> Difference | Outcome:
        """The two agree unless there is a `Difference`, or the outcome is `undecided` or `timed_out`.

        `undecided` says that the gold fails on these rows, or leaves the difference to chance. `empty` says
        that it returned nothing, and `idle` that it changed no rows.
        """
        try:
            with self._holding(data):
                found = self._compare(uses)
            if isinstance(found, Difference) and data and self._turns_on_row_order(found, data, uses):
                return "undecided"
        except SqlFailed as error:
            return "timed_out" if error.timed_out else "undecided"
        return found

    def watch(self, sql: WatchedSql, data: Data, uses: Uses) -> Watched:
        with suppress(SqlFailed), self._holding(data):
            return self._watch(sql, uses)
        return ()

    def _holding(self, data: Data | None) -> AbstractContextManager[None]:
        return self._workspace.undone() if data is None else self._workspace.holding(data)

    def _effects(self, side: Side, uses: Uses) -> Effects:
        return effects_of(self._workspace, side, uses)

    def _watch(self, sql: WatchedSql, uses: Uses) -> Watched:
        side = self._sides.gold if sql is self.watched_gold else self._sides.submission
        self._workspace.watched.clear()
        with suppress(SqlFailed):
            self._effects(replace(side, sqls=sql.sqls), uses)
        return list(self._workspace.watched)

    def _compare(self, uses: Uses) -> Difference | Outcome:
        gold = self._effects(self._sides.gold, uses)
        self._width = len(gold[_RESULT].columns) or 1
        try:
            ours = self._effects(self._sides.submission, uses)
        except SqlFailed as error:
            if not error.by_data:
                raise
            return Difference(_RESULT, "error", extra=[(str(error),)])
        outcome: Outcome = "same" if _says_something(gold) else "empty"
        if self._sides.gold.reads and not uses.calls and not uses.writes and not _shown(gold):
            untouched = self._effects(replace(self._sides.gold, sqls=()), uses)
            is_idle = all(
                (gold[each].rows or []) == (untouched.get(each, SqlResult()).rows or []) for each in gold
            )
            outcome = "idle" if is_idle else "same"
        for output in _comparable(gold, ours):
            if self._difference(output, gold, ours) is None:
                continue
            found = self._confirmed(output, gold, ours, uses)
            if isinstance(found, Difference):
                return found
            outcome = found or outcome
        return outcome

    def _confirmed(
        self, output: Output, gold: Effects, ours: Effects, uses: Uses
    ) -> Difference | Outcome | None:
        """None if the two are the same once ties and values that come by chance are allowed for."""
        ignored = _columns_that_vary(gold[output], self._effects(self._sides.gold, uses).get(output))
        if ignored is None:
            return "undecided"
        if self._numbers_by_chance and output.part != "result":
            names = gold[output].columns
            ignored |= {n for n, name in enumerate(names) if name.lower() in self._sides.numbered}
        if ignored and len(ignored) == len(gold[output].columns) and output.part == "result":
            return "undecided"
        found = self._difference(output, gold, ours, ignored)
        if found is None or found.way == "columns":
            return found
        if self._choices or found.way == "order":
            others = []
            for other in self._with_ties_broken(uses):
                change = self._difference(output, gold, other, ignored)
                if change and change.way != "order":
                    return found if self._is_no_way_of_the_gold(output, gold, ours, uses) else "undecided"
                others.append(other)
            if found.way == "order":
                first, second, rows = (self._rows(output, gold, e, ignored)[1] for e in (*others[:2], ours))
                if self._tolerance.same_within_ties(first, second, rows):
                    return None
        return self._without_noise(found, gold, ours, uses)

    def _difference(
        self, output: Output, gold: Effects, ours: Effects, ignored: frozenset[int] = frozenset()
    ) -> Difference | None:
        expected, given, tolerance = gold[output], ours.get(output), self._tolerance
        if output == _RESULT and not self._counts_result(expected, ours[output]):
            return None
        if given is None:
            # An error that the data did not cause is a difference only where a plain read met it.
            return Difference(output, "error") if output.part == "view" else None
        free_columns = output == _RESULT and self._phase.conditions.columns != "exact"
        spare = len(given.columns) - len(expected.columns)
        if spare and not (spare > 0 and free_columns and self._phase.conditions.columns == "extra"):
            return Difference(output, "columns", [expected.columns], [given.columns])
        gold_rows, rows = self._rows(output, gold, ours, ignored)
        names = [name for n, name in enumerate(expected.columns) if n not in ignored]
        missing, extra = tolerance.unmatched(gold_rows, rows)
        if missing or extra:
            same_once = tolerance.same(*map(tolerance.without_duplicates, (gold_rows, rows)))
            return Difference(output, "duplicates" if same_once else "rows", missing, extra, names)
        ordered = self._ordered if output == _RESULT else output.part == "view" and self._views_in_order
        if ordered and gold_rows != rows and not tolerance.same_order(gold_rows, rows):
            start = next(n for n, row in enumerate(rows) if not tolerance.same([gold_rows[n]], [row]))
            return Difference(output, "order", gold_rows[start:], rows[start:], names)
        return None

    def _counts_result(self, expected: SqlResult, given: SqlResult) -> bool:
        if expected.rows is None or self._phase.category == "Query" or self._only_reads:
            return expected.rows is not None
        return given.rows is not None and not self._phase.tests

    def _rows(
        self, output: Output, gold: Effects, ours: Effects, ignored: frozenset[int]
    ) -> tuple[list[Row], list[Row]]:
        """Both sides' rows, with the submission's columns in the gold's order where their order is free."""
        expected, given = gold[output], ours.get(output, SqlResult())
        gold_rows, rows = expected.rows or [], given.rows or []
        gold_names, names = ([name.lower() for name in each.columns] for each in (expected, given))
        if output != _RESULT and gold_names != names and sorted(gold_names) == sorted(set(names)):
            rows = [tuple(row[names.index(name)] for name in gold_names) for row in rows]
        elif output == _RESULT and self._phase.conditions.columns != "exact" and gold_rows:
            choices = self._tolerance.column_choices(gold_rows, rows)
            rows = next((choice for choice in choices if self._tolerance.same(gold_rows, choice)), rows)
        if not ignored:
            return gold_rows, rows
        gold_rows, rows = (
            [tuple(value for n, value in enumerate(row) if n not in ignored) for row in each]
            for each in (gold_rows, rows)
        )
        return gold_rows, rows

    def _with_ties_broken(self, uses: Uses) -> Iterator[Effects]:
        """The gold with its ties broken in one way and then the opposite, by its columns, and scrambled."""

        def run(term: str, direction: str, *, by_columns: bool = False) -> Effects:
            way = tie_breaks.TieBreak(term, direction, self._width, by_columns)
            sqls = [tie_breaks.with_ties_broken(text, way) for text in self._gold]
            return self._effects(replace(self._sides.gold, sqls=sqls), uses)

        tick = self._workspace.tick_call
        for by_columns in (True, False):
            # Some types, such as json, cannot be sorted.
            with suppress(*[SqlFailed] * by_columns):
                yield from [run(tick, direction, by_columns=by_columns) for direction in ("ASC", "DESC")]
        for factor in _SCRAMBLING:
            yield run(f"{tick} * {factor} % 101", "ASC")

    def _is_no_way_of_the_gold(self, output: Output, gold: Effects, ours: Effects, uses: Uses) -> bool:
        """If only the last LIMIT cuts a tie, a right answer has as many rows, all of them the gold's."""
        unlimited = tie_breaks.without_outer_limit(self._gold[-1])
        if output != _RESULT or self._choices > 1 or unlimited is None:
            return False
        every = self._effects(Side([*self._sides.gold.sqls[:-1], unlimited]), uses)[output].rows or ()
        gold_rows, rows = self._rows(output, gold, ours, frozenset())
        if self._phase.conditions.columns != "exact":
            return len(rows) != len(gold_rows)
        slack = replace(self._tolerance, slack=self._rounding_unit)
        return len(rows) != len(gold_rows) or bool(slack.unmatched(every, rows)[1])

    @cached_property
    def _rounding_unit(self) -> float:
        places = [n for text in (*self._gold, *self._submission) for n in text.rounding]
        return 10.0 ** -min(places) if places else 0.0

    def _without_noise(
        self, found: Difference, gold: Effects, ours: Effects, uses: Uses
    ) -> Difference | Outcome:
        """Noise can tip a comparison, a sort or a rounding, and so grow into a difference."""
        noise = self._tolerance.noise
        for sql in (self.watched_gold, self.watched_submission):
            if sql.turns_on_noise(self._watch(sql, uses), noise):
                return "undecided"
        if self._rounding_unit:
            with suppress(SqlFailed):
                gold, ours = (
                    self._effects(self._unrounded(s), uses)
                    for s in (self._sides.gold, self._sides.submission)
                )
                if found.output in gold and self._difference(found.output, gold, ours) is None:
                    found = replace(found, way="rounding")
        if self._is_one_unit_off(found):
            return "undecided"
        if (self._choices or found.way == "order" or self._ranks) and any(
            has_near_tie(column, noise / 10)
            for effects in (gold, ours)
            for column in zip(*effects.get(found.output, SqlResult()).rows or (), strict=True)
        ):
            return "undecided"
        return found

    @cached_property
    def _ranks(self) -> bool:
        return any(key.endswith("rank") or key == "cume_dist" for text in self._gold for key in text.keys)

    def _is_one_unit_off(self, found: Difference) -> bool:
        """Two sides that round alike still part at a half, if their arithmetic differs in the last bit."""
        gold, ours = (
            {n for text in texts for n in text.rounding} for texts in (self._gold, self._submission)
        )
        if found.way != "rounding" or (gold != ours and min(ours | gold) < self._tolerance.places):
            return False
        return replace(self._tolerance, slack=self._rounding_unit).same(found.missing, found.extra)

    def _unrounded(self, side: Side) -> Side:
        return replace(side, sqls=[unwrap_round_calls(sql, self._workspace.dialect) for sql in side.sqls])

    def _turns_on_row_order(self, found: Difference, data: Data, uses: Uses) -> bool:
        """Whether the gold itself changes with the order in which the same rows are stored or read."""
        if found.way in ("columns", "error"):
            return False
        first, *others = self._in_other_orders(data, uses)
        if found.output not in first:
            return True
        ignored = _columns_that_vary(first[found.output], others.pop(0).get(found.output)) or frozenset()
        if self._numbers_by_chance:
            names = first[found.output].columns
            ignored |= {n for n, name in enumerate(names) if name.lower() in self._sides.numbered}
        changes = (self._difference(found.output, first, other, ignored) for other in others)
        return any(change and change.way != "order" for change in changes)

    def _in_other_orders(self, data: Data, uses: Uses) -> Iterator[Effects]:
        """The gold twice as it is, then on the rows in reverse, then read backwards."""
        with self._holding(data):
            yield from (self._effects(self._sides.gold, uses) for _ in range(2))
        backwards = {name: records[::-1] for name, records in data.items()}
        for rows, scanning in ((backwards, nullcontext), (data, self._workspace.scanning_backwards)):
            with scanning(), self._holding(rows):
                yield self._effects(self._sides.gold, uses)


def _comparable(gold: Effects, ours: Effects) -> Iterator[Output]:
    """Not what the gold fails on by accident, nor what follows a call or a write that only it failed on."""
    for output, result in gold.items():
        if result is not FAILED:
            yield output
        elif output.part in ("call", "write") and ours.get(output) is not FAILED:
            return


def _shown(effects: Effects) -> list[SqlResult]:
    """The result, if there is one, and the rows of views and partial indexes."""
    return [
        rows
        for output, rows in effects.items()
        if output.part in ("result", "view", "index") and rows.columns
    ]


def _says_something(effects: Effects) -> bool:
    """Whether the gold returned any value but NULL and zero."""
    return any(any(row) for result in _shown(effects) or effects.values() for row in result.rows or ())


def _columns_that_vary(first: SqlResult, second: SqlResult | None) -> frozenset[int] | None:
    """Those that differ between two runs of the gold. None if even the number of rows does."""
    if second is None or len(first.rows or ()) != len(second.rows or ()):
        return None
    if first.rows == second.rows:
        return frozenset()
    columns = zip(*(zip(*each.rows or (), strict=True) for each in (first, second)), strict=False)
    return frozenset(
        n for n, pair in enumerate(columns) if len({tuple(sorted(map(repr, c))) for c in pair}) > 1
    )
