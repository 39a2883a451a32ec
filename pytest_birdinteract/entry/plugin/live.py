"""Shows the running reward and cost while a run goes on."""

import math
import time
from collections.abc import Generator
from typing import Any

import pytest

from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.reports.text import for_a_log
from pytest_birdinteract.runs.run import Run

_SECONDS_BETWEEN_LOG_LINES = 30
# Make room for a line below the cursor, write there, and go back.
_BELOW_THE_CURSOR = "\x1bD\x1bM\x1b7\x1bD\r{}\x1b[K\x1b8"
_CLEAR_BELOW = "\x1b[J"


def say(reporter: Any, text: str) -> None:
    """Write a line of our own, also in the middle of pytest's row of dots."""
    if reporter is None:
        return
    if reporter._tw.width_of_current_line:
        reporter.line("")
    reporter.line(for_a_log(text))
    reporter.currentfspath = None
    reporter.flush()


class LiveStatus:
    """The running status: on a terminal one line under pytest's progress, in a log a line now and then."""

    def __init__(self, run: Run, reporter: Any) -> None:
        self._run = run
        self._reporter = reporter
        self._writer = reporter._tw
        self._on_terminal = bool(reporter.isatty) and self._writer.hasmarkup
        self._last_written = -math.inf

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logstart(self) -> Generator[None, None, None]:
        self._clear()
        yield
        self._draw()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        self._clear()
        yield
        self._draw()
        due = time.monotonic() - self._last_written > _SECONDS_BETWEEN_LOG_LINES
        if not self._on_terminal and due and report.when == "teardown" and self._run.usage():
            self._last_written = time.monotonic()
            say(self._reporter, self._status())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._clear()

    def _clear(self) -> None:
        self._write_unseen(_CLEAR_BELOW)

    def _draw(self) -> None:
        if self._on_terminal:
            room, status = self._writer.fullwidth - 1, self._status()
            if len(status) > room:
                status = self._status(brief=True)
            self._write_unseen(_BELOW_THE_CURSOR.format(status[:room]))

    def _write_unseen(self, codes: str) -> None:
        """Write to the file itself, because pytest would count the codes towards the width of its line."""
        if self._on_terminal:
            self._writer._file.write(codes)
            self._writer.flush()

    def _status(self, *, brief: bool = False) -> str:
        played = len(self._run.records)
        reward = 100 * self._run.total_reward / max(played, 1)
        measure = self._run.kind.measure + ("" if brief else " so far")
        parts = [f"birdi: {played}/{len(self._run.manifest.planned)}", f"{measure} {reward:.1f}"]
        parts += [f"{role} {_spending(usage, brief=brief)}" for role, usage in self._run.usage().items()]
        return " | ".join(parts)


def _spending(usage: Usage, *, brief: bool) -> str:
    tokens = usage.input_tokens + usage.output_tokens
    dollars = None if usage.cost_usd is None else f"${usage.cost_usd:.2f}"
    if not brief:
        return f"{tokens:,} tokens {dollars or 'cost unknown'}"
    rounded = f"{tokens / 1e6:.1f}M" if tokens >= 1e6 else f"{tokens / 1e3:.1f}k"
    return f"{rounded} tok {dollars or '$?'}"
