"""MySQL and MariaDB."""

import math
import re
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from itertools import islice

from sqlalchemy import URL

from pytest_birdinteract.engines.live.guard import ACTS, CHANGES_SETTINGS, SHOWS_OTHER_SQL, outline_name
from pytest_birdinteract.engines.live.servers.base import (
    MOST_ROWS,
    Blame,
    Heading,
    ServerConnection,
    Stream,
    fetched,
)
from pytest_birdinteract.engines.live.tables import Table, tables_from

_TIMED_OUT = (1969, 3024)
# Shutdown, a killed query, locks, a changed table, a lack of memory, disk or quota, and the client's own.
_FAULTS = (1021, 1037, 1041, 1053, 1205, 1213, 1226, 1317, 1412, 1927, *range(2000, 2100), 4031)
_WRITING_RIGHT = re.compile(
    r"\b(?:ALL PRIVILEGES|SUPER|FILE|INSERT|UPDATE|DELETE|DROP|ALTER|INDEX|TRIGGER|EVENT"
    r"|CREATE(?! TEMPORARY| VIEW| ROUTINE))\b(?! ROUTINE)"
)
_OWN_SCHEMAS = "('information_schema', 'mysql', 'performance_schema', 'sys')"
_ACTING_FUNCTIONS = """SELECT routine_name FROM information_schema.routines WHERE routine_type = 'FUNCTION'
    AND (sql_data_access = 'MODIFIES SQL DATA'
        OR sql_data_access = 'CONTAINS SQL' AND is_deterministic = 'NO')"""
_TABLES = """SELECT table_schema, table_name, table_schema = DATABASE(), table_type LIKE '%VIEW',
    IF(table_type LIKE '%VIEW', '', table_comment) FROM information_schema.tables WHERE {chosen}"""
_COLUMNS = """SELECT table_schema, table_name, column_name,
        CONCAT(column_type, IF(is_nullable = 'NO', ' NOT NULL', '')), column_comment
    FROM information_schema.columns WHERE {chosen} ORDER BY ordinal_position"""
_KEYS = """SELECT table_schema, table_name, constraint_name, column_name,
        IF(referenced_table_schema = DATABASE(), NULL, referenced_table_schema),
        referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE {chosen} AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY constraint_name <> 'PRIMARY', constraint_name, ordinal_position"""


class MysqlConnection(ServerConnection):
    """A connection whose every transaction is read-only."""

    rules = (
        (r"(?:load_file|get_lock|release_lock|release_all_locks|setval|\w+_(?:pos|gtid)_wait) \(", ACTS),
        # Those of well-known plug-ins, which a reader cannot list.
        (r"(?:sys_(?:exec|eval|get|set)|(?:spider|keyring|audit_log|version_tokens)_\w+) \(", ACTS),
        (r"(?:service_\w+_locks|group_replication_\w+|http_(?:get|post|put)) \(", ACTS),
        (r"(?:json|jfile|bfile|jbin)_(?:file|make) \(", ACTS),
        (r": =|last_insert_id \( [^)]\S*", CHANGES_SETTINGS),
        (r"processlist|performance_schema|sys \.|innodb_trx|query_cache_info", SHOWS_OTHER_SQL),
        (r"mysql \. (?:general|slow)_log", SHOWS_OTHER_SQL),
        (r"information_schema \. (?:profiling|optimizer_trace)", SHOWS_OTHER_SQL),
        (r"(?=\S*[\x80-\u024f\u1e00-\u1fff])\S+ \(", "the server ignores accents in a function's name"),
    )
    begin_sql = ("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",)
    ends_queries_itself = True
    checks_login = True

    def __init__(self, url: URL) -> None:
        super().__init__(url)
        dialect = self._engine.dialect
        self._is_mariadb = bool(getattr(dialect, "is_mariadb", False))
        self._limits = ""
        module = {"pymysql": "pymysql", "mysqldb": "MySQLdb"}.get(dialect.driver)
        self._unbuffered = [import_module(f"{module}.cursors").SSCursor] if module else []
        self.execute(
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            # The guard must see a string end where the server does.
            "SET SESSION sql_mode = TRIM(BOTH ',' FROM "
            "REPLACE(CONCAT(',', @@sql_mode, ','), ',NO_BACKSLASH_ESCAPES,', ','))",
        )

    def with_driver(self, url: URL) -> URL:
        driver = url.drivername.partition("+")[2] or ("mysqldb" if find_spec("MySQLdb") else "pymysql")
        return url.set(drivername=f"mysql+{driver}").update_query_dict({"charset": "utf8mb4"})

    def begin(self) -> None:
        """NOW() stands still until the next transaction, unless `secure_timestamp` forbids it."""
        super().begin()
        with suppress(self._engine.dialect.loaded_dbapi.OperationalError):
            self.execute("SET timestamp = DEFAULT", "SET timestamp = @@timestamp")

    def stream(self, sql: str, seconds: float, most_rows: int | None) -> Stream:
        limit = math.ceil(seconds * 1000)
        timing = (
            f"max_statement_time = {limit / 1000}" if self._is_mariadb else f"max_execution_time = {limit}"
        )
        limits = (
            f"SET SESSION {timing}, lock_wait_timeout = {max(int(seconds / 2), 1)}, "
            f"sql_select_limit = {most_rows or 2**63}"
        )
        if limits != self._limits:
            self.execute(limits)
            self._limits = limits
        cursor = self.driver.cursor(*self._unbuffered)
        cursor.execute(sql)
        rows = fetched(cursor)
        try:
            yield Heading(tuple(column[0] for column in cursor.description or ()))
            for row in rows:  # noqa: UP028 - `yield from` would close `rows` too soon
                yield row
        except GeneratorExit:
            # The protocol has no way to stop a result but to read it to its end, or to hang up.
            self.is_spoiled = True
            self.is_spoiled = next(islice(rows, MOST_ROWS, None), None) is not None
        finally:
            # PyMySQL would read the rest when it collects the cursor.
            if result := getattr(cursor, "_result", None):
                result.unbuffered_active = False
        if not self.is_spoiled:
            cursor.close()

    def blame(self, error: Exception) -> Blame:
        code = getattr(error, "errno", None) or next(iter(error.args), None)
        return "time" if code in _TIMED_OUT else "server" if code in _FAULTS else super().blame(error)

    def message(self, error: Exception) -> str:
        return str(error.args[1]) if len(error.args) > 1 else str(error)

    def version(self) -> str:
        return str(self.query("SELECT VERSION()")[0][0])

    def powers(self) -> list[str]:
        # The rest of a line can hold the password's hash.
        grants = (re.match(r"GRANT (.+?) ON (.+?) TO ", line) for (line,) in self.query("SHOW GRANTS"))
        return [
            f"has {right} on {grant[2]}"
            for grant in filter(None, grants)
            if self._holds_tables(grant[2])
            for right in _WRITING_RIGHT.findall(re.sub(r"\(.*?\)", "", grant[1]))[:1]
        ]

    def _holds_tables(self, place: str) -> bool:
        """A new MariaDB lets everybody write in `test`, which is empty."""
        if not (schema := re.fullmatch(r"[`\"]([\w%\\]+)[`\"]\.\*", place)):
            return True
        pattern = schema[1].replace("\\", "\\\\")
        return bool(
            self.query(f"SELECT 1 FROM information_schema.tables WHERE table_schema LIKE '{pattern}'")
        )

    def acting_functions(self) -> list[str]:
        return [outline_name(name) for (name,) in self.query(_ACTING_FUNCTIONS)]

    def has_snapshots(self) -> bool:
        others = f"table_schema NOT IN {_OWN_SCHEMAS} AND engine <> 'InnoDB'"
        # A view may read a table that the login cannot see.
        return not self.query(
            f"SELECT 1 FROM information_schema.tables WHERE {others} "
            f"OR table_schema NOT IN {_OWN_SCHEMAS} AND table_type = 'VIEW' LIMIT 1"
        )

    def tables(self, every_schema: bool) -> list[Table]:
        only_near = self._engine.url.database and not every_schema
        chosen = "table_schema = DATABASE()" if only_near else f"table_schema NOT IN {_OWN_SCHEMAS}"
        about = {row[:2]: row for row in self.query(_TABLES.format(chosen=chosen))}
        columns = self.query(_COLUMNS.format(chosen=chosen))
        keys: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        for schema, table, name, column, *target, its_column in self.query(_KEYS.format(chosen=chosen)):
            spelled = ".".join(map(self.quote, filter(None, target)))
            keys.setdefault((schema, table, name, spelled), []).append((column, its_column))
        return tables_from(
            (about[row[:2]] + row[2:] for row in columns if row[:2] in about),
            ((*key[:2], self._key_clause(key[3], pairs)) for key, pairs in keys.items()),
        )

    def _key_clause(self, target: str, pairs: list[tuple[str, str]]) -> str:
        own, theirs = (", ".join(map(self.quote, filter(None, names))) for names in zip(*pairs, strict=True))
        return f"FOREIGN KEY ({own}) REFERENCES {target} ({theirs})" if target else f"PRIMARY KEY ({own})"
