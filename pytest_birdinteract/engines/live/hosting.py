"""Checks each live database before a run: its URL, its login and its tables."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from pytest_birdinteract.core.codec import from_plain
from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.errors import DatabaseError, UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.engines.host_request import HostRequest, emptiness
from pytest_birdinteract.engines.interface import Access, Catalog, HostedTable
from pytest_birdinteract.engines.live.access import LiveAccess
from pytest_birdinteract.engines.live.address import dialect_of_url, filled_in
from pytest_birdinteract.engines.live.database import LiveDatabase, LiveOpener
from pytest_birdinteract.engines.live.link import Link, connection_type
from pytest_birdinteract.engines.live.servers.base import CATALOG_SECONDS, ServerConnection
from pytest_birdinteract.engines.live.tables import Table, shortened_text

# Each look at a table is a query, which a warehouse may charge for.
_MOST_LOOKED_AT = 50


class LiveHost:
    """The run's live databases. It keeps no connection."""

    def __init__(self, request: HostRequest) -> None:
        self.facts: dict[str, str] = {}
        self.hashes: dict[str, str] = {}
        self.warnings: list[str] = []
        dialect = request.task_set.dialect
        found, faults = {}, {}
        for database in request.databases:
            request.progress(f"Connecting to {database.name}")
            try:
                found[database.name], self.facts["version"] = examined(
                    from_plain(dict(database.options), LiveAccess), dialect
                )
            except (DatabaseError, UsageError) as error:
                faults[database.name] = str(error)
        request.refuse(faults, "A live database needs a `url` that works, with a login that can only read.")
        self.access = request.access(found)
        with closing(LiveOpener(self.access)) as opener:
            faults = {name: fault for name in found if (fault := self._fault_of_tables(opener.open(name)))}
        request.refuse(
            faults, "Check the database's `url`, `schemas` and `tables`, and what its login may read."
        )
        if not connection_type(dialect).checks_login:
            self.warnings.append(
                f"The rights of a {DIALECTS[dialect].title} login are not checked. Use a read-only one."
            )

    def _fault_of_tables(self, database: LiveDatabase) -> str | None:
        try:
            tables = database.tables()
            if shortened_text(tables, str, ""):
                self.warnings.append(
                    f"The schema text of {database.name} is shortened, as it has {len(tables):,} tables. "
                    "Only an agent that explores can see the rest. Narrow it with `schemas` or `tables`."
                )
            return emptiness(len(tables), any(tables_with_rows(database)))
        except (DatabaseError, UsageError) as error:
            return str(error)

    def ensure_alive(self) -> None:
        return

    def close(self) -> None:
        return


def examined(live: LiveAccess, dialect: DialectName) -> tuple[LiveAccess, str]:
    """The access with what the server says, and the server's version. A login that can write is refused."""
    if (actual := dialect_of_url(filled_in(live.url))) != dialect:
        raise UsageError(f"Its URL is for {DIALECTS[actual].title}, and its `dialect` is {dialect}.")
    with closing(Link(live.url)) as link:
        return link.call(lambda: _examine(live, link.server), CATALOG_SECONDS)


def _examine(live: LiveAccess, server: ServerConnection) -> tuple[LiveAccess, str]:
    server.begin()
    if powers := server.powers():
        raise UsageError(
            f"The login {some_of(powers, 3)}. A live database needs one that can only read: "
            "make a login, and grant it SELECT alone."
        )
    functions = set(server.acting_functions())
    found = replace(live, functions=tuple(sorted(functions)), has_snapshots=server.has_snapshots())
    return replace(found, time_zone=server.time_zone() or live.time_zone), server.version()


def tables_with_rows(database: LiveDatabase) -> Iterator[Table]:
    """Those that are not known to be empty."""
    for position, table in enumerate(database.tables()):
        if position >= _MOST_LOOKED_AT or table.is_view or database.first_rows(table, 1).rows != []:
            yield table


def read_tables(access: Access) -> Catalog:
    catalog: Catalog = {}
    with closing(LiveOpener(access)) as opener:
        for database in map(opener.open, opener.databases):
            filled = set(map(id, tables_with_rows(database)))
            catalog[database.name] = [
                HostedTable(
                    each.name, tuple(c.name for c in each.columns), id(each) not in filled, each.schema
                )
                for each in database.tables()
            ]
    return catalog
