"""The built-in agents and the model-backed user against a scripted model, beside bare litellm."""

import asyncio
import copy
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import made_set
from benchmarks.speed import Bench, LeftOut, Row
from benchmarks.speed._players import QUESTION, gold, instant_model, model_args, write_tasks
from benchmarks.timing import PYTEST, time_command
from pytest_birdinteract import Benchmark
from pytest_birdinteract.models.library import load_litellm
from tests.support.model_server import DEFAULT_MODELS, ModelServer, Reply, Request, call
from tests.support.postgres import StockServer
from tests.support.provider_faults import TokenLimit

_OPENAI, _CLAUDE = DEFAULT_MODELS["openai"], DEFAULT_MODELS["anthropic"]
_AT_ONCE = 1000
_WORKERS = 16


def rows(bench: Bench) -> Iterator[Row]:
    usual, large = (write_tasks(bench.folder / f"set-{tables}", _AT_ONCE, tables) for tables in (10, 100))
    checkout = os.environ.get("BIRDI_OFFICIAL_CHECKOUT")
    yield _first_call(bench, usual)
    yield _agent(bench, "the `tools` agent and the model-backed user", usual)
    yield _agent(bench, "the `text` agent, 60 calls on a large schema", large, queries=55, agent="text")
    for name in ("adk", "paper") if checkout else ():
        yield _agent(bench, f"the `{name}` protocol", usual, protocol=name, prompts=checkout)
    yield _many_questions(bench, usual)
    yield from _whole_runs(bench)
    if not checkout:
        raise LeftOut("the official protocols need BIRDI_OFFICIAL_CHECKOUT")


def _cpu_ms(work: Callable[[], object], times: int) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000 / times


def _calls_of(work: Callable[[], object], function: str) -> list[dict[str, Any]]:
    """The arguments with which the work calls that function of litellm."""
    calls, real = [], getattr(load_litellm(), function)

    def recording(**arguments: Any) -> Any:
        calls.append(copy.deepcopy(arguments | {"logger_fn": None}))
        return real(**arguments)

    with patch.object(load_litellm(), function, recording):
        work()
    return calls


def _first_call(bench: Bench, task_set: Path) -> Row:
    """The floor is a script that imports litellm and makes as many calls."""
    with instant_model() as url:
        args = model_args(url, _OPENAI)
        options = [f"--birdi-model={_OPENAI}", *(f"--birdi-model-arg={k}={v}" for k, v in args.items())]
        one = write_tasks(task_set.with_name("one"), 1)
        ours = [sys.executable, *PYTEST, f"--birdi-set={one}", "--birdi-mode=a", *options]
        asking = f"litellm.completion({_OPENAI!r}, [dict(role='user', content='?')], **{args!r})"
        bare = [sys.executable, "-c", f"import litellm\nfor _ in range(5): {asking}"]
        return bench.compare(
            "pytest, one task of five model calls",
            lambda: time_command(ours, bench.folder),
            "a script that calls litellm five times",
            lambda: time_command(bare, bench.folder),
        )


def _agent(bench: Bench, measure: str, task_set: Path, queries: int = 3, **options: Any) -> Row:
    """Ours also runs the SQL, and keeps a run folder and a cache. The floor repeats our litellm calls."""
    numbers, folder = count(), bench.folder / re.sub(r"\W", "", measure)
    options |= {"mode": "a", "patience": 100, "run_dir": folder / "run", "cache": folder / "cache"}

    def play() -> None:
        for _ in range(120 // (queries + 5)):
            assert played.play(f"shop_{next(numbers)}").status == "passed"

    def bare() -> float:
        copies = copy.deepcopy(calls)
        return _cpu_ms(lambda: [load_litellm().completion(**each) for each in copies], len(calls))

    with (
        instant_model(queries) as url,
        warnings.catch_warnings(action="ignore"),
        Benchmark(task_set, model=_OPENAI, model_arg=model_args(url, _OPENAI), **options) as played,
    ):
        calls = _calls_of(play, "completion")
        ours = partial(_cpu_ms, play, len(calls))
        return bench.compare(f"{measure}: CPU for a call", ours, "litellm alone", bare, unit="ms")


def _many_questions(bench: Bench, task_set: Path) -> Row:
    """Each rollout asks a user on Anthropic's route, whose two calls take 2 s each, and submits.

    The floor awaits the same calls through litellm.
    """
    most_threads = 0

    async def rollout(number: int) -> None:
        nonlocal most_threads
        async with played.aepisode(f"shop_{number}") as episode:
            await episode.astep(f"<tool>ask_user</tool><question>{QUESTION}</question>")
            most_threads = max(most_threads, threading.active_count())
            await episode.astep(f"<tool>submit_sql</tool><sql>{gold(number)}</sql>")
        assert episode.record.status == "passed", episode.record.error

    async def bare(_number: int) -> None:
        for arguments in copy.deepcopy(calls):
            chunks = [chunk async for chunk in await load_litellm().acompletion(**arguments)]
            load_litellm().stream_chunk_builder(chunks)

    def all_at_once(each: Callable[[int], Awaitable[None]]) -> float:
        async def gathered() -> None:
            await asyncio.gather(*map(each, range(_AT_ONCE)))

        return _cpu_ms(lambda: loop.run(gathered()), _AT_ONCE)

    with instant_model(user_seconds=2) as url, asyncio.Runner() as loop:
        user = {"user_model": _CLAUDE, "user_model_arg": model_args(url, _CLAUDE)}
        with warnings.catch_warnings(action="ignore"), Benchmark(task_set, agent="text", **user) as played:
            calls = _calls_of(lambda: loop.run(rollout(0)), "acompletion")
            ours, theirs = all_at_once(rollout), all_at_once(bare)
    measure = f"{_AT_ONCE:,} `astep` rollouts ask a user on Anthropic's route, on {most_threads} threads: CPU"
    return Row(measure, "litellm alone", ours, theirs, "ms")


def _whole_runs(bench: Bench) -> Iterator[Row]:
    """300 tasks on PostgreSQL, with a model that takes 1 s a call. Each is run once, as it mostly waits."""
    tasks = made_set.tasks(300)
    task_set = made_set.write_set(bench.folder / "depots", tasks)

    def seconds(model: ModelServer, *options: str) -> float:
        chosen = [f"--birdi-set={task_set}", f"--birdi-db={server.url}", *model.options(), *options]
        return time_command([sys.executable, *PYTEST, *chosen, f"-n{_WORKERS}"], bench.folder)

    with closing(StockServer(durable=True)) as server:
        server.start()
        server.query(f"CREATE DATABASE {made_set.DATABASE}_template")
        server.query(made_set.dump(), f"{made_set.DATABASE}_template")
        server.query("VACUUM ANALYZE", f"{made_set.DATABASE}_template")
        with ModelServer(partial(_slow_model, tasks, explorations=8)) as model:
            ours, ideal = seconds(model, "--birdi-mode=a"), len(model.requests) / _WORKERS
        yield Row("a model that takes 1 s a call, at `-n 16`", "the model's own time", ours, ideal, goal=1.15)
        # It lets through two or three calls a second, where the workers would make 16.
        limit = TokenLimit(partial(_slow_model, tasks, explorations=0), per_minute=60_000, burst=4)
        with ModelServer(limit) as model:
            ours, least = seconds(model), (limit.spent - limit.capacity) / limit.rate
        yield Row(
            "under a limit on tokens a minute", "the least that the limit allows", ours, least, goal=1.15
        )


def _slow_model(tasks: list[dict[str, Any]], request: Request, *, explorations: int) -> Reply:
    """It runs a few queries, and then submits the gold of each phase."""
    task = tasks[int(re.findall(r"Request (\d+):", request.text)[0]) - 1]
    if request.turn < explorations:
        reply = call("execute_sql", sql=f"SELECT status, COUNT(*) + {request.turn} FROM shipments GROUP BY 1")
    else:
        phase = task if request.turn == explorations else task["follow_up"]
        reply = call("submit_sql", sql=phase["sol_sql"][0])
    reply.delay = 1
    return reply
