"""Dump files as text, and an order in which they load, in any dialect."""

import codecs
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import LFS_POINTER, encoding_of
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.sql.create_statements import create_statements

LFS_FAULT = "is a Git LFS pointer, not the data: run `git lfs pull` in its repository"
NEVER_COMMITTED = "the file is cut off before the COMMIT that ends this transaction"
UNSUPPORTED = "this command is not supported in a dump"

_DECLARED_ENCODING = re.compile(rb"^SET client_encoding = '(\w+)'", re.MULTILINE | re.IGNORECASE)
_DATABASE_SETTING = re.compile(rb"ALTER\s+DATABASE\s[^;]{1,200}?\sSET\s", re.IGNORECASE)
_CORRECT_IT = "Correct the file, or get a new copy of it."
_LONGEST_QUOTE = 300
_PG_DUMP_START, _PG_DUMP_END = b"-- Dumped from database version", b"-- PostgreSQL database dump complete"
_EDGE_BYTES = 2048


@dataclass(frozen=True)
class Dump:
    path: Path
    text: str

    def error(self, offset: int, statement: str, reason: str, lines_on: int = 0, fix: str = "") -> UsageError:
        line = self.text.count("\n", 0, offset) + 1 + lines_on
        quote = statement[:_LONGEST_QUOTE] + " ..." * (len(statement) > _LONGEST_QUOTE)
        return UsageError(
            f"{self.path}, line {line}: the dump does not load: {reason}\n"
            f"  Statement: {hide_passwords(' '.join(quote.split()))}\n"
            f"{fix or _CORRECT_IT}"
        )


class Script(Protocol):
    """A dump that is being loaded."""

    @property
    def waiting(self) -> UsageError | None:
        """Why the next statement failed, if it may succeed once another file has loaded."""

    def advance(self) -> bool:
        """Run as far as possible, and say whether anything ran."""


def load_in_any_order(scripts: Sequence[Script]) -> None:
    """Let the files take turns until all are loaded, or none can go on."""
    while scripts:
        advanced = [script.advance() for script in scripts]
        scripts = [script for script in scripts if script.waiting]
        if scripts and not any(advanced):
            # Any of them may be the cause of the others.
            raise UsageError("\n".join(str(script.waiting) for script in scripts))


def read_dumps(database: Database) -> list[Dump]:
    """A `<db>_full.sql` replaces the files that create the same tables as it does."""
    dumps = [Dump(path, _decode(path, _clean_bytes(path))) for path in database.dumps]
    full = next((d for d in dumps if d.path.name.lower() == f"{database.name}_full.sql".lower()), None)
    if full is None:
        return dumps
    tables = _created_tables(full)
    return [dump for dump in dumps if dump is full or not tables & _created_tables(dump)]


def hash_dumps(database: Database) -> str:
    """A hash of the dumps' text, wherever they are and however they were saved."""
    parts = (hashlib.sha256(_clean_bytes(path)).digest() for path in database.dumps)
    return hashlib.sha256(b"".join(parts)).hexdigest()


def may_have_settings(database: Database) -> bool:
    """False if no dump has an `ALTER DATABASE ... SET`."""
    return any(_DATABASE_SETTING.search(_clean_bytes(path)) for path in database.dumps)


def seems_cut_off(path: Path) -> bool:
    """Whether it has pg_dump's first lines and not its last. For speed, the ends are read first."""
    try:
        with path.open("rb") as stream:
            # Without its zero bytes, UTF-16 reads as ASCII.
            if _PG_DUMP_START not in stream.read(_EDGE_BYTES).replace(b"\0", b""):
                return False
            stream.seek(max(0, path.stat().st_size - _EDGE_BYTES))
            if _PG_DUMP_END in stream.read():
                return False
        return _PG_DUMP_END not in path.read_bytes().replace(b"\0", b"")
    except OSError:
        return False  # A load reports it, and a run on an existing server does not need the file.


def _created_tables(dump: Dump) -> set[tuple[str, str]]:
    return {
        (statement.schema.lower() or "public", statement.name.lower())
        for statement in create_statements(dump.text)
        if statement.is_stored_table and statement.starts_a_line
    }


def _clean_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        if (encoding := encoding_of(data[:4096])).startswith(("utf-16", "utf-32")):
            data = data.decode(encoding).encode()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read the dump {path}: {error}. Get a new copy of it.") from None
    if data.startswith(LFS_POINTER):
        raise UsageError(f"{path} {LFS_FAULT}.")
    if data.startswith(b"PGDMP"):
        raise UsageError(
            f"{path} is a pg_dump archive, not SQL. Convert it: pg_restore -f NEW.sql {path.name}"
        )
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\n" not in data:
        return data.replace(b"\r", b"\n")
    # Where only some lines end in CRLF, those are inside values.
    if b"\r" in data and data.count(b"\r\n") == data.count(b"\n"):
        return data.replace(b"\r\n", b"\n")
    return data


def _decode(path: Path, data: bytes) -> str:
    try:
        text = data.decode(_declared_encoding(data))
        bad = data.find(b"\0")
        if bad < 0:
            return text
    except UnicodeDecodeError as error:
        bad = error.start
    line = data.count(b"\n", 0, bad) + 1
    raise UsageError(
        f"{path}, line {line}: this is not SQL text in UTF-8. Save the dump as plain UTF-8 text."
    )


def _declared_encoding(data: bytes) -> str:
    declared = _DECLARED_ENCODING.search(data, 0, 4096)
    if declared is None or declared[1].upper() == b"SQL_ASCII":
        return "utf-8"
    from psycopg2.extensions import encodings

    return encodings.get(declared[1].decode().upper(), "utf-8")
