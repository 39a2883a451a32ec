"""What it costs an agent to look at a large database: `python -m benchmarks.large_database [MEGABYTES]`.

Each statement goes through `execute_sql`, and is measured against one that needs a copy.
"""

import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from pytest_birdinteract import Benchmark
from tests.support.postgres import StockServer

_ON_BOTH = ("SELECT 1", "SELECT random()", "EXPLAIN SELECT * FROM big WHERE id = 1")
_LOOKING = {
    "sqlite": (*_ON_BOTH, "PRAGMA table_info(big)", "SELECT value FROM json_each('[1, 2]')"),
    "postgresql": (
        *_ON_BOTH,
        "SELECT * FROM information_schema.columns WHERE table_name = 'big'",
        "SELECT * FROM pg_indexes WHERE tablename = 'big'",
        "SELECT * FROM json_each('{\"a\": 1}')",
    ),
}
_NEEDING_A_COPY = "SELECT 1; SELECT 2"
_TABLE = "CREATE TABLE big (id integer PRIMARY KEY, note text)"
_FILL = """WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {} * 1024)
    INSERT INTO big SELECT id, '{}' FROM n"""


def measure(folder: Path, dialect: str, source: dict[str, str], **options: Any) -> None:
    database = {"name": "large", "dialect": dialect, **source}
    task = {"id": "look", "request": "Look.", "gold": "SELECT 1"}
    path = folder / "tasks.yaml"
    path.write_text(yaml.safe_dump({"database": database, "tasks": [task]}))
    with Benchmark(str(path), mode="a", **options) as bench:

        def seconds(sql: str) -> float:
            with bench.episode("look") as episode:
                started = time.perf_counter()
                text = episode.call("execute_sql", {"sql": sql})
                if str(text).startswith("Error"):
                    raise SystemExit(f"{sql} failed: {text}")
                return time.perf_counter() - started

        looking = {sql: median(seconds(sql) for _ in range(5)) for sql in _LOOKING[dialect]}
        copying = seconds(_NEEDING_A_COPY)
    print(f"{dialect}: {copying * 1000:.0f} ms with a copy")
    for sql, taken in looking.items():
        print(f"{dialect}: {taken * 1000:.1f} ms, {taken / copying:.4f} x a copy: {sql}", flush=True)


def main() -> None:
    fill = _FILL.format(int(sys.argv[1]) if len(sys.argv) > 1 else 1024, "x" * 980)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["BIRDI_HOME"] = name
        with closing(sqlite3.connect(folder / "large.sqlite")) as connection:
            connection.executescript(f"{_TABLE}; {fill}")
        measure(folder, "sqlite", {"file": "large.sqlite"})
        with closing(StockServer()) as server:
            server.start()
            server.query("CREATE DATABASE large_template")
            server.query(f"{_TABLE}; {fill}; ANALYZE big", "large_template")
            measure(folder, "postgresql", {}, db=server.url)


if __name__ == "__main__":
    main()
