"""What untrusted SQL may do on SQLite."""

import sqlite3

_FORBIDDEN_FUNCTIONS = frozenset({"load_extension", "fts3_tokenizer"})
# These pragmas take an argument, but only read.
_INSPECTING_PRAGMAS = frozenset(
    """foreign_key_check foreign_key_list index_info index_list index_xinfo integrity_check quick_check
    table_info table_list table_xinfo""".split()  # noqa: SIM905
)
# These reach no further than the copy and its connection, and lift no limit.
_SETTABLE_PRAGMAS = frozenset(
    """analysis_limit application_id auto_vacuum automatic_index busy_timeout case_sensitive_like
    defer_foreign_keys encoding foreign_keys ignore_check_constraints incremental_vacuum
    legacy_alter_table optimize query_only recursive_triggers reverse_unordered_selects secure_delete
    synchronous user_version wal_checkpoint""".split()  # noqa: SIM905
)
# These only affect speed, so they are accepted and not carried out.
_IGNORED_PRAGMAS = frozenset(
    {"cache_size", "cache_spill", "journal_mode", "locking_mode", "mmap_size", "page_size", "temp_store"}
)
_READING_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_WRITING_ACTIONS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_TABLES_THAT_DIFFER = ("bytecode", "sqlite_dbpage", "sqlite_stmt")
# Without a value, these give the same on the original as on a copy.
_PRAGMAS_OF_THE_DATA = frozenset(
    """application_id auto_vacuum collation_list compile_options data_version encoding foreign_keys
    freelist_count function_list page_count page_size pragma_list user_version""".split()  # noqa: SIM905
)
# Without a value, these give the same on every copy, whatever it holds.
PRAGMAS_OF_THE_CONNECTION = frozenset(
    """analysis_limit automatic_index busy_timeout cache_size cell_size_check database_list defer_foreign_keys
    ignore_check_constraints journal_mode legacy_alter_table locking_mode module_list query_only
    read_uncommitted recursive_triggers reverse_unordered_selects schema_version secure_delete synchronous
    temp_store trusted_schema writable_schema""".split()  # noqa: SIM905
)


def stay_in_the_copy(action: int, first: str | None, second: str | None, *_where: str | None) -> int:
    """An authorizer that keeps SQL from other files. Refusing ATTACH refuses VACUUM INTO too."""
    if action == sqlite3.SQLITE_PRAGMA and second is not None:
        name = (first or "").lower()
        if name in _IGNORED_PRAGMAS:
            return sqlite3.SQLITE_IGNORE
        return _answer(name in _INSPECTING_PRAGMAS or name in _SETTABLE_PRAGMAS)
    if action == sqlite3.SQLITE_FUNCTION:
        return _answer(second not in _FORBIDDEN_FUNCTIONS)
    return _answer(action != sqlite3.SQLITE_ATTACH)


class OnlyReading:
    """An authorizer that allows only what reads the same as on a copy, and remembers whether it refused.

    A statement that is being `explained` does not run, so it may be a write. `plain` says that it used no
    pragma and set up no virtual table, either of which can leave something on the connection.
    """

    def __init__(self, *, explained: bool) -> None:
        self.refused = False
        self.plain = not explained
        self._actions = _READING_ACTIONS + (_WRITING_ACTIONS if explained else ())

    def __call__(self, action: int, first: str | None, second: str | None, *_where: str | None) -> int:
        name = (first or "").lower()
        self.plain &= action in _READING_ACTIONS or action == sqlite3.SQLITE_FUNCTION
        if action == sqlite3.SQLITE_FUNCTION:
            allowed = second not in _FORBIDDEN_FUNCTIONS
        elif action == sqlite3.SQLITE_PRAGMA:
            allowed = name in _INSPECTING_PRAGMAS or (second is None and name in _PRAGMAS_OF_THE_DATA)
        elif action == sqlite3.SQLITE_UPDATE and name == "sqlite_master":
            # SQLite asks this when it first meets a virtual table, such as json_each, and writes nothing.
            return sqlite3.SQLITE_IGNORE
        else:
            allowed = action in self._actions and name not in _TABLES_THAT_DIFFER
        self.refused |= not allowed
        return _answer(allowed)


def _answer(allowed: bool) -> int:
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
