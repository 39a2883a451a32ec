"""The way in to a run's databases: the controller hosts them, and each worker connects to them.

The imports are inside the methods, so that a SQLite run never loads psycopg2 and a worker never loads the
code for hosting.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, Task, TaskSet
from pytest_birdinteract.engines.host_request import HostRequest, ShowProgress
from pytest_birdinteract.engines.interface import Access, Catalog, Engine, Host


class Backend(Protocol):
    """The code for one kind of database. Its methods raise `UsageError` for what the user can put right."""

    @property
    def has_server(self) -> bool:
        """False if the databases are plain files."""

    def require_programs(self, task_set: TaskSet, settings: Settings) -> None:
        """Check that this machine has the programs that hosting would start."""

    def host(self, request: HostRequest) -> Host:
        """Make the databases ready. If one is unusable, nothing is left behind."""

    def require_connections(self, access: Access, workers: int) -> None:
        """Check that so many workers can connect at once."""

    def connect(self, access: Access) -> Engine:
        """Make a process's engine, which opens no connection yet."""

    def read_catalog(self, access: Access) -> Catalog:
        """List the hosted tables. It uses no engine, whose copies would cost more than the queries."""

    def load_into_server(self, url: str, databases: Sequence[Database], progress: ShowProgress) -> list[str]:
        """Load the databases that the user's server lacks, and return warnings."""


class PostgresBackend:
    """The backend for PostgreSQL, on the user's server or else on a private one."""

    has_server = True

    def require_programs(self, task_set: TaskSet, settings: Settings) -> None:
        from pytest_birdinteract.engines.postgres.hosting.installation import find_binaries

        if needs_private_server(task_set, settings):
            find_binaries(settings.postgresql_exec)

    def host(self, request: HostRequest) -> Host:
        if url := server_url(request.task_set, request.settings):
            from pytest_birdinteract.engines.postgres.hosting.existing import ExistingHost

            return ExistingHost(request, url)
        from pytest_birdinteract.engines.postgres.hosting.private import PrivateHost

        return PrivateHost(request)

    def require_connections(self, access: Access, workers: int) -> None:
        from pytest_birdinteract.engines.postgres.hosting.server import require_capacity

        assert access.postgres
        require_capacity(access.postgres.dsn, max(workers, 1))

    def connect(self, access: Access) -> Engine:
        from pytest_birdinteract.engines.postgres.engine import PostgresEngine

        return PostgresEngine(access)

    def read_catalog(self, access: Access) -> Catalog:
        from pytest_birdinteract.engines.postgres.hosting.templates import read_catalog

        assert access.postgres
        return read_catalog(access.postgres)

    def load_into_server(self, url: str, databases: Sequence[Database], progress: ShowProgress) -> list[str]:
        from pytest_birdinteract.engines.postgres.hosting import existing

        return existing.unused_dump_warnings(databases, existing.load_into_server(url, databases, progress))


class SqliteBackend:
    """The backend for SQLite files."""

    has_server = False

    def require_programs(self, task_set: TaskSet, settings: Settings) -> None:
        """SQLite comes with Python."""

    def host(self, request: HostRequest) -> Host:
        from pytest_birdinteract.engines.sqlite.hosting import SqliteHost

        return SqliteHost(request)

    def require_connections(self, access: Access, workers: int) -> None:
        """Any number of workers can read a file."""

    def connect(self, access: Access) -> Engine:
        from pytest_birdinteract.engines.sqlite.engine import SqliteEngine

        return SqliteEngine(access)

    def read_catalog(self, access: Access) -> Catalog:
        from pytest_birdinteract.engines.sqlite.hosting import read_tables

        return {name: read_tables(name, file) for name, file in access.sqlite_files.items()}

    def load_into_server(self, url: str, databases: Sequence[Database], progress: ShowProgress) -> list[str]:
        """The host warns that the URL is ignored."""
        return []


BACKENDS: Mapping[DialectName, Backend] = {"postgresql": PostgresBackend(), "sqlite": SqliteBackend()}


def server_url(task_set: TaskSet, settings: Settings) -> str | None:
    """The user's server, if the set runs on one."""
    return (settings.db or task_set.db_url) if BACKENDS[task_set.dialect].has_server else None


def needs_private_server(task_set: TaskSet, settings: Settings) -> bool:
    return BACKENDS[task_set.dialect].has_server and not server_url(task_set, settings)


def host_databases(
    task_set: TaskSet,
    tasks: Sequence[Task],
    settings: Settings,
    run_id: str,
    progress: ShowProgress = lambda _message: None,
) -> Host:
    """Host the databases of `tasks`. Raises `UsageError`, with nothing left behind, if one is unusable."""
    from pytest_birdinteract.engines.scratch import sweep_scratch

    sweep_scratch()
    return BACKENDS[task_set.dialect].host(HostRequest(task_set, tasks, settings, run_id, progress))


def require_connections(host: Host, workers: int) -> None:
    BACKENDS[host.access.dialect].require_connections(host.access, workers)


def connect(access: Access) -> Engine:
    return BACKENDS[access.dialect].connect(access)


def read_catalog(access: Access) -> Catalog:
    return BACKENDS[access.dialect].read_catalog(access)


def fault_of_our_limit(error: BaseException) -> DatabaseError | None:
    """The fault for an error that the user's own `sqlite3` may have met because an episode's SQL ran."""
    if not isinstance(error, MemoryError) or error.args:
        return None
    from pytest_birdinteract.engines.sqlite.memory import HEAP_LIMIT

    if not HEAP_LIMIT.applied_recently:
        return None
    return DatabaseError(
        "The agent ran out of memory while SQLite's heap limit was set for an episode's SQL. That limit "
        "also binds the agent's own sqlite3. Play fewer episodes at once, or run it in another process."
    )
