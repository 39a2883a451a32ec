"""The PostgreSQL engine."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, TaskSet
from pytest_birdinteract.engines.engine import Engine, T
from pytest_birdinteract.engines.host_request import HostRequest, ShowProgress
from pytest_birdinteract.engines.interface import Access, Catalog, Host, Opener, SqlSession, TaskDatabase
from pytest_birdinteract.engines.postgres.access import server_of
from pytest_birdinteract.engines.registry import needs_private_server, server_url

if TYPE_CHECKING:
    from pytest_birdinteract.engines.parts import Part
    from pytest_birdinteract.engines.postgres.database import PostgresDatabase
    from pytest_birdinteract.engines.snapshot import Source
    from pytest_birdinteract.engines.survey import Survey
    from pytest_birdinteract.engines.workspace import Workspace


class PostgresEngine(Engine):
    """PostgreSQL, on the user's server or else on a private one."""

    name = "postgresql"
    title = "PostgreSQL"
    yaml_keys = ("sql", "load", "timezone")
    default_for = ("sql",)
    url_schemes = ("postgresql", "postgres")
    source_forms = "a postgresql:// URL"
    has_server = True

    def host(self, request: HostRequest) -> Host:
        if url := server_url(request.task_set, request.settings):
            from pytest_birdinteract.engines.postgres.hosting.existing import ExistingHost

            return ExistingHost(request, url)
        from pytest_birdinteract.engines.postgres.hosting.private import PrivateHost

        return PrivateHost(request)

    def connect(self, access: Access) -> Opener:
        from pytest_birdinteract.engines.postgres.database import PostgresOpener

        return PostgresOpener(access)

    def survey(self, session: SqlSession) -> "Survey":
        from pytest_birdinteract.engines.postgres.survey import take_survey

        return take_survey(session)

    def parts(self, session: SqlSession, survey: "Survey") -> Iterable["Part"]:
        from pytest_birdinteract.engines.postgres.parts import parts_of

        return parts_of(session, survey)

    def workspace(self, session: SqlSession, seconds: float) -> "Workspace":
        from pytest_birdinteract.engines.postgres.workspace import PostgresWorkspace

        return PostgresWorkspace(session, seconds)

    @contextmanager
    def workspace_for(
        self, database: TaskDatabase, sqls: Sequence[str], seconds: float
    ) -> Iterator["Workspace"]:
        from pytest_birdinteract.engines.postgres.database import PostgresDatabase
        from pytest_birdinteract.engines.postgres.workspace import PostgresWorkspace

        own = database if isinstance(database, PostgresDatabase) else None
        with own.trial_copy(sqls) if own else database.fresh_copy() as session:
            yield PostgresWorkspace(session, seconds, own.remembered if own else None)

    def remembered(self, database: TaskDatabase, question: Hashable, ask: Callable[[], T]) -> T:
        return cast("PostgresDatabase", database).remembered(question, ask)

    def read_catalog(self, access: Access) -> Catalog:
        from pytest_birdinteract.engines.postgres.hosting.templates import read_catalog

        return read_catalog(server_of(access))

    def open_source(self, db: str) -> "Source":
        from pytest_birdinteract.engines.postgres.snapshot.source import PostgresSource

        return PostgresSource(db)

    def dump_seems_cut_off(self, path: Path) -> bool:
        from pytest_birdinteract.engines.postgres.hosting.dumps import seems_cut_off

        return seems_cut_off(path)

    def require_programs(self, task_set: TaskSet, settings: Settings) -> None:
        from pytest_birdinteract.engines.postgres.hosting.installation import find_binaries

        if needs_private_server(task_set, settings):
            find_binaries(settings.postgresql_exec)

    def require_connections(self, access: Access, workers: int) -> None:
        from pytest_birdinteract.engines.postgres.hosting.server import require_capacity

        require_capacity(server_of(access).dsn, max(workers, 1))

    def load_into_server(self, url: str, databases: Sequence[Database], progress: ShowProgress) -> list[str]:
        from pytest_birdinteract.engines.postgres.hosting import existing

        return existing.unused_dump_warnings(databases, existing.load_into_server(url, databases, progress))

    def knows_address(self, db: str) -> bool:
        """libpq's `host=... dbname=...`, or a URL with a slip in it, whose password no message may quote."""
        return bool(re.search("[=@]", db))


ENGINE = PostgresEngine()
