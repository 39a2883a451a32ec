import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from decimal import Decimal

import psycopg2
import pytest
from psycopg2.extras import RealDictCursor

from pytest_birdinteract.engines.postgres.access import server_of
from tests.engines.shop import SLEEPERS, on_copy, opened, rows
from tests.hosting.hosted import query, wait_until

pytestmark = pytest.mark.postgres


@pytest.fixture
def dialect():
    return "postgresql"


def test_values_have_psycopg2s_default_types(database):
    sql = """SELECT md5('')::uuid, '::1'::inet, (1, 2), ARRAY['sad'::mood], '{"a": [1.5]}'::jsonb,
        ARRAY[1.5, NULL], ARRAY['a,b'], ARRAY['{}'::json], NULL::int[]"""
    uuid = "d41d8cd9-8f00-b204-e980-0998ecf8427e"
    expected = (uuid, "::1", "(1,2)", "{sad}", {"a": [1.5]}, [Decimal("1.5"), None], ["a,b"], [{}], None)
    assert rows(database, sql) == database.read([sql]).rows == [expected]
    with database.fresh_copy() as session, session.connection.cursor(cursor_factory=RealDictCursor) as cursor:
        cursor.execute("SELECT %s AS a", [1])
        assert cursor.fetchall() == [{"a": 1}]
        assert isinstance(session.connection, psycopg2.extensions.connection)


def test_odd_sql_fails_by_itself_and_leaves_the_connection_usable(database):
    with database.fresh_copy() as session:
        for sql, words in [
            ("-- only a comment", "empty query"),
            ("COPY items TO STDOUT", "COPY TO"),
            ("COPY items FROM STDIN", "COPY FROM"),
            ("SELECT date '10000-01-01'", "cannot be read"),
            ("SELECT (repeat('[', 11000) || repeat(']', 11000))::json", "cannot be read"),
            ("CREATE INDEX CONCURRENTLY ON items (name)", "transaction block"),
            ("DO $$ BEGIN RAISE 'full' USING ERRCODE = 'disk_full'; END $$", "full"),
            ("DO $$ BEGIN RAISE '' USING ERRCODE = 'admin_shutdown'; END $$", "RAISE"),
            ("CREATE TABLE t (a int UNIQUE INITIALLY DEFERRED); INSERT INTO t VALUES (1), (1)", "duplicate"),
        ]:
            assert words in session.run([sql]).error, sql
            assert session.run(["SELECT 1"]).rows == [(1,)], sql


def test_the_shell_does_not_change_a_session(access, monkeypatch):
    shell = {
        "PGTZ": "UTC",
        "PGDATESTYLE": "German",
        "PGOPTIONS": "-c search_path=x",
        "PGCLIENTENCODING": "LATIN1",
    }
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    sql = "SELECT timestamptz '2024-01-01 20:00+00'::text, date '01/02/2024'::text, '数', count(*) FROM items"
    with opened(access) as database:
        expected = [("2024-01-02 04:00:00+08", "2024-01-02", "数", 4)]
        assert database.read([sql]).rows == rows(database, "RESET ALL", sql) == expected
    assert os.environ["PGTZ"] == "UTC"


def test_sql_can_do_what_an_owner_can(database):
    made = "CREATE SCHEMA s; CREATE TABLE s.t (a int); CREATE EXTENSION pg_trgm; CREATE TEMP TABLE x (a int)"
    assert database.advance([made, "SET ROLE NONE; CREATE TABLE mine (a int)"]).error is None
    keys = "SELECT table_name FROM information_schema.table_constraints WHERE constraint_name = 'items_pkey'"
    changed = (
        "DROP SCHEMA s CASCADE; DROP TABLE mine; ALTER TYPE mood ADD VALUE 'mad'; ALTER TABLE items ADD b int"
    )
    assert rows(database, changed, keys) == [("items",)]


def test_what_needs_a_superuser_is_denied_and_named_so(database, access):
    postgres = server_of(access)
    with database.fresh_copy() as session:
        for sql in [
            "SELECT pg_read_file('PG_VERSION')",
            "SELECT pg_ls_dir('.')",
            "SELECT lo_import('PG_VERSION')",
            "COPY items TO '/dev/null'",
            "COPY items TO PROGRAM 'true'",
            "CREATE EXTENSION dblink",
            "CREATE FUNCTION f() RETURNS int LANGUAGE c AS 'none'",
            "CREATE ROLE extra",
            "SELECT * FROM pg_authid",
            "ALTER ROLE SESSION_USER SUPERUSER",
            "SET temp_file_limit = -1",
            f"ALTER DATABASE {postgres.shared_copies['shop']} SET search_path = x",
            f"ALTER DATABASE {session.connection.info.dbname} CONNECTION LIMIT 0",
        ]:
            outcome = session.run([sql])
            assert outcome.needs_superuser, sql
            assert postgres.prefix not in outcome.error
        assert not session.run(["SELECT nope"]).needs_superuser


def test_errors_read_the_same_in_every_copy(database):
    sql = """CREATE TEMP TABLE t (); DO $$ BEGIN RAISE '% % % %', current_database(), current_user,
        session_user, pg_my_temp_schema()::regnamespace; END $$"""
    assert on_copy(database, sql).error.startswith("shop owner shop pg_temp\n")


def test_other_episodes_cannot_be_seen_or_disturbed(engine, database):
    with (
        closing(engine.open("shop")) as other,
        other.fresh_copy() as victim,
        database.fresh_copy() as attacker,
    ):
        victim.connection.cursor().execute("SELECT 'the gold'")
        pid, name = victim.connection.info.backend_pid, victim.connection.info.dbname
        for role in ("SET ROLE NONE", "RESET ROLE"):
            seen = attacker.run([role, f"SELECT query FROM pg_stat_activity WHERE pid = {pid}"])
            assert seen.rows == [("<insufficient privilege>",)]
            for sql in [f"SELECT pg_terminate_backend({pid})", f"SELECT pg_cancel_backend({pid})"]:
                assert attacker.run([sql]).needs_superuser
            assert attacker.run([f"SELECT has_database_privilege('{name}', 'CONNECT')"]).rows == [(False,)]
        row_version = f"SELECT xmin::text FROM pg_database WHERE datname = '{name}'"
        before = victim.run([row_version]).rows
        assert attacker.run(["DROP OWNED BY CURRENT_USER CASCADE"]).error is None
        assert victim.run([row_version]).rows == before
        assert victim.run(["CREATE SCHEMA s", "SELECT count(*) FROM items"]).rows == [(4,)]
    with closing(engine.open("shop")) as later:
        assert later.read(["SELECT count(*) FROM items"]).rows == [(4,)]


@pytest.mark.parametrize("step", [on_copy, lambda database, sql: database.advance([sql])])
def test_nothing_is_left_on_the_roles(database, access, step):
    meddling = """
        ALTER ROLE CURRENT_USER SET search_path = x; ALTER ROLE CURRENT_USER PASSWORD 'x'; SET ROLE NONE;
        ALTER ROLE SESSION_USER SET search_path = x; ALTER ROLE SESSION_USER PASSWORD 'x';
        DO $$ BEGIN
            EXECUTE format('ALTER ROLE SESSION_USER IN DATABASE %I SET search_path = x', current_database());
        END $$"""
    assert step(database, meddling).error is None
    assert database.read(["SELECT count(*) FROM items"]).rows == [(4,)]
    owner = "SELECT rolconfig, (SELECT count(*) FROM items) FROM pg_roles WHERE rolname = current_user"
    assert rows(database, owner) == [(None, 4)]
    password = f"SELECT rolpassword FROM pg_authid WHERE rolname = '{server_of(access).owner_role}'"
    assert query(server_of(access).dsn, password) == [(None,)]


def test_reading_declines_whatever_has_effects_or_tells_copies_apart(database):
    for sql in [
        "SELECT * INTO copied FROM items",
        "SELECT * FROM items FOR SHARE",
        """SELECT nextval('"Notes_n_seq"')""",
        "SELECT pg_catalog.\"set_config\"('a.b', 'c', false)",
        "SELECT (1::bigint).pg_advisory_lock",
        'SELECT U&"pg\\005fadvisory_lock"(1)',
        "SELECT lo_create(0)",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
        "SELECT sneaky()",
        "SELECT * FROM outer_view",
        "SELECT current_setting('transaction_read_only')",
        "SELECT query FROM pg_stat_activity",
        "SELECT E'\\''; COMMIT; --'",
        "EXPLAIN ANALYZE DELETE FROM items",
    ]:
        assert database.read([sql]) is None, sql
    operator = """CREATE FUNCTION f(int, int) RETURNS text LANGUAGE sql AS 'SELECT sneaky()';
        CREATE OPERATOR ### (FUNCTION = f, LEFTARG = int, RIGHTARG = int)"""
    assert database.advance([operator]).error is None
    assert database.read(["SELECT 1 ### 2"]) is None


def test_queries_cost_no_copy_and_a_closed_engine_leaves_nothing(access):
    postgres = replace(server_of(access), prefix=f"{server_of(access).prefix}own_")
    names = f"""SELECT * FROM (SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles) names
        WHERE starts_with(datname, '{postgres.prefix}')"""
    with opened(access, details=vars(postgres)) as database:
        assert database.advance(["SELECT * FROM items"]).error is None
        assert database.read(["SELECT 1"]).rows == [(1,)]
        assert len(query(postgres.dsn, names)) == 1  # The reader's role.
        for _ in range(2):
            rows(database, "SELECT 1")
        database.advance(["DELETE FROM items"])
    assert query(postgres.dsn, names) == []


@pytest.mark.parametrize(
    ("check", "reused"),
    [
        ("SELECT count(*) FROM information_schema.columns", True),
        ("DELETE FROM items", False),
        ("""SELECT nextval('"Notes_n_seq"')""", False),
        ("SELECT * FROM wiping", False),
        ("SELECT twice(2), random()", True),
        ("SELECT through_a_view()", False),
        ("SELECT by_default()", False),
        ("SELECT counting()", False),
        ("SELECT emptying()", False),
        ("SELECT indirect()", False),
        ("SELECT overloaded(1)", False),
        ("SELECT creating()", False),
        ("SELECT vanishing()", False),
        ("SELECT 1; DELETE FROM items", False),
    ],
)
def test_a_graded_copy_becomes_the_next_state_only_if_its_tests_changed_nothing(database, check, reused):
    accepted = [
        "DELETE FROM items WHERE id = 1; CREATE TABLE made AS SELECT md5(current_database())",
        "CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM items'",
        "CREATE VIEW wiping AS SELECT wipe()::text",
        "CREATE FUNCTION twice(a int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN a * 2; END'",
        "CREATE FUNCTION by_default(a text = wipe()::text) RETURNS text LANGUAGE sql AS 'SELECT a'",
        "CREATE FUNCTION overloaded(a text) RETURNS int LANGUAGE sql AS 'SELECT 1'",
        "CREATE FUNCTION overloaded(a int) RETURNS text BEGIN ATOMIC SELECT wipe()::text; END",
        *(
            f"CREATE FUNCTION {name}() RETURNS void LANGUAGE plpgsql AS $$ BEGIN {body}; END $$"
            for name, body in [
                ("through_a_view", "PERFORM * FROM wiping"),
                ("counting", """PERFORM nextval('"Notes_n_seq"')"""),
                ("emptying", "TRUNCATE items CASCADE"),
                ("creating", "CREATE TABLE extra ()"),
                ("vanishing", "DELETE FROM items; DROP FUNCTION vanishing"),
            ]
        ),
        "CREATE FUNCTION indirect() RETURNS void LANGUAGE sql AS 'SELECT emptying()'",
    ]
    with database.fresh_copy(for_tests=[check]) as session:
        reused &= session.connection.server_version >= 150000
        assert session.run(accepted).error is None
        [(graded_on,)] = session.run(["TABLE made"]).rows
        session.connection.cursor().execute(check)
        session.connection.commit()
    assert database.read(["SELECT count(*) FROM items"]).rows == [(4,)]
    assert database.advance(accepted).error is None
    state = """SELECT count(*), nextval('"Notes_n_seq"'), (TABLE made) FROM items"""
    [(count, number, made_on)] = rows(database, state)
    assert (count, number, made_on == graded_on) == (3, 1, reused)


def test_no_connection_is_held_while_a_model_thinks(database, access):
    database.advance(["DELETE FROM items"])
    database.read(["SELECT 1"])
    held = "SELECT pid FROM pg_stat_activity WHERE client_port NOTNULL AND pid <> pg_backend_pid()"
    wait_until(lambda: len(query(server_of(access).dsn, held)) == 1)  # The host's own.


def test_sql_cannot_lift_its_time_limit(access):
    stubborn = """DO $$ BEGIN LOOP
        BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN NULL; END;
    END LOOP; END $$"""
    with opened(access, sql_timeout=0.3) as database:
        for sql in ["SET statement_timeout = 0; SELECT pg_sleep(600)", stubborn, "SELECT pg_sleep(0.2);" * 2]:
            assert on_copy(database, sql).timed_out, sql
            assert query(server_of(access).dsn, SLEEPERS) == []


@pytest.mark.parametrize("cancelled", [True, False])
def test_cancelling_or_leaving_a_copy_stops_a_test_that_is_stuck_in_sql(database, access, cancelled):
    def stuck(connection):
        with suppress(psycopg2.Error):
            connection.cursor().execute("SELECT pg_sleep(600)")

    with database.fresh_copy() as session:
        thread = threading.Thread(target=stuck, args=[session.connection])
        thread.start()
        wait_until(lambda: query(server_of(access).dsn, SLEEPERS))
        if cancelled:
            session.connection.cancel()
            thread.join()
    thread.join()
    assert query(server_of(access).dsn, SLEEPERS) == []


def test_sql_that_ends_its_own_backend_has_failed(database):
    assert on_copy(database, "SELECT pg_terminate_backend(pg_backend_pid())").error
    hidden = "DO $$ BEGIN EXECUTE 'SELECT pg_term' || 'inate_backend(pg_backend_pid())'; END $$"
    for sql in ["SELECT pg_terminate_backend(pg_backend_pid())", hidden]:
        assert "its own connection" in on_copy(database, "SET ROLE NONE", sql).error


def test_a_superusers_roles_last_as_long_as_their_copy(access):
    create = "CREATE ROLE analyst; GRANT SELECT ON items TO analyst"
    exists = "SELECT count(*) FROM pg_roles WHERE rolname = 'analyst'"

    def play(_):
        with opened(access, superuser=True) as database:
            assert rows(database, "SELECT pg_read_file('PG_VERSION') <> ''") == [(True,)]
            assert rows(database, create, exists) == [(1,)]
            assert database.advance([create]).error is None
            assert "already exists" in on_copy(database, create).error
            return rows(database, "SELECT has_table_privilege('analyst', 'items', 'SELECT')")

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(play, range(2))) == [[(True,)]] * 2
    assert query(server_of(access).dsn, exists) == [(0,)]
    query(server_of(access).dsn, "CREATE ROLE resident")
    with opened(access, superuser=True) as database:
        assert "already exists" in on_copy(database, "CREATE ROLE resident").error
    query(server_of(access).dsn, "DROP ROLE resident")


@pytest.mark.parametrize(
    ("sql", "role"),
    [
        ("SET session_replication_role = replica", "replica"),
        ("SELECT 1; set session SESSION_REPLICATION_ROLE to 'replica'; SELECT 2", "replica"),
        ("SET LOCAL session_replication_role = replica", "origin"),
        ("SET session_replication_role = replica; RESET session_replication_role", "origin"),
        ("SET session_replication_role = replica; SET session_replication_role = DEFAULT", "origin"),
        ("SELECT pg_catalog.set_config('session_replication_role', 'replica', false)", "replica"),
        ("DO $$ BEGIN SET session_replication_role = replica; END $$", "replica"),
        ("DO 'BEGIN EXECUTE ''SET session_replication_role = replica''; END'", "replica"),
    ],
)
def test_the_replication_role_can_be_set_on_every_version(database, sql, role):
    with database.fresh_copy() as session:
        assert session.run([sql, "SHOW session_replication_role"]).rows == [(role,)]
    assert "replication" not in database.schema_text()
