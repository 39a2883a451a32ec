"""A small query runs on its caller's thread, and must give what a copy gives."""

import signal
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date

import pytest

from pytest_birdinteract.core.collector import collector_paused
from pytest_birdinteract.engines.interface import Access
from pytest_birdinteract.engines.sqlite import ENGINE, memory, session, small_queries
from tests.engines.shop import counting, on_copy

TABLES = f"""
    CREATE TABLE items (id integer PRIMARY KEY, name text, price real);
    INSERT INTO items {counting("sqlite", 300, "n, 'item ' || (n % 7), n / 4.0")};
    CREATE TABLE odd (id, value);
    INSERT INTO odd VALUES (1, CAST(x'ff41' AS text)), (2, hex(zeroblob(5000))), (3, x'00ff');"""
SMALL = [
    "SELECT * FROM items LIMIT 5",
    "\n select name, count(*), round(avg(price), 1) FROM items GROUP BY 1 ORDER BY 2 DESC; -- done",
    "SELECT rank() OVER (ORDER BY name), id FROM (SELECT * FROM items WHERE price > 70)",
    "SELECT name || '!' /* a note */ FROM items WHERE id < 0",
    "SELECT strftime('%Y', '2020-02-03'), value FROM odd WHERE id = 3",
    "SELECT nothing FROM items",
    "SELECT * FROM",
    "SELECT abs(-9223372036854775807 - 1 + id / 300 - 1 + 1) FROM items",
]
NOT_SMALL = [
    "WITH dear AS (SELECT * FROM items WHERE price > 70) SELECT rank() OVER (ORDER BY name), id FROM dear",
    "SELECT * FROM (WITH t AS (SELECT 1) SELECT * FROM t)",
    "SELECT (SELECT (SELECT (SELECT (SELECT 1))))",
    "SELECT value FROM odd WHERE id = 1",
    "SELECT length(value || '') FROM odd WHERE id = 2",
    "SELECT length(group_concat(a.name)) FROM items a, odd b, odd c",
    "SELECT length(strftime(group_concat('%Y%Y%Y'), '2020-02-03')) FROM items, odd",
    "SELECT length(printf('%9000d', 1))",
    "SELECT count(*) FROM items a, items b WHERE a.price < b.price",
    "SELECT count(*) FROM items WHERE name LIKE '%1'",
    "SELECT \"InStr\"(name, '1') FROM items",
    "SELECT '[1]' -> 0",
    "SELECT 0x1LIKE '1'",
    "SELECT name FROM 'PRAGMA_table_info'('items')",
    "SELECT load_extension('x')",
    "SELECT 1; SELECT 2",
    "SELECT '\0'",
    "SELECT '\ud800'",
    "SELECT ?",
    "WITH t AS (SELECT 1) DELETE FROM items",
    "SELECT "
    + "x + " * 9
    + "x FROM (SELECT "
    + "x + x + x + x + x + x AS x FROM (SELECT " * 3
    + "id AS x FROM items))))",
]


@contextmanager
def made(folder, script=TABLES, **options):
    with closing(sqlite3.connect(folder / "made.sqlite")) as connection:
        connection.executescript(script)
    access = replace(Access("sqlite", "sqlite", {"made": folder / "made.sqlite"}), **options)
    with closing(ENGINE.connect(access)) as opener, closing(opener.open("made")) as database:
        database.opener = opener
        yield database


@pytest.fixture
def threads(monkeypatch):
    """One entry for each piece of SQL that was given a thread."""
    given, run_until = [], session.run_until
    monkeypatch.setattr(session, "run_until", lambda *a, **k: given.append(a) or run_until(*a, **k))
    return given


def test_a_query_gives_what_a_copy_gives_and_only_a_small_one_has_no_thread(tmp_path, threads):
    with made(tmp_path) as database:
        for sql in [*SMALL, *NOT_SMALL, *SMALL]:
            threads.clear()
            result = database.opener.open("made").read([sql])
            refused = result is None or "cannot contain" in (result.error or "")
            assert bool(refused or threads) == (sql in NOT_SMALL), sql
            assert result in (None, on_copy(database, sql)), sql
        assert database.read(["SELECT count(*) FROM items"]).rows == [(300,)]


@pytest.mark.parametrize(
    "script",
    [
        "CREATE VIEW padded AS SELECT printf('%9000d', 1) AS text",
        "CREATE TABLE padded (n, text AS (printf('%9000d', n))); INSERT INTO padded VALUES (1)",
    ],
)
def test_a_function_that_the_schema_hides_has_no_lower_limit(tmp_path, script):
    with made(tmp_path, script) as database:
        assert database.read(["SELECT length(text) FROM padded"]).rows == [(9000,)]


@pytest.mark.parametrize("sees_memory", [True, False])
def test_the_time_limit_holds_for_a_few_slow_steps(tmp_path, monkeypatch, sees_memory):
    """Each look at `owner` follows the pages of `body` to their end."""
    if not sees_memory:
        monkeypatch.setattr(memory, "_load_library", lambda: None)
        # Its fixed limit could never be lifted again.
        monkeypatch.setattr(memory, "_LARGEST_FIXED_HEAP", 0)
        monkeypatch.setattr(small_queries, "MEMORY", memory._Memory())
    script = f"""{TABLES} PRAGMA page_size = 512; CREATE TABLE files (body, owner);
        INSERT INTO files VALUES (zeroblob(5000000), -1), (zeroblob(5000000), -2); VACUUM"""
    sql = "SELECT count(*) FROM items CROSS JOIN files WHERE owner + 0 = id"
    with made(tmp_path, script, sql_timeout=0.1) as database:
        assert database.read([sql]).timed_out
        assert database.opener.open("made").read(["SELECT count(*) FROM files"]).rows == [(2,)]


def test_the_pinned_clock_holds(tmp_path):
    with made(tmp_path, clock=date(2001, 2, 3)) as database:
        assert database.read(["SELECT date('now'), current_date"]).rows == [("2001-02-03",) * 2]


def test_a_signals_exception_is_never_swallowed(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        # Python drops an exception that meets a finalizer.
        with collector_paused(), made(tmp_path) as database:
            database.read([SMALL[1]])
            for _ in range(30):
                with pytest.raises(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
                    for _ in range(20_000):
                        assert database.read([SMALL[1]]).error is None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
