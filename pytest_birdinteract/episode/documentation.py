"""A database's documentation as one task's agent may see it. The methods are named for the tools."""

import json
from collections.abc import Set
from dataclasses import asdict
from typing import Any

from pytest_birdinteract.values.task import Database


class Documentation:
    def __init__(self, database: Database, hidden_knowledge: Set[int]) -> None:
        self._database = database
        # Where two entries share a name, the last one counts, as in the official harness.
        self._knowledge = {e.knowledge: e for e in database.knowledge if e.id not in hidden_knowledge}

    def get_schema(self) -> str:
        return self._database.schema or ""

    def get_all_column_meanings(self) -> str:
        return _json(dict(self._database.column_meanings))

    def get_column_meaning(self, table_name: str, column_name: str) -> str:
        # The key's first part is ignored, because it is not always the database's name.
        wanted = [table_name.casefold(), column_name.casefold()]
        for key, meaning in self._database.column_meanings.items():
            if key.casefold().split("|")[-2:] == wanted:
                return meaning if isinstance(meaning, str) else _json(meaning)
        return "That column's meaning was not found."

    def get_all_external_knowledge_names(self) -> str:
        return _json(list(self._knowledge))

    def get_knowledge_definition(self, knowledge_name: str) -> str:
        entry = self._knowledge.get(knowledge_name)
        return _json(asdict(entry)) if entry else "That knowledge entry was not found."

    def get_all_knowledge_definitions(self) -> str:
        return _json([asdict(entry) for entry in self._knowledge.values()])


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
