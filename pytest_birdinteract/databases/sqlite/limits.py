"""What untrusted SQL may do on SQLite, and how much memory it may take."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from pytest_birdinteract.databases.running import MEGABYTE

_FORBIDDEN_FUNCTIONS = frozenset({"load_extension", "fts3_tokenizer"})
# They take an argument, but only look.
_INSPECTING_PRAGMAS = frozenset(
    """foreign_key_check foreign_key_list index_info index_list index_xinfo integrity_check quick_check
    table_info table_list table_xinfo""".split()  # noqa: SIM905
)
# They reach no further than the copy and its connection, and lift no limit.
_SETTABLE_PRAGMAS = frozenset(
    """analysis_limit application_id auto_vacuum automatic_index busy_timeout case_sensitive_like
    defer_foreign_keys encoding foreign_keys ignore_check_constraints incremental_vacuum
    legacy_alter_table optimize query_only recursive_triggers reverse_unordered_selects secure_delete
    synchronous user_version wal_checkpoint""".split()  # noqa: SIM905
)
# They only tune, so they are accepted and not carried out.
_IGNORED_PRAGMAS = frozenset(
    {"cache_size", "cache_spill", "journal_mode", "locking_mode", "mmap_size", "page_size", "temp_store"}
)
_READING_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_UNREPEATABLE_FUNCTIONS = frozenset({"random", "randomblob"})

_LARGEST_HEAP = 160 * MEGABYTE


def stay_in_the_copy(action: int, first: str | None, second: str | None, *_where: str | None) -> int:
    """VACUUM INTO attaches its target, so it is refused along with ATTACH."""
    if action == sqlite3.SQLITE_PRAGMA and second is not None:
        name = (first or "").lower()
        if name in _IGNORED_PRAGMAS:
            return sqlite3.SQLITE_IGNORE
        return _answer(name in _INSPECTING_PRAGMAS or name in _SETTABLE_PRAGMAS)
    if action == sqlite3.SQLITE_FUNCTION:
        return _answer(second not in _FORBIDDEN_FUNCTIONS)
    return _answer(action != sqlite3.SQLITE_ATTACH)


class OnlyReading:
    """An authorizer that allows only a repeatable query, and remembers whether it had to refuse."""

    def __init__(self) -> None:
        self.refused = False

    def __call__(self, action: int, _first: str | None, second: str | None, *_where: str | None) -> int:
        if action == sqlite3.SQLITE_FUNCTION:
            allowed = second not in _FORBIDDEN_FUNCTIONS and second not in _UNREPEATABLE_FUNCTIONS
        else:
            allowed = action in _READING_ACTIONS
        self.refused |= not allowed
        return _answer(allowed)


def _answer(allowed: bool) -> int:
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def limit_heap() -> None:
    """The limit on a value's length is not enough: a row has many, and JSON aggregates check it last."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA hard_heap_limit = {_LARGEST_HEAP}")


class _Turns:
    """A lock that lets SQL run side by side, or alone after it ran out of memory beside other SQL."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = 0
        self._started = 0
        self._waiting_to_run_alone = 0

    @contextmanager
    def together(self) -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether any other SQL has run meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting_to_run_alone)
            joined_others = self._running > 0
            self._running += 1
            self._started += 1
            place = self._started
        try:
            yield lambda: joined_others or self._started != place
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._waiting_to_run_alone += 1
            try:
                self._changed.wait_for(lambda: not self._running)
                yield
            finally:
                self._waiting_to_run_alone -= 1
                self._changed.notify_all()


TURNS = _Turns()
