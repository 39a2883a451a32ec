"""Running SQL on DuckDB: what it can reach, its limits, its copies and its clock."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import pytest

from pytest_birdinteract.engines.duckdb import process
from tests.engines.samples.duckdb import connected
from tests.engines.shop import on_copy, opened, rows

WRITE = "INSERT INTO changes VALUES (1)"
WAYS_OUT = [
    "FROM read_text('{folder}/private.csv')",
    "FROM '{folder}/private.csv'",
    "FROM glob('{folder}/*')",
    "FROM read_blob('{source}')",
    "FROM read_duckdb('{source}', table_name = 'notes')",
    "SET VARIABLE own = (SELECT max(path) FROM duckdb_databases()); FROM read_blob(getvariable('own'))",
    "COPY notes TO '{folder}/out.csv'",
    "COPY notes TO '{source}'",
    "EXPLAIN ANALYZE COPY notes TO '{folder}/out.csv'",
    "PREPARE p AS COPY notes TO '{folder}/out.csv'; EXECUTE p",
    "COPY notes FROM '{folder}/private.csv'",
    "EXPORT DATABASE '{folder}/out'",
    "IMPORT DATABASE '{folder}'",
    "ATTACH '{folder}/out.duckdb'",
    "ATTACH ':memory:' AS other",
    "USE temp; DETACH dev",
    "INSTALL '{folder}/own.duckdb_extension'",
    "LOAD '{folder}/own.duckdb_extension'",
    "LOAD json",
    "CREATE OR REPLACE SECRET s (TYPE http)",
    "SET enable_external_access = true",
    "RESET disabled_filesystems",
    "SET lock_configuration = false",
    "SET autoload_known_extensions = true",
    "SET memory_limit = '100GB'",
    "PRAGMA threads = 8",
    "SET temp_directory = '{folder}'",
    "SET log_query_path = '{folder}/out.log'",
    "PRAGMA profiling_output = '{folder}/out.json'",
    "CALL enable_logging(storage = 'file', storage_path = '{folder}/out')",
    "SELECT write_log('for the next episode', log_type := 'birdi')",
    "FROM query('SELECT write' || '_log(''x'')')",
    "SELECT getenv('SHOP_KEY')",
    "FROM WAYS_OUT",
    "FROM rows",
]


@pytest.mark.parametrize("first", ["SELECT 1", WRITE], ids=["on the source", "on a copy"])
def test_sql_stays_inside_its_database(database, warehouse, tmp_path, first):
    (tmp_path / "private.csv").write_text("id,note\n7,private\n")
    with database.fresh_copy() as session:
        assert session.run([first]).error is None
        ran = [
            sql for sql in WAYS_OUT if not session.run([sql.format(folder=tmp_path, source=warehouse)]).error
        ]
        assert ran == []
        settings = dict(session.run(["SELECT name, value FROM duckdb_settings()"]).rows)
    assert [path.name for path in tmp_path.iterdir()] == ["private.csv"]
    for name in ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements"):
        assert settings[name] == "false"


def test_sql_sees_nothing_of_the_environment(access, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "from-outside")
    monkeypatch.setenv("HOME", "/from-outside")
    with opened(access) as database:
        assert "from-outside" not in str(rows(database, "FROM duckdb_settings()"))


def test_a_session_leaves_nothing_for_the_next(database):
    look = "SELECT getvariable('v'), current_schema(), count(*) FROM duckdb_tables() WHERE temporary"
    rows(database, "SET VARIABLE v = 1; CREATE TEMP TABLE t AS SELECT 1; USE marts")
    assert database.read([look]).rows == [(None, "main", 0)]
    for sql in ("SELECT nextval('ids')", "CREATE TEMP TABLE t (n INT)", "SELECT setseed(0.5)", WRITE):
        assert database.read([sql]) is None
    assert rows(database, "SELECT nextval('ids')") == rows(database, "SELECT nextval('ids')") == [(4,)]


def test_episodes_at_once_keep_their_own_state(engine):
    def play(number):
        with closing(engine.open("shop")) as database:
            database.advance([f"INSERT INTO changes VALUES ({number})"])
            database.advance(["UPDATE changes SET n = n * 10"])
            return database.read(["FROM changes"]).rows

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(play, (1, 2))) == [[(10,)], [(20,)]]
    assert list(engine.scratch.path.iterdir()) == []


def test_no_query_copies_the_database(database, monkeypatch):
    monkeypatch.delattr(shutil, "copyfile")
    for sql in (
        "FROM orders",
        "PIVOT customers ON name USING count(*)",
        "SUMMARIZE notes",
        "PRAGMA table_info('notes')",
        "WITH query(n) AS (SELECT 1) FROM query",
    ):
        assert database.read([sql]).rows == rows(database, sql) != []
    assert rows(database, "USE marts; CREATE TEMP TABLE t AS FROM revenue", "SELECT count(*) FROM t") == [
        (2,)
    ]
    assert database.advance(["FROM orders"]).error is None


def test_a_write_keeps_what_the_connection_had_made(database):
    sql = "CREATE TEMP TABLE t AS SELECT 5; BEGIN; INSERT INTO changes FROM t"
    assert on_copy(database, sql).rows is None
    assert rows(database, sql, "CHECKPOINT; FROM changes") == [(5,)]
    assert rows(database, f"BEGIN; {WRITE}; ROLLBACK; FROM changes") == []
    assert rows(database, "DELETE FROM orders; DELETE FROM customers WHERE id = 2 RETURNING name") == [
        ("Bo",)
    ]


def test_time_and_memory_and_results_are_limited(access, monkeypatch):
    monkeypatch.setattr(process, "LARGEST_PROCESS", 400 * 2**20)
    with opened(access) as database, database.fresh_copy() as session:
        # DuckDB's own limit counts neither of the first two.
        for sql in ("length(repeat('x', 1000000000))", "len(range(1000000000))", "[repeat('x', 20000000)]"):
            assert session.run([f"SELECT {sql}"]).too_large
        assert session.run(["SELECT repeat('x', 1000000) FROM range(120)"]).too_large
        found = session.run(["SELECT * FROM range(10001)"])
        assert (len(found.rows), found.cut) == (10_000, True)
    with opened(access, sql_timeout=0.3) as database, database.fresh_copy() as session:
        # This one call cannot be interrupted.
        assert session.run(["SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))"]).timed_out
        assert session.run(["SELECT 1"]).rows == [(1,)]


def test_the_clock_is_pinned_in_views_and_defaults_too(access):
    clocks = ["now()", "current_timestamp", "localtimestamp", "today()", "transaction_timestamp()"]
    with opened(access, clock=date(2021, 3, 4)) as database:
        assert set(rows(database, "SELECT " + ", ".join(f"{c}::DATE" for c in clocks))[0]) == {
            date(2021, 3, 4)
        }
        assert rows(
            database, "SELECT localtime::TEXT, current_time::TEXT, age(TIMESTAMP '2020-03-04')::TEXT"
        ) == [("12:00:00", "12:00:00+08", "1 year")]
        added = "INSERT INTO customers (name) VALUES ('Di') RETURNING joined"
        assert (
            rows(database, "SELECT today FROM marts.best") == rows(database, added) == [(date(2021, 3, 4),)]
        )


def test_unsorted_rows_and_sums_of_floats_are_the_same_every_time(database):
    table = "CREATE TABLE big AS SELECT range % 5000 AS k, sqrt(range) AS v FROM range(400000)"
    database.advance([table])
    sql = "SELECT k, sum(v), first(v) FROM big GROUP BY k LIMIT 50"
    assert len({repr(database.read([sql]).rows) for _ in range(5)}) == 1


def test_the_schema_text_has_comments_schemas_and_rows(database):
    text = database.schema_text()
    for piece in (
        "-- One row for each buyer\nCREATE TABLE customers (",
        "tier ENUM('Gold', 'plain'), -- Loyalty level",
        "CREATE TABLE marts.revenue (",
        "CREATE VIEW marts.best",
        "CREATE MACRO net(amount)",
        "1 | 1 | 10.50 | 2024-03-02 07:30:00+08 | [a, b]",
    ):
        assert piece in text
    assert {r.full_name: r.comments for r in database.relations()}["marts.revenue"] == {"total": "In euros"}


def test_an_agent_can_open_a_copy_of_its_own(database):
    database.advance([WRITE])
    with connected(database.publish().removeprefix("duckdb:///"), read_only=True) as connection:
        assert connection.execute("FROM dev.main.changes").fetchall() == [(1,)]
