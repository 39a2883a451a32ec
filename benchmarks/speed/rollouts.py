"""Rollouts through `Benchmark`, in CPU time unless a row says otherwise."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.speed import Bench, LeftOut, Row, _spider
from benchmarks.timing import in_turns
from pytest_birdinteract import Benchmark
from pytest_birdinteract.engines.interface import Access, SqlResult
from pytest_birdinteract.engines.registry import connect
from pytest_birdinteract.episode.interaction import episode_of

_USER_SECONDS = 2
_TABLE = """
    CREATE TABLE {name} AS
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows})
    SELECT n, n * 7919 % {rows} AS other, printf('%0100d', n) AS note FROM numbers"""
# The small table fits SQLite's default page cache, and the large one does not.
_ROWS = {"small": 12_000, "large": 200_000}
_SLOW_QUERIES = (
    "SELECT sum((SELECT count(*) FROM small b WHERE b.other < a.n)) FROM small a WHERE n <= 600",
    "SELECT sum(length(b.note)) FROM large a JOIN large b ON b.rowid = a.other",
    "SELECT count(*) FROM (SELECT note, count(*) FROM large GROUP BY other, note)",
)


def rows(bench: Bench) -> Iterator[Row]:
    if spider := find_spec("skyrl_gym") and bench.spider:
        yield from _on_spider(bench, spider)
    yield _slow_sql(bench)
    yield from _much_data(bench)
    yield asyncio.run(_waiting_together("demo", "SQLite"))
    yield asyncio.run(_waiting_together("demo-pg", "PostgreSQL"))
    yield _late_question()
    yield _late_episode(bench.folder / "long-run")
    if not spider:
        raise LeftOut("give --spider, and `pip install skyrl-gym`")


def _on_spider(bench: Bench, questions: Path) -> Iterator[Row]:
    """The peer plays the same rollouts one at a time. A first round of each is left out, as start-up."""
    right = _spider.draw(questions)
    wrong = [replace(each, is_right=False) for each in right]
    _spider.write_set(right, questions.parent / "database", bench.folder)
    peer, text = _spider.open_peer(bench.folder), {"agent": "text"}
    kept = {**text, "run_dir": bench.folder / "run"}
    for measure, play, drawn, options, goal in (
        ("a rollout on Spider, through `step`", _spider.through_step, right, text, 0.5),
        ("the same, 1,000 at once through `astep`", _spider.through_astep, right, text, 1),
        ("the same through `step`, as tool calls", _spider.through_tool_calls, right, {}, None),
        ("the same, with a wrong answer", _spider.through_tool_calls, wrong, {}, None),
        ("a rollout that is kept in a run folder", _spider.through_step, right, kept, None),
    ):
        with _spider.open_ours(bench.folder, **options) as ours:
            mine, theirs = (partial(_spider.cpu_ms, each, drawn) for each in (partial(play, ours), peer))
            in_turns(1, mine, theirs)
            yield bench.compare(measure, mine, "skyrl-gym", theirs, unit="ms", goal=goal)


def _slow_sql(bench: Bench) -> Row:
    """The worst of three slow queries, on a copy or on a changed state, against plain `sqlite3`."""
    file, found = _make_file(bench.folder / "slow", *_ROWS), []
    engine = connect(Access("sqlite", "sqlite", files={"made": file}))
    with closing(sqlite3.connect(file)) as plain, closing(engine.open("made")) as database:
        database.advance(["CREATE TABLE changed (n)"])

        def on_a_copy(sql: str) -> float:
            with database.fresh_copy() as session:
                return _cpu_ms(partial(session.run, [sql]))

        for sql in _SLOW_QUERIES:
            bare, *ours = in_turns(
                5,
                partial(_cpu_ms, partial(_fetch, plain, sql)),
                partial(on_a_copy, sql),
                partial(_cpu_ms, partial(database.read, [sql])),
                summary=min,
            )
            found.append(Row("slow SQL on SQLite", "plain `sqlite3`", max(ours), bare, "ms", goal=1.2))
    return max(found, key=lambda row: row.ours / row.theirs)


def _much_data(bench: Bench) -> Iterator[Row]:
    """The floor opens a copy in memory for each of the two sides, runs its SQL and reads the table."""
    file = _make_file(bench.folder / "much", "small")
    query, change = "SELECT * FROM small", "UPDATE small SET other = 0 WHERE n % 10 = 0"
    tasks = [
        {"id": "query", "request": "Show it.", "gold": query},
        {"id": "change", "request": "Change it.", "gold": change, "category": "Management"},
    ]
    file.with_name("tasks.yaml").write_text(json.dumps({"database": {"file": file.name}, "tasks": tasks}))

    def submit(task: str, sql: str) -> bool:
        with ours.episode(task) as episode:
            return episode.submit_sql(sql).passed

    def bare(*sqls: str) -> bool:
        for sql in sqls:
            with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(":memory:")) as copy:
                if sql.startswith("UPDATE"):
                    source.backup(copy)
                    copy.execute(sql)
                    _fetch(copy, query)
                else:
                    _fetch(source, sql)
        return True

    with Benchmark(file.parent, user="offline") as ours:
        for measure, task, gold, sql in (
            ("grading 12,000 rows in another order", "query", query, f"{query} ORDER BY other"),
            ("grading a change to a table of 12,000 rows", "change", change, f"{change} AND true"),
        ):
            mine, floor = (
                partial(_cpu_ms, partial(submit, task, sql)),
                partial(_cpu_ms, partial(bare, gold, sql)),
            )
            mine()
            yield bench.compare(measure, mine, "the bare SQL", floor, unit="ms")


async def _waiting_together(task_set: str, engine: str) -> Row:
    """Each of 1,000 episodes asks a user who takes 2 s, and then submits the gold."""

    async def user(_question):
        await asyncio.sleep(_USER_SECONDS)
        return "The usual one."

    async def agent(task):
        await task.acall("ask_user", {"question": "Which one do you mean?"})
        await task.acall("submit_sql", {"sql": episode_of(task).task.phases[0].gold})

    with Benchmark(task_set, user=user) as ours:
        ids = [task.instance_id for task in ours.tasks if task.category == "Query"]
        started = time.perf_counter()
        records = await asyncio.gather(*(ours.aplay(ids[n % len(ids)], agent) for n in range(1000)))
        seconds = time.perf_counter() - started
    if not all(record.reward for record in records):
        raise SystemExit(f"Some episodes on {task_set} earned nothing.")
    return Row(f"1,000 episodes at once on {engine}, in wall time", "the user's wait", seconds, _USER_SECONDS)


def _late_question() -> Row:
    """The median of the 20 questions up to the 300th, and of the 20 up to the 100th, in five episodes."""
    early, late = [], []
    with Benchmark("demo", patience=400) as ours:
        for _ in range(5):
            with ours.episode("roastery_2") as episode:
                questions = (
                    f"What do you mean by shrink, in case {n} of the lot_{n} roasts?" for n in range(300)
                )
                costs = [_cpu_ms(partial(episode.ask_user, question)) for question in questions]
            early += costs[80:100]
            late += costs[280:]
    return Row("an episode's 300th question", "its 100th", median(late), median(early), "ms")


def _late_episode(run_dir: Path) -> Row:
    """The median wall time of the last 200 episodes of a kept run, and of the first 200."""
    costs = []
    with Benchmark("demo", run_dir=run_dir) as ours:
        for _ in range(10_000):
            started = time.perf_counter()
            with ours.episode("roastery_2") as episode:
                episode.submit_sql("SELECT 1")
            costs.append(1000 * (time.perf_counter() - started))
    measure = "a kept run's 10,000th episode, in wall time"
    return Row(measure, "its first", median(costs[-200:]), median(costs[:200]), "ms")


def _make_file(folder: Path, *tables: str) -> Path:
    folder.mkdir()
    with closing(sqlite3.connect(folder / "made.sqlite")) as connection:
        for name in tables:
            connection.execute(_TABLE.format(name=name, rows=_ROWS[name]))
    return folder / "made.sqlite"


def _fetch(connection: sqlite3.Connection, sql: str) -> list[object]:
    return connection.execute(sql).fetchall()


def _cpu_ms(work: Callable[[], object]) -> float:
    started = time.process_time()
    result = work()
    if not result or (isinstance(result, SqlResult) and result.error):
        raise SystemExit(f"Measured work failed: {result}")
    return 1000 * (time.process_time() - started)
