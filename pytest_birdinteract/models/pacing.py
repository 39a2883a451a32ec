"""When the next call may start: the rate limit and the backoff, shared by all callers."""

import random
import threading
import time
from collections.abc import Callable

from pytest_birdinteract.models.faults import CallFault, FaultKind

# Six retries of a rate limit then outlast the minute over which providers count.
_FIRST_BACKOFF = {FaultKind.RATE_LIMIT: 1.0, FaultKind.TRANSIENT: 0.5}
_FIRST_SHARED_BACKOFF = 0.05
_LONGEST_BACKOFF = 60.0


class Pacer:
    """The clock that spaces a run's model calls, and holds them back after a failure."""

    def __init__(self, rpm: float | None) -> None:
        self._interval = 60 / rpm if rpm else 0.0
        self._lock = threading.Lock()
        self._next_turn = 0.0
        self._held_until = 0.0
        self._failures_in_a_row = 0
        # Its own generator, so that an agent's seeded one is left alone.
        self._random = random.Random()

    def wait_for_turn(self, sleep: Callable[[float], None]) -> None:
        """Calls are spaced evenly, so that no minute holds more than the limit."""
        while True:
            with self._lock:
                now = time.monotonic()
                turn = max(now, self._next_turn, self._held_until)
                self._next_turn = turn + self._interval
            if turn > now:
                sleep(turn - now)
            if self._held_until <= turn:
                return

    def succeeded(self) -> None:
        with self._lock:
            self._failures_in_a_row = 0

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
        return own


def _doubled(first: float, times: int) -> float:
    return min(first * 2.0 ** min(times, 20), _LONGEST_BACKOFF)
