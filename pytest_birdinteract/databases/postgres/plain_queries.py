"""Queries that need no copy of the database, and the shared read-only connections that run them.

It errs towards no, which costs only a copy. Writing is stopped twice: here, and by a read-only transaction.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from pytest_birdinteract.databases.clock import CLOCK_SCHEMA
from pytest_birdinteract.databases.interface import Row
from pytest_birdinteract.databases.postgres.connections import (
    SECONDS_TO_ANSWER,
    AdminPool,
    GuardedConnection,
    server_faults,
)
from pytest_birdinteract.databases.postgres.copies import Copies, Copy
from pytest_birdinteract.databases.postgres.logins import Logins
from pytest_birdinteract.databases.postgres.statement_kinds import (
    HARMLESS_VOLATILE,
    Sees,
    harmless_names,
    seen_through,
)
from pytest_birdinteract.databases.sql_tokens import code_tokens, quote_name
from pytest_birdinteract.values.errors import DatabaseError

# The C functions behind uuid-ossp's and pgcrypto's random values.
_RANDOM_IN_EXTENSIONS = "'uuid_generate_v4', 'pg_random_uuid', 'pg_random_bytes'"
# 16384 is the first id of an object that is not built in. A user's routine may lie about its volatility.
_CATALOG = f"""
    SET LOCAL search_path = pg_catalog;
    WITH routines AS (
        SELECT oid, proname FROM pg_proc
        WHERE oid >= 16384
            AND (probin IS NULL OR provolatile = 'v' AND prosrc NOT IN ({_RANDOM_IN_EXTENSIONS}))
            AND pronamespace IS DISTINCT FROM to_regnamespace('{CLOCK_SCHEMA}'))
    SELECT 'hazard', proname, NULL FROM routines
    UNION ALL SELECT 'view', relname, pg_get_viewdef(oid) FROM pg_class WHERE oid >= 16384 AND relkind = 'v'
    UNION ALL SELECT 'hazard', relname, NULL FROM pg_class
        WHERE oid >= 16384 AND (relkind = 'f' OR relrowsecurity)
    UNION ALL SELECT 'check', NULL, pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid >= 16384
    UNION ALL SELECT 'unnamed', NULL, NULL FROM pg_operator
        WHERE oid >= 16384 AND oprcode::oid NOT IN (SELECT oid FROM pg_proc WHERE probin IS NOT NULL)
    UNION ALL SELECT 'unnamed', NULL, NULL FROM pg_cast WHERE castfunc IN (SELECT oid FROM routines)"""
VOLATILE_BUILT_INS = "SELECT DISTINCT proname FROM pg_proc WHERE oid < 16384 AND provolatile = 'v'"


@dataclass(frozen=True)
class Hazards:
    """The names in one database that lead to code with effects. Operators and casts need no name."""

    names: frozenset[str]
    unnamed: bool

    def touch(self, names: set[str]) -> bool:
        return self.unnamed or not self.names.isdisjoint(names)


def find_hazards(query: Callable[[str], list[Row]], volatile_built_ins: Iterable[str]) -> Hazards:
    entries = query(_CATALOG)
    hazards = {*volatile_built_ins, *(name.lower() for kind, name, _ in entries if kind == "hazard")}
    # A domain's check has no name here, since a function's argument can bring it into play.
    uses = [(name, harmless_names(code_tokens(text, "postgresql"))) for _, name, text in entries if text]
    unnamed = any(kind == "unnamed" for kind, _, _ in entries)
    while tainted := [use for use in uses if use[1] is None or _leads_to(use[1], hazards)]:
        unnamed |= any(name is None for name, _ in tainted)
        hazards.update(name.lower() for name, _ in tainted if name)
        uses = [use for use in uses if use not in tainted]
    return Hazards(frozenset(hazards), unnamed)


def _leads_to(names: set[str], hazards: set[str]) -> bool:
    return seen_through(names) > Sees.DATA or not hazards.isdisjoint(names)


class Readers:
    """The read-only connections that run plain queries, and the hazards of each database."""

    def __init__(self, admin: AdminPool, logins: Logins, copies: Copies) -> None:
        self._admin = admin
        self._logins = logins
        self._copies = copies
        self._lock = threading.Lock()
        self._role: str | None = None
        self._hazards: dict[str, Hazards] = {}

    @contextmanager
    def borrow(self, source: str | Copy, *, unused: bool = False) -> Iterator[GuardedConnection]:
        """To a shared copy, by its name, or to an episode's own.

        An `unused` connection runs nobody else's SQL, before or after.
        """
        name = source if isinstance(source, str) else source.name
        connection = (None if unused else self._admin.idle.take(name)) or self._connect(source)
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        if connection.usable and not unused:
            self._admin.idle.put(name, connection)
        else:
            connection.close()
            if unused and isinstance(source, Copy):
                connection.relay.wait_for_exit()

    def hazards(self, connection: GuardedConnection) -> Hazards:
        name = connection.raw.info.dbname
        if name not in self._hazards:
            with server_faults():
                self._hazards[name] = find_hazards(connection.query, self._volatile_built_ins)
                with connection.relay.limit(SECONDS_TO_ANSWER):
                    connection.raw.rollback()
        return self._hazards[name]

    def leave(self, copy: Copy) -> None:
        """Before the copy is changed, copied or dropped: any connection to it would be in the way."""
        while connection := self._admin.idle.take(copy.name):
            connection.close()
            connection.relay.wait_for_exit()
        self._hazards.pop(copy.name, None)

    def close(self) -> None:
        if self._role:
            self._admin.run(f"DROP ROLE IF EXISTS {quote_name(self._role)}")

    @cached_property
    def _volatile_built_ins(self) -> list[str]:
        names = (name.lower() for (name,) in self._admin.run(VOLATILE_BUILT_INS))
        return [name for name in names if not HARMLESS_VOLATILE.fullmatch(name)]

    def _connect(self, source: str | Copy) -> GuardedConnection:
        if isinstance(source, Copy):
            connection = self._copies.connect(source)
        else:
            role = self._shared_role()
            try:
                connection = self._logins.connect(role, source)
            except DatabaseError as error:
                if role not in str(error):
                    raise
                # A crash of the server can take a new role with it.
                connection = self._logins.connect(self._shared_role(renew=True), source)
        connection.raw.readonly = True
        return connection

    def _shared_role(self, *, renew: bool = False) -> str:
        """One serves all threads, since a plain query can neither see nor signal another connection."""
        with self._lock:
            if renew or not self._role:
                role = self._copies.new_name()
                self._admin.run(self._logins.creation_sql(role))
                self._role = role
            return self._role
