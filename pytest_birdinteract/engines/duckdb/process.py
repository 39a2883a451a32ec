"""The child processes in which DuckDB runs, and the errors that come back from them."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.engines.running import LARGEST_KEPT_RESULT, LARGEST_VALUE, MEGABYTE

LARGEST_PROCESS = 3072 * MEGABYTE
UNLIMITED = -1
MOST_AT_ONCE = 8
_SECONDS_TO_STOP = 1.0
_POLL_SECONDS = 0.1
_NEEDED_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")
_TOO_LARGE = re.compile(r"Out of Memory|bad_alloc|Could not allocate|Failed to allocate|File too large")
_STORAGE_FAULT = re.compile(r"No space left|quota exceeded|Corrupt database|Could not read|Input/output")


class Failed(Exception):
    """The error of a request. `kind` is the name of the driver's exception, or `Timeout` or `Crash`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind

    @property
    def too_large(self) -> bool:
        return self.kind in ("MemoryError", "OutOfMemoryException") or bool(_TOO_LARGE.search(self._start))

    @property
    def is_storage_fault(self) -> bool:
        kinds = ("IOException", "FatalException", "TransactionException")
        return self.kind in kinds and bool(_STORAGE_FAULT.search(self._start))

    @property
    def _start(self) -> str:
        """What follows the first line quotes the SQL."""
        return str(self).partition("\n")[0]


class Process:
    """A running `child.py`. `holds` says what it has open, if that can serve again."""

    def __init__(self, memory: int | None = None) -> None:
        self._memory = memory or LARGEST_PROCESS
        self.restart()

    def restart(self) -> None:
        """For a process that has been closed."""
        self.holds: object = None
        self._socket, theirs = Pipe()
        limits = (theirs.fileno(), self._memory, LARGEST_KEPT_RESULT, LARGEST_VALUE)
        variables = {name: os.environ[name] for name in _NEEDED_VARIABLES if name in os.environ}
        packages = str(distribution("duckdb").locate_file(""))
        try:
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-SP", Path(__file__).with_name("child.py"), *map(str, limits)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    cwd="/",
                    env={**variables, "PYTHONPATH": packages, "TZ": "UTC", "HOME": "/nonexistent"},
                    start_new_session=True,
                )
        except OSError as error:
            raise DatabaseError(f"Cannot start a process for DuckDB: {error}.") from None

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def ask(self, *request: object, time_left: Callable[[], float] = lambda: _POLL_SECONDS) -> Any:
        """Call a method of `child.Child`. Raises `Failed`."""
        try:
            self._socket.send(request)
            in_time = self._await(time_left)
            kind, answer = self._socket.recv() if in_time or self._stop() else (None, "")
        except (EOFError, OSError):
            raise self._death() from None
        except BaseException:
            self.close()
            raise
        if not in_time:
            raise Failed("Timeout", "The SQL timed out.")
        if kind:
            raise Failed(kind, answer)
        return answer

    def rows(self, sql: str) -> list[Row]:
        """For our own SQL, which has no time limit."""
        rows: list[Row] = self.ask("run", sql, None, None)[1]
        return rows

    def interrupt(self) -> None:
        with suppress(OSError, ValueError):
            if self._child.stdin:
                self._child.stdin.write(b"!")

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._socket.close()
        if self._child.stdin:
            self._child.stdin.close()

    def _await(self, time_left: Callable[[], float]) -> bool:
        while (left := time_left()) > 0:
            if self._socket.poll(min(left, _POLL_SECONDS)):
                return True
        return False

    def _stop(self) -> bool:
        """Whether it answered. An interruption that comes before the statement is lost, hence the repeats."""
        self.holds, patience = None, Deadline(_SECONDS_TO_STOP)
        while patience.time_left() > 0:
            self.interrupt()
            if self._socket.poll(_POLL_SECONDS):
                return True
        self.close()
        return False

    def _death(self) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_SECONDS_TO_STOP)
        self.close()
        if -self._child.returncode in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL):
            return Failed("Crash", "DuckDB crashed on this SQL.")
        return DatabaseError(
            f"DuckDB's process ended with status {self._child.returncode}. The machine may be out of memory."
        )


class Pool:
    """One worker's processes. Each serves one session at a time, so no episode uses another's memory."""

    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(MOST_AT_ONCE)
        self._thread = threading.local()
        self._closed = False

    @contextmanager
    def process(self, wanted: object) -> Iterator[Process]:
        """If possible, one that holds what is wanted already."""
        with self._turn():
            with self._lock:
                found = max(reversed(self._idle), key=lambda each: each.holds == wanted, default=None)
                if found:
                    self._idle.remove(found)
            if found and not found.is_alive:
                found.close()
            process = found if found and found.is_alive else Process()
            try:
                yield process
            except BaseException:
                # A test's abandoned thread may still be using it.
                process.close()
                raise
            with self._lock:
                if process.is_alive and not self._closed:
                    self._idle.append(process)
                else:
                    process.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A thread that has a turn needs no second one, for which it could wait for ever."""
        if getattr(self._thread, "has_turn", False):
            yield
            return
        while not self._turns.acquire(timeout=_POLL_SECONDS):
            pass  # An episode's deadline can stop only a thread that runs Python.
        try:
            self._thread.has_turn = True
            yield
        finally:
            self._thread.has_turn = False
            self._turns.release()
