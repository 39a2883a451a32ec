"""Servers that need only a few settings. Of these, the project's tests run SQLite alone."""

from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from pytest_birdinteract.engines.live.guard import ACTS, SHOWS_OTHER_SQL
from pytest_birdinteract.engines.live.servers.base import ServerConnection


class SqliteConnection(ServerConnection):
    """A connection to a file that another program may be writing to."""

    rules = ((r"(?:load_extension|fts3_tokenizer) \(|pragma_optimize", ACTS),)
    begin_sql = ("BEGIN",)
    first_read = "SELECT 1 FROM sqlite_master LIMIT 1"
    columns_query = "SELECT name, type FROM pragma_table_info({table})"
    checks_login = True

    def with_driver(self, url: URL) -> URL:
        options = {"mode": "ro", "uri": "true", "check_same_thread": "false"}
        return URL.create("sqlite", database=Path(url.database or "").absolute().as_uri(), query=options)

    def has_snapshots(self) -> bool:
        return True


class TrinoConnection(ServerConnection):
    """A connection to Trino."""

    rules = ((r"table \(", ACTS), (r"runtime \. queries", SHOWS_OTHER_SQL))
    limit_sql = "SET SESSION query_max_run_time = '{seconds}s'"


class SnowflakeConnection(ServerConnection):
    """A connection to Snowflake."""

    rules = (
        (r"system\$\w+|@|identifier \(|to_query \(|getnextval \(", ACTS),
        (r"query_history\w*|result_scan|last_query_id", SHOWS_OTHER_SQL),
    )
    limit_sql = "ALTER SESSION SET STATEMENT_TIMEOUT_IN_SECONDS = {seconds}"


class BigqueryConnection(ServerConnection):
    """A connection to BigQuery."""

    rules = ((r"external_query \(", ACTS), (r"\S*information_schema(?: \. |_)jobs\w*", SHOWS_OTHER_SQL))
    ends_queries_itself = True

    def send(self, cursor: Any, sql: str, seconds: float) -> None:
        configure = import_module("google.cloud.bigquery").QueryJobConfig
        cursor.execute(sql, job_config=configure(job_timeout_ms=int(seconds * 1000) + 1))


class RedshiftConnection(ServerConnection):
    """A connection to Redshift."""

    rules = (
        (r"(?:set_config|pg_(?:cancel|terminate)_backend) \(", ACTS),
        (
            r"(?:st[lv]|sv[lv]|svcs|sys)_\w*(?:quer|statement|recents|inflight|qlog)\w*|pg_stat_activity",
            SHOWS_OTHER_SQL,
        ),
    )
    begin_sql = ("SET TRANSACTION READ ONLY",)
    limit_sql = "SET statement_timeout TO {seconds}000"

    def recover(self) -> None:
        self.roll_back()
        self.begin()


class DatabricksConnection(ServerConnection):
    """A connection to Databricks."""

    rules = (
        (r"(?:read_\w+|http_request|remote_query|reflect|java_method|secret|identifier) \(", ACTS),
        (r"query \. history", SHOWS_OTHER_SQL),
    )
    limit_sql = "SET STATEMENT_TIMEOUT = {seconds}"


class SqlServerConnection(ServerConnection):
    """A connection to SQL Server."""

    rules = (
        (r"open(?:rowset|query|datasource) \(|updlock|xlock|tablockx?|holdlock|exec|execute", ACTS),
        (r"dm_exec_\w+|query_store_\w+", SHOWS_OTHER_SQL),
    )
    first_rows = "SELECT TOP {count} {columns} FROM {table}"


class OracleConnection(ServerConnection):
    """A connection to Oracle."""

    rules = (
        (r"(?:utl|dbms)_(?!lob |random )\w+|httpuritype|bfilename", ACTS),
        (r"g?v_?\$\w+", SHOWS_OTHER_SQL),
    )
    begin_sql = ("SET TRANSACTION READ ONLY",)
    columns_query = "SELECT column_name, data_type FROM all_tab_columns WHERE table_name = upper({table})"
    first_rows = "SELECT {columns} FROM {table} FETCH FIRST {count} ROWS ONLY"
    ping = "SELECT 1 FROM dual"


CONNECTIONS: dict[str, type[ServerConnection]] = {
    "athena": ServerConnection,
    "bigquery": BigqueryConnection,
    "databricks": DatabricksConnection,
    "oracle": OracleConnection,
    "redshift": RedshiftConnection,
    "snowflake": SnowflakeConnection,
    "sqlite": SqliteConnection,
    "trino": TrinoConnection,
    "tsql": SqlServerConnection,
}
