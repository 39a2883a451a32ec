"""When the next call may start: the rate limit and the backoff, shared by all callers."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_birdinteract.models.faults import CallFault, FaultKind

# Six retries of a rate limit then outlast the minute over which providers count.
_FIRST_BACKOFF = {FaultKind.RATE_LIMIT: 1.0, FaultKind.TRANSIENT: 0.5}
_FIRST_SHARED_BACKOFF = 0.05
_LONGEST_BACKOFF = 60.0
_LONGEST_JITTER = 2.0
_POLL_SECONDS = 0.05


class Pacer:
    """The clock that spaces model calls, and holds them back after a failure.

    `successes` counts the attempts that got a reply.
    """

    def __init__(self, rpm: float | None) -> None:
        self.successes = 0
        self._interval = 60 / rpm if rpm else 0.0
        self._lock = threading.Lock()
        self._next_turn = 0.0
        self._held_until = 0.0
        self._jitter = 0.0
        self._failures_in_a_row = 0
        self._open: set[object] = set()
        # Its own generator, so that an agent's seeded one is left alone.
        self._random = random.Random()

    def wait_for_turn(self, sleep: Callable[[float], None]) -> None:
        """Calls are spaced evenly, so that no minute holds more than the limit.

        After a hold they start at scattered times, so that the first to be refused holds back the rest.
        """
        while True:
            with self._lock:
                now, held_until = time.monotonic(), self._held_until
                turn = max(now, self._next_turn, held_until)
                self._next_turn = turn + self._interval
                scattered = 0.0 if self._interval else held_until + self._random.uniform(0, self._jitter)
            if turn > now:
                sleep(turn - now)
            if scattered > turn:
                sleep(scattered - turn)
            if self._held_until <= turn:
                return

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Surrounds one attempt at a call, which has succeeded unless it raises."""
        mark = object()
        with self._lock:
            self._open.add(mark)
        try:
            yield
            with self._lock:
                self.successes += 1
                self._failures_in_a_row = 0
        finally:
            with self._lock:
                self._open.remove(mark)

    def await_success(self, known: int, sleep: Callable[[float], None]) -> None:
        """Wait until there are more successes than `known`, or until the attempts that are open now end."""
        with self._lock:
            awaited = set(self._open)
        while awaited and self.successes == known:
            sleep(_POLL_SECONDS)
            with self._lock:
                awaited &= self._open

    def failed(self, fault: CallFault, earlier_failures: int) -> float:
        """Holds every caller back, and returns how long this one must wait."""
        with self._lock:
            if fault.retry_after is not None:
                shared = fault.retry_after
                own = max(shared, _doubled(_FIRST_SHARED_BACKOFF, earlier_failures))
            else:
                own = _doubled(_FIRST_BACKOFF[fault.kind], earlier_failures) * self._random.uniform(1, 1.25)
                # One request that always fails must not stall the rest, so theirs grows only in an outage.
                outage = _doubled(_FIRST_SHARED_BACKOFF, self._failures_in_a_row)
                shared = own if fault.kind is FaultKind.RATE_LIMIT else min(own, outage)
            self._failures_in_a_row += 1
            self._held_until = max(self._held_until, time.monotonic() + shared)
            self._jitter = min(shared / 2, _LONGEST_JITTER)
        return own


class Retries:
    """One call's count of its failed attempts."""

    def __init__(self, pacer: Pacer, allowed: int) -> None:
        self.failures = 0
        self._pacer = pacer
        self._allowed = allowed
        self._successes = pacer.successes

    def back_off(self, fault: CallFault, sleep: Callable[[float], None]) -> bool:
        """Wait until the call may be tried again. False if it has no retries left."""
        pacer = self._pacer
        # A limit that lets other calls through is a queue, and waiting in it uses up no retries.
        queued = fault.kind is FaultKind.RATE_LIMIT
        seconds = pacer.failed(fault, 0 if queued and pacer.successes > self._successes else self.failures)
        self.failures += 1
        if queued and self.failures > self._allowed:
            pacer.await_success(self._successes, sleep)
        if queued and pacer.successes > self._successes:
            self.failures, self._successes = 0, pacer.successes
        if self.failures > self._allowed:
            return False
        sleep(seconds)
        return True


def _doubled(first: float, times: int) -> float:
    return min(first * 2.0 ** min(times, 20), _LONGEST_BACKOFF)
