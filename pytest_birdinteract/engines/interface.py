"""What an engine gives a run: a host, the databases that it opens, and sessions on them.

An error that SQL itself causes is part of an `SqlResult`. Anything else raises `DatabaseError`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Protocol

from pytest_birdinteract.core.dialects import DialectName

OFFICIAL_ROW_LIMIT = 10_000
OFFICIAL_TIME_ZONE = "Asia/Hong_Kong"

Row = tuple[Any, ...]


@dataclass(frozen=True)
class SqlResult:
    """The rows or the error that a list of SQL strings gave.

    `rows` belong to the last statement of the last string, and are None if it returns no result. `cut`
    says that there were more than the official row limit lets count. `error` is set for every failure,
    and the three flags after it say which kind it was. It never holds a generated name or a path.
    `padded` has the positions of the char(n) columns. `unfetched` says that one of the strings started with
    SELECT or WITH and returned no result.
    """

    rows: list[Row] | None = None
    columns: tuple[str, ...] = ()
    cut: bool = False
    error: str | None = None
    timed_out: bool = False
    too_large: bool = False
    needs_superuser: bool = False
    padded: tuple[int, ...] = field(default=(), compare=False)
    unfetched: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Relation:
    """A table or a view in a schema, with its columns' comments."""

    schema: str
    name: str
    on_search_path: bool
    comments: Mapping[str, str]

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"


class SqlSession(Protocol):
    """A new connection to a copy that nobody else sees."""

    @property
    def connection(self) -> Any:
        """The driver's own connection, for a task's tests."""

    def run(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        """Run each string by the benchmark's rules. `every_row` lifts the official row limit."""

    def raise_if_fault(self, error: BaseException) -> None:
        """Raise `DatabaseError` if this error, which a test met on `connection`, is not its SQL's own."""


class TaskDatabase(Protocol):
    """One episode's database, in the current phase's starting state. One thread at a time may use it."""

    @property
    def engine(self) -> str:
        """Its engine's name, for `registry.engine_of`."""

    @property
    def dialect(self) -> DialectName: ...

    @property
    def name(self) -> str:
        """The set's name for the database."""

    @property
    def time_zone(self) -> str:
        """The one that its sessions start in. An engine that has none gives the official one."""

    @property
    def reads_in_pairs(self) -> bool:
        """Whether a second thread may call `read` meanwhile, and that would save time."""

    def advance(self, sqls: Sequence[str]) -> SqlResult:
        """Run SQL once, on a new connection, to make the next starting state. The rows are not kept."""

    def fresh_copy(self, *, for_tests: Sequence[str] = ()) -> AbstractContextManager[SqlSession]:
        """A copy of the starting state, thrown away afterwards.

        `for_tests` is the code of a submission and its tests. Their copy is compared with no other, so they
        may get the state itself, which is then made again if it is needed.
        """

    def read(
        self, sqls: Sequence[str], *, every_row: bool = False, to_show: bool = False
    ) -> SqlResult | None:
        """The fast path: run one plain query on the starting state, with no copy.

        A result is the one a fresh copy would give, and proves that the query left nothing behind that
        later SQL on its connection could notice. None means that the caller must use a fresh copy.

        Rows that are only `to_show`, and not to compare, may hold other generated names than a copy's.
        """

    def publish(self) -> str:
        """The URL of a read-only copy of the starting state. Calling it again brings that copy up to date."""

    def schema_text(self, *, sample_rows: bool = True) -> str:
        """CREATE statements for the starting state, for a set that brings no schema text."""

    def relations(self) -> list[Relation]:
        """Empty if the engine has neither schemas nor comments."""

    def without_generated_names(self, text: str) -> str:
        """For rows shown to an agent: catalogs hold database and role names that differ in every run."""

    def close(self) -> None: ...


class Opener(Protocol):
    """One process's means to open the run's databases, one for each episode. Threads may share it."""

    def open(self, name: str, time_left: Callable[[], float] | None = None) -> TaskDatabase:
        """A pristine database. No SQL on it outlasts `time_left()`, the episode's deadline."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Access:
    """All that a worker needs to reach the run's databases.

    `files` are by the set's name for each database. They are never written to, and are sent to workers on
    other machines. `details` is whatever else the engine needs, in the types of JSON.

    `workers` is the number of processes that share the databases. A `lone_worker` may use a second processor
    and connection, which several workers would want themselves.
    """

    engine: str
    dialect: DialectName
    files: Mapping[str, Path] = field(default_factory=dict)
    details: Any = field(default=None, repr=False)
    sql_timeout: float = 60.0
    clock: date | None = None
    superuser: bool = False
    fast_paths: bool = True
    lone_worker: bool = False
    workers: int = 1


@dataclass(frozen=True)
class HostedTable:
    """A table of a hosted database."""

    name: str
    columns: tuple[str, ...]
    empty: bool
    schema: str = "main"


# Each database's tables, by the set's name for the database.
Catalog = dict[str, list[HostedTable]]


class Host(Protocol):
    """The controller's side of the run's databases, which exist until it is closed."""

    @property
    def access(self) -> Access: ...

    @property
    def facts(self) -> Mapping[str, str]:
        """`version`, and `time_zone` and `collation` if the engine has them."""

    @property
    def hashes(self) -> Mapping[str, str]:
        """A hash of each database's files, by name, where they are known."""

    @property
    def warnings(self) -> Sequence[str]: ...

    def ensure_alive(self) -> None:
        """Called before each episode, from any thread. Restarts or awaits a dead server, or raises
        `FatalError`. It costs next to nothing while the server is well."""

    def close(self) -> None: ...
