"""The live engine: a database that is read where it is, through SQLAlchemy."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.extras import require_extra
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.interface import Access, Catalog, Host, Opener, TaskDatabase
from pytest_birdinteract.engines.live.access import DEFAULT_CONNECTIONS, most_connections
from pytest_birdinteract.engines.live.address import (
    VARIABLE,
    dialect_of_url,
    filled_in,
    spells_a_secret,
    variables_behind,
)

if TYPE_CHECKING:
    from pytest_birdinteract.engines.live.database import LiveDatabase
    from pytest_birdinteract.engines.snapshot import Source


def _patterns(description: str) -> dict[str, Any]:
    return {"description": description, "type": "array", "items": {"type": "string", "minLength": 1}}


T = TypeVar("T")


class LiveEngine(Engine):
    """Any database that has a SQLAlchemy driver and a dialect here. It is never changed."""

    name = title = "live"
    own_keys = MappingProxyType(
        {
            "url": {
                "description": "The SQLAlchemy URL of a database that is read where it is. ${NAME} comes "
                "from the environment, as the password must.",
                "type": "string",
            },
            "schemas": _patterns("With `url`: the schemas that the schema text shows. * is a wildcard."),
            "tables": _patterns("With `url`: the tables that the schema text shows, as NAME or SCHEMA.NAME."),
            "connections": {
                "description": "With `url`: the most connections that all workers hold together. Default: "
                f"{DEFAULT_CONNECTIONS}, or one for each worker if that is more.",
                "type": "integer",
                "minimum": 1,
            },
        }
    )
    url_schemes = ("*",)
    source_forms = "the URL of another server, such as mysql://"
    reads_in_place = True
    lacks = MappingProxyType(
        {
            "changes": "It is read where it is, with no copy that SQL could change.",
            "clock": "Pinning the clock replaces functions in a copy, and it has none.",
            "recheck": "The recheck alters the rows of a copy, and it has none.",
        }
    )

    def dialect_of(self, options: Mapping[str, Any], stated: DialectName) -> DialectName:
        if not (url := options.get("url", "").strip()):
            raise UsageError("is for a live database, which also needs a `url`.")
        if spells_a_secret(url):
            raise UsageError(
                "holds a password. Put it in an environment variable, and write ${NAME} in its place."
            )
        if url.startswith("$") and not VARIABLE.match(url):
            raise UsageError("names a variable without braces. Write it as ${NAME}.")
        if VARIABLE.match(url):
            return stated or dialect_of_url(filled_in(url))
        return dialect_of_url(url)

    def secret_variables(self, database: TaskDatabase) -> list[str]:
        return [name for url in _as_live(database).urls for name in variables_behind(url)]

    def require_programs(self, task_set: TaskSet, settings: Settings) -> None:
        _require_extra()

    def require_connections(self, access: Access, workers: int) -> None:
        if (most := most_connections(access)) and workers > most:
            raise UsageError(
                f"Each of the {workers} workers needs a connection, and `connections` allows {most}. "
                f"Run with -n {most}, or raise it."
            )

    def host(self, request: HostRequest) -> Host:
        _require_extra()
        from pytest_birdinteract.engines.live.hosting import LiveHost

        return LiveHost(request)

    def connect(self, access: Access) -> Opener:
        _require_extra()
        from pytest_birdinteract.engines.live.database import LiveOpener

        return LiveOpener(access)

    def read_catalog(self, access: Access) -> Catalog:
        from pytest_birdinteract.engines.live.hosting import read_tables

        return read_tables(access)

    def open_source(self, db: str) -> "Source":
        _require_extra()
        from pytest_birdinteract.engines.live.source import LiveSource

        return LiveSource(db)

    def knows_address(self, db: str) -> bool:
        return bool(VARIABLE.fullmatch(db))

    @contextmanager
    def holding_still(self, database: TaskDatabase) -> Iterator[bool]:
        with _as_live(database).transaction():
            yield _as_live(database).has_snapshots

    def as_of_now(self, database: TaskDatabase, read: Callable[[TaskDatabase], T]) -> Callable[[], T]:
        return _as_live(database).as_of_now(read)


def _as_live(database: TaskDatabase) -> "LiveDatabase":
    return cast("LiveDatabase", database)


def _require_extra() -> None:
    require_extra("live", "A live database", ["sqlalchemy"])


ENGINE = LiveEngine()
