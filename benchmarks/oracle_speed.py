"""The oracle on any PostgreSQL set of one database, against its bare SQL, with fsync off.

`python -m benchmarks.oracle_speed SET`, where SET is a folder in the official layout, or a Python script
that writes one into the folder that it is given.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.baselines import bare_sql
from benchmarks.timing import PYTEST, time_command
from tests.support.postgres import StockServer

_COUNTED = {
    "copies": "statement: CREATE DATABASE",
    "connections": "connection authorized",
    "requests": "LOG:  statement:",
}


class Cost(NamedTuple):
    """The seconds of one command: on the clock, and of CPU in the command and in the server."""

    wall: float
    client: float
    server: float

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, with {self.client:.1f} s of CPU and {self.server:.1f} s in the server"


def cost_of(command: Callable[[], float], server: StockServer) -> Cost:
    client_before, server_before = _cpu_of_commands(), _cpu_of(server)
    wall = command()
    return Cost(wall, _cpu_of_commands() - client_before, _cpu_of(server) - server_before)


def counts_of(command: Callable[[], float], server: StockServer) -> str:
    """From the server's log, in a run that is not timed."""
    for statement in ("SET log_statement = 'all'", "SET log_connections = on"):
        server.query(f"ALTER SYSTEM {statement}")
    server.query("SELECT pg_reload_conf()")
    command()
    log = (server.folder / "log").read_text(encoding="utf-8")
    return ", ".join(f"{log.count(words):,} {name}" for name, words in _COUNTED.items())


def _cpu_of_commands() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _cpu_of(server: StockServer) -> float:
    """The time of a backend that has ended counts as that of the postmaster's children."""
    postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))
    seconds = sum(postmaster.cpu_times()[:4])
    for child in postmaster.children():
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:2])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="the figures are the median of this many")
    parser.add_argument("--count", action="store_true", help="count copies, connections and requests too")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, closing(StockServer()) as server:
        # An installed package has its bytecode. Here a first run, which is not timed, writes it.
        os.environ |= {"BIRDI_HOME": name, "PYTHONPYCACHEPREFIX": f"{name}/bytecode"}
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        folder, task_set = Path(name), args.set.resolve()
        if task_set.is_file():
            subprocess.run([sys.executable, task_set, folder / "set"], check=True)
            task_set = folder / "set"
        lines = (task_set / "bird_interact_data.jsonl").read_text(encoding="utf-8").splitlines()
        tasks = [json.loads(line) for line in lines]
        [dumps] = (task_set / "postgre_table_dumps").iterdir()
        server.start()
        server.load(dumps.name, *sorted(dumps.glob("*.sql")))
        server.query("VACUUM ANALYZE", dumps.name)
        options = (f"--birdi-set={task_set}", f"--birdi-db={server.url}", "--birdi-agent=oracle", "-n0")

        def oracle(*more: str) -> float:
            return time_command([sys.executable, *PYTEST, *options, *more], folder).seconds

        oracle("-k", f"[{tasks[0]['instance_id']}]")
        commands = (partial(bare_sql, server, tasks, folder, dumps.name), oracle)
        rounds = [[cost_of(command, server) for command in commands] for _ in range(args.rounds)]
        bare, ours = (Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True))
        cpu = (ours.client + ours.server) / (bare.client + bare.server)
        each = ", ".join(f"{second.wall / first.wall:.2f}" for first, second in rounds)
        print(f"bare SQL: {bare}\noracle run: {ours}")
        print(
            f"{ours.wall / bare.wall:.2f} x bare (goal: 4; the rounds: {each}), and {cpu:.2f} x in CPU time"
        )
        if args.count:
            print(counts_of(oracle, server))


if __name__ == "__main__":
    main()
