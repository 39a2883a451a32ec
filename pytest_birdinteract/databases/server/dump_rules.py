"""Which statements of a PostgreSQL dump are left out, and which errors do no harm."""

import re
from collections.abc import Iterator

import psycopg2
from psycopg2 import errorcodes

from pytest_birdinteract.databases.server.admin import Admin
from pytest_birdinteract.databases.server.dump_files import NEVER_COMMITTED, UNSUPPORTED, Dump
from pytest_birdinteract.databases.server.statements import Statement, split_dump

_NAME = r'(?:"[^"]*"|[\w$])+'
_ARGUMENTS = r"\((?:[^()]|\([^()]*\))*\)"
_QUALIFIED = rf"{_NAME}(?:\s*\.\s*{_NAME})*"


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(choices).replace(" ", r"\s+"), re.IGNORECASE | re.DOTALL)


SETTING = _pattern(r"(?:RE)?SET\b", r"SELECT (?:pg_catalog\.)?set_config\b")
BEGIN = _pattern(r"(?:BEGIN|START TRANSACTION)\b")
COMMIT = _pattern(r"(?:COMMIT|END)\b")
FOREIGN_KEY = _pattern(rf"ALTER TABLE .*?\bADD (?:CONSTRAINT {_NAME} )?FOREIGN KEY\b")

_LEFT_OUT = _pattern(
    # One role comes to own everything, so the dump's roles and their rights mean nothing here.
    rf'ALTER(?!.* RENAME ) (?:"[^"]*"|{_ARGUMENTS}|[^,("])* OWNER TO {_NAME}\s*\Z',
    r"(?:GRANT|REVOKE|ALTER DEFAULT PRIVILEGES|(?:RE)?SET (?:SESSION AUTHORIZATION|ROLE))\b",
    # A dump loads into the database that it is given, and changes nothing else on the server.
    r"(?:CREATE|ALTER|DROP|COMMENT ON) (?:DATABASE|ROLE|GROUP|SYSTEM|TABLESPACE|USER(?! MAPPING))\b",
    r"SET (?:client_encoding|default_tablespace)\b",
    r"\\(?:restrict|unrestrict|c|connect|encoding|echo|qecho|set|unset|pset|timing)\b",
)
_REFUSED = _pattern(r"\\", r"ROLLBACK\b", r"ABORT\b")
_SQLITE_ONLY = _pattern(r"PRAGMA\b")
_NOT_POSTGRESQL = "it is for SQLite, not PostgreSQL. In a YAML set, give the database `dialect: sqlite`"
_CONNECT = _pattern(r"\\c(?:onnect)?\b")
_CLAUSE_LEFT_OUT = _pattern(
    rf"(CREATE SCHEMA (?:IF NOT EXISTS )?{_NAME}) AUTHORIZATION {_NAME}",
    # A restart of the server would empty such a table, in the template too.
    r"(CREATE) UNLOGGED\b",
)
_ENUM = _pattern(rf"CREATE TYPE ({_QUALIFIED}) (AS ENUM\b.*)")
_HARMLESS = {
    # A setting of another version, or a policy for an unknown role. No policy applies to a table's owner.
    errorcodes.UNDEFINED_OBJECT: _pattern(r"SET (?!CONSTRAINTS)", "CREATE POLICY "),
    errorcodes.DUPLICATE_SCHEMA: _pattern(rf"CREATE SCHEMA {_NAME}\s*\Z"),
    errorcodes.DUPLICATE_OBJECT: _pattern("CREATE EXTENSION "),
    errorcodes.INSUFFICIENT_PRIVILEGE: _pattern("COMMENT ON (?:EXTENSION|SCHEMA) "),
}


def statements_to_run(dump: Dump) -> Iterator[Statement]:
    connected_to = transaction = None
    for statement in split_dump(dump):
        text = statement.text
        if _CONNECT.match(text):
            if connected_to not in (None, text):
                raise dump.error(statement.offset, text, "it holds several databases. Dump one with pg_dump")
            connected_to = text
        if _LEFT_OUT.match(text):
            continue
        if _REFUSED.match(text):
            raise dump.error(statement.offset, text, UNSUPPORTED)
        if _SQLITE_ONLY.match(text):
            raise dump.error(statement.offset, text, _NOT_POSTGRESQL)
        if BEGIN.match(text):
            transaction = statement
        elif COMMIT.match(text):
            transaction = None
        if clause := _CLAUSE_LEFT_OUT.match(text):
            statement = statement._replace(text=(clause[1] or clause[2]) + text[clause.end() :])
        yield statement
    if transaction:
        raise dump.error(transaction.offset, transaction.text, NEVER_COMMITTED)


def is_harmless(admin: Admin, statement: str, error: psycopg2.Error) -> bool:
    if error.pgcode == errorcodes.DUPLICATE_OBJECT and (enum := _ENUM.match(statement)):
        return _has_same_labels(admin, name=enum[1], definition=enum[2])
    pattern = _HARMLESS.get(error.pgcode or "")
    return bool(pattern and pattern.match(statement))


def _has_same_labels(admin: Admin, name: str, definition: str) -> bool:
    """With other labels, the order of the files would decide how values sort."""
    labels = "SELECT enumlabel FROM pg_enum WHERE enumtypid = %s::regtype ORDER BY enumsortorder"
    admin.run("BEGIN")
    try:
        existing = admin.column(labels, name)
        admin.run(f"ALTER TYPE {name} RENAME TO birdi_first_definition; CREATE TYPE {name} {definition}")
        return admin.column(labels, name) == existing
    finally:
        admin.run("ROLLBACK")
