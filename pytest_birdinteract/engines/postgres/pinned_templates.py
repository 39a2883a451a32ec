"""Templates whose clock is pinned: with the stand-in functions, and with the dump's own code rewritten."""

import hashlib
import threading
from collections.abc import Callable
from datetime import date
from functools import partial

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.postgres.access import PostgresAccess
from pytest_birdinteract.engines.postgres.clock import CLOCK_SCHEMA, pin
from pytest_birdinteract.engines.postgres.connections import AdminPool
from pytest_birdinteract.engines.postgres.copies import Copies
from pytest_birdinteract.engines.running import pinned_moment
from pytest_birdinteract.sql.tokens import quote_name

_NOW = f"{CLOCK_SCHEMA}.now()"
# It still advances within a transaction, so that a loop which waits on it ends.
_RUNNING = f"({_NOW} + (pg_catalog.clock_timestamp() - pg_catalog.now()))"
# Name, parameter, result type and value. The pinned time has no fraction, so a precision changes nothing.
_STAND_INS = [
    ("transaction_timestamp", "", "timestamptz", _NOW),
    ("statement_timestamp", "", "timestamptz", _NOW),
    ("clock_timestamp", "", "timestamptz", _RUNNING),
    ("timeofday", "", "text", f"to_char({_RUNNING}, 'Dy Mon DD HH24:MI:SS.US YYYY TZ')"),
    ("current_date", "", "date", _NOW),
    *(
        (name, precision, result, _NOW)
        for precision in ("", "int")
        for name, result in [
            ("current_time", "timetz"),
            ("current_timestamp", "timestamptz"),
            ("localtime", "time"),
            ("localtimestamp", "timestamp"),
        ]
    ),
    *(("age", kind, "interval", f"age({_NOW}::date::{kind}, $1)") for kind in ("timestamp", "timestamptz")),
    ("age", "xid", "int", "age($1)"),
]
# Each row is a statement in two parts, of which the second is to be pinned.
_DEFINITIONS = f"""
    WITH own AS (SELECT objid FROM pg_depend WHERE deptype = 'e')
    SELECT '', pg_get_functiondef(p.oid) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND prokind IN ('f', 'p') AND lanname IN ('sql', 'plpgsql')
        AND p.oid NOT IN (TABLE own) AND pronamespace <> '{CLOCK_SCHEMA}'::regnamespace
    UNION ALL
    SELECT format('CREATE OR REPLACE VIEW %s %s AS ', oid::regclass,
        'WITH (' || array_to_string(reloptions, ', ') || ')'), pg_get_viewdef(oid)
    FROM pg_class WHERE oid >= 16384 AND relkind = 'v' AND oid NOT IN (TABLE own)
    UNION ALL
    SELECT format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT ', adrelid::regclass, attname),
        pg_get_expr(adbin, adrelid)
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attgenerated = ''
    UNION ALL
    SELECT format('ALTER DOMAIN %s SET DEFAULT ', oid::regtype), pg_get_expr(typdefaultbin, 0)
    FROM pg_type WHERE oid >= 16384 AND typtype = 'd' AND typdefaultbin IS NOT NULL"""


class PinnedTemplates:
    """The run's templates with a fixed clock, each built at its first use.

    Workers need not agree on who builds one: each renames its draft, and the first to do so wins.
    """

    def __init__(self, admin: AdminPool, copies: Copies, postgres: PostgresAccess, today: date) -> None:
        self._admin = admin
        self._copies = copies
        self._postgres = postgres
        self._today = today
        self._lock = threading.Lock()
        self._ready: dict[str, str] = {}

    def names(self, original: str, time_zone: str) -> tuple[str, str]:
        """The pinned template and its shared copy."""
        stem = (
            self._postgres.prefix
            + "x"
            + hashlib.sha256(f"{original} {self._today}".encode()).hexdigest()[:11]
        )
        template, shared = f"{stem}0", f"{stem}1"
        epoch = self._admin.epoch()
        with self._lock:
            if self._ready.get(original) != epoch:
                self._ensure(template, original, partial(self._pin, time_zone))
                self._ensure(shared, template, self._share)
                self._ready[original] = epoch
        return template, shared

    def _ensure(self, name: str, source: str, finish: Callable[[str], None]) -> None:
        if self._exists(name):
            return
        draft = self._copies.new_name()
        self._copies.create_database(draft, source)
        try:
            self._admin.run(f"REVOKE ALL ON DATABASE {quote_name(draft)} FROM PUBLIC")
            finish(draft)
            self._admin.run(f"ALTER DATABASE {quote_name(draft)} RENAME TO {quote_name(name)}")
        except DatabaseError:
            self._copies.discard(draft)
            if not self._exists(name):
                raise

    def _exists(self, name: str) -> bool:
        return bool(self._admin.run("SELECT FROM pg_database WHERE datname = %s", [name]))

    def _share(self, database: str) -> None:
        owner = quote_name(self._postgres.owner_role)
        self._admin.run(f"GRANT CONNECT ON DATABASE {quote_name(database)} TO {owner}")

    def _instant(self, time_zone: str) -> str:
        """The pinned moment on the database's own clock."""
        query = "SELECT (%s::timestamp AT TIME ZONE %s)::text"
        return str(self._admin.run(query, [pinned_moment(self._today), time_zone])[0][0])

    def _pin(self, time_zone: str, database: str) -> None:
        now = ("now", "", "timestamptz", f"'{self._instant(time_zone)}'")
        functions = "".join(_create_function(*entry) for entry in (now, *_STAND_INS))
        with self._admin.inside(database) as connection:
            self._admin.run_on(
                connection,
                f"""SET check_function_bodies = off; CREATE SCHEMA {CLOCK_SCHEMA}; {functions}
                GRANT USAGE ON SCHEMA {CLOCK_SCHEMA} TO PUBLIC;
                GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {CLOCK_SCHEMA} TO PUBLIC""",
            )
            for start, code in self._admin.run_on(connection, _DEFINITIONS):
                if (pinned := pin(code, self._today)) != code:
                    self._admin.run_on(connection, start + pinned)


def _create_function(name: str, parameter: str, result: str, value: str) -> str:
    volatility = "VOLATILE" if _RUNNING in value else "STABLE"
    return f"""CREATE FUNCTION {CLOCK_SCHEMA}."{name}"({parameter}) RETURNS {result}
        LANGUAGE sql {volatility} PARALLEL SAFE RETURN ({value})::{result};"""
