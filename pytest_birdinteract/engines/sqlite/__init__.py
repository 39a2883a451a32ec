"""The SQLite engine."""

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, TypeVar, cast

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.files import SQLITE_HEADER
from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.interface import Access, Catalog, Host, Opener, SqlSession, TaskDatabase
from pytest_birdinteract.engines.sqlite.journals import JOURNALS

if TYPE_CHECKING:
    from pytest_birdinteract.engines.parts import Part
    from pytest_birdinteract.engines.snapshot import Source
    from pytest_birdinteract.engines.sqlite.database import SqliteDatabase
    from pytest_birdinteract.engines.survey import Survey
    from pytest_birdinteract.engines.workspace import Workspace

T = TypeVar("T")


class SqliteEngine(Engine):
    """SQLite files, through Python's own `sqlite3`."""

    name = "sqlite"
    title = "SQLite"
    yaml_keys = ("file", "sql")
    default_for = ("file",)
    file_header = SQLITE_HEADER
    file_suffixes = (".sqlite", ".sqlite3", ".db")
    journals = JOURNALS
    journal_indexes = ("-shm",)
    url_schemes = ("sqlite", "sqlite3")
    source_forms = "a SQLite file"

    def host(self, request: HostRequest) -> Host:
        from pytest_birdinteract.engines.sqlite.hosting import SqliteHost

        return SqliteHost(request)

    def connect(self, access: Access) -> Opener:
        from pytest_birdinteract.engines.sqlite.database import SqliteOpener

        return SqliteOpener(access)

    def survey(self, session: SqlSession) -> "Survey":
        from pytest_birdinteract.engines.sqlite.survey import take_survey

        return take_survey(session)

    def parts(self, session: SqlSession, survey: "Survey") -> Iterable["Part"]:
        from pytest_birdinteract.engines.sqlite.parts import parts_of

        return parts_of(session, survey)

    def workspace(self, session: SqlSession, seconds: float) -> "Workspace":
        from pytest_birdinteract.engines.sqlite.workspace import SqliteWorkspace

        return SqliteWorkspace(session, seconds)

    def remembered(self, database: TaskDatabase, question: Hashable, ask: Callable[[], T]) -> T:
        return cast("SqliteDatabase", database).remembered(question, ask)

    def read_catalog(self, access: Access) -> Catalog:
        from pytest_birdinteract.engines.sqlite.hosting import read_tables

        return {name: read_tables(name, file) for name, file in access.files.items()}

    def open_source(self, db: str) -> "Source":
        from pytest_birdinteract.engines.sources import source_file
        from pytest_birdinteract.engines.sqlite.snapshot import SqliteSource

        return SqliteSource(source_file(db, self))

    def fault_behind(self, error: BaseException) -> DatabaseError | None:
        if not isinstance(error, MemoryError) or error.args:
            return None
        from pytest_birdinteract.engines.sqlite.memory import MEMORY

        if not MEMORY.limited_recently:
            return None
        return DatabaseError(
            "The agent ran out of memory while SQLite's heap limit was set for a moment, to stop an "
            "episode's SQL. Play the task again."
        )


ENGINE = SqliteEngine()
