"""Compares all that a gold and a submission leave in the tables: exact values, read from one clock."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import SqlResult, SqlSession, TaskDatabase
from pytest_birdinteract.engines.parts import SERIAL
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.engines.survey import read_rows
from pytest_birdinteract.grading.comparer.clock import at_one_moment
from pytest_birdinteract.grading.comparer.difference import Difference
from pytest_birdinteract.grading.comparer.leeway import tolerance_for
from pytest_birdinteract.grading.comparer.numbers import ALL_PLACES, Leeway, Tolerance
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.grading.comparer.state import Pair, State, StateComparer
from pytest_birdinteract.sql.text import SqlText, texts_of
from pytest_birdinteract.sql.tokens import closing_of

_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d")


class ChangeComparer(StateComparer):
    """The `StateComparer` of strict grading. Its states also have the parts of their schemas."""

    def __init__(self, database: TaskDatabase, values: Comparer, phase: Phase) -> None:
        super().__init__(database, values)
        self._phase = phase

    def differences(self, submitted: State, expected: State) -> list[Difference]:
        reads_clock = any(map(DIALECTS[self._database.dialect].reads_clock, expected.sqls))
        if not reads_clock and not any(self._differences(submitted, expected, expected)):
            return []
        again = None if reads_clock else self._again(submitted, expected)
        # A default or a trigger may read the clock unseen. Then the gold's two runs differ.
        moves = again is None or any(again.contents.get(n) != rows for n, rows in expected.contents.items())
        if moves and (states := self._at_one_moment(submitted, expected, expected)):
            return list(self._differences(*states))
        return list(self._differences(submitted, expected, again or self._again(submitted, expected)))

    def _at_one_moment(self, *states: State) -> list[State] | None:
        names = {name for state in states for name in state.contents}
        queries = [
            {name: each.query for name, each in state.survey.relations.items() if name in names}
            for state in states
        ]
        runs = at_one_moment(self._database, [(s.sqls, q) for s, q in zip(states, queries, strict=True)])
        if runs is None:
            return None
        return [
            replace(
                state,
                contents={n: _padded_as(state, n, rows) for n, rows in contents.items()},
                at_one_moment=True,
            )
            for state, (_, contents) in zip(states, runs, strict=True)
        ]

    def _state_of(self, session: SqlSession, sqls: Sequence[str], result: SqlResult) -> State:
        state, engine = super()._state_of(session, sqls, result), engine_of(self._database)
        query = DIALECTS[self._database.dialect].short_floats_query
        short_floats = read_rows(session, query) if query else ()
        parts = frozenset(engine.parts(session, state.survey))
        return replace(state, parts=parts, short_floats=frozenset(name for (name,) in short_floats))

    def _is_surely_the_same(self, name: str, submitted: State, expected: State) -> bool:
        """Equal digests can be luck, where the clock ticked between the two."""
        return not expected.at_one_moment and super()._is_surely_the_same(name, submitted, expected)

    def _comparer_for(self, pair: Pair) -> Comparer:
        comparer = replace(self._rows, tolerance=self._tolerance(pair))
        if pair.again is not pair.golds and pair.again.columns == pair.golds.columns:
            comparer = comparer.allowing_chance(pair.golds, pair.again, whole_columns=False)
        chance = {at: sure for at, sure in comparer.chance.items() if _is_in_time(comparer, pair, at)}
        return replace(comparer, chance=chance | dict.fromkeys(self._numbered_by_chance(pair), ()))

    def _tolerance(self, pair: Pair) -> Tolerance:
        """A view is read like a query. A table holds exact values, unless the task names the places."""
        expected = pair.expected
        tolerance = tolerance_for(self._phase, expected.sqls, self._database.dialect, expected.short_floats)
        of_gold = tolerance.leeway
        if expected.survey.relations[pair.name].kind != "table" or of_gold is None:
            return tolerance

        def leeway(at: int) -> Leeway:
            is_short = pair.golds.columns[at].lower() in expected.short_floats
            return Leeway(short_float=is_short, separators=of_gold(at).separators)

        return replace(tolerance, places=ALL_PLACES if tolerance.digits else tolerance.places, leeway=leeway)

    def _numbered_by_chance(self, pair: Pair) -> list[int]:
        """Which row of an unsorted INSERT ... SELECT gets which serial number is chance."""
        listed = _columns_filled_unsorted(texts_of(pair.expected.sqls, self._database.dialect), pair.name)
        serial = {
            part.name.lower()
            for part in pair.expected.parts
            if part.kind == "column"
            and part.table.strip('"') == pair.name.strip('"')
            and part.role.endswith(SERIAL)
        }
        ours = [name.lower() for name in pair.ours.columns]
        return [
            at
            for at, name in enumerate(map(str.lower, pair.golds.columns))
            if listed and name in serial - set(listed)
            if set(_column(pair.golds, at)) == set(_column(pair.ours, ours.index(name)))
        ]


def _padded_as(state: State, name: str, rows: SqlResult) -> SqlResult:
    return replace(rows, padded=state.contents.get(name, rows).padded)


def _column(result: SqlResult, at: int) -> list[Any]:
    return [row[at] for row in result.rows or ()]


def _is_in_time(comparer: Comparer, pair: Pair, at: int) -> bool:
    """Where no clock could be stopped, a time must lie between those of the gold's runs before and after."""
    position = [name.lower() for name in pair.ours.columns].index(pair.golds.columns[at].lower())
    before, ours, after = (
        [value for value in _column(result, n) if comparer.cell(value) not in comparer.chance[at]]
        for result, n in ((pair.golds, at), (pair.ours, position), (pair.again, at))
    )
    if not (before and after and all(isinstance(v, datetime) or _TIME.match(str(v)) for v in before)):
        return True
    return all(min(map(str, before)) <= str(value) <= max(map(str, after)) for value in ours)


def _columns_filled_unsorted(texts: Sequence[SqlText], table: str) -> Collection[str]:
    """The columns that an INSERT ... SELECT with no ORDER BY lists for the table."""
    word = table.rpartition(".")[2].strip('"').lower()
    return {
        text.words[n]
        for text in texts
        if "order" not in text.keys
        for at in range(len(text.keys))
        if text.words[at] == word and (end := closing_of(text.tokens, at + 1))
        if "into" in text.keys[max(at - 3, 0) : at] and text.key(end + 1) in ("select", "with")
        for n in range(at + 2, end)
    }
