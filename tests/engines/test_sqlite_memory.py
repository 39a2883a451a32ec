"""SQLite's memory limit is the process's, yet nobody may pay for a neighbour."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import psutil
import pytest

from pytest_birdinteract.core.errors import DatabaseError
from tests.engines.shop import counting, on_copy, rows

MEGABYTE_OF_ROWS = f"CREATE TABLE wide AS {counting('sqlite', 1000, 'n, hex(zeroblob(500)) AS text')}"
NEEDS_100_MEGABYTES = "SELECT " + ", ".join(["length(hex(zeroblob(5000000)))"] * 6)
NEEDS_TOO_MUCH = "SELECT " + ", ".join(["length(hex(zeroblob(7000000)))"] * 100)


@pytest.fixture
def dialect():
    return "sqlite"


def test_idle_episodes_hold_little_and_leave_the_limit_to_the_one_that_works(engine):
    before = psutil.Process().memory_info().rss
    with ExitStack() as stack:
        for _ in range(350):
            database = stack.enter_context(closing(engine.open("shop")))
            assert database.advance([MEGABYTE_OF_ROWS]).error is None
            assert database.read(["SELECT sum(length(text)) FROM wide"]).rows == [(10**6,)]
        assert psutil.Process().memory_info().rss - before < 350 * 300_000
        assert rows(database, NEEDS_100_MEGABYTES) == [(10**7,) * 6]


def test_the_users_own_sqlite_is_neither_bound_nor_counted(database):
    assert on_copy(database, NEEDS_TOO_MUCH).too_large
    with closing(sqlite3.connect(":memory:")) as own:
        assert own.execute("SELECT * FROM pragma_hard_heap_limit, pragma_soft_heap_limit").fetchall() == [
            (0, 0)
        ]
        own.execute(f"CREATE TABLE big AS {counting('sqlite', 200, 'zeroblob(1000000)')}")
        assert rows(database, NEEDS_100_MEGABYTES) == [(10**7,) * 6]
        assert database.read([NEEDS_TOO_MUCH]).too_large


def test_copies_are_made_beside_sql_that_takes_all_the_memory(engine):
    def play(sql):
        with closing(engine.open("shop")) as database:
            return [database.advance([sql, "DROP TABLE wide"]).too_large for _ in range(4)]

    with ThreadPoolExecutor(4) as threads:
        played = list(threads.map(play, [NEEDS_TOO_MUCH, *[MEGABYTE_OF_ROWS] * 3]))
    assert played == [[True] * 4, *[[False] * 4] * 3]


def test_sql_has_the_page_cache_of_plain_sqlite(database):
    with closing(sqlite3.connect(":memory:")) as plain:
        assert rows(database, "PRAGMA cache_size") == plain.execute("PRAGMA cache_size").fetchall()


def test_the_users_own_sqlite_may_grow_while_sql_runs(database):
    started, grown = threading.Event(), threading.Event()

    def pause():
        started.set()
        return grown.wait(30)

    with database.fresh_copy() as session, ThreadPoolExecutor(1) as threads:
        session.connection.create_function("pause", 0, pause)
        result = threads.submit(session.run, [counting("sqlite", 200_000, "count(*) + max(pause())")])
        started.wait()
        with closing(sqlite3.connect(":memory:")) as own:
            own.execute(f"CREATE TABLE big AS {counting('sqlite', 210, 'zeroblob(1000000)')}")
            grown.set()
            assert result.result().rows == [(200_001,)]


@pytest.mark.parametrize("value", ["zeroblob(16000000 - {})", "hex(zeroblob(7000000 - {}))"])
def test_a_row_without_a_loop_is_stopped_early(database, value):
    sql = "SELECT " + ", ".join(map(value.format, range(200)))
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as threads:
        result = threads.submit(database.read, [sql])
        while not wait([result], 0.005).done:
            peak = max(peak, process.memory_info().rss)

    assert result.result().too_large and peak - before < 1000 * 2**20


def test_a_query_without_a_loop_is_stopped_with_no_limit_on_the_process(database):
    sql = "SELECT " + ", ".join(f"hex(zeroblob(3000000 - {n}))" for n in range(200))
    with closing(sqlite3.connect(":memory:")) as own, ThreadPoolExecutor(1) as threads:
        result = threads.submit(database.read, [sql])
        while not wait([result], 0.001).done:
            assert own.execute("PRAGMA hard_heap_limit").fetchall() == [(0,)]
    assert result.result().too_large
    assert rows(database, NEEDS_100_MEGABYTES) == [(10**7,) * 6]


def test_a_test_that_takes_too_much_is_stopped(database):
    with database.fresh_copy() as session:
        with pytest.raises((MemoryError, sqlite3.OperationalError)) as raised:
            session.connection.execute(NEEDS_TOO_MUCH).fetchall()
        with pytest.raises(DatabaseError, match="out of memory"):
            session.raise_if_fault(raised.value)


def test_zeroblob_is_sqlites_own(database):
    sizes = ["3", "0", "-1", "NULL", "2.9", "' 4x'", "'x'", "x'32'", "-1e999", "'1e2'"]
    sql = "SELECT " + ", ".join(f"zeroblob({size})" for size in sizes)
    with closing(sqlite3.connect(":memory:")) as plain:
        assert rows(database, sql) == plain.execute(sql).fetchall()
