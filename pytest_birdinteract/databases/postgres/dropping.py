"""Drops used copies in the background, several at the same moment.

Each DROP DATABASE forces a checkpoint, which writes every other fresh copy to disk, and a copy that has
reached the disk takes several times as long to remove. Copies that go together are never written.
"""

import threading
from contextlib import suppress

from pytest_birdinteract.databases.postgres.admin import Admin
from pytest_birdinteract.databases.sql_tokens import quote_name
from pytest_birdinteract.values.errors import DatabaseError

_TOGETHER = 8
_SECONDS_TO_GATHER = 1.0
_SECONDS_TO_CONNECT = 0.25
_SECONDS_FOR_A_BATCH = 1.0


class Dropper:
    """Whatever cannot be dropped, the host finds by its prefix when the run ends."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._changed = threading.Condition()
        self._waiting: list[str] = []
        self._working = False
        self._closing = False
        self._between_batches = threading.Event()
        self._between_batches.set()

    def drop(self, name: str, start: threading.Barrier | None = None) -> None:
        with suppress(DatabaseError), self._admin.link() as link:
            # On a full server some get no connection until the others are done.
            with suppress(threading.BrokenBarrierError):
                if start:
                    start.wait(_SECONDS_TO_CONNECT)
            self._admin.run_on(link, f"DROP DATABASE IF EXISTS {quote_name(name)} WITH (FORCE)")
            self._admin.run_on(link, f"DROP ROLE IF EXISTS {quote_name(name)}")

    def drop_soon(self, name: str) -> None:
        """Waits while the server is a whole batch behind, so that copies cannot fill its disk."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._waiting) < _TOGETHER)
            self._waiting.append(name)
            self._changed.notify_all()
            if not self._working:
                self._working = True
                threading.Thread(target=self._work, name="birdi-drop", daemon=True).start()

    def let_batch_pass(self) -> None:
        """Before a copy is made, so that the batch's checkpoints do not write it."""
        self._between_batches.wait(_SECONDS_FOR_A_BATCH)

    def finish(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._working)

    def _work(self) -> None:
        while names := self._next_batch():
            self._between_batches.clear()
            start = threading.Barrier(len(names))
            threads = [threading.Thread(target=self.drop, args=(name, start)) for name in names]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            self._between_batches.set()

    def _next_batch(self) -> list[str]:
        with self._changed:
            self._changed.wait_for(
                lambda: self._closing or len(self._waiting) >= _TOGETHER, _SECONDS_TO_GATHER
            )
            names, self._waiting = self._waiting, []
            self._working = bool(names)
            self._changed.notify_all()
            return names
