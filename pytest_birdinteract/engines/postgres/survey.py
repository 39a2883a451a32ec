"""The survey of a PostgreSQL database."""

from pytest_birdinteract.engines.interface import SqlSession
from pytest_birdinteract.engines.survey import Definition, Survey, SurveyedRelation, read_rows

# 16384 is the first id of an object that is not built in.
_OURS = "c.oid >= 16384 AND c.relnamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_')"
_KINDS = {"v": "view", "m": "materialized view"}
_RELATIONS = f"""
    SELECT format('%I.%I', nspname, relname), relkind::text, relispopulated,
        CASE relkind WHEN 'v' THEN pg_get_viewdef(c.oid) ELSE '' END || ARRAY(
            SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum)::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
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


def take_survey(session: SqlSession) -> Survey:
    read_rows(session, "RESET ALL; DISCARD TEMP")
    relations = {}
    for name, kind, populated, text in read_rows(session, _RELATIONS):
        query = f"SELECT * FROM {'ONLY ' * (kind == 'r')}{name}"
        rows = read_rows(session, _DIGEST.format(query)) if populated and kind != "v" else None
        relation = SurveyedRelation(_KINDS.get(kind, "table"), query, f"{text} {rows}")
        relations[name.removeprefix("public.")] = relation
    return Survey(relations, frozenset(Definition(*row) for row in read_rows(session, _DEFINITIONS)))
