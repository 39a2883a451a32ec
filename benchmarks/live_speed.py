"""A whole oracle run on a live database, against the bare driver running each gold twice.

Run it with `python -m benchmarks.live_speed`. Each gold waits 50 ms on a MariaDB that the script starts.
"""

import os
import sys
import time
from contextlib import closing

import pymysql
import yaml

from benchmarks.timing import PYTEST, in_turns, time_command
from tests.support.live_servers import PASSWORD, ROWS, SHOP, Mysql

_ROUNDS = 3
_GOLDS = [
    f"SELECT name, ROUND(grams / 7, 2) FROM jars, (SELECT SLEEP(0.05)) p WHERE id <> {number} ORDER BY name"
    for number in range(200)
]


def bare(server):
    started = time.perf_counter()
    login = {"user": "reader", "password": PASSWORD, "database": "shop"}
    with pymysql.connect(host="127.0.0.1", port=server.port, **login) as connection:
        cursor = connection.cursor()
        for gold in _GOLDS * 2:
            cursor.execute(gold)
            cursor.fetchall()
    return time.perf_counter() - started


def main():
    with closing(Mysql()) as server:
        server.load("shop", SHOP + ROWS)
        os.environ["SHOP_URL"] = server.url()
        tasks = [{"request": "Which jars?", "gold": gold} for gold in _GOLDS]
        document = {"grading": "strict", "database": {"url": "${SHOP_URL}"}, "tasks": tasks}
        (server.folder / "tasks.yaml").write_text(yaml.dump(document))
        command = [sys.executable, *PYTEST, "--birdi-set=tasks.yaml", "--birdi-agent=oracle"]
        before = os.times()
        ours, theirs = in_turns(
            _ROUNDS, lambda: time_command(command, server.folder).seconds, lambda: bare(server)
        )
        cpu = (sum(os.times()[2:4]) - sum(before[2:4])) / _ROUNDS
    print(f"{len(_GOLDS)} tasks: the run {ours:.1f} s, of which {cpu:.1f} s is its own CPU time")
    print(f"The driver: {theirs:.1f} s. Ratio: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
