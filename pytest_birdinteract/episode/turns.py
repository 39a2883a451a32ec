"""How an episode's tool calls take turns, whether they come from threads or from an event loop."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress

from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.core.waiting import blocks_a_loop, can_pause, result_of, sleep

_POLL_SECONDS = 0.01


class Turns:
    """A queue that plays calls in the order in which they came, and a lock on the episode's state.

    Both are needed because a coroutine may call a plain method. That blocks its event loop, so it would
    deadlock in a queue behind a call that needs the loop. It skips the queue and takes only the lock, which
    no call holds while it waits for the simulated user or for a tool of one's own.
    """

    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._queueing = threading.Lock()
        self._state = threading.Lock()

    @contextmanager
    def queued(self) -> Iterator[None]:
        """Wait until the calls that came earlier have ended."""
        turn = object()
        try:
            with self._queueing:
                # Only a call that has to wait needs a future.
                turn = Future() if self._queue else turn
                self._queue.append(turn)
            if isinstance(turn, Future) and not blocks_a_loop():
                result_of(turn)
            yield
        finally:
            with self._queueing:
                was_first = self._queue[0] is turn
                self._queue.remove(turn)
                if was_first and self._queue and isinstance(following := self._queue[0], Future):
                    with suppress(InvalidStateError):
                        following.set_result(None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        # A cancelled call has left the queue, but its SQL may still be running.
        while not self._state.acquire(blocking=not can_pause()):
            sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            self._state.release()

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Within `locked`, let go of the state while other people's code runs."""
        self._state.release()
        try:
            yield
        finally:
            self._state.acquire()

    def busy(self, seconds: float) -> bool:
        """Whether a call is still in flight after waiting that long for it."""
        return _lasts(lambda: bool(self._queue) or self._state.locked(), seconds)

    def settle(self, seconds: float) -> None:
        """Wait that long at most for SQL in flight."""
        _lasts(self._state.locked, seconds)


def _lasts(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = Deadline(seconds)
    while condition():
        if deadline.time_left() <= 0:
            return True
        sleep(_POLL_SECONDS)
    return False
