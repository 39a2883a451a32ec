"""Fires two sides' triggers with the same writes, at and around the constants in their code."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.parts import Part
from pytest_birdinteract.engines.workspace import (
    Column,
    NamedRow,
    SchemaObject,
    SqlFailed,
    TableShape,
    Workspace,
    literal,
)
from pytest_birdinteract.grading.comparer.clock import read_whole
from pytest_birdinteract.grading.comparer.conditions import values_around
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.grading.comparer.schemas import family_of
from pytest_birdinteract.sql.text import SqlText, texts_of, with_one_clock
from pytest_birdinteract.sql.tokens import quote_name

_ROWS_WRITTEN = 3
_VALUES_FOR_A_COLUMN = 30
_ANY_VALUE = {"text": "'x'", "date": "'2020-01-01'", "moment": "'2020-01-01 10:00:00'", "boolean": "TRUE"}
# It would end the transaction that both sides run in, and refuses a write as ABORT does.
_ROLLING_BACK = re.compile(r"(\braise\s*\(\s*)rollback\b", re.IGNORECASE)
_REFUSED = SqlResult([("refused",)], ("",))


def unlike_write(
    workspace: Workspace,
    gold: Sequence[str],
    submission: Sequence[str],
    code: Sequence[Part],
    parts: Collection[Part],
    comparer: Comparer,
) -> str | None:
    """SQL whose outcome differs after the two. `code` is both sides' own, and `parts` all of the gold's.

    Raises `SqlFailed` if a side cannot run inside a transaction.
    """
    text = SqlText(";\n".join(part.text for part in code), workspace.dialect)
    routines = {part.name.lower() for part in code if part.kind == "routine"}
    fired = {
        part.table.rpartition(".")[2].strip('"').lower()
        for part in parts
        if part.kind == "trigger"
        if part in code or not routines.isdisjoint(SqlText(part.text, workspace.dialect).words)
    }
    with workspace.undone():
        with workspace.undone():
            workspace.run(_runnable(gold, workspace))
            tables = workspace.tables()
            written = [
                (each, workspace.records(each, _ROWS_WRITTEN)) for each in tables if each.word in fired
            ]
            views = (each for each in workspace.objects() if each.kind == "view" and each.word in fired)
            written += [_as_a_table(view, workspace) for view in views]
        steps = [step for table, rows in written for step in _Writer(table, rows, text).steps()]
        reads = [f"SELECT * FROM {table.name}" for table in tables if table.word in {*fired, *text.words}]
        runs = [_outcomes(workspace, sqls, steps, reads) for sqls in (gold, gold, submission) if steps]
    for sql, first, second, ours in zip([*steps, *reads], *runs, strict=True) if runs else ():
        if first != ours and not comparer.allowing_chance(first, second, whole_columns=False).same(
            first, ours
        ):
            return str(sql)
    return None


def _as_a_table(view: SchemaObject, workspace: Workspace) -> tuple[TableShape, list[NamedRow]]:
    """A view that has a trigger, and a few of its rows. Their values give the columns' types."""
    result = workspace.run([f"SELECT * FROM {view.name} LIMIT {_ROWS_WRITTEN}"])
    rows: list[NamedRow] = [
        {
            name: v if isinstance(v, int | float | None) else str(v)
            for name, v in zip(result.columns, row, strict=True)
        }
        for row in result.rows or ()
    ]
    columns = (
        Column(name, "text" if any(isinstance(row[name], str) for row in rows) else "numeric", nullable=True)
        for name in result.columns
    )
    return TableShape(view.name, view.word, tuple(columns), (), ()), rows


def _runnable(sqls: Sequence[str], workspace: Workspace) -> list[str]:
    return [_ROLLING_BACK.sub(r"\1abort", with_one_clock(t).sql) for t in texts_of(sqls, workspace.dialect)]


def _outcomes(
    workspace: Workspace, sqls: Sequence[str], steps: Sequence[str], reads: Sequence[str]
) -> list[SqlResult]:
    outcomes = []
    with workspace.undone():
        workspace.run(_runnable(sqls, workspace))
        for step in steps:
            try:
                outcomes.append(workspace.attempt(step))
            except SqlFailed as error:
                if error.timed_out:
                    raise
                outcomes.append(_REFUSED)
        return outcomes + [read_whole(workspace, query) for query in reads]


class _Writer:
    """The source of writes to one table. `rows` are a few of its own, and `code` that of the triggers."""

    def __init__(self, table: TableShape, rows: Sequence[NamedRow], code: SqlText) -> None:
        self._table = table
        self._code = code
        self._types = {column.name: column.type for column in table.columns}
        self._rows = [{name: literal(row[name], self._types[name]) for name in self._types} for row in rows]
        self._key = table.unique[0] if table.unique else (table.columns[0].name,)

    def steps(self) -> Iterator[str]:
        """Each update is followed by a look at its row, since the next one overwrites it."""
        name = self._table.name
        made_up = {column: _ANY_VALUE.get(family_of(kind), "1") for column, kind in self._types.items()}
        first = self._rows[0] if self._rows else made_up
        if not self._rows:
            yield self._insert(made_up)
        for number, (column, value) in enumerate(self._changes(first)):
            yield self._insert({**first, **self._new_keys(number), column: value})
        if "delete" in self._code.keys:
            yield from self._deletes_of_new_rows(first)
        for row in self._rows or [made_up]:
            where = " AND ".join(f"{quote_name(column)} = {row[column]}" for column in self._key)
            for column, value in self._changes(row):
                yield f"UPDATE {name} SET {quote_name(column)} = {value} WHERE {where}"
                yield f"SELECT * FROM {name} WHERE {where}"
            yield f"DELETE FROM {name} WHERE {where}"
        if "truncate" in self._code.keys:
            yield f"TRUNCATE {name}"

    def _deletes_of_new_rows(self, like: Mapping[str, str]) -> Iterator[str]:
        """A table's own rows have few of the values, and a foreign key may refuse to let them go."""
        name, changes = self._table.name, list(self._changes(like))
        for number, (column, value) in enumerate(changes, start=len(changes)):
            yield self._insert({**like, **self._new_keys(number), column: value})
            keys = self._new_keys(number, past_highest=0) or {column: value}
            found = (f"{quote_name(key)} = {new}" for key, new in keys.items())
            yield f"DELETE FROM {name} WHERE {' AND '.join(found)}"

    def _changes(self, row: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        for column in [column for column in self._types if column not in self._key] or self._key:
            family = family_of(self._types[column])
            values = [row[column], *(other[column] for other in self._rows)]
            if family in ("integer", "number"):
                values += [f"{row[column]} + 1", f"{row[column]} - 1"]
            if column.lower() in self._code.words:
                values += [
                    *islice(dict.fromkeys(values_around(family, self._code)), _VALUES_FOR_A_COLUMN),
                    "NULL",
                ]
            yield from ((column, value) for value in [*dict.fromkeys(values), row[column]])

    def _new_keys(self, number: int, past_highest: int = 1) -> dict[str, str]:
        """The last column of each key gets a value that no row has. `past_highest=0` finds it again."""
        keys = {}
        for column in (key[-1] for key in self._table.unique):
            highest = f"(SELECT max({quote_name(column)}) + {past_highest} FROM {self._table.name})"
            if (family := family_of(self._types[column])) in ("integer", "number", "text"):
                keys[column] = f"'~{number}'" if family == "text" else highest
        return keys

    def _insert(self, row: Mapping[str, str]) -> str:
        columns, values = ", ".join(map(quote_name, row)), ", ".join(row.values())
        return f"INSERT INTO {self._table.name} ({columns}) VALUES ({values})"
