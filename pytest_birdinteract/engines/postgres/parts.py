"""The parts of a PostgreSQL database's schema."""

from collections.abc import Iterator

from pytest_birdinteract.engines.interface import SqlSession
from pytest_birdinteract.engines.parts import FOR_A_TRIGGER, Part, as_part, plain_default
from pytest_birdinteract.engines.survey import Survey, read_rows

# The survey says all that there is to say of these.
_AS_SURVEYED = ("schema", "privilege", "type", "comment", "extension", "large object")
# 16384 is the first id of an object that is not built in.
_WITH = """WITH schemas AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_'),
    ours AS (SELECT *, oid::regclass::text AS name FROM pg_class
        WHERE oid >= 16384 AND relnamespace IN (SELECT oid FROM schemas))"""
_COLUMNS = f"""{_WITH}
    SELECT name, attname::text, attnotnull, format_type(atttypid, atttypmod),
        CASE WHEN attidentity <> '' THEN 'nextval(' WHEN attgenerated <> '' THEN 'generated'
            ELSE pg_get_expr(adbin, adrelid) END
    FROM ours JOIN pg_attribute ON attrelid = ours.oid
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attnum > 0 AND NOT attisdropped AND relkind IN ('r', 'p', 'c', 'f')"""
_PARTS = f"""{_WITH}
    SELECT CASE WHEN indpred IS NULL THEN 'index' ELSE 'partial index' END, i.relname::text, t.name,
        concat_ws(' ', indisprimary, indisunique, indisvalid, i.relam, ARRAY(
            SELECT concat(pg_get_indexdef(i.oid, n, true), nullif(indoption[n - 1], 0), n > indnkeyatts)
            FROM generate_series(1, indnatts) n
            ORDER BY CASE WHEN indisunique THEN pg_get_indexdef(i.oid, n, true) END, n)),
        coalesce(pg_get_expr(indpred, indrelid), '')
    FROM pg_index JOIN ours i ON i.oid = indexrelid JOIN ours t ON t.oid = indrelid
    UNION ALL SELECT 'check', conname, name, concat(attname, convalidated), pg_get_expr(conbin, conrelid)
        FROM pg_constraint JOIN ours ON ours.oid = conrelid
            LEFT JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE contype = 'c'
    UNION ALL SELECT 'constraint', conname, coalesce(name, contypid::regtype::text),
            pg_get_constraintdef(k.oid), ''
        FROM pg_constraint k LEFT JOIN ours ON ours.oid = conrelid
        WHERE k.oid >= 16384 AND connamespace IN (SELECT oid FROM schemas)
            AND (contype IN ('f', 'x') OR contypid <> 0)
    UNION ALL SELECT 'trigger', tgname, name, concat(event, tgenabled),
            substring(pg_get_triggerdef(g.oid) FROM ' (?:BEFORE|AFTER|INSTEAD OF) .*')
        FROM pg_trigger g JOIN ours ON ours.oid = tgrelid
            JOIN (VALUES (4, 'insert'), (8, 'delete'), (16, 'update'), (32, 'truncate')) e (bit, event)
                ON tgtype & bit > 0
        WHERE NOT tgisinternal
    UNION ALL SELECT 'trigger', rulename, name, concat('rule', ev_type, ev_enabled), pg_get_ruledef(r.oid)
        FROM pg_rewrite r JOIN ours ON ours.oid = ev_class WHERE rulename <> '_RETURN'
    UNION ALL SELECT 'routine', proname, '', CASE WHEN prorettype = 'trigger'::regtype THEN '{FOR_A_TRIGGER}'
            ELSE concat_ws(' ', pronamespace::regnamespace, proname, prokind, pronargs, prosecdef, proacl)
            END,
            CASE WHEN prokind = 'a' THEN '' ELSE pg_get_functiondef(oid) END
        FROM pg_proc WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT 'policy', policyname, format('%I.%I', schemaname, tablename),
        concat_ws(' ', permissive, roles, cmd, qual, '/', with_check), '' FROM pg_policies
    UNION ALL SELECT CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END, name, name,
            concat_ws(' ', relpersistence, reloptions, relforcerowsecurity, pg_get_partkeydef(oid),
                pg_get_expr(relpartbound, oid)),
            CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid) ELSE '' END
        FROM ours WHERE relkind IN ('r', 'p', 'v', 'm', 'f')"""
# A sequence that numbers a column goes by that column, since its own name is made up.
_SEQUENCES = f"""{_WITH}
    SELECT name, coalesce((SELECT refobjid::regclass || '.' || attname FROM pg_depend
            JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
            WHERE classid = 'pg_class'::regclass AND objid = ours.oid AND deptype IN ('a', 'i')), name),
        seqincrement, concat_ws(' ', seqstart, seqincrement, seqmin, seqcycle,
            CASE WHEN seqmax NOT IN (32767, 2147483647, 9223372036854775807) THEN seqmax END)
    FROM ours JOIN pg_sequence ON seqrelid = ours.oid"""


def parts_of(session: SqlSession, survey: Survey) -> Iterator[Part]:
    yield from (as_part(each) for each in survey.definitions if each.kind in _AS_SURVEYED)
    yield from (Part(*row) for row in read_rows(session, _PARTS))
    for table, name, not_null, type_name, default in read_rows(session, _COLUMNS):
        yield Part("column", name, table, f"{name} {not_null} {plain_default(default)}", type_name)
    for sequence, name, step, settings in read_rows(session, _SEQUENCES):
        ((upcoming,),) = read_rows(
            session, f"SELECT last_value + is_called::int * {step}::numeric FROM {sequence}"
        )
        yield Part("sequence", name, "", f"{name} {settings}")
        yield Part("counter", name, "", f"{name} {upcoming}")
