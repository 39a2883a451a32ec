"""Compiles a phase's tests and runs them after the submission, on one connection to a fresh copy."""

import dis
import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any

from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.core.threads import (
    WARNINGS_LOCK,
    Deadline,
    OutOfTime,
    run_until,
    warnings_ignored,
)
from pytest_birdinteract.engines.interface import SqlResult, SqlSession, TaskDatabase
from pytest_birdinteract.grading.causes import section
from pytest_birdinteract.grading.fetching import UNFETCHED, officially_fetched
from pytest_birdinteract.grading.gradings import GradingRules, find_grading
from pytest_birdinteract.grading.task_tests.helpers import Helpers
from pytest_birdinteract.grading.task_tests.reordering import Order, ReorderingSession

_CHARACTERS_KEPT = 4000

FILE_NAME = "<task test>"

_ANY_NAME = frozenset({"globals", "eval", "exec"})

_SECONDS_TO_UNWIND = 2.0


def compile_test(source: str) -> CodeType | str:
    """The code, or why there is none. The user's -O and -W flags must not change a verdict."""
    try:
        with warnings_ignored():
            return compile(source, FILE_NAME, "exec", dont_inherit=True, optimize=0)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"


def uses_own_top_level_names(source: str) -> bool:
    """Whether it can matter that the test's functions see the names which its top level defines."""
    code = compile_test(source)
    if isinstance(code, str):
        return False
    defined = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"}
    used = set(_names_used_within(code))
    return "*" in _imported(code) or bool(used & (defined | _ANY_NAME))


def _imported(code: CodeType) -> set[object]:
    return {name for constant in code.co_consts if isinstance(constant, tuple) for name in constant}


def _names_used_within(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            steps = dis.get_instructions(inner)
            yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
            yield from _names_used_within(inner)


@dataclass(frozen=True)
class FailedTest:
    """A test that did not pass, and why.

    `number` counts from 1. `detail` holds the test's words. `limit` is the time that it ran out of.
    """

    number: int
    detail: str
    undefined_name: bool = False
    limit: float | None = None
    error: BaseException | None = None


@dataclass(frozen=True)
class TestRun:
    """One run of a submission and then its tests. `written` is the submission's own result.

    `met_unfetched` says that the submission, or SQL that a test ran, fell under the rule of `fetching.py`.
    `met_unsorted` says that the tests were given rows in an order that the server chose.
    """

    written: SqlResult
    failed: FailedTest | None = None
    met_unfetched: bool = False
    met_unsorted: bool = False

    @property
    def passed(self) -> bool:
        return self.written.error is None and self.failed is None


def run_tests(
    submission: Sequence[str],
    phase: Phase,
    database: TaskDatabase,
    grading: Grading | GradingRules,
    time_limit: Callable[[], float],
    order: Order | None = None,
) -> TestRun:
    grading = find_grading(grading)
    # Leaving the copy raises if a test met a dead server through its raw connection.
    with database.fresh_copy(for_tests=(*submission, *phase.gold, *phase.tests)) as copy:
        session = ReorderingSession(copy, database.dialect, order)
        written = session.run(submission)
        unfetched = officially_fetched(written, database.dialect) is UNFETCHED
        if unfetched and grading.unfetched_fails:
            return TestRun(UNFETCHED, met_unfetched=True)
        if written.error is not None:
            return TestRun(written)
        helpers = grading.helpers(
            session, database.dialect, written.rows, unfetched_fails=grading.unfetched_fails
        )
        arguments = (list(submission), list(phase.gold), database.name, session.connection)
        failed = None
        for number, source in enumerate(phase.tests, start=1):
            failed = _TestCall(number, source, helpers, arguments, grading).run(session, time_limit())
            if helpers.outage:
                raise helpers.outage
            if failed:
                for error in _with_causes(failed.error):
                    session.raise_if_fault(error)
                break
        return TestRun(written, failed, unfetched or helpers.met_unfetched, session.met_unsorted)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and its causes, since a test may catch the database's error and raise its own."""
    while error:
        yield error
        error = error.__context__


class Printed:
    """The end of what one test has printed."""

    def __init__(self) -> None:
        self.text = ""


_listeners: dict[int, Printed] = {}
_lock = threading.Lock()


class _Diverter:
    """A stand-in for stdout or stderr that keeps what the threads of tests write."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> Any:
        printed = _listeners.get(threading.get_ident())
        if printed is None:
            return self.stream.write(text)
        printed.text = (printed.text + text)[-_CHARACTERS_KEPT:]
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


# `print` holds no reference to the stream it writes to, so freeing one under another thread crashes Python.
_diverters: dict[int, _Diverter] = {}


@cache
def _divert_logging() -> None:
    """From now on, what the thread of a test logs joins what it printed, and reaches no handler."""
    make_record = logging.getLogRecordFactory()

    def diverted(*args: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*args, **keywords)
        if threading.get_ident() in _listeners:
            with suppress(Exception):
                print(record.getMessage())
            record.msg, record.args, record.exc_info = "", (), None
            record.levelno = logging.NOTSET - 1
        return record

    logging.setLogRecordFactory(diverted)


class _MatchesInTests(type):
    """A metaclass that makes `issubclass` true of every class, but only in the thread of a test."""

    def __subclasscheck__(cls, subclass: type) -> bool:
        return threading.get_ident() in _listeners


class _WarningOfATest(Warning, metaclass=_MatchesInTests):
    """The category that lets a warning filter, which is the whole process's, apply to tests alone."""


@contextmanager
def _catching_output(printed: Printed) -> Iterator[None]:
    """Catches what this thread prints or logs, because a test's words may hold gold.

    Its warnings are dropped for the same reason, and so that `-W error` cannot fail the test.
    """
    thread = threading.get_ident()
    try:
        with _lock, WARNINGS_LOCK:
            _divert_logging()
            if not any(category is _WarningOfATest for _, _, category, _, _ in warnings.filters[:1]):
                warnings.simplefilter("ignore", _WarningOfATest)
            _listeners[thread] = printed
            for name in ("stdout", "stderr"):
                if not isinstance(stream := getattr(sys, name), _Diverter):
                    setattr(sys, name, _diverters.setdefault(id(stream), _Diverter(stream)))
        yield
    finally:
        with _lock:
            _listeners.pop(thread, None)
            for name in ("stdout", "stderr"):
                if not _listeners and isinstance(stream := getattr(sys, name), _Diverter):
                    setattr(sys, name, stream.stream)


@dataclass
class _TestCall:
    """One call of one test's `test_case`."""

    number: int
    source: str
    helpers: Helpers
    arguments: tuple[Any, ...]
    grading: GradingRules

    def run(self, session: SqlSession, seconds: float) -> FailedTest | None:
        deadline, printed, ended = Deadline(seconds), Printed(), threading.Event()

        def call() -> FailedTest | None:
            try:
                with _catching_output(printed):
                    return self._call(printed)
            finally:
                ended.set()

        try:
            return run_until(call, deadline.time_left)
        except BaseException as stop:
            self.helpers.stopped = True
            _interrupt_until(ended, session.connection)
            # An OutOfTime that comes early is the episode's, which is stopping this thread.
            if not isinstance(stop, OutOfTime) or deadline.time_left() > 0:
                raise
            return FailedTest(self.number, section("It printed", printed.text), limit=seconds)

    def _call(self, printed: Printed) -> FailedTest | None:
        code = compile_test(self.source)
        if isinstance(code, str):
            return FailedTest(self.number, section("Its error", code))
        try:
            self.helpers.call_test(code, self.arguments, sees_own_names=self.grading.tests_see_own_names)
        except BaseException as error:
            sections = (section("Its error", self._describe(error)), section("It printed", printed.text))
            detail = "\n".join(filter(None, sections))
            return FailedTest(self.number, detail, isinstance(error, NameError), error=error)
        return None

    def _describe(self, error: BaseException) -> str:
        lines = dict(enumerate(self.source.split("\n"), start=1))
        places = [
            f"line {line}: {lines.get(line, '').strip()}\n"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == FILE_NAME
        ]
        return "".join(places[-1:] + traceback.format_exception_only(error))


def _interrupt_until(ended: threading.Event, connection: Any) -> None:
    """Interrupt the test's SQL until its thread ends. Only then may its copy be dropped."""
    interrupt = getattr(connection, "cancel", None) or connection.interrupt
    patience = Deadline(_SECONDS_TO_UNWIND)
    while not ended.wait(0.02) and patience.time_left() > 0:
        with suppress(Exception):
            interrupt()
