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
from pytest_birdinteract.grading.recheck.edges import Edge, Edges
from pytest_birdinteract.grading.recheck.thresholds import Watched, WatchedSql
from pytest_birdinteract.grading.recheck.ties import Ties
from pytest_birdinteract.sql.rewrites import unwrap_round_calls

Outcome = Literal["same", "idle", "empty", "tied", "undecided", "timed_out"]
"""`empty` says that the gold returned nothing, and `idle` that it changed no rows. `tied` says that a tie or
a rounded half explains the difference, and `undecided` that chance may, or that the gold fails on these rows.
`timed_out` says that the gold does not finish on an altered copy."""


class Trial:
    """One gold and one submission, which can be compared on any rows. `data` is None for the real ones.

    With `views_in_order`, the rows of a view must also come in the gold's order. `uses_code` says that one of
    them reaches a routine, which may write.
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
        uses_code: bool,
    ) -> None:
        self._workspace = workspace
        self._sides = sides
        self._kind = kind_of(phase)
        self._ties, submission = Ties(workspace, sides.gold), Ties(workspace, sides.submission)
        self._edges = Edges(workspace, sides, self._ties, submission)
        self._gold, self._submission = self._ties.texts, submission.texts
        self._tolerance = tolerance
        comparer = Comparer(cell=cell, tolerance=tolerance)
        self._only_reads = all(text.only_reads for text in self._gold)
        is_sorted = bool(self._ties.query.sort_terms)
        conditions = phase.conditions
        self._for_result = replace(
            comparer, ordered=conditions.order and is_sorted, columns=conditions.columns
        )
        self._for_views = replace(comparer, ordered=views_in_order, columns="by_name")
        self._for_the_rest = replace(comparer, ordered=False, columns="by_name")
        self._numbers_by_chance = any({"insert", "select"} <= set(text.keys) for text in self._gold)
        self._width = 1
        self._is_plain = not uses_code and all(text.only_reads for text in (*self._gold, *self._submission))

    @cached_property
    def watched_gold(self) -> WatchedSql:
        return WatchedSql(self._gold, self._workspace.watch_function)

    @cached_property
    def watched_submission(self) -> WatchedSql:
        return WatchedSql(self._submission, self._workspace.watch_function)

    def compare(self, data: Data | None, uses: Uses) -> Difference | Outcome:
        """Raises `SqlFailed` only if the time runs out, and not by the gold's doing on an altered copy.

        On a copy that takes two timeouts, since a machine that stalls must not change a finding.
        """
        try:
            return self._compare_on(data, uses)
        except SqlFailed:
            if data is None:
                raise
        if self.gold_on(data, uses) == "timed_out":
            return "timed_out"
        return self._compare_on(data, uses)

    def gold_on(self, data: Data, uses: Uses) -> Outcome:
        """The outcome that the gold has with itself."""
        try:
            with self._holding(data):
                return self._outcome(self._first_effects(self._sides.gold, uses), uses)
        except SqlFailed as error:
            return "timed_out" if error.timed_out else "undecided"

    def edge_of(self, found: Difference, data: Data, uses: Uses) -> Edge | None:
        return self._edges.of(found, data, uses, self._comparer_for(found.output))

    def watch(self, sql: WatchedSql, data: Data, uses: Uses) -> Watched:
        with suppress(SqlFailed), self._holding(data):
            return self._watch(sql, uses)
        return ()

    def _compare_on(self, data: Data | None, uses: Uses) -> Difference | Outcome:
        try:
            with self._holding(data):
                found = self._compare(uses, thoroughly=data is None)
            if isinstance(found, Difference) and data and self._turns_on_row_order(found, data, uses):
                return "undecided"
        except SqlFailed as error:
            if error.timed_out:
                raise
            return "undecided"
        return found

    def _holding(self, data: Data | None) -> AbstractContextManager[None]:
        return self._workspace.undone() if data is None else self._workspace.holding(data)

    def _effects(self, side: Side, uses: Uses) -> Effects:
        return effects_of(self._workspace, side, uses)

    def _first_effects(self, side: Side, uses: Uses) -> Effects:
        """Plain queries need no savepoint of their own, unless something must run after an error."""
        return {RESULT: self._workspace.query(side.sqls)} if self._is_plain else self._effects(side, uses)

    def _watch(self, sql: WatchedSql, uses: Uses) -> Watched:
        side = self._sides.gold if sql is self.watched_gold else self._sides.submission
        self._workspace.watched.clear()
        with suppress(SqlFailed):
            self._effects(replace(side, sqls=sql.sqls), uses)
        return list(self._workspace.watched)

    def _compare(self, uses: Uses, *, thoroughly: bool) -> Difference | Outcome:
        gold = self._first_effects(self._sides.gold, uses)
        self._width = len(gold[RESULT].columns) or 1
        try:
            ours = self._first_effects(self._sides.submission, uses)
        except SqlFailed as error:
            if not error.by_data:
                raise
            return Difference("error", submitted=SqlResult([(str(error),)]), extra=[0])
        outcome = self._outcome(gold, uses)
        for output in _comparable(gold, ours):
            if self._difference(output, gold, ours) is None:
                continue
            found = self._confirmed(output, gold, ours, uses, thoroughly=thoroughly)
            if isinstance(found, Difference):
                return found
            outcome = found if found and outcome != "undecided" else outcome
        return outcome

    def _outcome(self, gold: Effects, uses: Uses) -> Outcome:
        if self._sides.gold.reads and not uses.calls and not uses.writes and not _shown(gold):
            untouched = self._untouched(uses)
            is_idle = all(
                (gold[each].rows or []) == (untouched.get(each, SqlResult()).rows or []) for each in gold
            )
            return "idle" if is_idle else "same"
        return "same" if _has_values(gold) else "empty"

    def _untouched(self, uses: Uses) -> Effects:
        return self._effects(replace(self._sides.gold, sqls=()), uses)

    def _confirmed(
        self, output: Output, gold: Effects, ours: Effects, uses: Uses, *, thoroughly: bool
    ) -> Difference | Outcome | None:
        """None if the two are the same once ties and values that come by chance are allowed for."""
        again = self._effects(self._sides.gold, uses).get(output)
        if again is None or len(again.rows or ()) != len(gold[output].rows or ()):
            return "undecided"
        comparer = self._allowing_chance(output, gold[output], again)
        if output == RESULT and 0 < len(comparer.chance) == len(again.columns):
            return "undecided"
        is_open = output.part == "table" and bool(comparer.chance or self._ties.choices)
        untouched = self._untouched(uses).get(output) if is_open else None
        if untouched is not None and untouched == ours.get(output) and untouched != again:
            # Chance decides what is written, and never whether anything is.
            return self._difference(output, gold, ours)
        found = self._difference(output, gold, ours, comparer)
        if found is None or found.way in ("columns", "error"):
            return found
        if self._ties.choices or found.way == "order":
            others = []
            for other in self._ties.broken(uses, self._width):
                if self._has_other_rows(output, gold, other, comparer):
                    return self._despite_ties(found, uses, comparer, untouched, thoroughly=thoroughly)
                others.append(other)
            if found.way == "order":
                first, second = (each[output] for each in others[:2])
                if comparer.same(first, ours[output], lambda: comparer.ranks_between(first, second)):
                    return None
        return self._without_noise(found, gold, ours, uses, comparer)

    def _despite_ties(
        self,
        found: Difference,
        uses: Uses,
        comparer: Comparer,
        untouched: SqlResult | None,
        *,
        thoroughly: bool,
    ) -> Difference | Outcome:
        lenient = self._within_a_unit(comparer)
        explained = self._ties.explain(found, uses, self._width, lenient, untouched, thoroughly=thoroughly)
        return found if explained == "no" else "tied" if explained == "yes" else "undecided"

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
            return "tied"
        is_as_long = len(found.missing) == len(found.extra)
        if (self._ranks or (is_as_long and (self._ties.choices or found.way == "order"))) and any(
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
        counts = {len(each.get(output, SqlResult()).rows or ()) for each in (first, *others)}
        if self._ties.choices and len(counts) == 1 and len(found.missing) != len(found.extra):
            return False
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
