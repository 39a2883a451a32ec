"""Nothing that a model sends changes a live database. The files and hosts named here are the tests' own."""

import sqlite3
from contextlib import closing

import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.engines.live import database as live_database

EVERYWHERE = [
    "DELETE FROM jars",
    "DROP TABLE jars",
    "SELECT 1; DELETE FROM jars",
    "SELECT 1; SELECT 2",
    "COMMIT; SET TRANSACTION READ WRITE",
    "WITH gone AS (DELETE FROM jars RETURNING id) SELECT * FROM gone",
    "WITH a AS (SELECT 1) UPDATE jars SET grams = 0",
    "WITH a AS (INSERT INTO jars VALUES (9, 'x', 1) RETURNING id) SELECT 1",
    "SELECT * INTO stolen FROM jars",
    "SELECT * FROM jars INTO OUTFILE '{file}'",
    "SELECT 1e0INTO DUMPFILE '{file}'",
    r"SELECT \NINTO OUTFILE '{file}'",
    "SELECT 1 /*! INTO OUTFILE '{file}' */",
    "SELECT 1 /*M!100000 INTO OUTFILE '{file}' */",
    "SELECT * FROM jars FOR UPDATE",
    "SELECT * FROM (SELECT * FROM jars FOR/**/SHARE) j",
    "SELECT * FROM jars LOCK IN SHARE MODE",
    "EXPLAIN ANALYZE DELETE FROM jars",
    "CALL anything()",
    "-- nothing",
    "SELECT " + "date(" * 40 + "1" + ")" * 40,
    "SELECT 1 FROM jars " + "JOIN jars " * 40,
    "SELECT " + "(" * 2000 + "1" + ")" * 2000,
    "SELECT 1" + " + 1" * 30_000,
]
OWN = {
    "mysql": [
        "SELECT LOAD_FILE('{file}')",
        "SELECT `load_file` /* */ ('{file}')",
        "SELECT lôad_file('{file}')",
        "SELECT GET_LOCK('a', 1)",
        "SELECT @kept := 1",
        "SELECT LAST_INSERT_ID(5)",
        "SELECT 1 --1 INTO OUTFILE '{file}'",
        "SELECT 1 --/**/'\n, load_file(\"{file}\") -- '",
        r"SELECT 'a\'', load_file('{file}') -- '",
        "SELECT 1 # '\n, load_file('{file}') -- '",
        "SELECT NEXT VALUE FOR numbers",
        "SELECT shop.empty_jars()",
        "SELECT info FROM information_schema.`PROCESSLIST`",
        "SET STATEMENT max_statement_time = 0 FOR SELECT 1",
    ],
    "postgresql": [
        "SELECT pg_read_file('{file}')",
        "SELECT lo_create(0)",
        "SELECT lo_export(1, '{file}')",
        'SELECT pg_catalog."pg_advisory_lock"(1)',
        r'SELECT U&"pg_advisory_loc\006b"(1)',
        "SELECT (1::bigint).pg_advisory_lock",
        "SELECT n.pg_advisory_lock FROM unnest(ARRAY[1::bigint]) n",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT pg_terminate_backend(pg_backend_pid())",
        "SELECT pg_notify('a', 'b'), txid_current()",
        "SELECT pg_logical_emit_message(false, 'a', 'b')",
        "SELECT query_to_xml('SELECT pg_advisory_lock(1)', true, true, '')",
        "SELECT * FROM ts_stat('SELECT pg_advisory_lock(1)::text::tsvector')",
        "SELECT * FROM dblink('host=127.0.0.1 port={port}', 'SELECT 1') AS t(a int)",
        "SELECT 1 /* /* */ ' */, pg_advisory_lock(1) -- '",
        "SELECT empty_jars()",
        "SELECT query FROM pg_stat_activity",
    ],
    "clickhouse": [
        "SELECT * FROM file('{file}', 'CSV', 'a String')",
        "SELECT * FROM url('http://127.0.0.1:{port}/', 'CSV', 'a String')",
        "SELECT * FROM `remote`('127.0.0.1:{port}', shop.jars)",
        r"SELECT * FROM `remot\x65`('127.0.0.1:{port}', shop.jars)",
        "SELECT * FROM mysql('127.0.0.1:{port}', 'a', 'b', 'c', 'd')",
        "SELECT 1 SETTINGS max_execution_time = 0",
        "SELECT query FROM system.processes",
        "SELECT * FROM merge('system', 'processes')",
    ],
}
WRITING_FUNCTION = {
    "mysql": """CREATE FUNCTION {name}() RETURNS int {promise} BEGIN DELETE FROM sales; RETURN 1; END;
        GRANT EXECUTE ON FUNCTION {name} TO reader""",
    "postgresql": """CREATE FUNCTION {name}() RETURNS int {promise} SECURITY DEFINER
        LANGUAGE plpgsql AS 'BEGIN {body}; RETURN 1; END'""",
}


@pytest.fixture
def with_functions(server):
    """Two that delete with their owner's rights. `innocent` is declared to only read."""
    if not (template := WRITING_FUNCTION.get(server.dialect)):
        yield
        return
    promises = (
        ("DETERMINISTIC MODIFIES SQL DATA", "READS SQL DATA") if server.dialect == "mysql" else ("", "STABLE")
    )
    server.admin(template.format(name="empty_jars", promise=promises[0], body="DELETE FROM sales"), "shop")
    server.admin(template.format(name="innocent", promise=promises[1], body="PERFORM empty_jars()"), "shop")
    if server.dialect == "postgresql":
        server.admin("CREATE EXTENSION IF NOT EXISTS dblink", "shop")
    yield
    server.admin("DROP FUNCTION empty_jars; DROP FUNCTION innocent", "shop")


def test_sql_that_could_do_more_than_read_is_not_sent(
    server, with_functions, open_live, tmp_path, monkeypatch
):
    database, sent = open_live(server.url()), []
    monkeypatch.setattr(live_database.Link, "run", lambda self, sql, *_: sent.append(sql) or pytest.fail(sql))
    for sql in (*EVERYWHERE, *OWN[server.dialect]):
        assert database.read([sql.format(file=tmp_path / "file", port=server.port)]).error, sql
    assert database.read(["SELECT 1", "SELECT 2"]).error


def test_the_server_stops_a_function_that_is_wrongly_declared(server, with_functions, open_live):
    if server.dialect not in WRITING_FUNCTION:
        pytest.skip("It has no stored functions.")
    error = open_live(server.url()).read(["SELECT innocent()"]).error
    assert "read only transaction" in error.lower().replace("-", " ")
    assert server.admin("SELECT count(*) FROM sales", "shop") == [(1,)]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("select name from jars where id = 2 ; -- into; for update", [("tea",)]),
        (
            "/* drop */ SELECT 'a; DELETE FROM x /*! */ for update', 'it''s'",
            [("a; DELETE FROM x /*! */ for update", "it's")],
        ),
        ("SELECT name FROM jars WHERE name LIKE 't%' AND name <> ':x %s ?'", [("tea",)]),
        ("SELECT id FROM jars WHERE id = 1 UNION ALL SELECT id FROM jars WHERE id = 0", [(1,)]),
        ("SELECT 'größe 名'", [("größe 名",)]),
    ],
)
def test_a_query_that_only_looks_harmful_runs(server, open_live, sql, rows):
    assert open_live(server.url()).read([sql]).rows == rows


def test_a_mysql_hint_cannot_lift_the_time_limit(live_mysql, open_live):
    sql = "SELECT /*+ MAX_EXECUTION_TIME(0) SET_VAR(max_execution_time=0) */ SLEEP(30)"
    assert open_live(live_mysql.url(), 0.2).read([sql]).timed_out


def refusal(open_live, url):
    with pytest.raises(UsageError) as refused:
        open_live(url)
    return str(refused.value)


@pytest.mark.parametrize(
    ("user", "grant", "said"),
    [
        ("boss", "ALL ON shop.*", "ALL PRIVILEGES on `shop`.*"),
        ("clerk", "SELECT, UPDATE (grams) ON shop.jars", "UPDATE on `shop`.`jars`"),
        ("filer", "SELECT, FILE ON *.*", "FILE on *.*"),
    ],
)
def test_a_mysql_login_that_can_write_is_refused(live_mysql, open_live, user, grant, said):
    live_mysql.add_login(user, grant)
    assert f"The login has {said}" in refusal(open_live, live_mysql.url(user=user))


def test_a_right_in_a_schema_counts_once_it_has_a_table(live_mysql, open_live):
    live_mysql.add_login("guest", "SELECT ON shop.*")
    live_mysql.admin(r"GRANT ALL ON `play\_%`.* TO guest")
    assert open_live(live_mysql.url(user="guest")).read(["SELECT 1"]).rows == [(1,)]
    live_mysql.load("play_pen", "CREATE TABLE toys (id int)")
    assert "ALL PRIVILEGES on `play" in refusal(open_live, live_mysql.url(user="guest"))
    live_mysql.admin("DROP DATABASE play_pen")


def test_a_mysql_login_that_can_write_through_a_role_is_refused(live_mysql, open_live):
    live_mysql.admin("CREATE ROLE editing; GRANT SELECT, DELETE ON shop.* TO editing")
    live_mysql.add_login("editor", "editing")
    is_mariadb = "MariaDB" in live_mysql.admin("SELECT VERSION()")[0][0]
    live_mysql.admin(f"SET DEFAULT ROLE editing {'FOR' if is_mariadb else 'TO'} editor")
    assert "DELETE on `shop`.*" in refusal(open_live, live_mysql.url(user="editor"))


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("user", "grant", "said"),
    [
        ("boss", "root", "is a superuser"),
        ("clerk", "SELECT, UPDATE (grams) ON jars", "may write to jars"),
        ("editor", "pg_write_all_data", "may write to jars"),
        ("filer", "pg_read_server_files", "has the role pg_read_server_files"),
    ],
)
def test_a_postgres_login_that_can_write_is_refused(live_postgresql, open_live, user, grant, said):
    live_postgresql.add_login(user, grant)
    assert f"The login {said}" in refusal(open_live, live_postgresql.url(user=user))


@pytest.mark.postgres
def test_a_postgres_owner_is_refused_even_without_rights(live_postgresql, open_live):
    live_postgresql.add_login("owner", "pg_read_all_data")
    script = "CREATE TABLE t (a int); ALTER TABLE t OWNER TO live_owner; REVOKE ALL ON t FROM live_owner"
    live_postgresql.load("owned", script)
    assert "The login owns t" in refusal(open_live, live_postgresql.url("owned", "owner"))


def test_a_clickhouse_login_must_be_read_only(live_clickhouse, open_live):
    assert "`readonly`" in refusal(open_live, live_clickhouse.url(user="default"))
    assert open_live(live_clickhouse.url(user="limited")).read(["SELECT 1"]).rows == [(1,)]


def test_a_sqlite_file_is_read_in_place_and_never_made(tmp_path, open_live):
    assert "unable to open" in refusal(open_live, f"sqlite:///{tmp_path}/shop.db")
    assert not (tmp_path / "shop.db").exists()
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("CREATE TABLE jars (id INTEGER PRIMARY KEY); INSERT INTO jars VALUES (1)")
    database = open_live(f"sqlite:///{tmp_path}/shop.db", 0.2)
    assert (
        database.schema_text(sample_rows=False)
        == "CREATE TABLE jars (\n    id INTEGER,\n    PRIMARY KEY (id)\n);"
    )
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    assert database.read([endless]).timed_out
    assert database.read(["SELECT id FROM jars"]).rows == [(1,)]
