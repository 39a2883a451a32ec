"""What untrusted SQL may do on SQLite."""

import sqlite3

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
