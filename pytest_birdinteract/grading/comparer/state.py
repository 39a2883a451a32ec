"""Compares the tables and views that two lists of SQL leave once each is committed on its own copy."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.engines.interface import SqlResult, SqlSession, TaskDatabase
from pytest_birdinteract.engines.parts import Part
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.engines.survey import Survey
from pytest_birdinteract.grading.comparer.columns import choice_by_name
from pytest_birdinteract.grading.comparer.difference import Difference, Output
from pytest_birdinteract.grading.comparer.rows import Comparer

_EQUAL = Comparer(cell=repr)


@dataclass(frozen=True)
class State:
    """What SQL returned, and the database that it left.

    `contents` has the rows of the relations that it changed, and of any others that were asked for.
    SQL that failed has the survey of the starting state. Only a `ChangeComparer` fills in the other fields.
    """

    sqls: Sequence[str]
    result: SqlResult
    survey: Survey
    contents: Mapping[str, SqlResult] = field(default_factory=dict)
    parts: frozenset[Part] = frozenset()
    short_floats: frozenset[str] = frozenset()
    at_one_moment: bool = False


class Pair(NamedTuple):
    """One relation's rows after the gold, after its second run, and after the submission."""

    name: str
    expected: State
    golds: SqlResult
    again: SqlResult
    ours: SqlResult


class StateComparer:
    """The comparer of what SQL leaves in one starting state. Its methods raise `Unreadable`.

    `values` says when two values are the same. Its other settings do not apply to tables.
    """

    def __init__(self, database: TaskDatabase, values: Comparer = _EQUAL) -> None:
        self._database = database
        self._rows = Comparer(cell=values.cell, tolerance=values.tolerance, columns="by_name")

    @cached_property
    def before(self) -> State:
        def read() -> State:
            with self._database.fresh_copy() as session:
                return self._state_of(session, (), SqlResult())

        return engine_of(self._database).remembered(self._database, type(self).__name__, read)

    @property
    def start(self) -> Survey:
        return self.before.survey

    def after(
        self, sqls: Sequence[str], also_read: Collection[str] = (), golds: Sequence[State] = ()
    ) -> State:
        """Of a table that is just as all `golds` leave it, only the columns are read: its rows are equal."""
        start = self.start
        with self._database.fresh_copy() as session:
            result = session.run(sqls, every_row=True)
            if result.error is not None:
                return State(sqls, result, start)
            state = self._state_of(session, sqls, result)
            relations = state.survey.relations
            names = relations.keys() & {*state.survey.relations_unlike(start), *also_read}
            contents = {}
            for name in names:
                found = relations[name]
                is_known = found.kind != "view" and {g.survey.relations.get(name) for g in golds} == {found}
                contents[name] = session.run([found.query + " LIMIT 0" * is_known], every_row=True)
        return replace(state, contents=contents)

    def differences(self, submitted: State, expected: State) -> list[Difference]:
        """`expected` is the state after the gold. Make it first, and read its `contents` for `submitted` too.

        If the two differ, the gold runs again, to show which of its values come from the clock or by chance.
        """
        if not any(self._differences(submitted, expected, expected)):
            return []
        return list(self._differences(submitted, expected, self._again(submitted, expected)))

    def _state_of(self, session: SqlSession, sqls: Sequence[str], result: SqlResult) -> State:
        return State(sqls, result, engine_of(self._database).survey(session))

    def _again(self, submitted: State, expected: State) -> State:
        again = self.after(expected.sqls, submitted.contents)
        return again if again.result.error is None else expected

    def _is_surely_the_same(self, name: str, submitted: State, expected: State) -> bool:
        golds = expected.survey.relations[name]
        return submitted.survey.relations[name] == golds and golds.kind != "view"

    def _comparer_for(self, pair: Pair) -> Comparer:
        if pair.again is pair.golds or pair.again.columns != pair.golds.columns:
            return self._rows
        return self._rows.allowing_chance(pair.golds, pair.again, whole_columns=False)

    def _differences(self, submitted: State, expected: State, again: State) -> Iterator[Difference]:
        """A sentence names a relation only if the submission changed it, since any other name is gold."""
        changed = submitted.survey.relations_unlike(self.start)
        for name in sorted({*changed, *expected.survey.relations_unlike(self.start)}):
            ours, golds = submitted.survey.relations.get(name), expected.survey.relations.get(name)
            output = Output("table", name)
            if not (ours and golds and ours.kind == golds.kind):
                if sentence := _unlike_kinds(name, golds and golds.kind, ours and ours.kind, name in changed):
                    yield Difference("rows", output=output, sentence=sentence)
                continue
            if self._is_surely_the_same(name, submitted, expected):
                continue
            rows, second = submitted.contents.get(name), again.contents.get(name)
            first = expected.contents.get(name, second)
            found = self._unlike_rows(name, expected, first, second or first, rows)
            if name not in changed:
                sentence = f"The gold changes a {golds.kind} that the SQL leaves as it was."
                yield replace(found or Difference("rows"), output=output, sentence=sentence)
            elif found and not (ours == golds and rows and rows.error is not None):
                yield replace(found, output=output)

    def _unlike_rows(
        self,
        name: str,
        expected: State,
        golds: SqlResult | None,
        again: SqlResult | None,
        ours: SqlResult | None,
    ) -> Difference | None:
        subject = f"The {expected.survey.relations[name].kind} {name}"
        if not (ours and golds and again) or ours.rows is None or golds.rows is None:
            return Difference(
                "error", sentence=f"{subject} is not as the gold leaves it, and cannot be read whole."
            )
        if choice_by_name(golds.columns, ours.columns) is None:
            return Difference(
                "columns", sentence=f"{subject} has other columns than the gold leaves it with."
            )
        comparer = self._comparer_for(Pair(name, expected, golds, again, ours))
        if comparer.same(golds, ours):
            return None
        found = comparer.difference(golds, ours)
        sentence = (
            f"{subject} lacks {counted(len(found.missing), 'row')} that the gold leaves there, "
            f"and has {len(found.extra):,} that the gold does not."
        )
        return replace(found, sentence=sentence)


def _unlike_kinds(name: str, golds: str | None, ours: str | None, changed: bool) -> str | None:
    """For a relation that one side lacks, or that is a table on one side and a view on the other."""
    if golds and ours:
        return f"The gold leaves a {golds} where the SQL has a {ours}."
    if ours and changed:
        return f"The SQL leaves a {ours} {name}, and the gold none."
    if golds and changed:
        return f"The SQL drops the {golds} {name}, which must stay."
    kind = ours or golds
    return kind and f"The SQL does not {'drop' if ours else 'create'} a {kind} as the gold does."
