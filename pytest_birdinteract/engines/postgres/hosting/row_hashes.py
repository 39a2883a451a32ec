"""Hashes a loaded database by its rows, where no dump tells what it holds."""

import hashlib
import re
from datetime import datetime

from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection

_COLUMNS = """
    SELECT t.oid::regclass::text, quote_ident(attname), atttypid::regtype::text,
        coalesce(pg_get_expr(adbin, adrelid), '')
    FROM pg_class t JOIN pg_attribute ON attrelid = t.oid AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_attrdef ON adrelid = t.oid AND adnum = attnum
    WHERE t.oid >= 16384 AND relkind IN ('r', 'm') AND relispopulated AND relpersistence <> 't'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = t.tableoid AND objid = t.oid AND deptype = 'e')
    ORDER BY t.oid, attnum"""
_VIEWS = "SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid >= 16384 AND relkind = 'v'"
# Hashing these as they are stored takes half the time of hashing their text.
_HASHED_AS_STORED = re.compile(r"(small|big)int|integer|boolean|real|double precision|date|uuid")
_MOMENTS = ("timestamp with time zone", "timestamp without time zone")
_CLOCK_OR_CHANCE = re.compile(r"now\(|current_(date|time)|localtime|_timestamp\(|random|uuid", re.IGNORECASE)


def hash_name(database: str) -> str:
    """Its name among a host's hashes. It must not be compared with a hash of dumps."""
    return f"{database} (rows)"


def hash_rows(admin: AdminConnection, built_since: datetime | None = None) -> str:
    """A hash of the tables' columns and rows in any order, and of the views.

    What is built anew for each run differs in its UUIDs and in the moment of its building. With
    `built_since`, those are left out.
    """
    tables: dict[str, dict[str, str]] = {}
    for table, column, kind, default in admin.rows(_COLUMNS):
        tables.setdefault(table, {})[f"{column} {kind}"] = _value(column, kind, default, built_since)
    parts = admin.column(_VIEWS)
    for table, columns in tables.items():
        # A record's hash is a weighted sum, so without a second hash two rows could swap a value unnoticed.
        row = f"hashint8extended(hash_record_extended(ROW({', '.join(columns.values())}), 0), 0)"
        totals = admin.rows(f"SELECT count(*), sum({row}) FROM ONLY {table}")
        parts.append(f"{table} {list(columns)} {totals}")
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()


def _value(column: str, kind: str, default: str, built_since: datetime | None) -> str:
    if built_since and (kind == "uuid" or _CLOCK_OR_CHANCE.search(default)):
        return "0"
    if built_since and kind in _MOMENTS:
        return f"CASE WHEN {column}::timestamptz NOT BETWEEN '{built_since}' AND now() THEN {column} END"
    return column if kind in _MOMENTS or _HASHED_AS_STORED.fullmatch(kind) else f'{column}::text COLLATE "C"'
