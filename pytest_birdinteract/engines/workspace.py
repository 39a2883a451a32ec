"""A private copy of a database on which SQL is tried and undone, and whose rows can be replaced."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.engines.interface import Row, SqlResult, SqlSession
from pytest_birdinteract.sql.tokens import quote_text

NamedRow = Mapping[str, Any]
"""A row by column name, in the types of JSON. Dates are ISO text."""
Data = Mapping[str, Sequence[NamedRow]]
"""The rows of some tables, by `TableShape.name`, with parents before their children."""

MOST_ROWS = 200_000
MOST_WATCHED = 30_000
ANY_TYPE = "any"


@dataclass(frozen=True)
class Column:
    """A column that can be written to. `type` is in lower case, and `labels` are an enum's."""

    name: str
    type: str
    nullable: bool
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class ForeignKey:
    """Columns whose values are those of a row of `parent`."""

    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class TableShape:
    """A table's columns and keys. `name` is ready for SQL, and `word` is its bare name in lower case."""

    name: str
    word: str
    columns: tuple[Column, ...]
    unique: tuple[tuple[str, ...], ...]
    foreign_keys: tuple[ForeignKey, ...]


@dataclass(frozen=True)
class SchemaObject:
    """Something that SQL can create.

    `name` is ready for SQL. `word` is the bare name in lower case by which SQL reaches it, which for a
    trigger or an index is its table's. `parts` are a table's self-numbering columns, a routine's arguments as
    `name type`, or an index's keys followed by whether it is unique and whether it is partial. A view has
    one part if it is materialized. `optional` is the number of a routine's arguments that have a default.
    An argument of `ANY_TYPE` declares none. A function that `is_scalar` cannot stand after FROM.
    """

    kind: Literal["table", "view", "function", "procedure", "trigger", "index", "other"]
    name: str
    word: str
    definition: str
    parts: tuple[str, ...] = ()
    optional: int = 0
    is_scalar: bool = False


class SqlFailed(Exception):
    """The error of SQL in a workspace.

    `by_data` says that the rows caused it, as a violated key does. `by_accident` says that no rule refused
    them, as with a division by zero.
    """

    def __init__(
        self, message: str, *, by_data: bool = False, by_accident: bool = False, timed_out: bool = False
    ) -> None:
        super().__init__(message)
        self.by_data = by_data
        self.by_accident = by_accident
        self.timed_out = timed_out


class Workspace(ABC):
    """One session's copy. Every method may raise `SqlFailed`.

    The clock stands still inside `undone`. SQL may call two functions: `tick_call` counts up, and
    `watch_function(number, value)` returns the value and adds it to `watched` if it is a number. It
    fails after `MOST_WATCHED` calls, which a join that has lost its condition would make by the million.
    """

    dialect: DialectName
    tick_call: str
    watch_function: str
    # The name of a float type with only six good digits, if there is one.
    short_float: str | None = None
    # How much a search may do, in altered copies of some fifty rows.
    copies: int

    def __init__(self, session: SqlSession, seconds: float) -> None:
        self.session = session
        self.watched: list[tuple[int, Decimal]] = []

    @abstractmethod
    def tables(self) -> list[TableShape]: ...

    @abstractmethod
    def objects(self) -> list[SchemaObject]: ...

    @abstractmethod
    def outline(self) -> set[Row]:
        """All that the catalog says of names, types and keys, for comparing two schemas."""

    @abstractmethod
    def records(self, table: TableShape, limit: int) -> list[NamedRow]: ...

    @abstractmethod
    def run(self, sqls: Sequence[str]) -> SqlResult:
        """Run SQL inside `undone`, without its BEGIN and COMMIT. After an error, leave that block."""

    @abstractmethod
    def attempt(self, sql: str) -> SqlResult:
        """Like `run`, but an error undoes this statement alone."""

    @abstractmethod
    def undone(self) -> AbstractContextManager[None]:
        """A block whose changes are rolled back. Blocks may nest."""

    @abstractmethod
    def empty(self, tables: Sequence[TableShape], seconds: float) -> None:
        """Delete these tables' rows for the rest of the session, and give each later statement `seconds`."""

    @abstractmethod
    def holding(self, data: Data) -> AbstractContextManager[None]:
        """An `undone` block in which the emptied tables hold those rows of `data` that they accept."""

    def query(self, sqls: Sequence[str]) -> SqlResult:
        """Like `run`, for SQL that only reads and will come again, so that its plan may be kept."""
        return self.run(sqls)

    def forget_copies(self) -> None:
        """Leave no trace of the copies so far, which could sway a plan, and so the order of tied rows."""
        return

    def compiles_alike(self, query: str, other: str) -> bool:
        """Whether the engine shows that it runs two queries by the very same steps, whatever the rows."""
        return False

    @contextmanager
    def scanning_backwards(self) -> Iterator[None]:
        """For an engine that keeps rows in the order of their keys, whatever order they came in."""
        yield


def literal(value: Any, type_name: str = "") -> str:
    """A value of a `NamedRow` as SQL."""
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, int | float) and not type_name.startswith("json"):
        return repr(value)
    if isinstance(value, list) and type_name.endswith("[]"):
        value = f"{{{json.dumps(value, ensure_ascii=False)[1:-1]}}}"
    return quote_text(value if isinstance(value, str) else json.dumps(value))
