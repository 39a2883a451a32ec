"""The DuckDB engine."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.extras import require_extra
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.engines.duckdb.journals import JOURNALS
from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.interface import Access, Catalog, Host, Opener, SqlSession

if TYPE_CHECKING:
    from pytest_birdinteract.engines.parts import Part
    from pytest_birdinteract.engines.snapshot import Source
    from pytest_birdinteract.engines.survey import Survey
    from pytest_birdinteract.engines.workspace import Workspace


class DuckdbEngine(Engine):
    """DuckDB files, each opened in a child process that has limits of its own."""

    name = "duckdb"
    title = "DuckDB"
    yaml_keys = ("file", "sql", "timezone")
    file_header = b".{8}DUCK"
    file_suffixes = (".duckdb", ".ddb")
    journals = JOURNALS
    url_schemes = ("duckdb",)
    source_forms = "a DuckDB file"
    one_core_a_query = True

    def require_programs(self, task_set: TaskSet, settings: Settings) -> None:
        _require_driver()

    def host(self, request: HostRequest) -> Host:
        from pytest_birdinteract.engines.duckdb.hosting import DuckdbHost

        _require_driver()
        return DuckdbHost(request)

    def connect(self, access: Access) -> Opener:
        from pytest_birdinteract.engines.duckdb.database import DuckdbOpener

        _require_driver()
        return DuckdbOpener(access)

    def survey(self, session: SqlSession) -> "Survey":
        from pytest_birdinteract.engines.duckdb.survey import take_survey

        return take_survey(session)

    def parts(self, session: SqlSession, survey: "Survey") -> Iterable["Part"]:
        from pytest_birdinteract.engines.duckdb.survey import parts_of

        return parts_of(survey)

    def workspace(self, session: SqlSession, seconds: float) -> "Workspace":
        from pytest_birdinteract.engines.duckdb.workspace import DuckdbWorkspace

        return DuckdbWorkspace(session, seconds)

    def read_catalog(self, access: Access) -> Catalog:
        from pytest_birdinteract.engines.duckdb.hosting import read_catalog

        return read_catalog(access)

    def open_source(self, db: str) -> "Source":
        from pytest_birdinteract.engines.duckdb.snapshot import DuckdbSource
        from pytest_birdinteract.engines.sources import source_file

        _require_driver()
        return DuckdbSource(source_file(db, self))


def _require_driver() -> None:
    from importlib.metadata import version

    require_extra("duckdb", "A DuckDB database", ["duckdb"])
    if (found := version("duckdb")).startswith(("0.", "1.")):
        raise UsageError(
            f"A DuckDB database needs duckdb 2.0 or later, which also reads older files. This is {found}.\n"
            "  pip install --upgrade duckdb"
        )


ENGINE = DuckdbEngine()
