"""Gives a snapshot's database the locale of its source, which decides how text sorts and changes case.

A dump cannot set it once the database exists, so the snapshot names it in a comment on its first line.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from psycopg2 import errors

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.postgres.hosting.dumps import newer_server_fix, source_version
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection
from pytest_birdinteract.engines.postgres.hosting.templates import OFFICIAL_COLLATION

SORT_CHECK = {
    "the order of text (it needs the source's locale here; for one of ICU, name PostgreSQL 15 or newer "
    "with --postgresql-exec)": """
        SELECT string_agg(word, ', ' ORDER BY word)
        FROM unnest(ARRAY['apple', 'Zoo', 'Banana', 'a c', 'ab', '_b', 'Äpfel', 'ñu', 'nz']) AS word"""
}

_OPENING = "-- The source's locale:"
_NAME = r"[\w.@=;-]+"
_COMMENT = re.compile(rf"{_OPENING} sorting ({_NAME}), letters ({_NAME})(?:, ICU ({_NAME}))?\s", re.ASCII)
_LANGUAGE = re.compile(r"(C|[a-z]{2,3}[_-][A-Z]{2})\b")
# The locale's columns differ between versions. macOS and musl sort by bytes, whatever the name says.
_OF_THE_DATABASE = """
    SELECT to_jsonb(d), 'B' < 'a'::text FROM pg_database d WHERE datname = current_database()"""
_NOT_AVAILABLE = (
    errors.WrongObjectType,
    errors.InvalidParameterValue,
    errors.FeatureNotSupported,
    errors.SyntaxError,
)


def comment_for(source: AdminConnection) -> str:
    row, by_bytes = source.rows(_OF_THE_DATABASE)[0]
    provider, own = row.get("datlocprovider"), row.get("datlocale") or row.get("daticulocale")
    sorting = "C" if by_bytes else row["datcollate"]
    if provider == "i" and not by_bytes and _LANGUAGE.match(own):
        sorting = own  # The nearest, for a server without ICU.
    letters = row["datctype"] if provider != "b" else "C" if own == "C" else "C.UTF-8"
    icu = f", ICU {own}" if provider == "i" else ""
    return f"{_OPENING} sorting {_in_utf8(sorting)}, letters {_in_utf8(letters)}{icu}\n"


def has_own(database: Database) -> bool:
    return bool(_comment_of(database))


def older_server_warnings(admin: AdminConnection, database: Database) -> list[str]:
    """For a snapshot of a newer server than this one."""
    found, here = _comment_of(database), admin.major_version
    if not found or (source := max(map(source_version, database.dumps))) <= here:
        return []
    sorting = f", and text sorts by {found[1]} in place of ICU's {found[3]}" if found[3] and here < 15 else ""
    return [
        f"{database.name} is a snapshot of PostgreSQL {source}, and this server runs {here}. SQL that needs "
        f"the newer one fails here{sorting}. That can change verdicts. {newer_server_fix(source)}"
    ]


def to_install(database: Database) -> set[str]:
    """The locales that its dump names and that a private server may lack, such as `de_DE`."""
    named = found.group(1, 2) if (found := _comment_of(database)) else ()
    return {name.partition(".")[0] for name in named} - {"C", "en_US"}


def create_database(admin: AdminConnection, name: str, database: Database, *, official: bool = False) -> None:
    """With the locale that its dump names, or else the `official` one if asked, or else the server's."""
    create = "CREATE DATABASE {} TEMPLATE template0 ENCODING 'UTF8'"
    libc = "LOCALE_PROVIDER libc" if admin.major_version >= 15 else ""
    officials = (f"LOCALE '{OFFICIAL_COLLATION}' {libc}", f"LOCALE 'en_US.UTF-8' {libc}") if official else ()
    for options in (*_as_source(database, libc), *officials, ""):
        with suppress(*_NOT_AVAILABLE):
            return admin.run(f"{create} {options}", name)
    return admin.run(f"{create} LOCALE 'C' {libc}", name)


def _as_source(database: Database, libc: str) -> Iterator[str]:
    if not (found := _comment_of(database)):
        return
    sorting, letters, icu = found.groups()
    both = f"LC_COLLATE '{sorting}' LC_CTYPE '{letters}'"
    if icu:
        yield f"LOCALE_PROVIDER icu ICU_LOCALE '{icu}' {both}"
        yield f"LOCALE_PROVIDER icu ICU_LOCALE '{icu}'"
    yield f"{libc} {both}"
    yield f"{libc} LC_COLLATE '{sorting}'"


def _comment_of(database: Database) -> re.Match[str] | None:
    for path in database.dumps:
        with suppress(OSError), path.open("rb") as stream:  # Loading reports a fault.
            if found := _COMMENT.search(stream.readline(1000).decode(errors="replace")):
                return found
    return None


def _in_utf8(locale: str) -> str:
    """The copy is in UTF-8, whatever the source's encoding."""
    if locale in ("C", "POSIX"):
        return "C"
    # Windows has names of its own.
    known = _LANGUAGE.match(locale)
    return f"{known[1].replace('-', '_') if known else 'en_US'}.UTF-8"
