"""The oracle on Chinook in DuckDB, and a whole run against the bare driver running each gold twice.

Run it with `python -m benchmarks.duckdb_speed CHINOOK`, where CHINOOK is `Chinook_PostgreSql.sql` from
lerocha/chinook-database. The golds are model-written. A second argument is the number of
tasks to time, by default 200.
"""

import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import yaml

from benchmarks.timing import PYTEST, time_command

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_ORACLE = [
    sys.executable,
    *PYTEST,
    "--birdi-set=tasks.yaml",
    "--birdi-agent=oracle",
    "--birdi-fail-under=100",
]
_QUERIES = [
    "SELECT billing_country, sum(total) FROM invoice GROUP BY ALL ORDER BY 2 DESC LIMIT 5",
    "SELECT name, list(title ORDER BY title) FROM artist JOIN album USING (artist_id) GROUP BY ALL",
    "SELECT {name: last_name, place: {city: city, country: country}} FROM customer",
    "SELECT genre_id, histogram(media_type_id), round(avg(milliseconds) / 6e4, 2) FROM track GROUP BY 1",
    "FROM invoice SELECT invoice_id, invoice_date AT TIME ZONE 'America/Sao_Paulo' WHERE total > 15",
    "FROM invoice QUALIFY rank() OVER (PARTITION BY billing_country ORDER BY total DESC) = 1",
    "PIVOT (SELECT billing_country, year(invoice_date) AS y, total FROM invoice) ON y USING sum(total)",
    """WITH RECURSIVE under AS (SELECT 2 AS id UNION SELECT employee_id FROM employee, under
        WHERE reports_to = id) SELECT count(*) FROM under""",
]
_CHANGES = [
    "UPDATE track SET unit_price = unit_price * 1.1 WHERE genre_id = 1",
    "DELETE FROM invoice_line WHERE invoice_id = 1; DELETE FROM invoice WHERE invoice_id = 1",
    "CREATE VIEW spending AS SELECT customer_id, sum(total) AS spent FROM invoice GROUP BY 1",
    "ALTER TABLE customer ADD COLUMN seen TIMESTAMPTZ DEFAULT now()",
]
_SALES = """CREATE TABLE sales AS
    SELECT range AS id, range % 100003 AS buyer, (range % 977 / 7)::DECIMAL(9, 2) AS paid
    FROM range(1500000)"""
_SLOW = [
    f"SELECT buyer % 7, count(DISTINCT buyer), sum(paid) FROM sales WHERE id % 200 <> {n} GROUP BY 1"
    for n in range(200)
]


def play(folder, queries, changes=()):
    tasks = [{"request": "Do it.", "gold": gold} for gold in queries]
    tasks += [{"request": "Do it.", "gold": gold, "category": "Management"} for gold in changes]
    document = {"database": {"file": "data.duckdb"}, "tasks": tasks}
    (folder / "tasks.yaml").write_text(yaml.dump(document))
    time_command(_ORACLE, folder)


def chinook(folder, dump):
    """DuckDB has no psql commands, and cannot add a foreign key to a table that exists."""
    script = dump.read_text(encoding="utf-8-sig").partition("\\c chinook;")[2]
    with duckdb.connect(folder / "data.duckdb", config=_OFFLINE) as connection:
        connection.execute(re.sub(r"ALTER TABLE \w+ ADD CONSTRAINT[^;]+;", "", script))
        whole = [f"SELECT * FROM {name}" for (name,) in connection.execute("SHOW TABLES").fetchall()]
    play(folder, [*whole, *_QUERIES], _CHANGES)
    print(f"Chinook: the oracle passes all {len(whole) + len(_QUERIES) + len(_CHANGES)} tasks")


def bare(folder, golds, **config):
    with duckdb.connect(folder / "data.duckdb", read_only=True, config=_OFFLINE | config) as connection:
        for gold in golds * 2:
            connection.execute(gold).fetchall()


def seconds_of(work):
    """Of wall time, and of CPU time with all child processes."""

    def clocks():
        used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return time.perf_counter(), sum(each.ru_utime + each.ru_stime for each in used)

    before = clocks()
    work()
    return [now - then for now, then in zip(clocks(), before, strict=True)]


def speed(folder, golds):
    with duckdb.connect(folder / "data.duckdb", config=_OFFLINE) as connection:
        connection.execute(_SALES)
    wall, cpu = seconds_of(lambda: play(folder, golds))
    print(f"{len(golds)} tasks: the run takes {wall:.1f} s, and {cpu:.1f} s of CPU")
    for name, config in (("one thread", {"threads": 1}), ("all threads", {})):
        its_wall, its_cpu = seconds_of(lambda config=config: bare(folder, golds, **config))
        print(
            f"the driver on {name}: {its_wall:.1f} s and {its_cpu:.1f} s, "
            f"ratios {wall / its_wall:.2f} and {cpu / its_cpu:.2f}"
        )


def main():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        chinook(Path(first), Path(sys.argv[1]))
        speed(Path(second), _SLOW[: int(sys.argv[2]) if sys.argv[2:] else None])


if __name__ == "__main__":
    main()
