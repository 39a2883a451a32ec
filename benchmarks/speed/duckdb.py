"""DuckDB, beside its own driver. The data and the golds are model-written."""

import csv
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import duckdb
import yaml

from benchmarks.speed import Bench, Row
from benchmarks.speed._commands import NEW, birdi
from benchmarks.timing import PYTEST, time_command

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_ORACLE = [
    sys.executable,
    *PYTEST,
    "--birdi-set=tasks.yaml",
    "--birdi-agent=oracle",
    "--birdi-fail-under=100",
]
_DATA = """
    CREATE TABLE sales AS
        SELECT range AS id, range % 100003 AS buyer, (range % 977 / 7)::DECIMAL(9, 2) AS paid
        FROM range(1500000);
    CREATE TABLE shops AS SELECT range AS id, range % 7 AS region FROM range(200)"""
_SLOW = [
    f"SELECT buyer % 7, count(DISTINCT buyer), sum(paid) FROM sales WHERE id % 200 <> {n} GROUP BY 1"
    for n in range(200)
]
_QUICK = [f"SELECT region, count(*) + {n} FROM shops WHERE id >= {n % 100} GROUP BY 1" for n in range(2000)]


def rows(bench: Bench) -> Iterator[Row]:
    """A run's floor is the driver, in this process and on all its threads, running each gold twice.

    That of `init` first has DuckDB copy the database.
    """
    folder, file = bench.folder, bench.folder / "data.duckdb"
    with duckdb.connect(file, config=_OFFLINE) as connection:
        connection.execute(_DATA)
    for name, golds in (("200 slow", _SLOW), ("2,000 quick", _QUICK)):
        tasks = [{"request": "Do it.", "gold": gold} for gold in golds]
        (folder / "tasks.yaml").write_text(yaml.dump({"database": {"file": file.name}, "tasks": tasks}))
        yield bench.compare(
            f"the oracle on {name} DuckDB queries",
            lambda: time_command(_ORACLE, folder),
            "the driver",
            _bare(file, golds * 2),
        )
    with (folder / "sheet.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "sql"), *(("Do it.", gold) for gold in _QUICK)])
    copying = f"ATTACH '{folder / NEW}/copy' AS new (READ_ONLY false); COPY FROM DATABASE data TO new"
    yield bench.compare(
        "`birdi init`, with those questions and 1.5 million rows",
        birdi(folder, f"init {NEW} --db {file.name} --questions sheet.csv"),
        "the driver's copy, and each gold twice",
        _bare(file, [copying, *_QUICK * 2]),
    )


def _bare(file: Path, sqls: Sequence[str]) -> Callable[[], float]:
    def measure() -> float:
        shutil.rmtree(file.with_name(NEW), ignore_errors=True)
        file.with_name(NEW).mkdir()
        started = time.perf_counter()
        with duckdb.connect(config=_OFFLINE) as connection:
            connection.execute(f"ATTACH '{file}' AS data (READ_ONLY); USE data")
            for sql in sqls:
                connection.execute(sql).fetchall()
        return time.perf_counter() - started

    return measure
