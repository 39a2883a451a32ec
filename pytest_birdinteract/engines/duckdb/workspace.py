"""The `Workspace` for DuckDB, which has no savepoints, and ends a transaction at its first error.

So each open block keeps the statements that changed something. To undo a block or get past an error, the
transaction is rolled back, and those of the blocks that remain run again.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal, InvalidOperation
from functools import partial

from pytest_birdinteract.engines.duckdb.catalog import Entry, Schema, Table, parents_first, read_schema
from pytest_birdinteract.engines.duckdb.clock import pinning
from pytest_birdinteract.engines.duckdb.copying import SOURCE, row_copy, schema_copy, trigger_creation
from pytest_birdinteract.engines.duckdb.opening import LOG_TYPE
from pytest_birdinteract.engines.duckdb.process import Failed
from pytest_birdinteract.engines.duckdb.session import as_ours
from pytest_birdinteract.engines.duckdb.shapes import objects_in, outline_of, shapes_in, sql_name
from pytest_birdinteract.engines.duckdb.statements import Statement
from pytest_birdinteract.engines.interface import Row, SqlResult, SqlSession
from pytest_birdinteract.engines.workspace import (
    MOST_ROWS,
    MOST_WATCHED,
    Data,
    NamedRow,
    SchemaObject,
    SqlFailed,
    TableShape,
    Workspace,
)
from pytest_birdinteract.sql.tokens import quote_name, quote_text

_HELPERS = (
    "CREATE TEMP SEQUENCE birdi_ticks",
    f"""CREATE TEMP MACRO birdi_watch(n, v) AS
        write_log(concat(n, ' ', v::TEXT), log_type := '{LOG_TYPE}', return_value := v)""",
)
_ACCIDENTS = ("ConversionException", "OutOfRangeException", "InvalidInputException")
# A transaction cannot delete a row after those that refer to it, though the same SQL runs outside one.
_ONLY_IN_A_TRANSACTION = "is still referenced by a foreign key"


class DuckdbWorkspace(Workspace):
    """The `Workspace` for DuckDB. It copies the file only for SQL that writes to the real data."""

    dialect = "duckdb"
    tick_call = "nextval('birdi_ticks')"
    watch_function = "birdi_watch"
    short_float = "float"
    copies = 50

    def __init__(self, session: SqlSession, seconds: float) -> None:
        super().__init__(session, seconds)
        self._session = as_ours(session)
        self._seconds = seconds
        self._blocks: list[list[str]] = []
        self._in_transaction = self._is_stale = False
        self._known: Schema | None = None
        self._emptied: Sequence[TableShape] = ()
        self._triggers: list[Entry] = []
        self._types: dict[tuple[str, str], str] = {}
        # This is the run's own day if it pinned one.
        today = self._own("SELECT current_date")[0][0]
        with _errors():
            self._session.reconnect(*pinning(today), *_HELPERS)

    def tables(self) -> list[TableShape]:
        return shapes_in(self._schema())

    def objects(self) -> list[SchemaObject]:
        return objects_in(self._schema())

    def outline(self) -> set[Row]:
        return outline_of(self._schema())

    def records(self, table: TableShape, limit: int) -> list[NamedRow]:
        names = [column.name for column in table.columns]
        values = ", ".join(f"to_json({quote_name(name)})" for name in names)
        rows = self._own(f"SELECT {values} FROM {table.name} LIMIT {limit}")
        return [{n: v and json.loads(v) for n, v in zip(names, row, strict=True)} for row in rows]

    def run(self, sqls: Sequence[str]) -> SqlResult:
        result = SqlResult()
        for sql in sqls:
            with _errors():
                statements = self._session.statements(sql, self._seconds)
            if any(each.word in ("rollback", "abort") for each in statements):
                raise SqlFailed("The SQL rolls back its transaction.")
            for statement in (each for each in statements if each.kind != "TRANSACTION"):
                result = self._execute(statement)
        return result

    def attempt(self, sql: str) -> SqlResult:
        return self.run([sql])

    @contextmanager
    def undone(self) -> Iterator[None]:
        self._blocks.append([])
        try:
            yield
        finally:
            if self._blocks.pop():
                self._is_stale, self._known = True, None

    def empty(self, tables: Sequence[TableShape], seconds: float) -> None:
        """A new database with the same schema takes the copy's place. No SQL here reads its other tables."""
        schema, stored = self._schema(), self._session.stored
        needed = _with_ancestors(schema, {table.name for table in tables})
        filling = [stored.attach("READ_ONLY", SOURCE), schema_copy(stored.catalog), *map(row_copy, needed)]
        with _errors():
            self._session.move_to_memory([*filling, f"DETACH {SOURCE}"])
        self._in_transaction = self._is_stale = False
        self._emptied, self._seconds, self._triggers = tables, seconds, schema.entries_of("trigger")
        self._types = {(sql_name(t), column.name): column.type for t in schema.tables for column in t.columns}

    @contextmanager
    def holding(self, data: Data) -> Iterator[None]:
        with self.undone():
            refused: dict[str, list[NamedRow]] = {}
            for table in self._emptied:
                refused[table.name] = []
                for record in data[table.name]:
                    if _is_orphan(record, table, data, refused):
                        refused[table.name].append(record)
                rows = [record for record in data[table.name] if record not in refused[table.name]]
                refused[table.name] += self._insert(table, rows)
            for trigger in self._triggers:
                for sql in trigger_creation(trigger, self._session.stored.catalog):
                    self._change(sql)
            yield

    def _insert(self, table: TableShape, records: Sequence[NamedRow]) -> list[NamedRow]:
        """Give those that were refused. Halves are tried, since every error costs the whole transaction."""
        types = {column.name: self._types[table.name, column.name] for column in table.columns}
        try:
            if records:
                columns = ", ".join(map(quote_name, types))
                self._change(f"INSERT INTO {table.name} ({columns}) {_as_query(records, types)}")
            return []
        except SqlFailed as error:
            if not error.by_data:
                raise
        if not (half := len(records) // 2):
            return list(records)
        return self._insert(table, records[:half]) + self._insert(table, records[half:])

    def _execute(self, statement: Statement) -> SqlResult:
        changes = not statement.only_reads
        if statement.surely_writes and not self._session.is_writable:
            self._session.make_writable()
            self._in_transaction, self._is_stale = False, True
        is_watched = self.watch_function in statement.text
        self._catch_up(for_change=changes)
        if is_watched:
            self._own("CALL truncate_duckdb_logs()")
        with self._step():
            was_writable = self._session.is_writable
            result = self._session.execute(statement, MOST_ROWS, remembers=False)
        if was_writable != self._session.is_writable:  # As when a query calls `nextval`.
            self._in_transaction, self._is_stale = False, True
        if changes and self._blocks:
            self._blocks[-1].append(statement.text)
            self._known = self._known if statement.kind in ("INSERT", "UPDATE", "DELETE") else None
        if result.cut:
            raise SqlFailed("The result is too large.")
        if is_watched:
            self._read_watched()
        return result

    def _read_watched(self) -> None:
        for (message,) in self._own(f"SELECT message FROM duckdb_logs LIMIT {MOST_WATCHED + 1}"):
            number, _, value = message.partition(" ")
            with suppress(InvalidOperation):
                self.watched.append((int(number), Decimal(value)))
        if len(self.watched) > MOST_WATCHED:
            raise SqlFailed("Too much to watch.")

    def _change(self, sql: str) -> None:
        self._catch_up(for_change=True)
        self._own(sql)
        self._blocks[-1].append(sql)

    def _schema(self) -> Schema:
        self._known = self._known or read_schema(lambda sql: SqlResult(self._own(sql)))
        return self._known

    def _own(self, sql: str) -> list[Row]:
        self._catch_up(for_change=False)
        with self._step():
            return self._session.execute_own(sql, self._seconds).rows or []

    def _catch_up(self, *, for_change: bool) -> None:
        """Bring the transaction to where the open blocks say that it is."""
        sqls: list[str] = []
        if self._is_stale:
            sqls = [sql for block in self._blocks for sql in block]
            if self._in_transaction:
                with _errors():
                    self._session.execute_own("ROLLBACK", self._seconds)
            self._in_transaction = self._is_stale = False
        if (sqls or for_change) and not self._in_transaction:
            self._in_transaction, sqls = True, ["BEGIN", *sqls]
        for sql in sqls:
            with self._step():
                self._session.execute_own(sql, self._seconds)

    @contextmanager
    def _step(self) -> Iterator[None]:
        try:
            with _errors():
                yield
        except SqlFailed:
            self._is_stale = True
            raise


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except Failed as error:
        by_accident = error.kind in _ACCIDENTS
        by_rule = error.kind == "ConstraintException" and _ONLY_IN_A_TRANSACTION not in str(error)
        raise SqlFailed(
            str(error),
            by_data=by_accident or by_rule,
            by_accident=by_accident,
            timed_out=error.kind == "Timeout",
        ) from None


def _with_ancestors(schema: Schema, emptied: set[str]) -> list[Table]:
    """The tables that keep their rows, because an emptied one refers to them."""
    ordered, wanted = parents_first(schema.tables), set()
    for table in reversed(ordered):
        if sql_name(table) in emptied or table.label in wanted:
            wanted |= {parent for _, parent in table.parents}
    return [table for table in ordered if table.label in wanted and sql_name(table) not in emptied]


def _is_orphan(record: NamedRow, table: TableShape, data: Data, refused: Data) -> bool:
    """DuckDB knows nothing of a key that the recheck has inferred."""
    for key in (key for key in table.foreign_keys if refused.get(key.parent)):
        parents = (each for each in data[key.parent] if each not in refused[key.parent])
        values = [record[name] for name in key.columns]
        if None not in values and all([each[n] for n in key.parent_columns] != values for each in parents):
            return True
    return False


def _as_query(records: Sequence[NamedRow], types: Mapping[str, str]) -> str:
    """The rows as one constant, since planning a VALUES list takes time for each cell."""
    columns, casts = [], []
    for number, (name, type_name) in enumerate(types.items(), 1):
        values = [record[name] for record in records]
        as_json = type_name == "JSON" or any(isinstance(value, list | dict) for value in values)
        text = partial(json.dumps, ensure_ascii=False, default=str) if as_json else str
        columns.append([None if value is None else text(value) for value in values])
        casts.append(f"CAST(cells[{number}]{'::JSON' * as_json} AS {type_name})")
    rows = quote_text(json.dumps(list(zip(*columns, strict=True)), ensure_ascii=False))
    return f"SELECT {', '.join(casts)} FROM (SELECT unnest({rows}::JSON::VARCHAR[][]) AS cells)"
