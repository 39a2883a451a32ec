"""A real psycopg2 connection that sees all SQL before it is sent, that of a task's tests included.

Only the server knows a bare literal's type, so it is asked to plan the query with nonsense in that place.
"""

import re
from collections.abc import Callable
from datetime import date
from functools import cache, partialmethod
from typing import Any

import psycopg2
from psycopg2 import errorcodes, extensions
from psycopg2.sql import Composable

from pytest_birdinteract.engines.postgres.clock import pin, pinned_literal, unpin
from pytest_birdinteract.sql.tokens import code_tokens, split_at_semicolons, with_replacements

_UNSEEN = "-- SQL that psycopg2 writes itself"
# A test that reads a default or a view's text from the catalog should find what the agent wrote.
_UNPINNED_TEXT = extensions.new_type(
    extensions.UNICODE.values, "UNPINNED", lambda value, _cursor: value and unpin(str(value))
)

# With only these modules and none of these names, Python can reach no cursor or connection but ours.
_PURE_MODULES = frozenset(
    {
        "collections",
        "datetime",
        "decimal",
        "fractions",
        "itertools",
        "json",
        "math",
        "re",
        "statistics",
        "time",
    }
)
_IMPORTED = re.compile(r"\bfrom[ \t]+([\w.]+)[ \t]+import\b|\bimport\b([^\n;#]*)")
_WAY_AROUND = re.compile(r"__\w|\btype\s*\(|\b(?:eval|exec|getattr|globals|open|super|vars|sys|on_sql)\b")

_NONSENSE = "birdi_not_a_time"
_PLANNABLE = ("select", "with", "values", "insert", "update", "delete", "merge")


class WatchedConnection(extensions.connection):
    """A psycopg2 connection that shows its SQL to `on_sql`, and pins the clock in it."""

    on_sql: Callable[[str], None] | None = None
    on_cancel: Callable[[], object]
    cancelled = False
    _today: date | None = None

    def cancel(self) -> None:
        """Cancel the running SQL. libpq's own call would wait for ever on a frozen server."""
        self.cancelled = True
        self.on_cancel()

    def pin_clock(self, today: date) -> None:
        self._today = today
        extensions.register_type(_UNPINNED_TEXT, self)

    def cursor(self, name: Any = None, cursor_factory: Any = None, *args: Any, **kwargs: Any) -> Any:
        factory = cursor_factory or self.cursor_factory
        return super().cursor(name, _watched(factory or extensions.cursor), *args, **kwargs)

    def lobject(self, *args: Any, **kwargs: Any) -> Any:
        self.before_sending(_UNSEEN)
        return super().lobject(*args, **kwargs)

    def before_sending(self, query: Any) -> Any:
        if isinstance(query, Composable):
            query = query.as_string(self)
        if isinstance(query, bytes):
            query = query.decode(extensions.encodings[self.encoding])
        if not isinstance(query, str):
            return query
        if self.on_sql:
            self.on_sql(query)
        return pin_bare_literals(pin(query, self._today), self._today, self) if self._today else query


def may_go_unwatched(code: str) -> bool:
    """Whether a test could make a cursor or a connection of its own. A false alarm costs only time."""
    listed = (each for found in _IMPORTED.findall(code) for each in "".join(found).split(","))
    modules = {each.partition(" as ")[0].strip() for each in listed}
    return not modules <= _PURE_MODULES or bool(_WAY_AROUND.search(code))


class _Watching:
    """A mixin for cursors, which passes their SQL through the `WatchedConnection`."""

    connection: WatchedConnection

    def execute(self, query: Any, vars: Any = None) -> Any:
        return super().execute(self.connection.before_sending(query), vars)  # type: ignore[misc]

    def executemany(self, query: Any, vars_list: Any) -> Any:
        return super().executemany(self.connection.before_sending(query), vars_list)  # type: ignore[misc]

    def _unseen(self, method: str, *args: Any, **kwargs: Any) -> Any:
        self.connection.before_sending(_UNSEEN)
        return getattr(super(), method)(*args, **kwargs)

    callproc = partialmethod(_unseen, "callproc")
    copy_expert = partialmethod(_unseen, "copy_expert")
    copy_from = partialmethod(_unseen, "copy_from")


@cache
def _watched(factory: type) -> type:
    return type(factory.__name__, (_Watching, factory), {})


def pin_bare_literals(sql: str, today: date, connection: extensions.connection) -> str:
    replacements = []
    for statement in split_at_semicolons(code_tokens(sql, "postgresql")):
        start = next((token.start for token in statement if token.key in _PLANNABLE), len(sql))
        for token in statement:
            if token.start > start and (fixed := pinned_literal(token, today)):
                probe = f"{sql[start : token.start]}'{_NONSENSE}'{sql[token.end : statement[-1].end]}"
                if _fails_as_a_time(probe, connection):
                    replacements.append((token.start, token.end, fixed))
    return with_replacements(sql, replacements)


def _fails_as_a_time(query: str, connection: extensions.connection) -> bool:
    in_transaction = connection.info.transaction_status != extensions.TRANSACTION_STATUS_IDLE
    with extensions.cursor(connection) as cursor:
        if in_transaction:
            cursor.execute("SAVEPOINT birdi_probe")
        try:
            cursor.execute(f"EXPLAIN {query}")
        except psycopg2.Error as error:
            if connection.closed:
                raise
            is_time = error.pgcode == errorcodes.INVALID_DATETIME_FORMAT
            return is_time and _NONSENSE in (error.diag.message_primary or "")
        finally:
            if in_transaction and not connection.closed:
                cursor.execute("ROLLBACK TO birdi_probe; RELEASE birdi_probe")
            elif not connection.closed:
                connection.rollback()
    return False
