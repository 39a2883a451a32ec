"""Measures the harness against its speed goals: `python -m benchmarks.measure [NAME...]`."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks import made_set
from benchmarks.baselines import TEMPLATE, bare_sql, clone_for_every_submission, python_with_pytest_alone
from benchmarks.timing import PYTEST, Timing, in_turns, time_command
from tests.support.model_server import ModelServer, Reply, Request, call
from tests.support.postgres import StockServer
from tests.support.provider_faults import TokenLimit

ORACLE = "--birdi-agent=oracle"


class Bench:
    """The server, folder and number of rounds that one measure works with."""

    def __init__(self, server: StockServer, folder: Path, rounds: int) -> None:
        self.server = server
        self.folder = folder
        self.rounds = rounds
        self._numbers = count()

    def command(self, tasks: list[dict[str, Any]], *options: str) -> Callable[..., Timing]:
        """A whole pytest command on the existing server. It must exit 0, so every task must pass."""
        path = made_set.write_set(self.folder / f"set-{next(self._numbers)}", tasks)
        words = [sys.executable, *PYTEST, f"--birdi-set={path}", f"--birdi-db={self.server.url}", *options]
        return partial(time_command, words, self.folder)

    def unrelated(self, *options: str, python: str = sys.executable) -> float:
        test = self.folder / "test_nothing.py"
        test.write_text("def test_nothing():\n    pass\n", encoding="utf-8")
        return time_command([python, *PYTEST, test, *options], self.folder).seconds


def oracle(bench: Bench) -> Iterator[str]:
    tasks = made_set.tasks(300)
    run = bench.command(tasks, ORACLE, "-n0")
    bare, ours = in_turns(
        bench.rounds, lambda: bare_sql(bench.server, tasks, bench.folder), lambda: run().seconds
    )
    cloning = clone_for_every_submission(bench.server, tasks)
    for name, seconds in (("bare SQL", bare), ("a clone a submission", cloning), ("oracle run", ours)):
        yield f"{name}: {seconds:.1f} s, {seconds / bare:.2f} x bare"
    yield "goal: the oracle run at most 4 x bare"


def start_up(bench: Bench) -> Iterator[str]:
    tasks = made_set.tasks(48, follow_ups=False)
    with ModelServer(partial(_scripted_model, tasks, explorations=0, delay=0)) as model:
        run = bench.command(tasks, *model.options(), "-n16")
        empty, ours = in_turns(bench.rounds, lambda: bench.unrelated("-n16"), lambda: run().seconds)
        memory = run(watch_memory=True).peak_total
    yield f"empty -n 16: {empty:.1f} s; 48 one-call tasks: {ours:.1f} s, {ours / empty:.2f} x (goal: 2)"
    yield f"peak memory of controller and workers: {memory:.0f} MB (goal: 1,300)"


def slow_model(bench: Bench) -> Iterator[str]:
    tasks = made_set.tasks(300)
    with ModelServer(partial(_scripted_model, tasks, explorations=8, delay=1)) as model:
        seconds = bench.command(tasks, *model.options(), "--birdi-mode=a", "-n16")().seconds
        ideal = len(model.requests) / 16
    yield f"{seconds:.0f} s against an ideal {ideal:.1f} s: {seconds / ideal - 1:.1%} more (goal: 15%)"


def rate_limit(bench: Bench) -> Iterator[str]:
    """The limit lets through two or three calls a second, where 16 workers would make 16."""
    tasks = made_set.tasks(300)
    limit = TokenLimit(partial(_scripted_model, tasks, explorations=0, delay=1), per_minute=60_000, burst=4)
    with ModelServer(limit) as model:
        seconds = bench.command(tasks, *model.options(), "-n16")().seconds
        calling = model.requests[-1].received_at - model.requests[0].received_at
    allowed = (limit.spent - limit.capacity) / limit.rate
    yield f"every task passes, with {limit.spent:,} tokens let through and {limit.refused:,} calls refused"
    yield f"{seconds:.0f} s against the limit's {allowed:.1f} s: {seconds / allowed - 1:.1%} more (goal: 15%)"
    yield f"from the first call to the last: {calling:.1f} s, {calling / allowed - 1:.1%} more"


def scale(bench: Bench) -> Iterator[str]:
    small, large = (bench.command(made_set.tasks(n), ORACLE, "-n2")(watch_memory=True) for n in (300, 3000))
    ratio = large.seconds / small.seconds
    yield f"300 tasks: {small.seconds:.1f} s; 3,000: {large.seconds:.1f} s, {ratio:.1f} x (goal: 10)"
    sizes = (large.worker[int(len(large.worker) * part)] for part in (0.1, 0.5, 0.9))
    yield "a worker at 10%, 50% and 90% of 3,000 tasks: " + ", ".join(f"{size:.0f} MB" for size in sizes)


def many_workers(bench: Bench) -> Iterator[str]:
    seconds = bench.command(made_set.tasks(300), ORACLE, "-n64")().seconds
    [(limit,)] = bench.server.query("SHOW max_connections")
    yield f"300 tasks pass at -n 64 with max_connections = {limit}, in {seconds:.0f} s"


def idle(bench: Bench) -> Iterator[str]:
    runs = {
        "pytest alone": partial(bench.unrelated, python=python_with_pytest_alone(bench.folder / ".alone")),
        "with this package and its dependencies": bench.unrelated,
        "with -p no:pytest_postgresql": partial(bench.unrelated, "-p", "no:pytest_postgresql"),
        "with -p no:birdinteract": partial(bench.unrelated, "-p", "no:birdinteract"),
    }
    # Some of the differences are smaller than the noise, which only ever adds time.
    times = in_turns(bench.rounds * 15, *runs.values(), summary=min)
    for name, seconds in zip(runs, times, strict=True):
        yield f"{name}: {seconds * 1000:.0f} ms, {seconds / times[0]:.2f} x pytest alone"
    _, installed, _, without_ours = times
    yield f"our own plugin's share: {(installed - without_ours) * 1000:+.0f} ms (goal: 20)"


def _scripted_model(
    tasks: list[dict[str, Any]], request: Request, *, explorations: int, delay: float
) -> Reply:
    """It runs a few queries, and then submits the gold of each phase."""
    task = tasks[int(re.findall(r"Request (\d+):", request.text)[0]) - 1]
    if request.turn < explorations:
        reply = call("execute_sql", sql=f"SELECT status, COUNT(*) + {request.turn} FROM shipments GROUP BY 1")
    else:
        phase = task if request.turn == explorations else task["follow_up"]
        reply = call("submit_sql", sql=phase["sol_sql"][0])
    reply.delay = delay
    return reply


MEASURES = {
    each.__name__: each for each in (oracle, start_up, slow_model, rate_limit, scale, many_workers, idle)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*MEASURES]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="short measures report the median of this many")
    parser.add_argument("--no-fsync", action="store_true", help="a server in memory, if there is room")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no measure is named {', '.join(unknown)}")
    names = args.names or known
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"BIRDI_HOME": folder, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        if others := [name for name in names if name in MEASURES]:
            _on_a_server(others, folder, args.rounds, durable=not args.no_fsync)


def _on_a_server(names: list[str], folder: str, rounds: int, *, durable: bool) -> None:
    with closing(StockServer(durable=durable)) as server:
        server.start()
        server.query(f"CREATE DATABASE {TEMPLATE}")
        server.query(made_set.dump(), TEMPLATE)
        server.query("VACUUM ANALYZE", TEMPLATE)
        [(size, version)] = server.query(
            f"SELECT pg_database_size('{TEMPLATE}'), current_setting('server_version')"
        )
        print(f"{os.cpu_count()} cores, PostgreSQL {version}, a database of {size / 2**20:.1f} MB")
        for measure in names:
            for line in MEASURES[measure](Bench(server, Path(tempfile.mkdtemp(dir=folder)), rounds)):
                print(f"{measure}: {line}", flush=True)


if __name__ == "__main__":
    main()
