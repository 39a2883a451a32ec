"""A real psycopg2 connection that sees all SQL before it is sent, that of a task's tests included.

Only the server knows a bare literal's type, so it is asked to plan the query with nonsense in that place.
"""

import re
from collections.abc import Callable, Iterable
from datetime import date
from functools import cache, partial, partialmethod
from typing import Any, cast

import psycopg2
from psycopg2 import errorcodes, extensions
from psycopg2.sql import Composable

from pytest_birdinteract.engines.postgres.clock import pin, pinned_literal, unpin
from pytest_birdinteract.engines.postgres.real_name import RealName, may_meet_the_name
from pytest_birdinteract.engines.postgres.replication_role import through_setter
from pytest_birdinteract.sql.tokens import (
    quote_name,
    statements_in,
    with_replacements,
)

_UNSEEN = "-- SQL that psycopg2 writes itself"
_TEXT_AS_WRITTEN = extensions.new_type(
    extensions.UNICODE.values,
    "AS_WRITTEN",
    lambda value, cursor: value and cast(WatchedConnection, cursor.connection).as_written(str(value)),
)
_IS_SCHEMA = """SELECT pg_catalog.to_regnamespace(%s) IS NOT NULL AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_class WHERE relnamespace = pg_catalog.to_regnamespace(%s) AND relname = %s)"""

_NONSENSE = "birdi_not_a_time"
_PLANNABLE = ("select", "with", "values", "insert", "update", "delete", "merge")


class WatchedConnection(extensions.connection):
    """A psycopg2 connection that shows its SQL to `on_sql`, pins the clock, and uses the real name."""

    on_sql: Callable[[str], None] | None = None
    on_cancel: Callable[[], object]
    cancelled = False
    # Whether its SQL sets the replication role through a function.
    uses_setter = False
    _today: date | None = None
    _real_name: RealName | None = None
    _generated_names: re.Pattern[str]

    def cancel(self) -> None:
        """Cancel the running SQL. libpq's own call would wait for ever on a frozen server."""
        self.cancelled = True
        self.on_cancel()

    def pin_clock(self, today: date) -> None:
        self._today = today
        extensions.register_type(_TEXT_AS_WRITTEN, self)

    def use_real_name(self, name: str, generated_names: re.Pattern[str], history: Iterable[str]) -> None:
        """`history` is the SQL that made this state, which may have stored a generated name."""
        self._real_name = RealName(name, self.info.dbname, partial(_is_schema, self, name))
        self._generated_names = generated_names
        self._expect_names(history)

    def as_written(self, text: str) -> str:
        """Text from the server, without the clock's stand-ins and with the database's real name."""
        if real := self._real_name:
            text = self._generated_names.sub(lambda _: real.name, text)
        return unpin(text) if self._today else text

    def _expect_names(self, sqls: Iterable[str]) -> None:
        """Looking at every text value takes time, so it starts only with SQL that may meet the name."""
        if any(map(may_meet_the_name, sqls)):
            extensions.register_type(_TEXT_AS_WRITTEN, self)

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
        if self.uses_setter:
            query = through_setter(query)
        if self._real_name:
            self._expect_names([query])
            query = self._real_name.translate(query)
        return pin_bare_literals(pin(query, self._today), self._today, self) if self._today else query


class _Watching:
    """A mixin for cursors, which passes their SQL through the `WatchedConnection`."""

    connection: WatchedConnection

    def execute(self, query: Any, vars: Any = None) -> Any:
        if vars and may_meet_the_name(str(query)):
            # The name may be one of the values.
            query, vars = self.mogrify(query, vars), None  # type: ignore[attr-defined]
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


def _is_schema(connection: extensions.connection, database: str, name: str) -> bool:
    status = connection.info.transaction_status
    if status == extensions.TRANSACTION_STATUS_INERROR:
        return False
    with extensions.cursor(connection) as cursor:
        cursor.execute(_IS_SCHEMA, (quote_name(name), quote_name(database), name))
        found = cursor.fetchall() == [(True,)]
    if status == extensions.TRANSACTION_STATUS_IDLE:
        connection.rollback()
    return found


def pin_bare_literals(sql: str, today: date, connection: extensions.connection) -> str:
    replacements = []
    for statement in statements_in(sql, "postgresql"):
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
