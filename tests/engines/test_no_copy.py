"""SQL that only looks needs no copy, and gives what a copy would."""

import sqlite3
from contextlib import closing

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.engines.postgres.access import server_of
from pytest_birdinteract.engines.registry import connect
from tests.engines.shop import on_copy, opened, rows
from tests.hosting.hosted import dumped, host, query

CHANGE = "CREATE TABLE later (a int); CREATE INDEX by_name ON items (name); DELETE FROM items WHERE id = 4"
LOOKING = {
    "sqlite": [
        "PRAGMA table_info(items)",
        "pragma main.TABLE_XINFO = 'items';",
        "PRAGMA table_info(missing)",
        "PRAGMA index_list(items)",
        "PRAGMA foreign_key_list(items)",
        "PRAGMA foreign_key_check",
        "PRAGMA integrity_check",
        "PRAGMA table_list",
        "PRAGMA database_list",
        "PRAGMA main.journal_mode",
        "SELECT m.name, p.name FROM sqlite_master m, pragma_table_info(m.name) p",
        "SELECT key, value FROM items, json_each(json_array(id, name))",
        "SELECT fullkey FROM json_tree('{\"a\": [1]}')",
        "SELECT count(*), length(randomblob(4)) FROM (SELECT * FROM items ORDER BY random() LIMIT 2)",
        "EXPLAIN QUERY PLAN SELECT * FROM items WHERE name = 'pen'",
        "EXPLAIN QUERY PLAN DELETE FROM items WHERE id = 1",
        "EXPLAIN SELECT * FROM items",
        "EXPLAIN UPDATE items SET name = 'x'",
        "EXPLAIN SELECT missing",
        "WITH x AS (SELECT 1) UPDATE sqlite_master SET sql = ''",
    ],
    "postgresql": [
        "SELECT * FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 3, 5",
        "SELECT * FROM information_schema.table_constraints WHERE table_name = 'items' ORDER BY 3",
        "SELECT * FROM information_schema.table_privileges WHERE table_name = 'items' ORDER BY 6",
        "SELECT * FROM information_schema.schemata ORDER BY 2",
        "SELECT * FROM information_schema.enabled_roles ORDER BY 1",
        "SELECT * FROM pg_catalog.pg_tables ORDER BY 1, 2",
        "SELECT * FROM pg_indexes WHERE schemaname = 'public' ORDER BY 3",
        "SELECT * FROM pg_sequences",
        "SELECT * FROM pg_stats WHERE tablename = 'items'",
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'items'::regclass",
        "SELECT pg_get_viewdef('outer_view'), pg_typeof(1), pg_size_pretty(pg_total_relation_size('items'))",
        "SELECT enumlabel FROM pg_enum JOIN pg_type t ON t.oid = enumtypid ORDER BY enumsortorder",
        "SELECT current_database(), current_user, session_user, has_table_privilege('items', 'INSERT')",
        "SELECT current_setting('TimeZone'), current_setting('a.b', true)",
        "SHOW search_path",
        "SHOW TIME ZONE",
        "SHOW missing",
        "SELECT random() < 2, gen_random_uuid() IS NULL, clock_timestamp() >= now(), pg_sleep(0)",
        "SELECT count(*) FROM items TABLESAMPLE SYSTEM (100)",
        "EXPLAIN SELECT * FROM items WHERE name = 'pen'",
        "EXPLAIN (SELECT 1)",
        "EXPLAIN (VERBOSE, FORMAT JSON) TABLE items",
        "EXPLAIN (ANALYZE, TIMING off, SUMMARY off, BUFFERS off) SELECT * FROM items",
        'EXPLAIN INSERT INTO "Notes" (item) VALUES (1)',
        "EXPLAIN VERBOSE DELETE FROM items",
        "EXPLAIN (ANALYZE, BUFFERS false) SELECT missing",
    ],
}
NEEDING_A_COPY = {
    "sqlite": [
        "PRAGMA user_version = 3",
        "PRAGMA foreign_keys(1)",
        "PRAGMA query_only = 1",
        "EXPLAIN PRAGMA reverse_unordered_selects = 1",
        "PRAGMA optimize",
        "PRAGMA incremental_vacuum",
        "PRAGMA table_info(items); DELETE FROM items",
        "SELECT file FROM pragma_database_list",
        "WITH x AS (SELECT value FROM json_each('[1]')) DELETE FROM items WHERE id IN x",
        "EXPLAIN SELECT 1; DELETE FROM items",
    ],
    "postgresql": [
        "EXPLAIN ANALYZE DELETE FROM items",
        "EXPLAIN ANALYSE VERBOSE UPDATE items SET name = 'x'",
        'EXPLAIN (COSTS off, "analyze") DELETE FROM items',
        'EXPLAIN (U&"\\0061nalyze") DELETE FROM items',
        "EXPLAIN ANALYZE WITH d AS (DELETE FROM items RETURNING 1) SELECT 1",
        "EXPLAIN ANALYZE CREATE TABLE made AS SELECT 1",
        "EXPLAIN ANALYZE SELECT 1 INTO made",
        """EXPLAIN ANALYZE SELECT nextval('"Notes_n_seq"')""",
        "EXPLAIN SELECT * FROM outer_view",
        "EXPLAIN (ANALYZE, BUFFERS) SELECT * FROM items",
        "EXPLAIN SELECT 1; DELETE FROM items",
        "SELECT setseed(0), random()",
        "SELECT set_config('a.b', 'c', false) FROM information_schema.tables",
        "SELECT sneaky() FROM pg_class",
        "SELECT pg_advisory_lock(1)",
        "SELECT pg_notify('a', 'b')",
        "SELECT txid_current()",
        "SELECT * FROM pg_stat_activity",
        "SELECT seq_scan FROM pg_stat_user_tables",
        "SELECT pg_stat_get_numscans('items'::regclass)",
        "SELECT * FROM pg_statio_user_tables",
        "SELECT * FROM pg_locks",
        "SELECT * FROM pg_database",
        "SELECT has_database_privilege(current_database(), 'CREATE')",
        "SELECT * FROM pg_settings",
        "SHOW ALL",
        'SHOW "Transaction_Read_Only"',
        "SELECT current_setting('TRANSACTION_READ_ONLY')",
        "SELECT current_setting('transaction_' || 'read_only')",
        "SELECT current_setting('transaction_'\n'read_only')",
    ],
}


def shown(database, result):
    return result and database.without_generated_names(repr(result))


@pytest.mark.parametrize("before", ["", CHANGE], ids=["shared", "own"])
def test_looking_needs_no_copy_and_shows_the_same(database, dialect, before):
    assert database.advance([before]).error is None
    for sql in LOOKING[dialect]:
        result = database.read([sql], to_show=True)
        assert shown(database, result) == shown(database, on_copy(database, sql)), sql


@pytest.mark.parametrize("before", ["", CHANGE], ids=["shared", "own"])
def test_what_could_leave_a_trace_or_see_others_needs_a_copy(database, dialect, before):
    assert database.advance([before]).error is None
    state = rows(database, "SELECT * FROM items")
    assert [sql for sql in NEEDING_A_COPY[dialect] if database.read([sql], to_show=True)] == []
    assert database.read(["SELECT * FROM items"]).rows == state


def test_two_draws_differ(database):
    assert database.read(["SELECT random()"]).rows != database.read(["SELECT random()"]).rows


@pytest.mark.postgres
@pytest.mark.parametrize("dialect", ["postgresql"])
class TestPostgres:
    def test_rows_that_may_name_the_copy_are_not_for_comparing(self, database):
        for sql in ["SELECT md5(current_database())", "SELECT * FROM information_schema.tables"]:
            assert database.read([sql]) is None
        assert database.read(["SELECT count(*) FROM pg_tables WHERE tablename = 'items'"]).rows == [(1,)]

    def test_a_function_of_ones_own_is_not_trusted_for_its_name(self, database):
        made = "CREATE FUNCTION {}(int) RETURNS int LANGUAGE sql AS 'DELETE FROM items RETURNING 1'"
        names = ["random", "pg_typeof", "uuid_generate_v4"]
        assert database.advance([made.format(name) for name in names]).error is None
        assert [database.read([f"SELECT {name}(1)"], to_show=True) for name in names] == [None] * 3

    def test_a_setting_does_not_show_what_earlier_sql_loaded(self, database):
        assert database.advance(["CREATE EXTENSION pg_trgm; CREATE EXTENSION pgcrypto"]).error is None
        assert database.read(["SELECT similarity('a', 'a'), length(gen_random_bytes(2))"]).rows == [(1, 2)]
        show = "SHOW pg_trgm.similarity_threshold"
        assert database.read([show], to_show=True) == on_copy(database, show)
        assert database.read(["SELECT set_limit(0.5)"], to_show=True) is None

    def test_planning_a_write_leaves_nothing_on_a_connection(self, database, access):
        made = """CREATE FUNCTION locking() RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_lock(77); RETURN 1; END';
            CREATE TABLE t (a int DEFAULT locking())"""
        assert database.advance([made]).error is None
        assert database.read(["EXPLAIN INSERT INTO t DEFAULT VALUES"], to_show=True).error is None
        assert query(server_of(access).dsn, "SELECT pid FROM pg_locks WHERE objid = 77") == []

    def test_a_superuser_sees_the_same_too(self, access):
        sqls = [sql for sql in LOOKING["postgresql"] if "enabled_roles" not in sql]
        with opened(access, superuser=True) as database, database.fresh_copy() as session:
            for sql in sqls:
                result = database.read([sql], to_show=True)
                assert shown(database, result) == shown(database, session.run([sql]))


@pytest.mark.parametrize("before", ["", "CREATE TABLE later (a)"], ids=["shared", "own"])
def test_every_sqlite_pragma_and_virtual_table_that_is_read_gives_what_a_copy_gives(tmp_path, before):
    dump = """CREATE TABLE t (a CHECK (a > 0)); PRAGMA ignore_check_constraints = 1; INSERT INTO t VALUES (0);
        CREATE VIRTUAL TABLE words USING fts5(text); INSERT INTO words VALUES ('pen and ink');
        CREATE VIRTUAL TABLE old USING fts4(text); INSERT INTO old VALUES ('a');
        INSERT INTO old VALUES ('b');"""
    with closing(sqlite3.connect(":memory:")) as plain:
        pragmas = [name for (name,) in plain.execute("PRAGMA pragma_list")]
    sqls = [form.format(name) for name in pragmas for form in ("PRAGMA {}", "SELECT * FROM pragma_{}")]
    searching = "SELECT * FROM words WHERE words MATCH 'ink'"
    sqls += [searching, "EXPLAIN INSERT INTO t VALUES (1)", "SELECT optimize(old) FROM old LIMIT 1"]
    with (
        host(dumped(tmp_path, "shop", dump, dialect="sqlite")) as hosted,
        closing(connect(hosted.access)) as engine,
        closing(engine.open("shop")) as database,
    ):
        assert database.advance([before]).error is None
        on_copies = {sql: on_copy(database, sql) for sql in sqls}
        found = {sql: result for sql in sqls if (result := database.read([sql]))}
    assert [(sql, found[sql], on_copies[sql]) for sql in found if found[sql] != on_copies[sql]] == []
    assert {searching, "PRAGMA page_count", "PRAGMA schema_version"} <= set(found)


@pytest.mark.postgres
def test_an_agent_reads_the_sets_name_for_its_database_with_or_without_a_copy():
    def looked(**options):
        sql = "SELECT DISTINCT table_catalog, current_user, session_user FROM information_schema.tables"
        with Benchmark("demo-pg", mode="a", **options) as bench:
            task = bench.tasks[0]
            with bench.episode(task.instance_id) as episode:
                return task.database, episode.call("execute_sql", {"sql": sql})

    name, text = looked()
    assert f"{name} | owner | {name}" in str(text)
    assert looked(no_fast_paths=True) == (name, text)
