"""Queries that need no copy of the database, and the shared read-only connections that run them.

In doubt a query gets a private copy. Should one that writes get through, the read-only transaction stops it.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.engines.postgres.clock import CLOCK_SCHEMA
from pytest_birdinteract.engines.postgres.connections import (
    SECONDS_TO_ANSWER,
    AdminPool,
    GuardedConnection,
    server_faults,
)
from pytest_birdinteract.engines.postgres.copies import Copies, Copy
from pytest_birdinteract.engines.postgres.logins import Logins
from pytest_birdinteract.engines.postgres.statement_kinds import (
    HARMLESS_VOLATILE,
    Sees,
    harmless_names,
    names_of_computing_body,
    seen_through,
)
from pytest_birdinteract.sql.tokens import code_tokens, quote_name

# The C functions behind uuid-ossp's and pgcrypto's random values.
_RANDOM_IN_EXTENSIONS = "'uuid_generate_v4', 'pg_random_uuid', 'pg_random_bytes'"
# 16384 is the first id of an object that is not built in. Declared volatility is trusted only for C code.
_CATALOG = f"""
    SET LOCAL search_path = pg_catalog; SET LOCAL jit = off;
    WITH routines AS (
        SELECT * FROM pg_proc
        WHERE oid >= 16384
            AND (probin IS NULL OR provolatile = 'v' AND prosrc NOT IN ({_RANDOM_IN_EXTENSIONS}))
            AND pronamespace IS DISTINCT FROM to_regnamespace('{CLOCK_SCHEMA}'))
    SELECT 'routine', proname, CASE WHEN prokind = 'f' AND pronargdefaults = 0 AND prosqlbody IS NULL
        AND prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('sql', 'plpgsql'))
        AND proconfig IS NULL THEN prosrc END FROM routines
    UNION ALL SELECT 'immutable', NULL, quote_ident(proname) FROM routines
        WHERE provolatile = 'i' AND oid IN (SELECT refobjid FROM pg_depend WHERE refobjid >= 16384
            AND refclassid = 'pg_proc'::regclass AND classid <> 'pg_rewrite'::regclass)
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
    """The names in one database through which a query can reach code with effects.

    `unnamed` is true if an operator, a cast or a domain's check has such code: any query may then reach it.
    """

    names: frozenset[str]
    unnamed: bool

    def touch(self, names: set[str]) -> bool:
        return self.unnamed or not self.names.isdisjoint(names)


class Code:
    """One database's views, routines and checks, as its catalog lists them."""

    def __init__(self, query: Callable[[str], list[Row]], volatile_built_ins: Sequence[str]) -> None:
        self._entries = query(_CATALOG)
        self._volatile_built_ins = volatile_built_ins

    @cached_property
    def hazards_on_a_shared_copy(self) -> Hazards:
        """Every routine that is not built in counts, since other episodes use the copy too."""
        return self._find([entry for entry in self._entries if entry[0] != "immutable"], lambda _: None)

    @cached_property
    def hazards_on_a_private_copy(self) -> Hazards:
        """For asking whether SQL left the copy unchanged. A function that only computes does not count.

        Planning any query may call an immutable function, through an index or a constraint.
        """
        return self._find(self._entries, names_of_computing_body)

    def _find(self, entries: list[Row], read_body: Callable[[str], set[str] | None]) -> Hazards:
        hazards = {*self._volatile_built_ins}
        uses: list[tuple[str | None, set[str] | None]] = []
        # Operators, casts and domains' checks have no name here: a function's argument can bring in a check.
        for kind, name, text in entries:
            names = None if text is None else (read_body if kind == "routine" else _names_in)(text)
            uses.append((name, names))
        unnamed = False
        while tainted := [use for use in uses if use[1] is None or _leads_to(use[1], hazards)]:
            unnamed |= any(name is None for name, _ in tainted)
            hazards.update(name.lower() for name, _ in tainted if name)
            uses = [use for use in uses if use[1] is not None and use not in tainted]
        return Hazards(frozenset(hazards), unnamed)


def _names_in(definition: str) -> set[str] | None:
    return harmless_names(code_tokens(definition, "postgresql"))


def _leads_to(names: set[str], hazards: set[str]) -> bool:
    return seen_through(names) > Sees.DATA or not hazards.isdisjoint(names)


class Readers:
    """The read-only connections that run plain queries, and the code of each database."""

    def __init__(self, admin: AdminPool, logins: Logins, copies: Copies) -> None:
        self._admin = admin
        self._logins = logins
        self._copies = copies
        self._lock = threading.Lock()
        self._role: str | None = None
        self._code: dict[str, Code] = {}

    @contextmanager
    def borrow(self, source: str | Copy, *, unused: bool = False) -> Iterator[GuardedConnection]:
        """A read-only connection to a shared copy, given by its name, or to an episode's own copy.

        With `unused`, the connection is new, and is closed afterwards.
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

    def code(self, connection: GuardedConnection) -> Code:
        name = connection.raw.info.dbname
        if name not in self._code:
            with server_faults():
                self._code[name] = self.read_code(connection)
                with connection.relay.limit(SECONDS_TO_ANSWER):
                    connection.raw.rollback()
        return self._code[name]

    def code_of(self, source: str | Copy) -> Code:
        if found := self._code.get(source if isinstance(source, str) else source.name):
            return found
        with self.borrow(source) as connection:
            return self.code(connection)

    def read_code(self, connection: GuardedConnection) -> Code:
        """It raises `psycopg2.Error`, and leaves a transaction to be rolled back."""
        return Code(connection.query, self._volatile_built_ins)

    def leave(self, copy: Copy) -> None:
        """Closes the idle connections to a copy. Call it before the copy is changed, copied or dropped."""
        while connection := self._admin.idle.take(copy.name):
            connection.close()
            connection.relay.wait_for_exit()
        self._code.pop(copy.name, None)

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
        """One role serves all threads, since a plain query can neither see nor signal another connection."""
        with self._lock:
            if renew or not self._role:
                role = self._copies.new_name()
                self._admin.run(self._logins.creation_sql(role))
                self._role = role
            return self._role
