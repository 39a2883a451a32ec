"""ClickHouse, through its native protocol. It has no transactions."""

import math
import re
from contextlib import suppress
from typing import Any

from sqlalchemy import URL

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.engines.live.guard import ACTS, CHANGES_SETTINGS, SHOWS_OTHER_SQL, outline_name
from pytest_birdinteract.engines.live.servers.base import Blame, Heading, ServerConnection, Stream
from pytest_birdinteract.engines.live.tables import Table, tables_from

_TIMED_OUT = (159, 160)
# Quotas, too many queries, the network, and a killed query.
_FAULTS = (201, 202, 203, 209, 210, 236, 279, 394)
_HARMLESS_TABLE_FUNCTIONS = re.compile(
    r"numbers(_mt)?|zeros(_mt)?|values|view|null|format|generate_?series|generaterandom|dictionary"
)
_WRITING_RIGHT = re.compile(r"\b(?:ALL|INSERT|ALTER|DROP|TRUNCATE|OPTIMIZE|SYSTEM|CREATE(?! TEMPORARY))\b")
_COLUMNS = """SELECT database, table, database = currentDatabase(), 0, '', name, type, comment
    FROM system.columns WHERE {chosen}"""


class ClickhouseConnection(ServerConnection):
    """A connection whose queries run with `readonly` set."""

    rules = (
        (r"(?:file|url|remote\w*|cluster\w*|merge|catboost\w+|modelevaluate|hascolumnintable) \(", ACTS),
        (r"settings \S+ =", CHANGES_SETTINGS),
        (r"system \. (?!(?:tables|columns|databases|functions|numbers|one) )\S+", SHOWS_OTHER_SQL),
        (r"\S*[\u2018-\u201d]\S*", "the server may take it for a quote"),
    )
    columns_query = "SELECT name, type FROM system.columns WHERE table = {table}"
    checks_login = True

    def __init__(self, url: URL) -> None:
        super().__init__(url)
        self._client = self.driver.transport
        self._readonly = int(
            self._client.execute("SELECT value FROM system.settings WHERE name = 'readonly'")[0][0]
        )

    def with_driver(self, url: URL) -> URL:
        if url.drivername != "clickhouse+native":
            raise UsageError(
                "A ClickHouse URL must start with clickhouse+native://, and name the native port. "
                "A query over HTTP cannot always be ended."
            )
        return url

    def stream(self, sql: str, seconds: float, most_rows: int | None) -> Stream:
        # A login with `readonly = 1` can change no setting. `cancel` ends its query.
        settings: dict[str, Any] = (
            {} if self._readonly == 1 else {"max_execution_time": math.ceil(seconds) + 1}
        )
        if not self._readonly:
            settings["readonly"] = 1
        rows = self._client.execute_iter(sql, with_column_types=True, settings=settings)
        try:
            yield Heading(tuple(name for name, _ in next(rows)))
            yield from rows
        except GeneratorExit:
            # Hanging up alone would leave the query running until it next has rows to send.
            self.cancel()
            self._client.disconnect()

    def cancel(self) -> None:
        self._client.connection.send_cancel()

    def blame(self, error: Exception) -> Blame:
        code = getattr(error, "code", None)
        return "time" if code in _TIMED_OUT else "server" if code in _FAULTS else super().blame(error)

    def message(self, error: Exception) -> str:
        return str(error).partition("Stack trace:")[0]

    def close(self) -> None:
        self._client.disconnect()
        super().close()

    def version(self) -> str:
        return str(self.query("SELECT version()")[0][0])

    def powers(self) -> list[str]:
        if self._readonly:
            return []
        # Releases before 20 have no grants. A line with no ON gives a role, whose grants we cannot see.
        with suppress(Exception):
            grants = [line.partition(" TO ")[0] for (line,) in self.query("SHOW GRANTS")]
            return [f"has {each}" for each in grants if _WRITING_RIGHT.search(each) or " ON " not in each]
        return ["does not have the setting `readonly`"]

    def acting_functions(self) -> list[str]:
        names = (outline_name(name) for (name,) in self.query("SELECT name FROM system.table_functions"))
        return [name for name in names if not _HARMLESS_TABLE_FUNCTIONS.fullmatch(name)]

    def tables(self, every_schema: bool) -> list[Table]:
        every = "lower(database) NOT IN ('system', 'information_schema')"
        return tables_from(
            self.query(_COLUMNS.format(chosen=every if every_schema else "database = currentDatabase()"))
        )
