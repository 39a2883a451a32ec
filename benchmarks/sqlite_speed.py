"""Slow SQL in an episode against plain `sqlite3`, in CPU time: `python -m benchmarks.sqlite_speed`."""

import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.timing import in_turns
from pytest_birdinteract.engines.interface import Access, SqlResult
from pytest_birdinteract.engines.registry import connect

_ROUNDS = 5
_TABLE = """
    CREATE TABLE {name} AS
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows})
    SELECT n, n * 7919 % {rows} AS other, printf('%0100d', n) AS note FROM numbers"""
# The small table fits SQLite's default page cache, and the large one does not.
_ROWS = {"small": 12_000, "large": 200_000}
_QUERIES = {
    "a correlated subquery": (
        "SELECT sum((SELECT count(*) FROM small b WHERE b.other < a.n)) FROM small a WHERE n <= 600"
    ),
    "lookups by row id": "SELECT sum(length(b.note)) FROM large a JOIN large b ON b.rowid = a.other",
    "a sort": "SELECT count(*) FROM (SELECT note, count(*) FROM large GROUP BY other, note)",
}


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    result = work()
    if result is None or (isinstance(result, SqlResult) and result.error):
        raise SystemExit(f"A measured query did not run: {result}")
    return time.process_time() - started


def _compare(file: Path, sql: str) -> Iterator[str]:
    engine = connect(Access("sqlite", "sqlite", files={"made": file}))
    with closing(sqlite3.connect(file)) as plain, closing(engine.open("made")) as database:
        database.advance(["CREATE TABLE changed (n)"])

        def on_a_copy() -> float:
            with database.fresh_copy() as session:
                return _cpu_seconds(partial(session.run, [sql]))

        bare, *ours = in_turns(
            _ROUNDS,
            partial(_cpu_seconds, lambda: plain.execute(sql).fetchall()),
            on_a_copy,
            partial(_cpu_seconds, partial(database.read, [sql])),
            summary=min,
        )
    yield f"plain {bare:.2f} s"
    for place, seconds in zip(("on a copy", "on a changed state"), ours, strict=True):
        yield f"{place} {seconds / bare:.2f} x"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "made.sqlite")
        with closing(sqlite3.connect(file)) as connection:
            for name, rows in _ROWS.items():
                connection.execute(_TABLE.format(name=name, rows=rows))
        for name, sql in _QUERIES.items():
            print(f"{name}: {', '.join(_compare(file, sql))}")
    print("goal: at most 1.2 x plain")


if __name__ == "__main__":
    main()
