"""SQLite's memory limit is the process's, yet nobody may pay for a neighbour."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from pytest_birdinteract import Benchmark, tool
from tests.engines.shop import counting, on_copy, rows
from tests.support.shop import shop_task, write_shop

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


@pytest.mark.parametrize("in_a_tool", [False, True])
def test_an_agent_whose_own_sqlite_meets_the_limit_is_not_scored(database, tmp_path, in_a_tool):
    @tool(cost=0)
    def fill(context) -> str:
        """Fill a database of one's own, while a neighbour's copy is in use."""
        with database.fresh_copy(), closing(sqlite3.connect(":memory:")) as own:
            own.execute(f"CREATE TABLE big AS {counting('sqlite', 200, 'zeroblob(1000000)')}")

    write_shop(tmp_path / "set", [shop_task(1)])
    with Benchmark(tmp_path / "set", tools=[fill]) as bench:
        record = bench.play("shop_1", lambda task: task.call("fill") if in_a_tool else fill(None))
    assert (record.status, record.stop_reason) == ("error", "database_error")
    assert "heap limit" in record.error
