"""Copies that one recheck after another uses, since plain queries leave them as they were."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.postgres.connections import AdminPool, GuardedConnection, server_faults
from pytest_birdinteract.engines.postgres.copies import Copies, Copy

_MOST_KEPT = 4
# Each use leaves some dead rows in the catalog.
_MOST_USES = 500


class _Unused(NamedTuple):
    template: str
    copy: Copy
    uses: int


class TrialCopies:
    """The last few such copies."""

    def __init__(self, admin: AdminPool, copies: Copies) -> None:
        self._admin = admin
        self._copies = copies
        self._lock = threading.Lock()
        self._unused: list[_Unused] = []

    @contextmanager
    def borrow(self, template: str) -> Iterator[GuardedConnection]:
        """A connection to a copy that nobody else is using. Its transaction is rolled back afterwards."""
        (_, copy, uses), connection = self._take(template)
        try:
            yield connection
            with server_faults():
                connection.query("ROLLBACK")
        except BaseException:
            connection.close()
            self._copies.discard(copy.name)
            raise
        self._admin.idle.put(copy.name, connection)
        with self._lock:
            self._unused.append(_Unused(template, copy, uses + 1))
            is_worn = uses >= _MOST_USES
            surplus = [self._unused.pop(-is_worn)] if is_worn or len(self._unused) > _MOST_KEPT else []
        self._discard(surplus)

    def close(self) -> None:
        with self._lock:
            unused, self._unused = self._unused, []
        self._discard(unused)

    def _take(self, template: str) -> tuple[_Unused, GuardedConnection]:
        with self._lock:
            if kept := next((each for each in reversed(self._unused) if each.template == template), None):
                self._unused.remove(kept)
        if kept:
            # It is of no use if the server has restarted.
            with suppress(DatabaseError):
                return kept, self._admin.idle.take(kept.copy.name) or self._copies.connect(kept.copy)
            self._discard([kept])
        copy = self._copies.make(template)
        return _Unused(template, copy, 0), self._copies.connect(copy)

    def _discard(self, unused: list[_Unused]) -> None:
        for _, copy, _ in unused:
            if connection := self._admin.idle.take(copy.name):
                connection.close()
            self._copies.discard(copy.name)
