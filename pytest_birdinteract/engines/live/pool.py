"""One process's share of a run's connections."""

import threading
from collections.abc import Callable
from contextlib import suppress

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.live.link import Link

_POLL_SECONDS = 0.5


class Pool:
    """At most `size` connections, busy or idle, to all of the run's databases together."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._places = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[Link] = []
        self._taken = 0
        self._closed = False

    def take(self, url: str, time_left: Callable[[], float]) -> Link:
        """A connection in a new read-only transaction."""
        while not self._places.acquire(timeout=_POLL_SECONDS):
            if time_left() <= 0:
                raise DatabaseError("No connection came free in the episode's time. Raise `connections`.")
        with self._lock:
            self._taken += 1
            link = next((each for each in reversed(self._idle) if each.url == url), None)
            if link:
                self._idle.remove(link)
            elif self._taken + len(self._idle) > self._size:
                self._idle.pop(0).close()
        try:
            return self.renewed(link, url)
        except BaseException:
            self._free(None)
            raise

    def renewed(self, link: Link | None, url: str) -> Link:
        """Begin a transaction on `link`, or else on a new one, since a server drops idle connections."""
        if link:
            with suppress(DatabaseError):
                if not link.is_lost:
                    link.call(link.server.begin)
                    return link
            link.close()
        link = Link(url)
        try:
            link.call(link.server.begin)
        except BaseException:
            link.close()
            raise
        return link

    def give_back(self, link: Link) -> None:
        try:
            with suppress(DatabaseError):
                if link.is_idle:
                    link.call(link.server.roll_back)
        finally:
            if not (is_sound := link.is_idle and not self._closed):
                link.close()
            self._free(link if is_sound else None)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    def _free(self, link: Link | None) -> None:
        with self._lock:
            self._taken -= 1
            self._idle += filter(None, [link])
        self._places.release()
