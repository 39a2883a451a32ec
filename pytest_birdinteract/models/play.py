"""One try at an item, as the gateway sees it: what is left to replay, and whether to go on."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from pytest_birdinteract.models.outcome import Outcome
from pytest_birdinteract.support.threads import in_daemon_thread
from pytest_birdinteract.values.errors import HarnessError

T = TypeVar("T")


class Play:
    """Every wait ends as soon as the play is stopped, by raising the reason."""

    def __init__(self, item_id: str, earlier: dict[str, deque[Outcome]]) -> None:
        self.item_id = item_id
        self._earlier = earlier
        self._sent: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._stopped: HarnessError | None = None

    def advance(self, key: str, request_hash: str) -> tuple[Outcome | None, int]:
        """The outcome to replay, if any, and how often this request was made before."""
        with self._changed:
            self.raise_if_stopped()
            self._sent[request_hash] += 1
            waiting = self._earlier.get(key)
            return waiting.popleft() if waiting else None, self._sent[request_hash] - 1

    def stop(self, reason: HarnessError) -> None:
        with self._changed:
            self._stopped = reason
            self._earlier.clear()
            self._sent.clear()
            self._changed.notify_all()

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise type(self._stopped)(*self._stopped.args)

    def sleep(self, seconds: float) -> None:
        self._wait(lambda: False, seconds)

    def run(self, work: Callable[[], T]) -> T:
        """An HTTP call cannot be interrupted, so it runs on a thread that nobody has to wait for."""
        self.raise_if_stopped()
        result = in_daemon_thread(work, name="birdi-model-call")
        result.add_done_callback(self._wake)
        self._wait(result.done, None)
        return result.result()

    def _wake(self, _result: Future[Any]) -> None:
        with self._changed:
            self._changed.notify_all()

    def _wait(self, done: Callable[[], bool], seconds: float | None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: done() or self._stopped, seconds)
        if not done():
            self.raise_if_stopped()
