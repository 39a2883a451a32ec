"""Hosts SQLite databases: checked, self-contained files that nobody writes to."""

import sqlite3
from contextlib import closing
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import SQLITE_HEADER
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.file_host import FileHost, Unusable, checked_header, copy_with_journals
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.interface import HostedTable
from pytest_birdinteract.engines.sqlite.building import build_file, is_write_fault
from pytest_birdinteract.engines.sqlite.journals import JOURNALS
from pytest_birdinteract.engines.sqlite.schema import list_tables, read_text

_PAGE_SIZE = slice(16, 18)
_WRITE_VERSION_AT = 18
_PAGE_COUNT = slice(28, 32)
_WAL_MODE = b"\2"


class SqliteHost(FileHost):
    """The `Host` for SQLite files."""

    title = "SQLite"
    suffix = ".sqlite"
    errors = (OSError, sqlite3.Error)

    def __init__(self, request: HostRequest) -> None:
        self.facts = {"version": sqlite3.sqlite_version}
        super().__init__(request)

    def build(self, database: Database, target: Path) -> None:
        build_file(database, target)

    def tables(self, database: Database, file: Path) -> list[HostedTable]:
        return _tables_of(file)

    def reason(self, error: Exception) -> str:
        return _reason(error)

    def is_write_fault(self, error: Exception) -> bool:
        return super().is_write_fault(error) or is_write_fault(error)

    def settled(self, database: Database, source: Path, copy_name: str) -> Path:
        """Opening a file with a journal writes to its folder, so that gets a copy without one."""
        if not (header := checked_header(source)).startswith(SQLITE_HEADER):
            raise Unusable(f"{source} is not a SQLite database")
        journals = [ending for ending in JOURNALS if Path(f"{source}{ending}").exists()]
        if not journals and _ends_inside_a_page(source, header):
            raise Unusable(f"{source} is malformed: it is cut off inside a page")
        if not journals and not header.startswith(_WAL_MODE, _WRITE_VERSION_AT):
            return source
        copy = self.scratch / copy_name
        copy_with_journals(source, copy, ("", *JOURNALS))
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("PRAGMA journal_mode = DELETE")
        return copy


def _ends_inside_a_page(file: Path, header: bytes) -> bool:
    """Whether the last page is cut short. SQLite would read its missing part as zeros."""
    stated = int.from_bytes(header[_PAGE_SIZE])
    page_size = stated if stated > 1 else 65_536
    size, pages = file.stat().st_size, int.from_bytes(header[_PAGE_COUNT])
    # Bytes after the last page, such as a signature or a line break, do no harm.
    return size % page_size != 0 and not 0 < pages * page_size <= size


def _reason(error: Exception) -> str:
    """The error's text, with a hint where SQLite calls syntax that it does not know malformed."""
    if str(error).startswith("malformed database schema"):
        return f"{error}. If a newer SQLite than this {sqlite3.sqlite_version} wrote it, use a newer Python"
    return str(error)


def read_tables(name: str, file: Path) -> list[HostedTable]:
    try:
        return _tables_of(file)
    except sqlite3.Error as error:
        raise UsageError(f"The database {name} is damaged: {_reason(error)}. Copy its file again.") from None


def _tables_of(file: Path) -> list[HostedTable]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
        connection.text_factory = read_text
        return list_tables(connection)
