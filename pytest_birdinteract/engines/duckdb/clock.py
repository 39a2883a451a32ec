"""Where DuckDB's SQL reads the clock, and the macros that pin it."""

from datetime import date

from pytest_birdinteract.engines.running import pinned_moment
from pytest_birdinteract.sql.tokens import call_arguments, code_tokens, key_at

_KEYWORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
# Each keyword calls one of these.
_TYPES = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(("current_date", "today"), "DATE"),
    "current_localtimestamp": "TIMESTAMP",
    "current_localtime": "TIME",
    "get_current_time": "TIMETZ",
}


def reads_clock(sql: str) -> bool:
    tokens = code_tokens(sql, "duckdb")
    for at, token in enumerate(tokens):
        if token.key in _KEYWORDS and key_at(tokens, at - 1) not in (".", "as"):
            return True
        if token.name in (*_TYPES, "ago", "age") and key_at(tokens, at + 1) == "(":
            arguments, _ = call_arguments(tokens, at + 1) or ([], 0)
            if len(arguments) < 2:
                return True
    return False


def pinning(today: date) -> list[str]:
    """Temporary macros come before built-in functions, even in a view or a column's default."""
    moment = f"TIMESTAMP '{pinned_moment(today)}'"
    bodies = {name: f"() AS {moment}::{kind}" for name, kind in _TYPES.items()}
    bodies["get_current_time"] = f"() AS {moment}::TIMESTAMPTZ::TIMETZ"
    bodies["age"] = f"(a) AS system.main.age({moment}::DATE::TIMESTAMP, a), (a, b) AS system.main.age(a, b)"
    return [f'CREATE OR REPLACE TEMP MACRO "{name}"{body}' for name, body in bodies.items()]
