"""A short record of all that a database holds, by which to tell what SQL has changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pytest_birdinteract.engines.interface import Row, SqlSession


class SurveyedRelation(NamedTuple):
    """A table or a view. `query` reads its rows.

    `digest` stands for a table's column names and rows, and for a view's definition.
    """

    kind: str
    query: str
    digest: str


class Definition(NamedTuple):
    """One thing in the catalog, such as an index or a column's type."""

    kind: str
    name: str
    text: str


@dataclass(frozen=True)
class Survey:
    """The relations of a database by name, and its definitions. Temporary objects are left out."""

    relations: Mapping[str, SurveyedRelation]
    definitions: frozenset[Definition]

    def relations_unlike(self, other: "Survey") -> list[str]:
        names = self.relations.keys() | other.relations.keys()
        return sorted(name for name in names if self.relations.get(name) != other.relations.get(name))

    def changes_since(self, earlier: "Survey") -> list[str]:
        """The relations that differ, such as `table orders`, or with none the definitions that do."""
        either = {**earlier.relations, **self.relations}
        return [f"{either[name].kind} {name}" for name in self.relations_unlike(earlier)] or sorted(
            {f"{each.kind} {each.name}" for each in self.definitions ^ earlier.definitions}
        )

    def kinds_unlike(self, other: "Survey") -> list[str]:
        """The kinds of the definitions that differ."""
        return sorted({definition.kind for definition in self.definitions ^ other.definitions})


class Unreadable(Exception):
    """The error for a database that cannot be surveyed, as when that runs past the time limit."""


def read_rows(session: SqlSession, sql: str) -> list[Row]:
    result = session.run([sql], every_row=True)
    if result.error is not None:
        raise Unreadable(result.error)
    return result.rows or []
