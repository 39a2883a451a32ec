"""A set's databases for commands that need no model, with their jobs spread over the cores."""

import math
import multiprocessing
import os
import secrets
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing.synchronize import Event
from multiprocessing.util import Finalize
from typing import TypeVar

from pytest_birdinteract.core.collector import collector_slowed
from pytest_birdinteract.core.errors import FatalError, HarnessError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.core.threads import run_until
from pytest_birdinteract.engines.file_stamps import FileStamps
from pytest_birdinteract.engines.interface import Access, Host, Opener, TaskDatabase
from pytest_birdinteract.engines.registry import connect, host_databases
from pytest_birdinteract.episode.state import Accepted, TaskState, state_at
from pytest_birdinteract.grading.grader import TEST_TIME_IN_SQL_LIMITS

Job = TypeVar("Job")
R = TypeVar("R")

# Each job holds a few connections, and a server allows 100 by default.
_MOST_THREADS = 24

# Starting the processes takes about as long as this many jobs.
_FEWEST_JOBS_FOR_PROCESSES = 12
_BATCHES_A_CORE = 50
_LARGEST_BATCH = 25


class TaskOpener:
    """Opens a set's databases in one process. SQL on them is stopped once `stopping` is set."""

    def __init__(self, access: Access, opener: Opener, stopping: threading.Event | Event) -> None:
        self.access = access
        self._opener = opener
        self._stopping = stopping

    @contextmanager
    def state_at(
        self, task: Task, accepted: Accepted = (), *, only_warns: bool = False
    ) -> Iterator[TaskState]:
        with ExitStack() as opened:

            def open_database() -> TaskDatabase:
                return opened.enter_context(closing(self._opener.open(task.database, self.time_left)))

            try:
                yield state_at(task, accepted, open_database, only_warns=only_warns)
            except HarnessError as error:
                raise FatalError(f"{task.instance_id}: {error}") from None

    def test_time_limit(self) -> float:
        return min(self.access.sql_timeout * TEST_TIME_IN_SQL_LIMITS, self.time_left())

    def time_left(self) -> float:
        return 0.0 if self._stopping.is_set() else math.inf


class DatabasePool(TaskOpener):
    """A set's open databases, and the threads or processes that run jobs on them."""

    def __init__(self, host: Host, opener: Opener) -> None:
        super().__init__(host.access, opener, threading.Event())
        self.host = host

    @contextmanager
    def state_at(
        self, task: Task, accepted: Accepted = (), *, only_warns: bool = False
    ) -> Iterator[TaskState]:
        self.host.ensure_alive()
        with super().state_at(task, accepted, only_warns=only_warns) as state:
            yield state

    def map(self, work: Callable[[Job], R], jobs: Sequence[Job], label: str) -> list[R]:
        """The results in the jobs' order. Progress goes to standard error.

        Threads fill the cores as long as the work is SQL, which runs outside Python's lock.
        """
        each_of = partial(_in_turn, work, self.time_left)
        return _results(ThreadPoolExecutor(_cores()), each_of, jobs, label, self._stopping)

    def map_in_processes(
        self, work: Callable[[Job, TaskOpener], R], jobs: Sequence[Job], label: str
    ) -> list[R]:
        """Like `map`, for work that is mostly Python. `work`, the jobs and the results must be picklable."""
        if len(jobs) < _FEWEST_JOBS_FOR_PROCESSES or _cores() == 1:
            return self.map(lambda job: work(job, self), jobs, label)
        context = multiprocessing.get_context("spawn")
        stopping = context.Event()
        executor = ProcessPoolExecutor(_cores(), context, _start_process, (self.access, stopping))
        try:
            return _results(executor, partial(_in_process, work), jobs, label, stopping)
        except BrokenExecutor:
            raise FatalError("A worker process was killed, perhaps for lack of memory. Try again.") from None


def _cores() -> int:
    return min(os.cpu_count() or 1, _MOST_THREADS)


def _results(
    executor: Executor,
    each_of: Callable[[Sequence[Job]], list[R]],
    jobs: Sequence[Job],
    label: str,
    stopping: threading.Event | Event,
) -> list[R]:
    """Thousands of jobs go in batches, since handing a quick one over costs more than doing it."""
    from tqdm import tqdm

    size = min(math.ceil(len(jobs) / _cores() / _BATCHES_A_CORE), _LARGEST_BATCH) or 1
    seconds_between_updates = 0.1 if sys.stderr.isatty() else 10
    with executor:
        try:
            futures = [executor.submit(each_of, jobs[at : at + size]) for at in range(0, len(jobs), size)]
            with tqdm(None, label, len(jobs), unit="job", mininterval=seconds_between_updates) as bar:
                for future in as_completed(futures):
                    bar.update(len(future.result()))
        except BaseException:
            stopping.set()
            executor.shutdown(cancel_futures=True)
            raise
    return [result for future in futures for result in future.result()]


def _in_turn(work: Callable[[Job], R], time_left: Callable[[], float], jobs: Sequence[Job]) -> list[R]:
    """`run_until` lets go of a job in slow SQL as soon as the user interrupts."""
    return run_until(lambda: [work(job) for job in jobs], time_left)


_own_databases: list[TaskOpener] = []


def _start_process(access: Access, stopping: Event) -> None:
    # Ctrl-C reaches every process of the terminal, and it is for the parent to stop the work.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    opener = connect(access)
    Finalize(None, opener.close, exitpriority=0)
    _own_databases.append(TaskOpener(access, opener, stopping))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@collector_slowed()
def _in_process(work: Callable[[Job, TaskOpener], R], jobs: Sequence[Job]) -> list[R]:
    (databases,) = _own_databases
    return _in_turn(lambda job: work(job, databases), databases.time_left, jobs)


@contextmanager
def open_pool(task_set: TaskSet, tasks: Sequence[Task], settings: Settings) -> Iterator[DatabasePool]:
    def say(text: str) -> None:
        print(text, file=sys.stderr)

    with closing(host_databases(task_set, tasks, settings, secrets.token_hex(8), say)) as host:
        for warning in host.warnings:
            say(f"Warning: {warning}")
        files = FileStamps(host.access.files)
        with closing(connect(host.access)) as opener:
            yield DatabasePool(host, opener)
        files.require_unchanged()
