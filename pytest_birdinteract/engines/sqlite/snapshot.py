"""Copies a SQLite file. SQLite never opens the source, because even a reader writes files beside it."""

import re
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.engines.snapshot import Snapshot, matching_tables, nothing_to_copy
from pytest_birdinteract.engines.sqlite.building import stand_in_for_collation
from pytest_birdinteract.engines.sqlite.schema import list_tables, read_text
from pytest_birdinteract.sql.tokens import code_tokens, quote_name

_ENDINGS = ("", "-wal", "-journal")
_TRIES = 5


class SqliteSource:
    """A SQLite file to make a set from."""

    dialect: DialectName = "sqlite"

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self.name = plain_name(path.stem, "main")
        self.file_name = f"{self.name}.sqlite"

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        self._copy_files(target)
        try:
            with _opened(target) as copy:
                copy.execute("PRAGMA journal_mode = DELETE")
                notes = _leave_out(copy, excluded) if excluded else []
            # A new connection has no stand-in for a collation, just as a task's has none.
            with _opened(target) as copy:
                if not (filled := [table.name for table in list_tables(copy) if not table.empty]):
                    raise nothing_to_copy(self.name, notes)
                # Some tables cannot be counted without their application's collation.
                table = next(
                    (name for name in filled if _can_read(copy, name, "SELECT count(*) FROM {}")), filled[0]
                )
        except sqlite3.Error as error:
            raise UsageError(f"Cannot copy {self._path}: {error}. Check that sqlite3 opens it.") from None
        return Snapshot(quote_name(table), notes, {"file": target.name})

    def close(self) -> None:
        """Nothing stays open."""

    def _copy_files(self, target: Path) -> None:
        """With its journals, which hold the latest changes. A write in between would tear the copy."""
        for _ in range(_TRIES):
            before = self._versions()
            try:
                for ending in _ENDINGS:
                    Path(f"{target}{ending}").unlink(missing_ok=True)
                    if ending in before:
                        shutil.copyfile(f"{self._path}{ending}", f"{target}{ending}")
            except FileNotFoundError:
                continue
            if self._versions() == before:
                return
        raise UsageError(
            f"{self._path} keeps changing while it is copied. Stop what writes to it, or give --db the file "
            "that sqlite3's `.backup` makes."
        )

    def _versions(self) -> dict[str, tuple[int, int]]:
        versions = {}
        for ending in _ENDINGS:
            try:
                status = Path(f"{self._path}{ending}").stat()
            except FileNotFoundError:
                continue
            versions[ending] = status.st_mtime_ns, status.st_size
        return versions


def _opened(file: Path) -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(file, isolation_level=None)
    connection.text_factory = read_text
    return closing(connection)


def _leave_out(copy: sqlite3.Connection, patterns: Sequence[str]) -> list[str]:
    entries = copy.execute("SELECT type, name, sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'")
    sql_of = {(kind, name): sql or "" for kind, name, sql in entries}
    chosen = matching_tables(patterns, {key: key[1:] for key in sql_of if key[0] in ("table", "view")})
    names = {name.lower() for _, name in chosen}
    # A full-text index holds the words of its table.
    needing = {
        (kind, name)
        for (kind, name), sql in sql_of.items()
        if (kind == "trigger" or re.match(r"CREATE VIRTUAL\b", sql)) and names & _names_in(sql)
    }
    sound_views = [name for kind, name in sql_of if kind == "view" and _can_read(copy, name)]
    copy.execute("PRAGMA secure_delete = ON")
    for kind, name in (key for key in sql_of if key in chosen | needing):
        copy.execute(f"DROP {kind} IF EXISTS {quote_name(name)}")
    for name in [name for name in sound_views if not _can_read(copy, name)]:
        copy.execute(f"DROP VIEW IF EXISTS {quote_name(name)}")
        needing.add(("view", name))
    _vacuum(copy)
    notes = [f"Left out: {some_of(sorted(name for _, name in chosen), 30)}."]
    if others := sorted(name for _, name in needing - chosen):
        notes.append(f"Left out too, since they need those: {some_of(others, 30)}.")
    return notes


def _vacuum(copy: sqlite3.Connection) -> None:
    """Free pages may still hold rows that were deleted long ago."""
    try:
        copy.execute("VACUUM")
    except sqlite3.OperationalError as error:
        if not stand_in_for_collation(copy, error):
            raise
        _vacuum(copy)


def _names_in(sql: str) -> set[str]:
    return {token.text.strip("'\"`[]").lower() for token in code_tokens(sql, "sqlite")}


def _can_read(copy: sqlite3.Connection, name: str, query: str = "SELECT * FROM {} LIMIT 0") -> bool:
    try:
        copy.execute(query.format(quote_name(name))).fetchall()
    except sqlite3.OperationalError:
        return False
    return True
