"""What a tool of one's own is given."""

import weakref
from typing import Any

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.waiting import on_loop
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.episode.documentation import Documentation
from pytest_birdinteract.episode.shared import SharedEpisode


class OwnToolContext:
    """The documentation that the agent may see, and SQL that only reads. Using it costs nothing.

    It holds no gold and no hidden knowledge. `documentation` has `schema`, `column_meanings()`,
    `column_meaning(table, column)`, `knowledge_names()`, `knowledge_entries()` and `knowledge_entry(name)`.
    An unknown name raises `KeyError`.
    """

    def __init__(self, episode: SharedEpisode) -> None:
        self.documentation: Documentation = episode.documentation
        self.database: str = episode.task.database
        self.dialect: DialectName = episode.database.dialect
        self.request: str = episode.progress.current.request
        # Weak, so that nothing leads from here to the gold.
        self._episode = weakref.ref(episode)

    def execute_sql(self, sql: str) -> str:
        """A query's first rows or its error, as text for a model."""
        result, episode = self._run(sql), self._playing()
        return episode.task_database.without_generated_names(episode.wording.query_result(result))

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """A query's rows, up to 10,000. Raises `ValueError` with the database's message if it fails."""
        result = self._run(sql)
        if result.error is not None:
            raise ValueError(result.error.strip())
        return result.rows or []

    async def aexecute_sql(self, sql: str) -> str:
        """`execute_sql`, without blocking the event loop."""
        return await on_loop(self.execute_sql, sql)

    async def aquery(self, sql: str) -> list[tuple[Any, ...]]:
        """`query`, without blocking the event loop."""
        return await on_loop(self.query, sql)

    def _run(self, sql: str) -> SqlResult:
        if not isinstance(sql, str):
            raise TypeError("SQL must be text.")
        return self._playing().read_for_own_tool(sql)

    def _playing(self) -> SharedEpisode:
        episode = self._episode()
        if episode is None or episode.done:
            raise UsageError("The episode is over.")
        return episode
