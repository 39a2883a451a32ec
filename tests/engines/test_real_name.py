"""SQL and tests know a PostgreSQL database by its real name, whatever its copy is called."""

from contextlib import closing

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.engines.registry import connect
from tests.hosting.hosted import DEPOT, host

pytestmark = pytest.mark.postgres

TABLES = "SELECT count(*) FROM information_schema.tables t WHERE table_name = 'items' AND "


@pytest.fixture
def dialect():
    return "postgresql"


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("SELECT count(*) > 0 FROM shop.public.items", True),
        ('SELECT min(SHOP.public.items.id) FROM "shop" . "public".items', 1),
        ("SELECT shop.pg_catalog.abs(-1)", 1),
        ("SELECT 'shop.public.items'::regclass::text", "items"),
        ("SELECT to_regclass('shop.public.items') IS NULL", False),
        ("SELECT current_database()", "shop"),
        ("SELECT 'in ' || current_catalog", "in shop"),
        ("SELECT current_database() = 'shop'", True),
        ("SELECT CASE current_database() WHEN 'shop' THEN 1 END", 1),
        ("SELECT DISTINCT table_catalog FROM information_schema.columns", "shop"),
        (TABLES + "table_catalog = 'shop'", 1),
        (TABLES + "'shop' = t.table_catalog", 1),
        (TABLES + "lower(t.table_catalog::text) IN ('other', 'shop')", 1),
        (TABLES + "table_catalog = ANY(ARRAY['shop'])", 1),
        (TABLES + "table_catalog LIKE 'shop%'", 1),
        (TABLES + "table_catalog = current_database()", 1),
        (TABLES + "table_catalog <> 'shop'", 0),
        (TABLES + "table_catalog = 'other'", 0),
        ("SELECT count(*) FROM pg_database WHERE datname = 'shop'", 1),
        ("SELECT has_database_privilege('shop', 'TEMP') IS NULL", False),
        # The same word as data, or as an alias.
        ("SELECT 'shop.public.items'", "shop.public.items"),
        ("SELECT table_catalog = 'shop' FROM (SELECT 'shop' AS table_catalog) shop", True),
        ("SELECT length('shop') + shop.n FROM (SELECT 1 AS n) shop", 5),
    ],
)
def test_every_way_of_running_sql_knows_the_name(database, sql, value):
    with database.fresh_copy() as session:
        assert session.run([sql]).rows == [(value,)]
    if result := database.read([sql], to_show=True):
        assert result.rows == [(value,)]


def test_a_query_that_names_the_database_needs_no_copy(database):
    assert database.read(["SELECT min(id) FROM shop.public.items"]).rows == [(1,)]
    assert database.read(["SELECT pg_database_size('shop') > 0"], to_show=True).rows == [(True,)]
    assert "cross-database" in database.read(["SELECT * FROM other.public.items"]).error


def test_a_test_can_pass_the_name_as_a_value(database):
    with database.fresh_copy() as session, session.connection.cursor() as cursor:
        for name in ("shop", session.connection.info.dbname):
            cursor.execute(TABLES + "table_catalog = %s AND table_schema LIKE 'p%%'", [name])
            assert cursor.fetchall() == [(1,)]


def test_what_is_stored_works_in_later_copies(database):
    made = f"""CREATE VIEW shop.public.counted AS {TABLES} table_catalog = 'shop';
        CREATE FUNCTION first() RETURNS int LANGUAGE plpgsql
            AS $$ BEGIN RETURN (SELECT min(id) FROM shop.public.items); END $$;
        CREATE TABLE noted AS SELECT current_database()::text AS name"""
    assert database.advance([made]).error is None
    with database.fresh_copy() as session:
        assert session.run(["SELECT *, first() FROM counted, noted"]).rows == [(1, "shop", 1)]
    assert database.read(["SELECT * FROM noted"]).rows == [("shop",)]


def test_a_schema_may_have_the_databases_name(database):
    made = """CREATE SCHEMA shop; CREATE TABLE shop.shop.t AS SELECT 7 AS n;
        COMMENT ON COLUMN shop.t.n IS 'seven'"""
    assert database.advance([made]).error is None
    assert database.read(["SELECT shop.t.n FROM shop.shop.t"]).rows == [(7,)]


def test_on_an_existing_server_the_name_never_means_another_database(existing_server):
    comment = "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = 'depot'"
    existing_server.query("CREATE DATABASE depot")
    try:
        with (
            host(DEPOT, db=existing_server.url, superuser=True) as hosted,
            closing(connect(hosted.access)) as engine,
            closing(engine.open("depot")) as database,
            database.fresh_copy() as session,
        ):
            assert session.run(["SELECT count(*) FROM depot.public.sites"]).rows == [(8,)]
            assert session.run(["COMMENT ON DATABASE depot IS 'ours'", comment]).rows == [("ours",)]
        assert existing_server.query(comment) == [(None,)]
    finally:
        existing_server.query("DROP DATABASE depot")


SET = """
database: {name: shop, sql: shop.sql}
tasks:
  - id: shop_1
    request: Add a table of notes.
    category: Management
    gold: CREATE TABLE notes (id int)
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            sql = f"SELECT table_catalog FROM information_schema.tables WHERE table_catalog = '{db_name}'"
            assert execute_queries(sql + " AND table_name = 'notes'", db_name, conn)[0] == [("shop",)]
    follow_up:
      request: Name the database, and count the items.
      gold: SELECT 'shop', count(*) FROM items
"""


def test_answers_and_tests_that_use_the_name_pass(tmp_path):
    (tmp_path / "shop.sql").write_text("CREATE TABLE items (id int); INSERT INTO items VALUES (1);")
    (tmp_path / "set.yaml").write_text(SET)
    with Benchmark(tmp_path / "set.yaml") as bench, bench.episode("shop_1") as episode:
        assert episode.submit_sql("CREATE TABLE shop.public.notes (id int)").passed
        assert episode.submit_sql("SELECT current_database(), count(*) FROM shop.public.items").passed
