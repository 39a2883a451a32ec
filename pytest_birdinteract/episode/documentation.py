"""A database's documentation as one task's agent may see it."""

from collections.abc import Set
from dataclasses import asdict
from typing import Any

from pytest_birdinteract.values.task import Database


class Documentation:
    """The schema text, the column meanings, and the knowledge base without its hidden entries."""

    def __init__(self, database: Database, hidden_knowledge: Set[int]) -> None:
        self.schema = database.schema or ""
        self._meanings = database.column_meanings
        # Where two entries share a name, the last one counts, as in the official harness.
        self._knowledge = {e.knowledge: e for e in database.knowledge if e.id not in hidden_knowledge}

    def column_meanings(self) -> dict[str, Any]:
        return dict(self._meanings)

    def column_meaning(self, table: str, column: str) -> Any:
        """Raises `KeyError`."""
        # The key's first part is ignored, because it is not always the database's name.
        wanted = [table.casefold(), column.casefold()]
        for key, meaning in self._meanings.items():
            if key.casefold().split("|")[-2:] == wanted:
                return meaning
        raise KeyError(column)

    def knowledge_names(self) -> list[str]:
        return list(self._knowledge)

    def knowledge_entry(self, name: str) -> dict[str, Any]:
        """Raises `KeyError`."""
        return asdict(self._knowledge[name])

    def knowledge_entries(self) -> list[dict[str, Any]]:
        return [asdict(entry) for entry in self._knowledge.values()]
