"""Runs a gold and a submission on one set of rows, and sets aside what differs by chance, ties or noise."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.workspace import Data, SqlFailed, Workspace
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.comparer.difference import RESULT, Difference, Output
from pytest_birdinteract.grading.comparer.effects import FAILED, Effects, Side, Uses, effects_of
from pytest_birdinteract.grading.comparer.numbers import Tolerance, has_near_tie
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.grading.comparer.sides import Sides
from pytest_birdinteract.grading.recheck.thresholds import Watched, WatchedSql
from pytest_birdinteract.sql import tie_breaks
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rewrites import unwrap_round_calls
from pytest_birdinteract.sql.text import texts_of

Outcome = Literal["same", "idle", "empty", "undecided", "timed_out"]

_SCRAMBLING = (37, 59, 23, 71, 43)


class Trial:
    """One gold and one submission, which can be compared on any rows. `data` is None for the real ones.

    With `views_in_order`, the rows of a view must also come in the gold's order.
    """

    def __init__(
        self,
        workspace: Workspace,
        sides: Sides,
        phase: Phase,
        cell: Callable[[Any], Any],
        tolerance: Tolerance,
        *,
        views_in_order: bool,
    ) -> None:
        self._workspace = workspace
        self._sides = sides
        self._kind = kind_of(phase)
        self._gold = texts_of(sides.gold.sqls, workspace.dialect)
        self._submission = texts_of(sides.submission.sqls, workspace.dialect)
        self._tolerance = tolerance
        comparer = Comparer(cell=cell, tolerance=tolerance)
        self._choices = sum(map(tie_breaks.choices_in, self._gold))
        self._only_reads = all(text.only_reads for text in self._gold)
        is_sorted = bool(Query.last_of(self._gold[-1].sql, workspace.dialect).sort_terms)
        conditions = phase.conditions
        self._for_result = replace(
            comparer, ordered=conditions.order and is_sorted, columns=conditions.columns
        )
        self._for_views = replace(comparer, ordered=views_in_order, columns="by_name")
        self._for_the_rest = replace(comparer, ordered=False, columns="by_name")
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
        self._width = len(gold[RESULT].columns) or 1
        try:
            ours = self._effects(self._sides.submission, uses)
        except SqlFailed as error:
            if not error.by_data:
                raise
            return Difference("error", submitted=SqlResult([(str(error),)]), extra=[0])
        outcome: Outcome = "same" if _has_values(gold) else "empty"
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
        again = self._effects(self._sides.gold, uses).get(output)
        if again is None or len(again.rows or ()) != len(gold[output].rows or ()):
            return "undecided"
        comparer = self._allowing_chance(output, gold[output], again)
        if output == RESULT and 0 < len(comparer.chance) == len(again.columns):
            return "undecided"
        found = self._difference(output, gold, ours, comparer)
        if found is None or found.way == "columns":
            return found
        if self._choices or found.way == "order":
            others = []
            for other in self._with_ties_broken(uses):
                if self._has_other_rows(output, gold, other, comparer):
                    return found if self._is_wrong_despite_ties(output, gold, ours, uses) else "undecided"
                others.append(other)
            if found.way == "order":
                first, second = (each[output] for each in others[:2])
                if comparer.same(first, ours[output], lambda: comparer.ranks_between(first, second)):
                    return None
        return self._without_noise(found, gold, ours, uses, comparer)

    def _comparer_for(self, output: Output) -> Comparer:
        if output == RESULT:
            return self._for_result
        return self._for_views if output.part == "view" else self._for_the_rest

    def _allowing_chance(self, output: Output, first: SqlResult, second: SqlResult) -> Comparer:
        """Which row an INSERT ... SELECT gives which serial number is chance too, though two runs agree."""
        comparer = self._comparer_for(output).allowing_chance(first, second, whole_columns=True)
        serial = self._sides.numbered if self._numbers_by_chance and output != RESULT else ()
        numbered = {at: () for at, name in enumerate(first.columns) if name.lower() in serial}
        return replace(comparer, chance={**comparer.chance, **numbered})

    def _difference(
        self, output: Output, gold: Effects, ours: Effects, comparer: Comparer | None = None
    ) -> Difference | None:
        expected, given = gold[output], ours.get(output)
        if expected == given or (output == RESULT and not self._counts_result(expected, ours[output])):
            return None
        if given is None:
            # An error that the data did not cause is a difference only where a plain read met it.
            return Difference("error", output=output) if output.part == "view" else None
        comparer = comparer or self._comparer_for(output)
        return (
            None
            if comparer.same(expected, given)
            else replace(comparer.difference(expected, given), output=output)
        )

    def _has_other_rows(self, output: Output, gold: Effects, other: Effects, comparer: Comparer) -> bool:
        return self._difference(output, gold, other, replace(comparer, ordered=False)) is not None

    def _counts_result(self, expected: SqlResult, given: SqlResult) -> bool:
        if expected.rows is None or not self._kind.may_write or self._only_reads:
            return expected.rows is not None
        return given.rows is not None and not self._kind.runs_tests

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

    def _is_wrong_despite_ties(self, output: Output, gold: Effects, ours: Effects, uses: Uses) -> bool:
        """If only the last LIMIT cuts a tie, a right answer has as many rows, all of them the gold's."""
        unlimited = tie_breaks.without_outer_limit(self._gold[-1])
        if output != RESULT or self._choices > 1 or unlimited is None:
            return False
        every = self._effects(Side([*self._sides.gold.sqls[:-1], unlimited]), uses)[output].rows or ()
        rows = ours[output].rows or ()
        if len(rows) != len(gold[output].rows or ()):
            return True
        comparer = self._within_a_unit(self._for_result)
        return comparer.columns == "exact" and bool(
            comparer.unmatched(*map(comparer.normalise, (every, rows)))[1]
        )

    def _within_a_unit(self, comparer: Comparer) -> Comparer:
        """The comparer for any order, which also lets a number be off by one in its last rounded digit."""
        return replace(comparer, ordered=False, tolerance=replace(self._tolerance, slack=self._rounding_unit))

    @cached_property
    def _rounding_unit(self) -> float:
        places = [n for text in (*self._gold, *self._submission) for n in text.rounding]
        return 10.0 ** -min(places) if places else 0.0

    def _without_noise(
        self, found: Difference, gold: Effects, ours: Effects, uses: Uses, comparer: Comparer
    ) -> Difference | Outcome:
        """Undecided if float noise may have tipped a comparison, a sort or a rounding."""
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
        if self._is_one_unit_off(found, comparer):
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

    def _is_one_unit_off(self, found: Difference, comparer: Comparer) -> bool:
        """Two sides that round to the same places can still round a half differently, by float noise."""
        gold, ours = (
            {n for text in texts for n in text.rounding} for texts in (self._gold, self._submission)
        )
        if found.way != "rounding" or (gold != ours and min(ours | gold) < self._tolerance.places):
            return False
        return self._within_a_unit(comparer).same(found.expected, found.submitted)

    def _unrounded(self, side: Side) -> Side:
        return replace(side, sqls=[unwrap_round_calls(sql, self._workspace.dialect) for sql in side.sqls])

    def _turns_on_row_order(self, found: Difference, data: Data, uses: Uses) -> bool:
        """Whether the gold itself changes with the order in which the same rows are stored or read."""
        if found.way in ("columns", "error"):
            return False
        output = found.output
        first, again, *others = self._in_other_orders(data, uses)
        if output not in first:
            return True
        comparer = self._allowing_chance(output, first[output], again.get(output, first[output]))
        return any(self._has_other_rows(output, first, other, comparer) for other in others)

    def _in_other_orders(self, data: Data, uses: Uses) -> Iterator[Effects]:
        """The gold twice as it is, then on the rows in reverse, then read backwards."""
        with self._holding(data):
            yield from (self._effects(self._sides.gold, uses) for _ in range(2))
        backwards = {name: records[::-1] for name, records in data.items()}
        for rows, scanning in ((backwards, nullcontext), (data, self._workspace.scanning_backwards)):
            with scanning(), self._holding(rows):
                yield self._effects(self._sides.gold, uses)


def _comparable(gold: Effects, ours: Effects) -> Iterator[Output]:
    """The gold's outputs, but for those that failed by accident, as by a division by zero.

    After a call or a write that only the gold failed on, the two databases differ, so the rest is left out.
    """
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


def _has_values(effects: Effects) -> bool:
    """Whether the gold returned any value but NULL and zero."""
    return any(any(row) for result in _shown(effects) or effects.values() for row in result.rows or ())
