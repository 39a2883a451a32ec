"""The survey of a PostgreSQL database."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

from pytest_birdinteract.engines.interface import Row, SqlSession
from pytest_birdinteract.engines.postgres.session import PostgresSession
from pytest_birdinteract.engines.survey import Definition, Survey, SurveyedRelation, read_rows

# 16384 is the first id of an object that is not built in.
_OURS = "c.oid >= 16384 AND c.relnamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_')"
_KINDS = {"v": "view", "m": "materialized view"}
# The last column is all that decides how a table's stored rows read, unless a type needs more than that.
_RELATIONS = f"""
    SELECT format('%I.%I', nspname, relname), relkind::text, relispopulated,
        CASE relkind WHEN 'v' THEN pg_get_viewdef(c.oid) ELSE '' END || ARRAY(
            SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum)::text,
        relkind <> 'p' AND size < 256 * 1024,
        (SELECT concat_ws(' ', c.oid, c.relfilenode, array_agg(ROW(attnum, atttypid, atttypmod, attmissingval,
                    ARRAY(SELECT (e.oid, enumlabel) FROM pg_enum e WHERE enumtypid = atttypid ORDER BY e.oid)
                )::text ORDER BY attnum))
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = c.oid AND attnum > 0 AND relkind <> 'p' AND size >= 256 * 1024
            HAVING bool_and(attgenerated <> 'v'
                AND (typtype = 'e' OR t.oid < 10000 AND typtype <> 'c' AND typname !~ '^_?(reg|acl|pg_)')))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, pg_table_size(c.oid) AS size
    WHERE {_OURS} AND relkind IN ('r', 'p', 'm', 'v') AND NOT relispartition"""
_DEFINITIONS = f"""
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
_DIGEST = 'SELECT count(*), sum(hashtextextended(ROW(birdi.*)::text COLLATE "C", 0)) FROM ({}) AS birdi'
# A stored row never changes, so its place and the transaction that wrote it stand for its values in every
# copy of a template. The difference of two ages is that transaction's number.
_PLACES = "SELECT count(*), sum(hashtidextended(ctid, age('3'::xid)::int8 - age(xmin))) FROM ONLY {}"
# Each holds its locks until all are read.
_SMALL_AT_ONCE = 20


class _Listed(NamedTuple):
    """A row of `_RELATIONS`."""

    name: str
    kind: str
    populated: bool
    text: str
    small: bool
    layout: str | None

    @property
    def query(self) -> str:
        return f"SELECT * FROM {'ONLY ' * (self.kind == 'r')}{self.name}"


def take_survey(session: SqlSession) -> Survey:
    read_rows(session, "RESET ALL; DISCARD TEMP; SET jit = off")
    listed = [_Listed(*row) for row in read_rows(session, _RELATIONS)]
    tables = [each for each in listed if each.populated and each.kind != "v"]
    digests = dict(_digests_of_small(session, [each for each in tables if each.small]))
    digests |= {each.name: _digest_of_large(session, each) for each in tables if not each.small}
    relations = {
        each.name.removeprefix("public."): SurveyedRelation(
            _KINDS.get(each.kind, "table"), each.query, f"{each.text} {digests.get(each.name)}"
        )
        for each in listed
    }
    return Survey(relations, frozenset(Definition(*row) for row in read_rows(session, _DEFINITIONS)))


def _digests_of_small(session: SqlSession, tables: Sequence[_Listed]) -> Iterator[tuple[str, list[Row]]]:
    for start in range(0, len(tables), _SMALL_AT_ONCE):
        some = tables[start : start + _SMALL_AT_ONCE]
        parts = (f"SELECT {at}, * FROM ({_DIGEST.format(each.query)}) AS d" for at, each in enumerate(some))
        for at, *digest in read_rows(session, " UNION ALL ".join(parts)):
            yield some[at].name, [tuple(digest)]


def _digest_of_large(session: SqlSession, table: _Listed) -> list[Row]:
    """Finding that the rows are ones already hashed takes a fraction of the time to hash them."""
    hashed = partial(read_rows, session, _DIGEST.format(table.query))
    remembered = cast(PostgresSession, session).remembered
    if remembered and table.layout and (places := session.run([_PLACES.format(table.name)]).rows):
        return remembered((table.layout, *places), hashed)
    return hashed()
