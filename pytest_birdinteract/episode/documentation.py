"""A database's documentation as one task's agent may see it."""

from collections.abc import Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.interface import Relation, TaskDatabase


def documented_by_itself(database: Database, pristine: TaskDatabase) -> Database:
    """The database with generated schema text. A column's comment is its meaning, if the set gives none."""
    relations = pristine.relations()
    names = _full_names(relations)
    described = {_column_of(names, *key.split("|")[-2:]) for key in database.column_meanings if "|" in key}
    comments = {
        f"{database.name}|{each.name if each.on_search_path else each.full_name}|{column}": comment
        for each in relations
        for column, comment in each.comments.items()
        if _column_of(names, each.full_name, column) not in described
    }
    return replace(
        database,
        full_names=names,
        schema=pristine.schema_text(sample_rows=database.sample_rows),
        column_meanings={**database.column_meanings, **comments},
    )


def _full_names(relations: Sequence[Relation]) -> dict[str, str]:
    """`schema.table` for each bare name: the table on the search path, or else the only one so named."""
    by_name: dict[str, list[Relation]] = {}
    for relation in sorted(relations, key=lambda each: not each.on_search_path):
        by_name.setdefault(relation.name.casefold(), []).append(relation)
    return {
        name: first.full_name.casefold()
        for name, (first, *others) in by_name.items()
        if first.on_search_path or not others
    }


def _column_of(full_names: Mapping[str, str], table: str, column: str) -> tuple[str, str]:
    """A key that is the same however the column is written."""
    name = table.replace('"', "").casefold()
    return full_names.get(name, name), column.casefold()


class Documentation:
    """The schema text, the column meanings, and the knowledge base without its hidden entries."""

    def __init__(self, database: Database, hidden_knowledge: Set[int]) -> None:
        self.schema = database.schema or ""
        # Tools of one's own get this object, so it must not keep `database` with its hidden entries.
        self._full_names = database.full_names
        self._meanings = database.column_meanings
        # Where two entries share a name, the last one counts, as in the official harness.
        self._knowledge = {e.knowledge: e for e in database.knowledge if e.id not in hidden_knowledge}

    def column_meanings(self) -> dict[str, Any]:
        # A meaning may be a dict, which every episode on this database shares.
        return deepcopy(dict(self._meanings))

    def column_meaning(self, table: str, column: str) -> Any:
        """Raises `KeyError`."""
        # The key's first part is ignored, because it is not always the database's name.
        wanted = [table.casefold(), column.casefold()]
        for key, meaning in self._meanings.items():
            if key.casefold().split("|")[-2:] == wanted:
                return deepcopy(meaning)
        if self._full_names:
            asked = _column_of(self._full_names, table, column)
            for key, meaning in self._meanings.items():
                if "|" in key and _column_of(self._full_names, *key.split("|")[-2:]) == asked:
                    return deepcopy(meaning)
        raise KeyError(column)

    def knowledge_names(self) -> list[str]:
        return list(self._knowledge)

    def knowledge_entry(self, name: str) -> dict[str, Any]:
        """Raises `KeyError`."""
        return asdict(self._knowledge[name])

    def knowledge_entries(self) -> list[dict[str, Any]]:
        return [asdict(entry) for entry in self._knowledge.values()]
