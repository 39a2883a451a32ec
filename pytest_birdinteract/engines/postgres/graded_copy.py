"""The copy that a submission was graded on, which can be the next state if nothing else has changed it.

A task's test is Python, and can write through any cursor or through a connection of its own, so neither its
text nor its calls prove anything. The proof comes from outside it: the relay has seen every statement on
the connection, and the server has counted the connections.
"""

import re
import time
from collections.abc import Sequence
from contextlib import suppress

import psycopg2

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.postgres import leftovers
from pytest_birdinteract.engines.postgres.connections import SECONDS_TO_ANSWER, AdminPool, GuardedConnection
from pytest_birdinteract.engines.postgres.copies import Copy
from pytest_birdinteract.engines.postgres.plain_queries import Code, Readers
from pytest_birdinteract.engines.postgres.recipe import reads_counters
from pytest_birdinteract.engines.postgres.statement_kinds import names_of_one_query

# A temporary table could stand in for one of the catalog's, and a time limit could end our reading of it.
_IN_THE_WAY = re.compile(r"\b(temp|temporary|pg_temp\w*)\b|_timeout", re.IGNORECASE)
_FROM_THE_DRIVER = ("BEGIN", "COMMIT", "ROLLBACK")
# With other settings, the server would not read a statement as we do.
_AS_WE_READ = {"client_encoding": "UTF8", "standard_conforming_strings": "on"}
# Before this version the counts come late, and may be lost on the way.
_COUNTS_CONNECTIONS = 150000
# A backend adds itself to the second count before it leaves the first.
_CONNECTIONS = """SELECT pg_stat_get_db_numbackends(oid), pg_stat_get_db_sessions(oid)
    FROM pg_database WHERE datname = %s"""


class GradedCopy:
    """A new copy with one connection, on which a submission runs first and then perhaps its `tests`."""

    def __init__(self, copy: Copy, tests: Sequence[str], admin: AdminPool, readers: Readers) -> None:
        self.copy = copy
        self.seconds = 0.0
        self._tests = tests
        self._admin = admin
        self._readers = readers
        self._started = time.monotonic()
        self._submission: list[str] = []
        self._code: Code | None = None
        self._later: Sequence[str] | None = None

    def after_submission(self, submission: list[str], connection: GuardedConnection) -> None:
        """Call it when the submission has run without an error."""
        self.seconds = time.monotonic() - self._started
        if leftovers.may_change_roles(submission) or any(map(_IN_THE_WAY.search, submission)):
            return
        self._submission = submission
        if self._tests and self._can_watch(connection):
            # Now, since a routine that a test calls could drop or replace itself.
            with suppress(psycopg2.Error):
                self._code = self._readers.read_code(connection)
            with suppress(psycopg2.Error), connection.relay.limit(SECONDS_TO_ANSWER):
                connection.raw.rollback()
            if not connection.usable:
                raise DatabaseError("The PostgreSQL server failed or does not answer.")
            connection.relay.record()

    def after_closing(self, history: list[str], connection: GuardedConnection) -> bool:
        """Whether the copy is worth keeping. `history` is all SQL that our own cursors have sent."""
        if not self._tests:
            self._later = [] if history == self._submission else None
        elif self._code and (recorded := connection.relay.recorded_sql()) is not None:
            self._later = [sql for sql in recorded if sql not in _FROM_THE_DRIVER]
        return bool(self._submission) and self._later is not None

    def holds_only(self, sqls: list[str]) -> bool:
        """Whether the copy is as `sqls` alone would have left it."""
        if sqls != self._submission or self._later is None:
            return False
        for names in map(names_of_one_query, self._later):
            if names is None or not self._code or self._code.hazards_on_a_private_copy.touch(names):
                return False
        return not self._tests or self._admin.run(_CONNECTIONS, [self.copy.name]) == [(0, 1)]

    def _can_watch(self, connection: GuardedConnection) -> bool:
        status = connection.raw.info.parameter_status
        return (
            self._admin.facts.version >= _COUNTS_CONNECTIONS
            and connection.relay.readable
            and all(status(name) == value for name, value in _AS_WE_READ.items())
            and not any(map(reads_counters, self._tests))
        )
