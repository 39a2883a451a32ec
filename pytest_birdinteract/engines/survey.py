"""A short record of all that a database holds, by which to tell what SQL has changed."""

import hashlib
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.engines.interface import Row, SqlSession
from pytest_birdinteract.sql.tokens import quote_name


class SurveyedRelation(NamedTuple):
    """A table or a view. `query` reads its rows.

    `digest` stands for a table's column names and rows, and for a view's definition.
    """

    kind: str
    query: str
    digest: str


class Definition(NamedTuple):
    """One thing in the catalog, such as an index or a column's type."""

    kind: str
    name: str
    text: str


@dataclass(frozen=True)
class Survey:
    """The relations of a database by name, and its definitions. Temporary objects are left out."""

    relations: Mapping[str, SurveyedRelation]
    definitions: frozenset[Definition]

    def relations_unlike(self, other: "Survey") -> list[str]:
        names = self.relations.keys() | other.relations.keys()
        return sorted(name for name in names if self.relations.get(name) != other.relations.get(name))

    def changes_since(self, earlier: "Survey") -> list[str]:
        """The relations that differ, such as `table orders`, or with none the definitions that do."""
        either = {**earlier.relations, **self.relations}
        return [f"{either[name].kind} {name}" for name in self.relations_unlike(earlier)] or sorted(
            {f"{each.kind} {each.name}" for each in self.definitions ^ earlier.definitions}
        )

    def kinds_unlike(self, other: "Survey") -> list[str]:
        """The kinds of the definitions that differ."""
        return sorted({definition.kind for definition in self.definitions ^ other.definitions})


class Unreadable(Exception):
    """The error for a database that cannot be surveyed, as when that runs past the time limit."""


def take_survey(session: SqlSession, dialect: DialectName) -> Survey:
    """It first undoes the session's settings, which change how values read. Raises `Unreadable`."""
    return _SURVEYS[dialect](session)


def _rows(session: SqlSession, sql: str) -> list[Row]:
    result = session.run([sql], every_row=True)
    if result.error is not None:
        raise Unreadable(result.error)
    return result.rows or []


# 16384 is the first id of an object that is not built in.
_OURS = "c.oid >= 16384 AND c.relnamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_')"
_POSTGRES_KINDS = {"v": "view", "m": "materialized view"}
_POSTGRES_RELATIONS = f"""
    SELECT format('%I.%I', nspname, relname), relkind::text, relispopulated,
        CASE relkind WHEN 'v' THEN pg_get_viewdef(c.oid) ELSE '' END || ARRAY(
            SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum)::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE {_OURS} AND relkind IN ('r', 'p', 'm', 'v') AND NOT relispartition"""
_POSTGRES_DEFINITIONS = f"""
    WITH ours AS (SELECT c.oid, c.oid::regclass::text AS name, relkind, relacl, relrowsecurity, reloptions
        FROM pg_class c WHERE {_OURS}),
    schemas AS (SELECT oid, nspname, nspacl FROM pg_namespace WHERE nspname !~ '^pg_')
    SELECT 'schema', nspname::text, concat(nspacl) FROM schemas
    UNION ALL SELECT 'relation', name, concat(relkind, reloptions) FROM ours WHERE relkind NOT IN ('i', 'I')
    UNION ALL SELECT 'privilege', name, concat(relacl, relrowsecurity) FROM ours
        WHERE relacl IS NOT NULL OR relrowsecurity
    UNION ALL SELECT 'column', name || '.' || attname,
            concat_ws(' ', format_type(atttypid, atttypmod), attnotnull, attacl, pg_get_expr(adbin, adrelid))
        FROM ours JOIN pg_attribute ON attrelid = ours.oid
            LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attnum > 0 AND NOT attisdropped AND relkind NOT IN ('i', 'I')
    UNION ALL SELECT 'index', name, pg_get_indexdef(oid) FROM ours WHERE relkind IN ('i', 'I')
    UNION ALL SELECT 'sequence', format('%I.%I', schemaname, sequencename), s::text FROM pg_sequences s
        WHERE schemaname !~ '^pg_'
    UNION ALL SELECT 'constraint', conname, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE oid >= 16384 AND connamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT 'trigger', tgname, concat(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger
        WHERE NOT tgisinternal AND tgrelid IN (SELECT oid FROM ours)
    UNION ALL SELECT 'rule', rulename, pg_get_ruledef(oid) FROM pg_rewrite
        WHERE ev_class IN (SELECT oid FROM ours)
    UNION ALL SELECT 'policy', policyname, p::text FROM pg_policies p WHERE schemaname !~ '^pg_'
    UNION ALL SELECT 'routine', oid::regprocedure::text,
            concat(proacl, CASE WHEN prokind <> 'a' THEN md5(pg_get_functiondef(oid)) END)
        FROM pg_proc WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT 'type', t.oid::regtype::text,
            ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)::text
        FROM pg_type t
        WHERE t.oid >= 16384 AND typtype IN ('d', 'e', 'r') AND typnamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT 'comment', pg_describe_object(classoid, objoid, objsubid), description
        FROM pg_description WHERE objoid >= 16384
    UNION ALL SELECT 'extension', extname, extversion FROM pg_extension
    UNION ALL SELECT 'large object', oid::text, '' FROM pg_largeobject_metadata"""
# A sum does not depend on the order of the rows.
_POSTGRES_DIGEST = (
    'SELECT count(*), sum(hashtextextended(ROW(birdi.*)::text COLLATE "C", 0)) FROM ({}) AS birdi'
)


def _survey_postgres(session: SqlSession) -> Survey:
    _rows(session, "RESET ALL; DISCARD TEMP")
    relations = {}
    for name, kind, populated, text in _rows(session, _POSTGRES_RELATIONS):
        query = f"SELECT * FROM {'ONLY ' * (kind == 'r')}{name}"
        rows = _rows(session, _POSTGRES_DIGEST.format(query)) if populated and kind != "v" else None
        relation = SurveyedRelation(_POSTGRES_KINDS.get(kind, "table"), query, f"{text} {rows}")
        relations[name.removeprefix("public.")] = relation
    return Survey(relations, frozenset(Definition(*row) for row in _rows(session, _POSTGRES_DEFINITIONS)))


def _survey_sqlite(session: SqlSession) -> Survey:
    # A virtual table keeps its rows in shadow tables, in a form that depends on how they got there.
    shadows = {row[1] for row in _rows(session, "PRAGMA main.table_list") if row[2] == "shadow"}
    relations = {}
    definitions = {Definition("setting", "user_version", str(_rows(session, "PRAGMA main.user_version")))}
    for kind, name, text in _rows(session, "SELECT type, name, sql FROM main.sqlite_master"):
        query = f"SELECT * FROM main.{quote_name(name)}"
        if name == "sqlite_sequence":
            definitions.add(Definition("sequence", name, _sqlite_digest(session.connection, query)))
        elif name not in shadows and not name.startswith("sqlite_"):
            definitions.add(Definition(kind, name, text))
            if kind in ("table", "view"):
                digest = _sqlite_digest(session.connection, query) if kind == "table" else text
                relations[name.lower()] = SurveyedRelation(kind, query, digest)
    return Survey(relations, frozenset(definitions))


def _sqlite_digest(connection: sqlite3.Connection, query: str) -> str:
    """The rows pass one by one, so a table may be larger than a result."""
    # Text need not be valid UTF-8, and must not look like a blob.
    decode, connection.text_factory = connection.text_factory, bytearray
    try:
        cursor = connection.execute(query)
        hashes = (hashlib.blake2b(repr(row).encode(), digest_size=16).digest() for row in cursor)
        return f"{[column[0] for column in cursor.description]} {sum(map(int.from_bytes, hashes))}"
    except sqlite3.OperationalError as error:
        # No SQL can change a table whose module or collation only its own program has.
        if str(error).startswith("no such "):
            return str(error)
        raise Unreadable(str(error)) from None
    except (sqlite3.Error, MemoryError) as error:
        raise Unreadable(repr(error)) from None
    finally:
        connection.text_factory = decode


_SURVEYS: Mapping[DialectName, Callable[[SqlSession], Survey]] = {
    "postgresql": _survey_postgres,
    "sqlite": _survey_sqlite,
}
