"""Pins the 'today' of `WHERE due < 'today'` and leaves that of `WHERE label = 'today'`.

Only the server knows a bare literal's type, so it is asked to plan the query with nonsense in that place.
"""

from datetime import date

import psycopg2
from psycopg2 import errorcodes, extensions

from pytest_birdinteract.databases.clock import pinned_literal
from pytest_birdinteract.databases.sql_tokens import code_tokens, split_at_semicolons

_NONSENSE = "birdi_not_a_time"
_PLANNABLE = ("select", "with", "values", "insert", "update", "delete", "merge")


def pin_bare_literals(sql: str, today: date, connection: extensions.connection) -> str:
    pieces, position = [], 0
    for statement in split_at_semicolons(code_tokens(sql, "postgresql")):
        start = next((token.start for token in statement if token.key in _PLANNABLE), len(sql))
        for token in statement:
            if token.start > start and (fixed := pinned_literal(token, today)):
                probe = f"{sql[start : token.start]}'{_NONSENSE}'{sql[token.end : statement[-1].end]}"
                if _fails_as_a_time(probe, connection):
                    pieces += [sql[position : token.start], fixed]
                    position = token.end
    return "".join([*pieces, sql[position:]])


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
