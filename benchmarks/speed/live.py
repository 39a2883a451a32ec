"""Whole pytest runs on a live MariaDB that this starts, against the bare driver running each gold twice."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from unittest.mock import patch

import pymysql
import pytest
import yaml

from benchmarks.speed import Bench, LeftOut, Row
from benchmarks.timing import PYTEST, time_command
from tests.support.live_servers import PASSWORD, ROWS, SHOP, Mysql

_GOLD = "SELECT name, ROUND(grams / 7, 2) FROM jars, (SELECT SLEEP({})) p WHERE id <> {} ORDER BY name"
_OWN_AGENT = "def agent(task):\n    task.submit_sql(task.request)\n"
_ORACLE = "--birdi-agent=oracle"


def rows(bench: Bench) -> Iterator[Row]:
    try:
        server = Mysql()
    except pytest.skip.Exception as reason:
        raise LeftOut(str(reason)) from None
    with closing(server), patch.dict(os.environ, SHOP_URL=server.url()):
        server.load("shop", SHOP + ROWS)
        (bench.folder / "own.py").write_text(_OWN_AGENT)
        compare = partial(_compare, bench, server)
        slow = [_GOLD.format(0.05, number) for number in range(200)]
        yield compare("live: the oracle on 200 golds of 50 ms", slow, _ORACLE, goal=1.2)
        yield compare("the same, with a Python agent", slow, "--birdi-agent=own:agent", goal=1.2)
        quick = [_GOLD.format(0.002, number) for number in range(2000)]
        yield compare("the oracle on 2,000 golds of 2 ms", quick, _ORACLE)


def _compare(
    bench: Bench, server: Mysql, measure: str, golds: Sequence[str], agent: str, goal: float | None = None
) -> Row:
    """A request is its own gold, so that an agent is right at no cost. Each side runs once."""
    tasks = [{"request": gold, "gold": gold} for gold in golds]
    document = {"grading": "strict", "database": {"url": "${SHOP_URL}"}, "tasks": tasks}
    (bench.folder / "tasks.yaml").write_text(yaml.dump(document))
    command = [sys.executable, *PYTEST, "--birdi-set=tasks.yaml", agent]
    ours = time_command(command, bench.folder)
    return Row(measure, "the driver, running each gold twice", ours, _bare(server, golds), goal=goal)


def _bare(server: Mysql, golds: Sequence[str]) -> float:
    started = time.perf_counter()
    login = {"user": "reader", "password": PASSWORD, "database": "shop"}
    with pymysql.connect(host="127.0.0.1", port=server.port, **login) as connection:
        cursor = connection.cursor()
        for gold in [*golds, *golds]:
            cursor.execute(gold)
            cursor.fetchall()
    return time.perf_counter() - started
