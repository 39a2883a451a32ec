"""Whole runs, rollouts and starts on PostgreSQL, with a stock server in memory and fsync off."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import made_set
from benchmarks.speed import Bench, Row
from benchmarks.timing import PYTEST, time_command
from pytest_birdinteract import Benchmark
from tests.support.postgres import StockServer

_ORACLE = "--birdi-agent=oracle"
_NO_PLUGIN = ("--disable-plugin-autoload", "-pxdist.plugin")
_REWORDING_AGENT = """\
import json, pathlib

GOLDS = json.loads(pathlib.Path(__file__).with_suffix(".json").read_bytes())

def play(interaction):
    for category, sql in GOLDS[interaction.instance_id]:
        interaction.submit_sql(f"SELECT * FROM ({sql}) AS answer" if category == "Query" else f"/**/ {sql}")
"""
_MADE = f"{made_set.DATABASE}_template"
_TEN_TIMES = """INSERT INTO readings SELECT reading_id + 10000 * n, site_id, taken_at, level, note
    FROM readings, generate_series(1, 65) n"""
_LOOKING = (
    "SELECT random()",
    "EXPLAIN SELECT * FROM readings WHERE reading_id = 1",
    "SELECT * FROM information_schema.columns WHERE table_name = 'readings'",
    "SELECT * FROM pg_indexes WHERE tablename = 'readings'",
)
_CHANGES = (
    "UPDATE shipments SET status = 'sent' WHERE shipment_id < 50",
    "DELETE FROM shipments WHERE status = 'lost' AND site_id < 9",
    "CREATE TABLE regions AS SELECT region, count(*) FROM sites GROUP BY region",
    "CREATE VIEW docks AS SELECT name, meta ->> 'docks' AS docks FROM sites",
    "CREATE INDEX ON shipments (status)",
)


def rows(bench: Bench) -> Iterator[Row]:
    with closing(StockServer()) as server:
        server.start()
        server.query(f"CREATE DATABASE {_MADE}")
        server.query(made_set.dump(), _MADE)
        server.query("VACUUM ANALYZE", _MADE)
        for measure in (whole_runs, rollouts, changes, many_tables, large_database, starts, many_workers):
            yield from measure(bench, server)


def whole_runs(bench: Bench, server: StockServer) -> Iterator[Row]:
    """The floor is one psql that runs each task's golds twice, as submission and gold, and rolls back.

    The second agent's queries wrap the gold in a subquery, so that the two sides never have the same text.
    """
    task_set = _official_layout(bench)
    tasks = list(map(json.loads, (task_set / "bird_interact_data.jsonl").read_bytes().splitlines()))
    [dumps] = (task_set / "postgre_table_dumps").iterdir()
    if dumps.name != _MADE:
        server.load(dumps.name, *sorted(dumps.glob("*.sql")))
        server.query("VACUUM ANALYZE", dumps.name)
    golds = {t["instance_id"]: [(p["category"], *p["sol_sql"]) for p in (t, t["follow_up"])] for t in tasks}
    (bench.folder / "rewording.py").write_text(_REWORDING_AGENT, encoding="utf-8")
    (bench.folder / "rewording.json").write_text(json.dumps(golds), encoding="utf-8")
    script = bench.folder / "bare.sql"
    transactions = (f"BEGIN; {first[1]}; {second[1]}; ROLLBACK;\n" * 2 for first, second in golds.values())
    script.write_text("".join(transactions), encoding="utf-8")

    def bare() -> float:
        server.query(f"CREATE DATABASE bare TEMPLATE {dumps.name}")
        psql = [server.binaries.folder / "psql", server.url_of("root", server.password, "bare"), "-Xq"]
        seconds = time_command([*psql, "-v", "ON_ERROR_STOP=1", "-f", script, "-o", os.devnull], bench.folder)
        server.query("DROP DATABASE bare")
        return seconds

    run = partial(_pytest, bench, f"--birdi-set={task_set}", f"--birdi-db={server.url}", "-n0")
    run(_ORACLE, "-k", f"[{tasks[0]['instance_id']}]")  # It writes the bytecode.
    measure = f"{len(tasks)} tasks on PostgreSQL"
    yield bench.compare(f"the oracle on {measure}", partial(run, _ORACLE), "the bare SQL", bare, goal=2)
    reworded = partial(run, "--birdi-agent=rewording:play")
    yield bench.compare("the same, with each gold reworded", reworded, "the bare SQL", bare)


def rollouts(bench: Bench, server: StockServer) -> Iterator[Row]:
    """The floor is psycopg2 on one connection, which runs the three queries, the submission and the gold."""
    golds = [task["sol_sql"][0] for task in made_set.tasks(100) if task["category"] == "Query"]
    looking = ("SELECT * FROM readings LIMIT 5", "SELECT count(*) FROM readings")

    def ours() -> None:
        for task, gold in zip(benchmark.task_ids, golds, strict=True):
            with benchmark.episode(task) as episode:
                for sql in (*looking, answer := f"SELECT * FROM ({gold}) AS answer"):
                    episode.call("execute_sql", {"sql": sql})
                episode.call("submit_sql", {"sql": answer})
            assert episode.reward == 1

    def bare() -> None:
        with closing(server.connect(_MADE)) as connection, connection.cursor() as cursor:
            for gold in golds:
                for sql in (*looking, *[f"SELECT * FROM ({gold}) AS answer"] * 2, gold):
                    cursor.execute(sql)
                    cursor.fetchall()

    with Benchmark(_yaml_set(bench, made_set.DATABASE, golds), mode="a", db=server.url) as benchmark:
        each = partial(_timed, scale=1000 / len(golds))
        measure = "a rollout on PostgreSQL, through `Benchmark`"
        yield bench.compare(measure, each(ours), "the bare driver", each(bare), unit="ms")


def changes(bench: Bench, server: StockServer, database: str = made_set.DATABASE) -> Iterator[Row]:
    """The floor runs the gold and the submission, each on a copy of its own, and compares nothing."""

    def ours() -> None:
        for task, gold in zip(benchmark.task_ids, _CHANGES, strict=True):
            with benchmark.episode(task) as episode:
                episode.call("submit_sql", {"sql": f"/**/ {gold}"})
            assert episode.reward == 1

    def bare() -> None:
        for sql in _CHANGES * 2:
            _on_a_copy(server, f"{database}_template", sql)

    with Benchmark(_yaml_set(bench, database, _CHANGES), mode="a", db=server.url) as benchmark:
        each = partial(_timed, scale=1000 / len(_CHANGES))
        measure = f"strict grading of a change to {_megabytes(server, database)} MB"
        yield bench.compare(measure, each(ours), "two copies, and the SQL", each(bare), unit="ms")


def many_tables(bench: Bench, server: StockServer) -> Iterator[Row]:
    """A whole run of a query and a change, with the schema text and its sample rows, on each engine."""
    script = "".join(
        f"CREATE TABLE t{n} (id integer PRIMARY KEY, name text, amount numeric, parent integer);"
        f"INSERT INTO t{n} VALUES (1, 'a', 1.5, NULL), (2, 'b', 2.5, 1), (3, 'c', 3.5, 1);"
        for n in range(300)
    )
    server.query("CREATE DATABASE wide_template")
    server.query(f"{script} ANALYZE", "wide_template")
    with closing(sqlite3.connect(bench.folder / "wide.sqlite")) as connection:
        connection.executescript(script)
    golds = ["SELECT name FROM t7", "UPDATE t7 SET name = 'z' WHERE id = 1"]
    on_server = (f"--birdi-set={_yaml_set(bench, 'wide', golds)}", f"--birdi-db={server.url}")
    in_file = _yaml_set(bench, "lite", golds, dialect="sqlite", file="wide.sqlite")
    ours, theirs = (
        partial(_pytest, bench, _ORACLE, "-n0", *o) for o in (on_server, [f"--birdi-set={in_file}"])
    )
    yield bench.compare("a run on 300 tables in PostgreSQL", ours, "the same in SQLite", theirs)


def large_database(bench: Bench, server: StockServer) -> Iterator[Row]:
    """At ten times Lite's size. A run needs two copies of its own: one to copy again, and one to read."""
    server.query(f"CREATE DATABASE large_template TEMPLATE {_MADE}")
    server.query(_TEN_TIMES, "large_template")
    server.query("VACUUM ANALYZE", "large_template")
    size = f"{_megabytes(server, 'large')} MB"
    start = partial(Benchmark, _yaml_set(bench, "large", ["SELECT 1"]), mode="a", db=server.url)
    copy = _timed(lambda: _on_a_copy(server, "large_template", "SELECT 1"), scale=1000)
    ours = _timed(lambda: start().close(), scale=1000)
    yield bench.compare(
        f"a start on a server with {size}", ours, "two copies", lambda: copy() + copy(), unit="ms"
    )

    def look(sql: str) -> float:
        with benchmark.episode(benchmark.task_ids[0]) as episode:
            started = time.perf_counter()
            assert not str(episode.call("execute_sql", {"sql": sql})).startswith("Error")
            return 1000 * (time.perf_counter() - started)

    def slowest() -> float:
        return max(median(look(sql) for _ in range(5)) for sql in _LOOKING)

    with start() as benchmark:
        yield bench.compare(f"an agent's look at the catalog of {size}", slowest, "a copy", copy, unit="ms")
    yield from changes(bench, server, "large")


def starts(bench: Bench, server: StockServer) -> Iterator[Row]:
    """The floors are PostgreSQL's own programs: initdb, pg_ctl and psql the first time, and then pg_ctl."""
    task_set = made_set.write_set(bench.folder / "private", made_set.tasks(1))
    home = Path(os.environ["BIRDI_HOME"])

    def cached() -> None:
        Benchmark(task_set).close()

    def cold() -> None:
        os.environ["BIRDI_HOME"] = str(bench.folder / f"home-{time.monotonic_ns()}")
        cached()

    def from_nothing() -> None:
        with closing(StockServer()) as other:
            other.start()
            other.load(_MADE, *task_set.glob("postgre_table_dumps/*/*.sql"))

    yield bench.compare(
        "a private server's first start", _timed(cold), "initdb and psql", _timed(from_nothing)
    )
    with closing(StockServer()) as other:
        again = _timed(lambda: (other.start(), other.stop()))
        yield bench.compare("its later starts", _timed(cached), "pg_ctl", again)
    os.environ["BIRDI_HOME"] = str(home)


def many_workers(bench: Bench, server: StockServer) -> Iterator[Row]:
    """Every task must pass, though the server takes only 100 connections. It is measured once."""
    task_set = made_set.write_set(bench.folder / "workers", made_set.tasks(300))
    test = bench.folder / "empty" / "test_empty.py"
    test.parent.mkdir()
    test.write_text("".join(f"def test_{n}(): pass\n" for n in range(300)), encoding="utf-8")
    ours = _pytest(bench, f"--birdi-set={task_set}", f"--birdi-db={server.url}", _ORACLE, "-n64")
    yield Row(
        "the oracle on 300 tasks at `-n 64`",
        "as many empty tests",
        ours,
        _pytest(bench, *_NO_PLUGIN, "-n64", str(test)),
    )


def _official_layout(bench: Bench) -> Path:
    folder = bench.folder / "set"
    if bench.postgres_set is None:
        return made_set.write_set(folder, made_set.tasks(300))
    if bench.postgres_set.is_dir():
        return bench.postgres_set
    subprocess.run([sys.executable, bench.postgres_set, folder], check=True)
    return folder


def _yaml_set(bench: Bench, database: str, golds: Sequence[str], **source: str) -> Path:
    tasks = [
        {"id": f"t{n}", "request": "Do it.", "gold": gold}
        | ({} if gold.startswith("SELECT") else {"category": "Management"})
        for n, gold in enumerate(golds)
    ]
    path = bench.folder / f"{database}-{len(tasks)}.yaml"
    content = {"database": {"name": database, "dialect": "postgresql", **source}, "tasks": tasks}
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def _pytest(bench: Bench, *options: str) -> float:
    """It must exit 0, so every task must pass."""
    return time_command([sys.executable, *PYTEST, *options], bench.folder)


def _timed(work: Callable[[], object], scale: float = 1) -> Callable[[], float]:
    def measure() -> float:
        started = time.perf_counter()
        work()
        return scale * (time.perf_counter() - started)

    return measure


def _on_a_copy(server: StockServer, template: str, sql: str) -> None:
    """Files are copied directly, which is the quicker way with fsync off."""
    with closing(server.connect()) as admin:
        strategy = "STRATEGY FILE_COPY" if admin.server_version >= 150000 else ""
        admin.cursor().execute(f"CREATE DATABASE copy TEMPLATE {template} {strategy}")
        server.query(sql, "copy")
        admin.cursor().execute("DROP DATABASE copy WITH (FORCE)")


def _megabytes(server: StockServer, database: str) -> int:
    return round(server.query(f"SELECT pg_database_size('{database}_template')")[0][0] / 1e6)
