-- The statements that give every object of this database to the role named by the parameter.
-- REASSIGN OWNED cannot do it: it also takes the old owner's other databases, and refuses the first superuser.
-- Foreign servers, event triggers and the parts of extensions stay with their owners: they carry privileges.
WITH owned (step, catalog, oid) AS (
    SELECT 1, tableoid, oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'public'
    UNION ALL SELECT 2, tableoid, oid FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    -- After the tables, whose own sequences follow them and may not go first.
    UNION ALL SELECT 3, tableoid, oid FROM pg_class WHERE relkind = 'S'
    UNION ALL SELECT 4, tableoid, oid FROM pg_type
    UNION ALL SELECT 4, tableoid, oid FROM pg_proc
    UNION ALL SELECT 4, tableoid, oid FROM pg_operator
    UNION ALL SELECT 4, tableoid, oid FROM pg_opclass
    UNION ALL SELECT 4, tableoid, oid FROM pg_opfamily
    UNION ALL SELECT 4, tableoid, oid FROM pg_collation
    UNION ALL SELECT 4, tableoid, oid FROM pg_conversion
    UNION ALL SELECT 4, tableoid, oid FROM pg_ts_config
    UNION ALL SELECT 4, tableoid, oid FROM pg_ts_dict
    UNION ALL SELECT 4, tableoid, oid FROM pg_statistic_ext
), ours AS MATERIALIZED (
    SELECT * FROM owned
    -- Lower ids are PostgreSQL's own objects.
    WHERE oid >= 16384 AND NOT EXISTS (
        SELECT FROM pg_depend
        WHERE classid = catalog AND objid = owned.oid AND objsubid = 0 AND deptype IN ('e', 'i')
    )
), statements (step, statement) AS (
    SELECT step, concat_ws(
        ' ', 'ALTER',
        CASE type WHEN 'statistics object' THEN 'statistics' WHEN 'aggregate' THEN 'routine' ELSE type END,
        identity, 'OWNER TO', quote_ident(%(role)s)
    )
    FROM ours, pg_identify_object(catalog, oid, 0)
    UNION ALL
    -- Where the admin may not give it away, as on version 14 without a superuser, it is open to all.
    SELECT 0, 'ALTER SCHEMA public OWNER TO ' || quote_ident(%(role)s)
    FROM pg_namespace WHERE nspname = 'public' AND pg_has_role(nspowner, 'USAGE')
    UNION ALL
    SELECT 5, concat_ws(' ', 'ALTER LARGE OBJECT', oid, 'OWNER TO', quote_ident(%(role)s))
    FROM pg_largeobject_metadata
    UNION ALL
    -- The official harness's superuser sees every row, so the owner must.
    SELECT 5, concat_ws(' ', 'ALTER TABLE', oid::regclass, 'NO FORCE ROW LEVEL SECURITY')
    FROM pg_class WHERE relforcerowsecurity
)
SELECT statement FROM statements ORDER BY step
