"""Copies a SQLite file, with nothing in it but what SQL can read.

The work is done in SQLite's temporary databases, which have no name and so end with the process.
"""

import re
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.file_host import while_unchanged
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.running import TIMED_OUT, failure
from pytest_birdinteract.engines.scratch import scratch_for_private_data
from pytest_birdinteract.engines.snapshot import (
    Snapshot,
    matching_tables,
    nothing_to_copy,
    result_of,
    row_counts,
)
from pytest_birdinteract.engines.sqlite.building import stand_in_for_collation
from pytest_birdinteract.engines.sqlite.journals import JOURNALS
from pytest_birdinteract.engines.sqlite.limits import stay_in_the_copy
from pytest_birdinteract.engines.sqlite.schema import list_tables, read_text
from pytest_birdinteract.sql.tokens import code_tokens, quote_name

_ENDINGS = ("", *JOURNALS)
_STEPS_BETWEEN_CHECKS = 10_000
_FULL_TEXT = re.compile(r"CREATE VIRTUAL\b.*\bUSING\W+fts[345]\b", re.IGNORECASE | re.DOTALL)
_NO_FUNCTION = re.compile(r"no such function: (.+)")
_ENTRIES = "SELECT type, name, tbl_name, coalesce(sql, '') FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"


class SqliteSource:
    """A SQLite file to make a set from."""

    dialect: DialectName = "sqlite"

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._whole = _connect("")
        self._copy: sqlite3.Connection | None = None
        self.name = plain_name(path.stem, "main")
        self.file_name = f"{self.name}.sqlite"

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        try:
            self._take_whole()
            with closing(_connect("")) as draft:
                self._whole.backup(draft)
                notes = _leave_out(draft, excluded) if excluded else []
                _forget_deleted_rows(draft)
                _write(draft, target)
            # A new connection has no stand-in for a collation, just as a task's has none.
            with closing(_connect(target)) as copy:
                tables = list_tables(copy)
                # Some tables cannot be counted without their application's collation.
                counted = [t.name for t in tables if _can_read(copy, t.name, "SELECT count(*) FROM {}")]
        except sqlite3.Error as error:
            raise UsageError(f"Cannot copy {self._path}: {error}. Check that sqlite3 opens it.") from None
        if not (filled := [table.name for table in tables if not table.empty]):
            raise nothing_to_copy(self.name, notes)
        table = next(filter(set(counted).__contains__, filled), filled[0])
        checks = row_counts({name: quote_name(name) for name in counted})
        self._copy = _connect(f"{target.absolute().as_uri()}?mode=ro&immutable=1")
        return Snapshot(
            quote_name(table), notes, {"file": target.name}, checks, read=partial(_read, self._copy)
        )

    def read(self, queries: Sequence[str], seconds: float) -> SqlResult:
        return _read(self._whole, queries, seconds)

    def close(self) -> None:
        self._whole.close()
        if self._copy:
            self._copy.close()

    def _take_whole(self) -> None:
        """No lock is taken, since even a reader writes files beside the source. A write tears the copy."""
        if not while_unchanged(
            self._path, _ENDINGS, self._back_up, (FileNotFoundError, sqlite3.DatabaseError)
        ):
            raise UsageError(
                f"{self._path} keeps changing while it is copied. Stop what writes to it, or give --db the "
                "file that sqlite3's `.backup` makes."
            )

    def _back_up(self, endings: Sequence[str]) -> None:
        """Journals hold the latest changes, and SQLite reads them only where it may write."""
        if not any(endings):
            with closing(_connect(f"{self._path.as_uri()}?mode=ro&immutable=1")) as source:
                return source.backup(self._whole)
        with scratch_for_private_data() as scratch:
            for ending in endings:
                shutil.copyfile(f"{self._path}{ending}", f"{scratch}/source{ending}")
            with closing(_connect(scratch / "source")) as source:
                return source.backup(self._whole)


def _read(connection: sqlite3.Connection, queries: Sequence[str], seconds: float) -> SqlResult:
    deadline, result = Deadline(seconds), SqlResult()
    connection.execute("PRAGMA query_only = ON")
    connection.set_authorizer(stay_in_the_copy)
    connection.set_progress_handler(lambda: deadline.time_left() < 0, _STEPS_BETWEEN_CHECKS)
    try:
        for query in queries:
            result = result_of(connection.execute(query))
    except (sqlite3.Error, ValueError) as error:
        return TIMED_OUT if deadline.time_left() < 0 else failure(str(error))
    finally:
        connection.set_progress_handler(None, 0)
    return result


def _connect(file: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(file, isolation_level=None, uri=True)
    connection.text_factory = read_text
    return connection


def _leave_out(draft: sqlite3.Connection, patterns: Sequence[str]) -> list[str]:
    entries = draft.execute(_ENTRIES).fetchall()
    sql_of = {(kind, name): sql for kind, name, _, sql in entries}
    chosen = matching_tables(patterns, {key: key[1:] for key in sql_of if key[0] in ("table", "view")})
    names = {name.lower() for _, name in chosen}
    # A full-text index holds the words of the table that it names, or whose triggers fill it.
    fed = {
        word
        for kind, _, table, sql in entries
        if kind == "trigger" and table.lower() in names
        for word in _names_in(sql)
    }
    gone = chosen | {key for key, sql in sql_of.items() if key[1].lower() in fed and _FULL_TEXT.match(sql)}
    words = {
        key: _names_in(sql)
        for key, sql in sql_of.items()
        if key[0] == "trigger" or re.match(r"CREATE VIRTUAL\b", sql)
    }
    views = [key for key in sql_of if key[0] == "view" and _can_read(draft, key[1])]
    dropped: set[tuple[str, str]] = set()
    while gone != dropped:
        for kind, name in (key for key in sql_of if key in gone and key not in dropped):
            draft.execute(f"DROP {kind} IF EXISTS {quote_name(name)}")
        dropped, names = set(gone), {name.lower() for kind, name in gone if kind != "trigger"}
        gone |= {key for key in words if names & words[key]}
        gone |= {key for key in views if not _can_read(draft, key[1])}
    notes = [f"Left out: {some_of(sorted(name for _, name in chosen), 30)}."]
    if others := sorted(name for _, name in gone - chosen):
        notes.append(f"Left out too, since they need those: {some_of(others, 30)}.")
    return notes


def _forget_deleted_rows(draft: sqlite3.Connection) -> None:
    """A full-text index keeps their words until it is merged, and the planner's samples keep their values."""
    for _, name, _, sql in draft.execute(_ENTRIES).fetchall():
        if _FULL_TEXT.match(sql):
            with suppress(sqlite3.OperationalError):  # Its tokenizer may be its application's own.
                draft.execute(f"INSERT INTO {quote_name(name)} ({quote_name(name)}) VALUES ('optimize')")
    for (name,) in draft.execute(
        "SELECT name FROM sqlite_master WHERE name GLOB 'sqlite_stat[234]'"
    ).fetchall():
        draft.execute(f"DELETE FROM {name}")


def _write(draft: sqlite3.Connection, target: Path) -> None:
    """Without the free space, where deleted rows stay. Unlike a plain VACUUM, this keeps every rowid."""
    faults = set()
    while True:
        target.unlink(missing_ok=True)
        try:
            draft.execute("VACUUM INTO ?", [target.as_uri()])
            return
        except sqlite3.OperationalError as error:
            if str(error) in faults:
                raise
            faults.add(str(error))
            # Indexes are copied as they are, so the application's functions need only exist.
            if function := _NO_FUNCTION.search(str(error)):
                draft.create_function(function[1], -1, _never_called, deterministic=True)
            elif not stand_in_for_collation(draft, error):
                raise


def _never_called(*_values: object) -> None:
    raise NotImplementedError


def _names_in(sql: str) -> set[str]:
    return {token.text.strip("'\"`[]").lower() for token in code_tokens(sql, "sqlite")}


def _can_read(copy: sqlite3.Connection, name: str, query: str = "SELECT * FROM {} LIMIT 0") -> bool:
    try:
        copy.execute(query.format(quote_name(name))).fetchall()
    except sqlite3.OperationalError:
        return False
    return True
