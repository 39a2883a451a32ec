"""What only PostgreSQL's dumps have: a declared encoding, settings, and pg_dump's own marks."""

import re
from contextlib import suppress
from pathlib import Path

from psycopg2.extensions import encodings

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.dump_files import Dump

_DECLARED_ENCODING = re.compile(rb"^SET client_encoding = '(\w+)'", re.MULTILINE | re.IGNORECASE)
_DATABASE_SETTING = re.compile(rb"ALTER\s+DATABASE\s[^;]{1,200}?\sSET\s", re.IGNORECASE)
_PG_DUMP_START, _PG_DUMP_END = b"-- Dumped from database version", b"-- PostgreSQL database dump complete"
_EDGE_BYTES = 2048


class PostgresDump(Dump):
    """A file of SQL for PostgreSQL."""

    def encoding(self, head: bytes) -> str:
        if head.startswith(b"PGDMP"):
            raise UsageError(
                f"{self.path} is a pg_dump archive, not SQL. "
                f"Convert it: pg_restore -f NEW.sql {self.path.name}"
            )
        declared = _DECLARED_ENCODING.search(head)
        if declared is None or declared[1].upper() == b"SQL_ASCII":
            return "utf-8"
        return encodings.get(declared[1].decode().upper(), "utf-8")


def may_have_settings(database: Database) -> bool:
    """False if no dump has an `ALTER DATABASE ... SET`."""
    return any(_holds(path, _DATABASE_SETTING) for path in database.dumps)


def source_version(path: Path) -> int:
    """The major version of the server that pg_dump read, or 0 if the file does not say."""
    with suppress(OSError), path.open("rb") as stream:  # Loading reports a fault.
        # A snapshot's settings come before pg_dump's first lines.
        if found := re.search(
            _PG_DUMP_START + rb" (\d{1,3})", stream.read(32 * _EDGE_BYTES).replace(b"\0", b"")
        ):
            return int(found[1])
    return 0


def newer_server_fix(version: int) -> str:
    return (
        f"Name the pg_ctl of PostgreSQL {version} with --postgresql-exec, or load the dump into such a "
        "server with `birdi setup SET --db URL`, and then use --birdi-db=URL."
    )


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
        return not _holds(path, re.compile(_PG_DUMP_END))
    except (OSError, UsageError):
        return False  # A load reports it, and a run on an existing server does not need the file.


def _holds(path: Path, pattern: re.Pattern[bytes]) -> bool:
    before = b""
    for piece in Dump(path).pieces():
        if pattern.search(text := before + piece):
            return True
        before = text[-_EDGE_BYTES:]
    return False
