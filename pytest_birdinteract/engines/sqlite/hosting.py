"""Hosts SQLite databases: checked, self-contained files that nobody writes to."""

import hashlib
import shutil
import sqlite3
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import LFS_POINTER, SQLITE_HEADER
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.dump_files import LFS_FAULT, hash_dumps
from pytest_birdinteract.engines.host_request import HostRequest, emptiness
from pytest_birdinteract.engines.interface import HostedTable
from pytest_birdinteract.engines.scratch import Scratch
from pytest_birdinteract.engines.sqlite.building import build_file, is_write_fault
from pytest_birdinteract.engines.sqlite.schema import list_tables, read_text

_PAGE_SIZE = slice(16, 18)
_WRITE_VERSION_AT = 18
_PAGE_COUNT = slice(28, 32)
_WAL_MODE = b"\2"


class _Unusable(Exception):
    """The error for one database that cannot be used."""


class SqliteHost:
    """The `Host` for SQLite files."""

    def __init__(self, request: HostRequest) -> None:
        self.facts = {"version": sqlite3.sqlite_version}
        self.hashes: dict[str, str] = {}
        self.warnings = ["--birdi-db is ignored: this set runs on SQLite."] if request.settings.db else []
        self._cleanup = ExitStack()
        try:
            self.access = request.access(files=self._prepare_all(request))
        except BaseException:
            self.close()
            raise

    def ensure_alive(self) -> None:
        """There is no server that could die."""

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def _scratch(self) -> Path:
        return self._cleanup.enter_context(closing(Scratch())).path

    def _prepare_all(self, request: HostRequest) -> dict[str, Path]:
        files, faults = {}, {}
        for number, database in enumerate(request.databases):
            try:
                files[database.name] = self._prepare(database, f"{number}.sqlite")
            except _Unusable as fault:
                faults[database.name] = str(fault)
            except (OSError, sqlite3.Error) as error:
                if is_write_fault(error):
                    raise UsageError(
                        f"Cannot write a copy of {database.name} in {self._scratch.parent}: {error}. "
                        "Free some space there, or set TMPDIR to another folder."
                    ) from None
                faults[database.name] = f"{database.file or 'its file'} cannot be read: {_reason(error)}"
        request.refuse(faults, f"Put a complete SQLite file for each in {request.task_set.path}.")
        return files

    def _prepare(self, database: Database, copy_name: str) -> Path:
        if database.file and database.file.exists():
            file = self._settled(database.file.resolve(), copy_name)
            with file.open("rb") as stream:
                self.hashes[database.name] = hashlib.file_digest(stream, "sha256").hexdigest()
        elif database.dumps:
            file = self._scratch / copy_name
            build_file(database, file)
            self.hashes[database.name] = hash_dumps(database)
        else:
            raise _Unusable(f"{database.file or f'{database.name}/{database.name}.sqlite'} is missing")
        if fault := _emptiness(file):
            raise _Unusable(f"{database.file or 'what its dumps load'} {fault}")
        return file

    def _settled(self, source: Path, copy_name: str) -> Path:
        """The file itself or, as opening a file with a journal writes to its folder, a copy without one."""
        with source.open("rb") as stream:
            header = stream.read(100)
        if header.startswith(LFS_POINTER):
            raise _Unusable(f"{source} {LFS_FAULT}")
        if not header.startswith(SQLITE_HEADER):
            raise _Unusable(f"{source} is not a SQLite database" if header else f"{source} is empty: 0 bytes")
        journals = [ending for ending in ("-wal", "-journal") if Path(f"{source}{ending}").exists()]
        if not journals and _ends_inside_a_page(source, header):
            raise _Unusable(f"{source} is malformed: it is cut off inside a page")
        if not journals and not header.startswith(_WAL_MODE, _WRITE_VERSION_AT):
            return source
        copy = self._scratch / copy_name
        for ending in ("", *journals):
            shutil.copyfile(f"{source}{ending}", f"{copy}{ending}")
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


def _emptiness(file: Path) -> str | None:
    tables = _tables_of(file)
    return emptiness(len(tables), not all(table.empty for table in tables))


def read_tables(name: str, file: Path) -> list[HostedTable]:
    try:
        return _tables_of(file)
    except sqlite3.Error as error:
        raise UsageError(f"The database {name} is damaged: {_reason(error)}. Copy its file again.") from None


def _tables_of(file: Path) -> list[HostedTable]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
        connection.text_factory = read_text
        return list_tables(connection)
