"""Compares the tables, and what the views return, that two lists of SQL leave behind."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.engines.interface import Row, SqlResult, TaskDatabase
from pytest_birdinteract.engines.survey import Survey, take_survey
from pytest_birdinteract.grading.rows.cells import without_padding
from pytest_birdinteract.grading.rows.differences import unmatched

_VARIES = object()


@dataclass(frozen=True)
class State:
    """What SQL returned, and the database that it left.

    `contents` has the rows of the relations that it changed, and of any others that were asked for.
    SQL that failed has the survey of the starting state.
    """

    result: SqlResult
    survey: Survey
    contents: Mapping[str, SqlResult] = field(default_factory=dict)


@dataclass(frozen=True)
class StateDifference:
    """One table or view that the submission and the gold leave different.

    `sentence` holds no gold, so it names the relation only if the submission changed it. `missing` and
    `extra` are the rows that only the gold, and only the submission, leaves there.
    """

    name: str
    sentence: str
    missing: Sequence[Row] = field(default=(), repr=False)
    extra: Sequence[Row] = field(default=(), repr=False)


class StateComparer:
    """The comparer of what SQL leaves in one starting state. Its methods raise `Unreadable`.

    Two values are the same if `cell` makes the same of them.
    """

    def __init__(self, database: TaskDatabase, cell: Callable[[Any], Any]) -> None:
        self._database = database
        self._cell = cell

    @cached_property
    def start(self) -> Survey:
        with self._database.fresh_copy() as session:
            return take_survey(session, self._database.dialect)

    def after(self, sqls: Sequence[str], also_read: Collection[str] = ()) -> State:
        start = self.start
        with self._database.fresh_copy() as session:
            result = session.run(sqls, every_row=True)
            if result.error is not None:
                return State(result, start)
            survey = take_survey(session, self._database.dialect)
            names = survey.relations.keys() & {*survey.relations_unlike(start), *also_read}
            contents = {name: session.run([survey.relations[name].query], every_row=True) for name in names}
        return State(result, survey, contents)

    def differences(self, submitted: State, expected: State, gold: Sequence[str]) -> list[StateDifference]:
        """`expected` is the state after `gold`. Make it first, and read its `contents` for `submitted` too.

        If the two differ, the gold runs again, to show which of its values come from the clock or by chance.
        """
        if not any(self._differences(submitted, expected, expected)):
            return []
        again = self.after(gold, submitted.contents)
        if again.result.error is not None:
            again = expected
        return list(self._differences(submitted, expected, again))

    def _differences(self, submitted: State, expected: State, again: State) -> Iterator[StateDifference]:
        changed = submitted.survey.relations_unlike(self.start)
        for name in sorted({*changed, *expected.survey.relations_unlike(self.start)}):
            ours, golds = submitted.survey.relations.get(name), expected.survey.relations.get(name)
            rows, second_rows = submitted.contents.get(name), again.contents.get(name)
            gold_rows = expected.contents.get(name, second_rows)
            if ours is None or golds is None:
                if ours and name in changed:
                    yield StateDifference(name, f"The SQL leaves a {ours.kind} {name}, and the gold none.")
                elif golds and name in changed:
                    yield StateDifference(name, f"The SQL drops the {golds.kind} {name}, which must stay.")
                elif either := ours or golds:
                    verb = "drop" if ours else "create"
                    yield StateDifference(name, f"The SQL does not {verb} a {either.kind} as the gold does.")
                continue
            if ours.kind != golds.kind:
                yield StateDifference(
                    name, f"The gold leaves a {golds.kind} where the SQL has a {ours.kind}."
                )
                continue
            if ours == golds and ours.kind != "view":
                continue
            subject = f"The {ours.kind} {name}"
            found = self._unlike_rows(name, subject, rows, gold_rows, second_rows or gold_rows)
            if name not in changed:
                sentence = f"The gold changes a {golds.kind} that the SQL leaves as it was."
                yield StateDifference(name, sentence, *((found.missing, found.extra) if found else ()))
            elif found and not (ours == golds and rows and rows.error is not None):
                yield found

    def _unlike_rows(
        self,
        name: str,
        subject: str,
        ours: SqlResult | None,
        golds: SqlResult | None,
        again: SqlResult | None,
    ) -> StateDifference | None:
        if not (ours and golds and again) or ours.rows is None or golds.rows is None:
            return StateDifference(name, f"{subject} is not as the gold leaves it, and cannot be read whole.")
        if _column_names(ours) != _column_names(golds):
            return StateDifference(name, f"{subject} has other columns than the gold leaves it with.")
        if _column_names(again) != _column_names(golds):
            again = golds
        padded = {each.columns[position].lower() for each in (ours, golds) for position in each.padded}
        cells = [self._cells(each, padded) for each in (ours, golds, again)]
        rows, gold_rows = _with_varying_values_alike(*cells)
        extra_at, missing_at = unmatched(rows, gold_rows, duplicates_count=True)
        missing, extra = [golds.rows[at] for at in missing_at], [ours.rows[at] for at in extra_at]
        if not (missing or extra):
            return None
        sentence = (
            f"{subject} lacks {counted(len(missing), 'row')} that the gold leaves there, "
            f"and has {len(extra):,} that the gold does not."
        )
        return StateDifference(name, sentence, missing, extra)

    def _cells(self, result: SqlResult, padded: Collection[str]) -> list[Row]:
        """With the columns in the order of their names."""
        columns = sorted((name.lower(), position) for position, name in enumerate(result.columns))
        return [
            tuple(self._cell(without_padding(row[at]) if name in padded else row[at]) for name, at in columns)
            for row in result.rows or ()
        ]


def _column_names(result: SqlResult) -> list[str]:
    return sorted(name.lower() for name in result.columns)


def _with_varying_values_alike(rows: list[Row], golds: list[Row], again: list[Row]) -> list[list[Row]]:
    """In a column that differs between two runs of the gold, any new value but NULL equals any other."""
    steady = {}
    columns = zip(zip(*golds, strict=True), zip(*again, strict=True), strict=False)
    for position, (first, second) in enumerate(columns):
        if set(first) != set(second):
            steady[position] = {None, *set(first).intersection(second)}

    def masked(row: Row) -> Row:
        return tuple(v if at not in steady or v in steady[at] else _VARIES for at, v in enumerate(row))

    return [list(map(masked, each)) if steady else each for each in (rows, golds)]
