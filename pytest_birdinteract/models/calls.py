"""A call on its way to a model, and the job that it belongs to."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_birdinteract.core.chat import ModelRequest
from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.core.waiting import wait_for_any
from pytest_birdinteract.models.results import CallResult


class Job:
    """The work that calls are made for, such as an episode. Stopping it ends their waits with the reason."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._stopped: Future[HarnessError] = Future()

    def stop(self, reason: HarnessError) -> None:
        """The first reason stands."""
        with suppress(InvalidStateError):
            self._stopped.set_result(reason)

    def raise_if_stopped(self) -> None:
        if self._stopped.done():
            reason = self._stopped.result()
            raise type(reason)(*reason.args)

    def wait(self, seconds: float | None, *attempts: Future[Any]) -> None:
        """Wait for that long, or until an attempt is done."""
        wait_for_any([self._stopped, *attempts], seconds)
        if not any(attempt.done() for attempt in attempts):
            self.raise_if_stopped()


@dataclass(frozen=True)
class Call:
    """A request, with what its caller wants done around it.

    `fingerprint`, `repeat` and `occurrence` choose the cache entry. `record` is given each result, paid or
    cached, before anybody acts on it. `on_wait` is told the seconds that were lost to pacing and retries.
    A call that is not `capped` is made even once the cost cap is reached, so that an episode can finish.
    """

    job: Job
    request: ModelRequest
    fingerprint: str
    repeat: int = 0
    occurrence: int = 0
    record: Callable[[CallResult], None] = lambda _: None
    on_wait: Callable[[float], None] = lambda _: None
    capped: bool = True

    def sleep(self, seconds: float) -> None:
        self.job.raise_if_stopped()
        self.on_wait(seconds)
        self.job.wait(seconds)
