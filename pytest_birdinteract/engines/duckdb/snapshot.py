"""Copies a DuckDB file, with nothing in it but what SQL can read.

The copy is a new database that is filled table by table, so deleted and excluded rows never reach it.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.engines.duckdb.catalog import Schema, Table, label_of, parents_first, read_schema
from pytest_birdinteract.engines.duckdb.copying import SOURCE, copy_rows, schema_copy, trigger_creation
from pytest_birdinteract.engines.duckdb.opening import Stored, catalog_of, open_to_build
from pytest_birdinteract.engines.duckdb.process import UNLIMITED, Failed, Process
from pytest_birdinteract.engines.duckdb.session import DuckdbSession, NeedsCopy
from pytest_birdinteract.engines.duckdb.settling import reason_for, settled
from pytest_birdinteract.engines.duckdb.shapes import sql_name
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.running import TimeLimit, failure
from pytest_birdinteract.engines.scratch import scratch_for_private_data
from pytest_birdinteract.engines.snapshot import Snapshot, matching_tables, nothing_to_copy, row_counts
from pytest_birdinteract.sql.tokens import quote_name, quote_text

_NAMED = 30


class DuckdbSource:
    """A DuckDB file to make a set from. The copy keeps its name, by which views and golds know it."""

    dialect: DialectName = "duckdb"

    def __init__(self, path: Path) -> None:
        self._source = Stored(path.resolve(), catalog_of(path))
        self._cleanup = ExitStack()
        # While it has the source open, no program can write to it.
        self._reader = self._new_process()
        self.name = plain_name(self._source.catalog, "main")
        self.file_name = f"{self._source.catalog}.duckdb"

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        copy, writer = replace(self._source, file=target.absolute()), self._new_process()
        try:
            self._source = settled(self._reader, self._source, self._new_file)
            schema = read_schema(lambda sql: SqlResult(self._reader.rows(sql)))
            names = {
                each.label: (each.label, f"{each.schema}.{each.name}", each.name) for each in schema.relations
            }
            chosen = matching_tables(excluded, names)
            unreadable = [view for view in schema.relations if not _can_read(self._reader, view)]
            open_to_build(writer, copy, self._source.attach("READ_ONLY", SOURCE), durable=False)
            dependent = _fill(writer, schema, copy.catalog, chosen | {view.label for view in unreadable})
            tables = [table for table in schema.tables if table.label not in chosen]
            filled = [table for table in tables if writer.rows(f"SELECT 1 FROM {table.quoted} LIMIT 1")]
            writer.rows("CHECKPOINT")
            writer.ask("close")
        except (Failed, OSError) as error:
            raise UsageError(f"Cannot copy {self._source.file}: {reason_for(error)}.") from None
        left_out = {
            "Left out": chosen,
            "Left out too, since they need those": dependent,
            "Left out, since they need a file, an extension or a table that is not in the database": (
                {view.label for view in unreadable} - chosen
            ),
        }
        notes = [f"{why}: {some_of(sorted(labels), _NAMED)}." for why, labels in left_out.items() if labels]
        if not filled:
            raise nothing_to_copy(self.name, notes)
        checks = row_counts({table.label: sql_name(table) for table in tables})
        return Snapshot(
            sql_name(filled[0]), notes, {"file": target.name}, checks, read=partial(_read, writer, copy)
        )

    def read(self, queries: Sequence[str], seconds: float) -> SqlResult:
        return _read(self._reader, self._source, queries, seconds)

    def close(self) -> None:
        self._cleanup.close()

    def _new_process(self) -> Process:
        return self._cleanup.enter_context(closing(Process(UNLIMITED)))

    def _new_file(self) -> Path:
        return self._cleanup.enter_context(scratch_for_private_data()) / "source"


def _read(process: Process, stored: Stored, queries: Sequence[str], seconds: float) -> SqlResult:
    try:
        return DuckdbSession(process, stored, TimeLimit(seconds)).run(queries, every_row=True)
    except NeedsCopy:
        return failure("it is not only a query")


def _fill(writer: Process, schema: Schema, catalog: str, gone: set[str]) -> set[str]:
    """Copy all but what is `gone`, and name the views and triggers that could not do without it."""
    writer.rows(schema_copy(catalog))
    for sql in _leaving_out(schema, catalog, gone):
        writer.rows(sql)
    for table in parents_first(table for table in schema.tables if table.label not in gone):
        copy_rows(table, writer.rows)
    views = [each for each in schema.relations if each.label not in gone and not _can_read(writer, each)]
    for view in views:
        writer.rows(f"DROP VIEW {view.quoted}")
    dependent = {view.label for view in views}
    for trigger in schema.entries_of("trigger"):
        try:
            for sql in trigger_creation(trigger, catalog):
                writer.rows(sql)
        except Failed:
            if not gone:
                raise
            dependent.add(trigger.name)
    return dependent


def _leaving_out(schema: Schema, catalog: str, gone: set[str]) -> Iterator[str]:
    """DuckDB cannot drop a foreign key. So the tables below one that goes are made again, without it."""
    remade: dict[str, Table] = {}
    for table in parents_first(schema.tables):
        if table.label in gone or any(parent in remade for _, parent in table.parents):
            remade[table.label] = table
    yield from (f"DROP TABLE {table.quoted}" for table in reversed(remade.values()))
    yield from (f"DROP VIEW {v.quoted}" for v in schema.relations if v.kind == "view" and v.label in gone)
    for table in (table for table in remade.values() if table.label not in gone):
        sql = table.sql
        for key in (key for key, parent in table.parents if parent in gone):
            sql = sql.replace(f", {key.text}", "")
        yield f"USE {quote_name(catalog)}.{quote_name(table.schema)}; {sql}"
        yield from (e.sql for e in schema.entries_of("index") if label_of(e.schema, e.table) == table.label)
        if table.comment:
            yield f"COMMENT ON TABLE {table.quoted} IS {quote_text(table.comment)}"
        for name, text in table.comments.items():
            yield f"COMMENT ON COLUMN {table.quoted}.{quote_name(name)} IS {quote_text(text)}"
    yield f"USE {quote_name(catalog)}.main"


def _can_read(process: Process, relation: Table) -> bool:
    try:
        if relation.kind == "view":
            process.rows(f"DESCRIBE SELECT * FROM {relation.quoted}")
    except Failed:
        return False
    return True
