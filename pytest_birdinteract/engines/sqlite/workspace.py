"""The `Workspace` for SQLite, which does not enforce foreign keys, so rows without a parent are deleted."""

import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import count
from typing import Any

from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.interface import Row, SqlResult, SqlSession
from pytest_birdinteract.engines.sqlite.clock import pin_clock
from pytest_birdinteract.engines.sqlite.session import statements_of
from pytest_birdinteract.engines.workspace import (
    MOST_ROWS,
    MOST_WATCHED,
    Column,
    Data,
    ForeignKey,
    NamedRow,
    SchemaObject,
    SqlFailed,
    TableShape,
    Workspace,
)
from pytest_birdinteract.sql.tokens import code_tokens, quote_name

_MASTER = r"""SELECT type, name, tbl_name, coalesce(sql, '') FROM sqlite_master
    WHERE tbl_name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid"""
_VIRTUAL = re.compile(r"\s*create\s+virtual", re.IGNORECASE)
_NOT_EXPLAINED = re.compile(r"\bx'|[\d.]{16}", re.IGNORECASE)
_STEPS_BETWEEN_LOOKS = 100_000


class SqliteWorkspace(Workspace):
    """The `Workspace` for SQLite."""

    dialect = "sqlite"
    tick_call = "birdi_tick()"
    watch_function = "birdi_watch"
    copies = 56

    def __init__(self, session: SqlSession, seconds: float) -> None:
        super().__init__(session, seconds)
        self._connection: sqlite3.Connection = session.connection
        self._seconds = seconds
        self._deadline = Deadline(seconds)
        self._emptied: Sequence[TableShape] = ()
        self._triggers: list[SchemaObject] = []
        self._connection.isolation_level = None
        self._connection.set_progress_handler(lambda: self._deadline.time_left() < 0, _STEPS_BETWEEN_LOOKS)
        self._connection.create_function("birdi_tick", 0, count().__next__)
        self._connection.create_function("birdi_watch", 2, self._watch)
        # This is the run's own day if it pinned one.
        today = date.fromisoformat(self._own("SELECT date('now')")[0][0])
        pin_clock(self._connection, sqlite3.connect(":memory:", check_same_thread=False), today)

    def tables(self) -> list[TableShape]:
        entries = [(name, sql) for kind, name, _, sql in self._own(_MASTER) if kind == "table"]
        # A virtual table and the tables that store it hold each other's state.
        virtual = tuple(f"{name}_" for name, sql in entries if _VIRTUAL.match(sql))
        names = {name.lower(): name for name, _ in entries if not f"{name}_".startswith(virtual)}
        return [self._shape(name, names) for name in names.values()]

    def objects(self) -> list[SchemaObject]:
        found = []
        for kind, name, table, sql in self._own(_MASTER):
            parts: tuple[str, ...] = ()
            if kind == "index":
                flags = next(row[2::2] for row in self._pragma("index_list", table) if row[1] == name)
                parts = (
                    *((row[2] or "").lower() for row in self._pragma("index_info", name)),
                    *map(str, flags),
                )
            elif kind == "table":
                key = [row for row in self._pragma("table_info", name) if row[5]]
                parts = tuple(row[1] for row in key if len(key) == 1 and row[2].lower() == "integer")
                if all(row[6] < 2 for row in self._pragma("table_xinfo", name)):
                    sql = ""
            found.append(SchemaObject(kind, quote_name(name.lower()), table.lower(), sql, parts))
        return found

    def outline(self) -> set[Row]:
        facts: set[Row] = set()
        for kind, name, table, sql in self._own(_MASTER):
            facts.add((kind, name.lower(), table.lower()))
            if kind == "view":
                facts.add((name.lower(), *(row[1].lower() for row in self._pragma("table_info", name))))
            elif kind != "trigger":
                words = (token.name or token.text for token in code_tokens(sql, "sqlite"))
                facts.add(tuple(word.lower() for word in words))
        return facts

    def records(self, table: TableShape, limit: int) -> list[NamedRow]:
        names = [column.name for column in table.columns]
        rows = self._own(f"SELECT {', '.join(map(quote_name, names))} FROM {table.name} LIMIT {limit}")
        return [dict(zip(names, row, strict=True)) for row in rows]

    def run(self, sqls: Sequence[str]) -> SqlResult:
        result = SqlResult()
        for statement in (statement for sql in sqls for statement in _without_transaction_control(sql)):
            with self._errors(), closing(self._connection.execute(statement)) as cursor:
                rows = cursor.fetchmany(MOST_ROWS + 1)
                if len(rows) > MOST_ROWS:
                    raise SqlFailed("The result is too large.")
                names = tuple(column[0] for column in cursor.description or ())
                result = SqlResult(rows if names else None, names)
        return result

    def attempt(self, sql: str) -> SqlResult:
        return self.run([sql])

    @contextmanager
    def undone(self) -> Iterator[None]:
        self._own("SAVEPOINT birdi")
        try:
            yield
        finally:
            if self._connection.in_transaction:
                self._own("ROLLBACK TO birdi")
                self._own("RELEASE birdi")

    def empty(self, tables: Sequence[TableShape], seconds: float) -> None:
        self._emptied = tables
        self._triggers = [each for each in self.objects() if each.kind == "trigger"]
        for trigger in self._triggers:
            self._own(f"DROP TRIGGER {trigger.name}")
        for table in tables:
            self._own(f"DELETE FROM {table.name}")
        self._seconds = seconds

    @contextmanager
    def holding(self, data: Data) -> Iterator[None]:
        with self.undone():
            whole = [self._insert(table, data[table.name]) for table in self._emptied]
            if not all(whole):
                self._delete_orphans()
            for trigger in self._triggers:
                self._own(trigger.definition)
            yield

    def compiles_alike(self, query: str, other: str) -> bool:
        try:
            # The last column is a comment.
            one, two = ([step[:7] for step in self._own(f"EXPLAIN {sql}")] for sql in (query, other))
        except SqlFailed:
            return False
        # EXPLAIN leaves out most of a blob, and the seventeenth digit of a float.
        is_whole = not _NOT_EXPLAINED.search(f"{query} {other}")
        return is_whole and one == two

    @contextmanager
    def scanning_backwards(self) -> Iterator[None]:
        self._own("PRAGMA reverse_unordered_selects = ON")
        try:
            yield
        finally:
            self._own("PRAGMA reverse_unordered_selects = OFF")

    def _insert(self, table: TableShape, records: Sequence[NamedRow]) -> bool:
        """Whether every row went in."""
        names = [column.name for column in table.columns]
        columns, marks = ", ".join(map(quote_name, names)), ", ".join("?" * len(names))
        rows = [
            [json.dumps(v) if type(v) in (dict, list) else v for v in map(record.__getitem__, names)]
            for record in records
        ]
        with self._errors():
            sql = f"INSERT OR IGNORE INTO {table.name} ({columns}) VALUES ({marks})"
            return not rows or self._connection.executemany(sql, rows).rowcount == len(rows)

    def _delete_orphans(self) -> None:
        before = -1
        while before != self._connection.total_changes:
            before = self._connection.total_changes
            for table in self._emptied:
                for key in table.foreign_keys:
                    own, theirs = (", ".join(map(quote_name, n)) for n in (key.columns, key.parent_columns))
                    known = " AND ".join(f"{quote_name(name)} NOT NULL" for name in key.columns)
                    found = f"({own}) IN (SELECT {theirs} FROM {key.parent})"
                    self._own(f"DELETE FROM {table.name} WHERE {known} AND ({found}) IS NOT TRUE")

    def _shape(self, name: str, names: dict[str, str]) -> TableShape:
        info = self._pragma("table_info", name)
        columns = tuple(Column(row[1], row[2].lower(), not (row[3] or row[5])) for row in info)
        indexes = [row[1] for row in self._pragma("index_list", name) if row[2] and not row[4]]
        keys = [
            self._primary_key(name),
            *(tuple(r[2] for r in self._pragma("index_info", i)) for i in indexes),
        ]
        references: dict[int, list[Row]] = {}
        for row in self._pragma("foreign_key_list", name):
            references.setdefault(row[0], []).append(row)
        foreign = []
        for rows in references.values():
            if parent := names.get(rows[0][2].lower()):
                spelled = {row[1].lower(): row[1] for row in self._pragma("table_info", parent)}
                named = tuple(spelled.get(row[4].lower(), "") for row in rows if row[4])
                theirs = named or self._primary_key(parent)
                if all(theirs) and len(theirs) == len(rows):
                    foreign.append(ForeignKey(tuple(r[3] for r in rows), quote_name(parent.lower()), theirs))
        unique = tuple(dict.fromkeys(key for key in keys if key and all(key)))
        return TableShape(quote_name(name.lower()), name.lower(), columns, unique, tuple(foreign))

    def _primary_key(self, table: str) -> tuple[str, ...]:
        return tuple(
            row[1] for row in sorted(self._pragma("table_info", table), key=lambda r: r[5]) if row[5]
        )

    def _watch(self, number: int, value: Any) -> Any:
        if len(self.watched) >= MOST_WATCHED:
            raise SqlFailed("Too much to watch.")
        if isinstance(value, int | float):
            self.watched.append((number, Decimal(repr(value))))
        return value

    def _pragma(self, pragma: str, name: str) -> list[Row]:
        return self._own(f"PRAGMA {pragma}({quote_name(name)})")

    def _own(self, sql: str) -> list[Row]:
        with self._errors():
            return self._connection.execute(sql).fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        self._deadline = Deadline(self._seconds)
        try:
            yield
        except (sqlite3.Error, sqlite3.Warning, ValueError, OverflowError, MemoryError) as error:
            # RAISE(ROLLBACK) in a trigger takes the loaded rows with it, so nothing more can be compared.
            by_data = isinstance(error, sqlite3.IntegrityError) and self._connection.in_transaction
            raise SqlFailed(str(error), by_data=by_data, timed_out=self._deadline.time_left() < 0) from None


@lru_cache(256)
def _without_transaction_control(sql: str) -> list[str]:
    statements = list(statements_of(sql))
    if any(word == "pragma" and "foreign_key" in text.lower() for word, text in statements):
        raise SqlFailed("The SQL changes how foreign keys are enforced, which a transaction cannot do.")
    if any(word == "rollback" for word, _ in statements):
        raise SqlFailed("The SQL rolls back its transaction.")
    return [text for word, text in statements if word not in ("begin", "commit", "end")]
