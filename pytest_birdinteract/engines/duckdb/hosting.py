"""Hosts DuckDB databases: checked, self-contained files that nobody writes to."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.duckdb.building import build_file
from pytest_birdinteract.engines.duckdb.catalog import read_schema
from pytest_birdinteract.engines.duckdb.opening import DEFAULT_ZONE, Stored, catalog_of, open_to_read
from pytest_birdinteract.engines.duckdb.process import UNLIMITED, Failed, Process
from pytest_birdinteract.engines.duckdb.settling import reason_for, settled
from pytest_birdinteract.engines.file_host import FileHost, Unusable, checked_header
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.interface import Access, Catalog, HostedTable, SqlResult


class DuckdbHost(FileHost):
    """The `Host` for DuckDB files."""

    title = "DuckDB"
    suffix = ".duckdb"
    errors = (OSError, Failed)

    def __init__(self, request: HostRequest) -> None:
        self._stored: dict[str, Stored] = {}
        with closing(Process(UNLIMITED)) as self._process:
            super().__init__(request)
            self.facts = {"version": self._process.ask("version")}
        if zones := sorted({each.time_zone for each in self._stored.values()}):
            self.facts["time_zone"] = ", ".join(zones)
        details = {name: [each.catalog, each.time_zone] for name, each in self._stored.items()}
        self.access = replace(self.access, details=details)

    def settled(self, database: Database, source: Path, copy_name: str) -> Path:
        if checked_header(source)[8:12] != b"DUCK":
            raise Unusable(f"{source} is not a DuckDB database")
        stored = Stored(source, catalog_of(database.file or source), database.timezone or DEFAULT_ZONE)
        self._stored[database.name] = settled(self._process, stored, lambda: self.scratch / copy_name)
        return self._stored[database.name].file

    def build(self, database: Database, target: Path) -> None:
        stored = Stored(target, catalog_of(Path(database.name)), database.timezone or DEFAULT_ZONE)
        self._stored[database.name] = stored
        build_file(self._process, database, stored)

    def tables(self, database: Database, file: Path) -> list[HostedTable]:
        return _tables_of(self._process, self._stored[database.name])

    def is_write_fault(self, error: Exception) -> bool:
        return super().is_write_fault(error) or "No space left" in str(error)

    def reason(self, error: Exception) -> str:
        return reason_for(error)


def stored_in(access: Access, name: str) -> Stored:
    """The catalog's name comes apart from the file, which has another on a remote worker."""
    return Stored(access.files[name].absolute(), *access.details[name])


def read_catalog(access: Access) -> Catalog:
    found = {}
    with closing(Process()) as process:
        for name in access.files:
            try:
                found[name] = _tables_of(process, stored_in(access, name))
            except Failed as error:
                raise UsageError(f"The database {name} is damaged: {error}. Copy its file again.") from None
    return found


def _tables_of(process: Process, stored: Stored) -> list[HostedTable]:
    open_to_read(process, stored)
    return [
        HostedTable(
            table.name,
            tuple(column.name for column in table.columns),
            not process.rows(f"SELECT 1 FROM {table.quoted} LIMIT 1"),
            table.schema,
        )
        for table in read_schema(lambda sql: SqlResult(process.rows(sql)), entries=False).tables
    ]
