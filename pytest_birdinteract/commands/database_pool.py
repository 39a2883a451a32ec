"""A set's databases for commands that need no model, with their jobs spread over the cores."""

import math
import os
import secrets
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from typing import TypeVar

from pytest_birdinteract.databases.backends import connect, host_databases
from pytest_birdinteract.databases.interface import Engine, Host
from pytest_birdinteract.episode.progress import TaskState
from pytest_birdinteract.grading.grader import TEST_TIME_IN_SQL_LIMITS
from pytest_birdinteract.support.threads import run_until
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Task, TaskSet

Job = TypeVar("Job")
Result = TypeVar("Result")

# Each job holds a few connections, and a server allows 100 by default.
_MOST_THREADS = 24


class DatabasePool:
    """A set's open databases, and the threads that run jobs on them.

    Threads are enough to fill the cores, because the work is SQL, which runs outside Python's lock.
    """

    def __init__(self, host: Host, engine: Engine) -> None:
        self.host = host
        self._engine = engine
        self._stopping = threading.Event()

    @contextmanager
    def starting_state(self, task: Task) -> Iterator[TaskState]:
        self.host.ensure_alive()
        with closing(self._engine.open(task.database, self._time_left)) as database:
            yield TaskState(task, database)

    def test_time_limit(self) -> float:
        return min(self.host.access.sql_timeout * TEST_TIME_IN_SQL_LIMITS, self._time_left())

    def map(self, work: Callable[[Job], Result], jobs: Sequence[Job], label: str) -> list[Result]:
        """The results in the jobs' order. Progress goes to standard error."""
        from tqdm import tqdm

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            try:
                # `run_until` lets go of a job in slow SQL as soon as the user interrupts.
                futures = [pool.submit(run_until, partial(work, job), self._time_left) for job in jobs]
                seconds_between_updates = 0.1 if sys.stderr.isatty() else 10
                done = as_completed(futures)
                for future in tqdm(done, label, len(jobs), unit="task", mininterval=seconds_between_updates):
                    future.result()
            except BaseException:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def _time_left(self) -> float:
        return 0.0 if self._stopping.is_set() else math.inf


@contextmanager
def open_pool(task_set: TaskSet, tasks: Sequence[Task], settings: Settings) -> Iterator[DatabasePool]:
    def say(text: str) -> None:
        print(text, file=sys.stderr)

    with closing(host_databases(task_set, tasks, settings, secrets.token_hex(8), say)) as host:
        for warning in host.warnings:
            say(f"Warning: {warning}")
        with closing(connect(host.access)) as engine:
            yield DatabasePool(host, engine)
