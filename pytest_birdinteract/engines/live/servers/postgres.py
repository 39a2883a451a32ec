"""PostgreSQL, always through psycopg, which can stream a result without giving up a parallel plan."""

import math
from contextlib import closing
from itertools import chain, islice

import psycopg
from sqlalchemy import URL

from pytest_birdinteract.engines.live.guard import ACTS, SHOWS_OTHER_SQL, outline_name
from pytest_birdinteract.engines.live.servers.base import BATCH, Blame, Heading, ServerConnection, Stream
from pytest_birdinteract.engines.live.tables import Table, tables_from
from pytest_birdinteract.engines.postgres.statement_kinds import HARMLESS_VOLATILE

_CHAR_N = 1042
# A lost connection, a conflict, a server that is out of something or was told to stop, a lock, a broken disk.
_FAULTS = ("08", "40", "530", "531", "532", "533", "57", "55P03", "58", "72", "XX001", "XX002")
_USER_TABLES = """pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_|^information_schema$'"""
_POWERS = f"""WITH mine AS (SELECT * FROM pg_catalog.pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
    (SELECT 'is a superuser' FROM mine WHERE rolsuper LIMIT 1)
    UNION ALL SELECT 'has the role ' || rolname FROM mine
        WHERE rolname ~ '^pg_(read_server_files|write_server_files|execute_server_program)$'
    UNION ALL (SELECT CASE WHEN c.relowner IN (SELECT oid FROM mine) THEN 'owns ' ELSE 'may write to ' END
            || c.oid::regclass
        FROM {_USER_TABLES} AND EXISTS (SELECT FROM mine WHERE mine.oid = c.relowner
            OR has_schema_privilege(mine.oid, n.oid, 'USAGE')
            AND (has_table_privilege(mine.oid, c.oid, 'DELETE, TRUNCATE')
                OR has_any_column_privilege(mine.oid, c.oid, 'INSERT, UPDATE')))
        ORDER BY 1)"""
_VOLATILE = """SELECT proname, pronargs > 0 AND pronargs - pronargdefaults <= 1 FROM pg_catalog.pg_proc
    WHERE provolatile = 'v' AND prokind <> 'p' AND prorettype <> 'trigger'::regtype"""
_COLUMNS = f"""SELECT t.*, a.attname,
        format_type(a.atttypid, a.atttypmod) || CASE WHEN a.attnotnull THEN ' NOT NULL' ELSE '' END,
        col_description(a.attrelid, a.attnum)
    FROM (SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind IN ('v', 'm'),
            obj_description(c.oid, 'pg_class')
        FROM {_USER_TABLES} AND NOT c.relispartition AND has_schema_privilege(n.oid, 'USAGE')) t
    JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid
    WHERE a.attnum > 0 AND NOT a.attisdropped AND has_column_privilege(t.oid, a.attnum, 'SELECT')
    ORDER BY t.oid, a.attnum"""
_KEYS = f"""SELECT t.nspname, t.relname, pg_get_constraintdef(k.oid)
    FROM (SELECT c.oid, n.nspname, c.relname FROM {_USER_TABLES}) t
    JOIN pg_catalog.pg_constraint k ON k.conrelid = t.oid
    WHERE k.contype IN ('p', 'f') AND k.conparentid = 0 ORDER BY k.contype DESC, k.conname"""


class PostgresConnection(ServerConnection):
    """A connection whose transaction outlives a failed query, by a savepoint."""

    rules = (
        (r"pg_stat_(?:get_)?(?:backend_)?activity|pg_stat_(?:statements|monitor)\w*", SHOWS_OTHER_SQL),
        (r"(?:pg_store_plans|pg_qualstats|pg_cursors|pg_prepared_statement)\w*", SHOWS_OTHER_SQL),
        # These are not declared volatile.
        (r"(?:txid_current|pg_current_xact_id|crosstab\d?|connectby|xpath_table|\w+_to_xml\w*) \(", ACTS),
        (r"\. crosstab\d", ACTS),
    )
    begin_sql = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
        "SET LOCAL standard_conforming_strings = on; SAVEPOINT clean",
    )
    ends_queries_itself = True
    checks_login = True

    def __init__(self, url: URL) -> None:
        super().__init__(url)
        self.driver.autocommit = True
        self.driver.prepare_threshold = None

    def with_driver(self, url: URL) -> URL:
        return url.set(drivername="postgresql+psycopg").update_query_dict({"client_encoding": "utf8"})

    def recover(self) -> None:
        self.execute("ROLLBACK TO clean")

    def stream(self, sql: str, seconds: float, most_rows: int | None) -> Stream:
        # Waiting for another session's lock is not the SQL's fault, so it ends first and in its own way.
        limit = min(math.ceil(seconds * 1000), 2**31 - 1)
        self.execute(f"SET LOCAL statement_timeout = {limit}; SET LOCAL lock_timeout = {limit // 2 + 1}")
        size = BATCH if psycopg.capabilities.has_stream_chunked() else 1
        with self.driver.cursor() as cursor, closing(cursor.stream(sql, size=size)) as rows:
            first = list(islice(rows, 1))
            shape = cursor.pgresult if first else self.driver.pgconn.describe_prepared(b"")
            columns = range(shape.nfields)
            padded = tuple(column for column in columns if shape.ftype(column) == _CHAR_N)
            yield Heading(tuple(shape.fname(column).decode() for column in columns), padded)
            yield from chain(first, rows)

    def blame(self, error: Exception) -> Blame:
        if not (state := getattr(error, "sqlstate", None)):
            return "server" if isinstance(error, psycopg.OperationalError) else "sql"
        return "server" if state.startswith(_FAULTS) else "sql"

    def time_zone(self) -> str | None:
        return str(self.query("SELECT current_setting('TimeZone')")[0][0])

    def powers(self) -> list[str]:
        return [power for (power,) in self.query(_POWERS)]

    def acting_functions(self) -> list[str]:
        rows = self.query(_VOLATILE)
        found = [(outline_name(name), one) for name, one in rows if not HARMLESS_VOLATILE.fullmatch(name)]
        return [name for name, _ in found] + [f". {name}" for name, takes_one in found if takes_one]

    def has_snapshots(self) -> bool:
        return not self.query("SELECT 1 FROM pg_catalog.pg_foreign_table LIMIT 1")

    def tables(self, every_schema: bool) -> list[Table]:
        return tables_from((row[1:] for row in self.query(_COLUMNS)), self.query(_KEYS))
