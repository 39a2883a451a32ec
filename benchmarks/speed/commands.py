"""The commands that make and check a set, on a model-written SQLite database of 300 tables."""

import csv
import random
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.speed import Bench, Row
from benchmarks.speed._commands import NEW, birdi, floor
from benchmarks.timing import PYTEST, time_command

_TABLES, _ROWS = 300, 200
_SMALL, _USUAL, _LARGE = 50, 2_000, 20_000
_QUESTIONS = (
    ("How many sales have an amount above {n}?", "SELECT count(*) FROM {table} WHERE amount > {n}"),
    (
        "What is the total amount for each region, of sales with an amount above {n}?",
        "SELECT region, sum(amount) FROM {table} WHERE amount > {n} GROUP BY region",
    ),
    (
        "List the five largest sales with status paid and an amount above {n}.",
        "SELECT id, amount FROM {table} WHERE status = 'paid' AND amount > {n} ORDER BY 2 DESC, 1 LIMIT 5",
    ),
)


def rows(bench: Bench) -> Iterator[Row]:
    """`generate` runs some ten queries of its own for each gold, which its floor does not."""
    folder = bench.folder

    def row(measure: str, command: str, against: str, least: str) -> Row:
        return bench.compare(measure, birdi(folder, command), against, floor(folder, least))

    _write_database(folder / "shop.sqlite")
    yield row("`birdi --help`", "--help", "starting Python", "parse")
    for size in (_SMALL, _USUAL, _LARGE):
        _write_sheet(folder / f"{size}.csv", size)
        birdi(folder, f"init {size} --db shop.sqlite --questions {size}.csv")()
    for size in (_SMALL, _LARGE):
        yield row(
            f"`birdi init`, {size:,} questions on {_TABLES} tables",
            f"init {NEW} --db shop.sqlite --questions {size}.csv",
            "a copy, each gold on both, and YAML",
            f"sheet {size}.csv shop.sqlite",
        )
    once, twice = "reading the YAML, and each gold once", "reading the YAML, and each gold twice"
    large, usual = (f"golds {size}/tasks.yaml shop.sqlite" for size in (_LARGE, _USUAL))
    yield row(f"`birdi validate`, {_LARGE:,} tasks", f"validate {_LARGE}", once, f"{large} 1")
    yield row(f"`birdi audit --quick`, {_USUAL:,} tasks", f"audit {_USUAL} --quick", twice, f"{usual} 2")
    yield row(f"`birdi generate`, {_USUAL:,} pairs", f"generate {_USUAL} --out {NEW}", twice, f"{usual} 2")
    oracle = [f"--birdi-set={_USUAL}", "--birdi-agent=oracle", "--birdi-run-dir=run"]
    time_command([sys.executable, *PYTEST, *oracle], folder)
    yield row(f"`birdi regrade`, {_USUAL:,} episodes", "regrade run", twice, f"{usual} 2")


def _write_database(file: Path) -> None:
    chance = random.Random(0)
    with closing(sqlite3.connect(file)) as connection, connection:
        for number in range(_TABLES):
            columns = "id INTEGER PRIMARY KEY, region TEXT, status TEXT, amount REAL"
            connection.execute(f"CREATE TABLE sales_{number} ({columns})")
            values = (
                (chance.choice("NESW"), chance.choice(["open", "paid"]), chance.randrange(100_000) / 100)
                for _ in range(_ROWS)
            )
            connection.executemany(f"INSERT INTO sales_{number} VALUES (NULL, ?, ?, ?)", values)


def _write_sheet(file: Path, size: int) -> None:
    with file.open("w", newline="") as stream:
        sheet = csv.writer(stream)
        sheet.writerow(["question", "sql"])
        for number in range(size):
            table, amount = f"sales_{number // 3 % _TABLES}", 100 + number % 701
            sheet.writerow(text.format(table=table, n=amount) for text in _QUESTIONS[number % 3])
