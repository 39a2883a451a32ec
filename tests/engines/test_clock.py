from datetime import date, datetime, timedelta

import pytest

from pytest_birdinteract.core.dialects import DIALECTS
from tests.engines.shop import on_copy, opened, rows

TODAY = date(2020, 1, 3)
NOON = "2020-01-03 12:00:00"

READING = {
    "sqlite": {
        "current_timestamp": NOON,
        "CURRENT_TIME": "12:00:00",
        "date('NOW', '-1 day')": "2020-01-02",
        "datetime()": NOON,
        "[Date]('now')": "2020-01-03",
        "strftime('%Y')": "2020",
        "julianday('now') - julianday('2020-01-01')": "2.5",
    },
    "postgresql": {
        "now()": f"{NOON}+08",
        "pg_catalog.NOW ( )": f"{NOON}+08",
        "CURRENT_TIMESTAMP(0)": f"{NOON}+08",
        "statement_timestamp()": f"{NOON}+08",
        "clock_timestamp()::date": "2020-01-03",
        "right(timeofday(), 8)": "2020 HKT",
        "LOCALTIMESTAMP": NOON,
        "localtime": "12:00:00",
        "current_time": "12:00:00+08",
        "age(date '2019-01-01')": "1 year 2 days",
        "age(coalesce(NULL, timestamp '2020-01-01'))": "2 days",
        "'now'::timestamp": NOON,
        "('now'::text)::date": "2020-01-03",
        "DATE 'yesterday'": "2020-01-02",
        "timestamp(3) with time zone 'tomorrow 10:00'": "2020-01-04 10:00:00+08",
        "CAST('Today' AS date)": "2020-01-03",
        "date('now')": "2020-01-03",
        "(SELECT count(*) FROM items WHERE added < 'today')": "2",
        "(SELECT count(*) FROM items WHERE 'today' > added)": "2",
        "(SELECT DISTINCT ON (1) now())": f"{NOON}+08",
    },
}
NOT_READING = {
    "sqlite": [
        "'now'",
        "date('2019-05-05')",
        "'CURRENT_DATE' /* date('now') */",
        "strftime('now', '2019-05-05')",
    ],
    "postgresql": [
        "'now() CURRENT_DATE' /* now() */",
        "$$ now() $$ || 'today'",
        "age(date '2019-01-02', date '2019-01-01')",
        "(SELECT id FROM items WHERE name = 'today')",
        "(SELECT t.current_date FROM (SELECT 1 AS current_date, 'now' AS date) t)",
        "(WITH age(now) AS (SELECT 1) SELECT now FROM age)",
        "(WITH age (a) AS NOT MATERIALIZED (SELECT 1) SELECT a FROM age)",
        "(SELECT a FROM (VALUES (1)) age (a))",
        "(SELECT CASE WHEN true THEN 'today' END AS date)",
    ],
}


@pytest.fixture
def pinned(access):
    with opened(access, clock=TODAY) as database:
        yield database


def as_text(expressions):
    return "SELECT " + ", ".join(f"CAST({expression} AS text)" for expression in expressions)


def test_every_way_to_read_the_clock_is_pinned(pinned, dialect):
    expected = {**READING[dialect], "CURRENT_DATE": "2020-01-03"}
    assert dict(zip(expected, rows(pinned, as_text(expected))[0], strict=True)) == expected
    assert pinned.read([as_text(["CURRENT_DATE"])]).rows == [("2020-01-03",)]


def test_everything_else_and_the_names_of_columns_stay(pinned, database, dialect):
    sql = as_text(NOT_READING[dialect])
    assert rows(pinned, sql) == rows(database, sql)
    for sql in ["SELECT " + ", ".join(READING[dialect]), "SELECT CURRENT_DATE, (current_date) FROM items"]:
        assert on_copy(pinned, sql).columns == on_copy(database, sql).columns != ()


def test_the_audit_finds_the_same_readings(dialect):
    assert [e for e in READING[dialect] if not DIALECTS[dialect].reads_clock(f"SELECT {e}")] == []
    assert [e for e in NOT_READING[dialect] if DIALECTS[dialect].reads_clock(f"SELECT {e}")] == []


def test_views_defaults_and_a_tests_own_sql_follow(pinned):
    assert pinned.read(["SELECT id, CAST(today AS text) FROM recent"]).rows == [(4, "2020-01-03")]
    pinned.advance(["CREATE TABLE t (a int, b date DEFAULT CURRENT_DATE); INSERT INTO t (a) VALUES (1)"])
    with pinned.fresh_copy() as session:
        cursor = session.connection.cursor()
        cursor.execute("INSERT INTO items (id, name) VALUES (9, 'new')")
        cursor.execute(f"{as_text(['added', 'b', 'CURRENT_DATE'])} FROM items, t WHERE id = 9")
        assert cursor.fetchall() == [("2020-01-03",) * 3]


@pytest.mark.postgres
@pytest.mark.parametrize("dialect", ["postgresql"])
def test_routines_follow_and_the_catalog_shows_what_was_written(pinned):
    made = """
        CREATE TABLE t (a timestamp DEFAULT now(), b date DEFAULT CURRENT_DATE);
        CREATE FUNCTION f() RETURNS date LANGUAGE sql SET search_path = '' AS 'SELECT ''today''::date + 1';
        CREATE FUNCTION g() RETURNS date LANGUAGE sql RETURN CURRENT_DATE;
        DO $do$ BEGIN EXECUTE 'INSERT INTO t (a) VALUES (LOCALTIMESTAMP)'; END $do$;
        CREATE TABLE age (a int); CREATE UNIQUE INDEX IF NOT EXISTS i ON age (a);
        CREATE VIEW late AS SELECT id FROM items WHERE added > 'today'"""
    assert pinned.advance([made]).error is None
    assert rows(pinned, "SELECT this_year(), f(), g(), a, b, id FROM t, late") == [
        (2020, TODAY + timedelta(1), TODAY, datetime.fromisoformat(NOON), TODAY, 4)
    ]
    defaults = (
        "SELECT column_default FROM information_schema.columns WHERE table_name = 't' ORDER BY column_name"
    )
    assert rows(pinned, defaults) == [("now()",), ("CURRENT_DATE",)]
    assert "IMMUTABLE" in on_copy(pinned, "CREATE INDEX ON items (id) WHERE added < CURRENT_DATE").error
