"""A run's score is of one state of the data, and of one agent."""

import sqlite3
from contextlib import closing

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import FatalError

TASKS = """
tasks:
  - {id: a, request: r, gold: SELECT count(*) FROM o}
  - {id: b, request: r, gold: SELECT count(*) FROM o}
"""


def change(file, sql):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(sql)


@pytest.fixture
def tasks(pytester):
    change(pytester.path / "shop.sqlite", "CREATE TABLE o AS SELECT 1 AS id")
    return pytester.makefile(".yaml", tasks=TASKS)


def test_a_file_that_changes_stops_the_run(tasks):
    def agent(task):
        change(tasks.parent / "shop.sqlite", "CREATE TABLE other(id); DELETE FROM o")
        task.submit_sql("SELECT 0")

    with Benchmark(tasks) as bench:
        assert bench.play("a", lambda task: task.submit_sql("SELECT 1")).reward == 1
        record = bench.play("b", agent)
        with pytest.raises(FatalError, match="changed while it was in use"):
            bench.play("a", agent)

    assert (record.status, record.reward) == ("error", 0) and "shop.sqlite" in record.error
