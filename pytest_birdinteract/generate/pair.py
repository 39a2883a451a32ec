"""A plain task's request and gold, open on its database."""

from collections.abc import Set
from dataclasses import dataclass, field
from numbers import Number

from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.generate.english import words_of
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.parts import Column, Parts

_SAMPLE_ROWS = 20
_KEY_WORDS = frozenset({"id", "code", "key", "zip", "phone", "ssn"})


@dataclass
class Known:
    """What the pairs on one state of a database share. `vocabulary` has the words of all its requests."""

    vocabulary: Set[str] = frozenset()
    samples: dict[str, SqlResult] = field(default_factory=dict)
    parts: dict[str, Parts | None] = field(default_factory=dict)


class Pair:
    """A request and its gold."""

    def __init__(self, phase: Phase, runner: SqlRunner, known: Known | None = None) -> None:
        self.phase, self.runner, self._known = phase, runner, known or Known()
        self.vocabulary = self._known.vocabulary
        self.request, self.database = phase.request, runner.database

    def run(self, sql: str) -> SqlResult:
        return self.runner.alone("gold", [sql], every_row=True)

    def rows(self, sql: str) -> list[Row]:
        return self.run(sql).rows or []

    def parts_of(self, sql: str) -> Parts | None:
        if sql not in (known := self._known.parts):
            known[sql] = Parts.read(sql, self.database.dialect, lambda table: self._sample(table).columns)
        return known[sql]

    def _sample(self, table: str) -> SqlResult:
        if table not in (known := self._known.samples):
            known[table] = self.run(f"SELECT * FROM {table} LIMIT {_SAMPLE_ROWS}")
        return known[table]

    def is_quantity(self, column: Column) -> bool:
        """Whether it holds numbers, and they are no keys."""
        if _KEY_WORDS.intersection(words_of(column.name)) or column.name.lower().endswith("id"):
            return False
        sample = self._sample(column.table_sql)
        values = [row[sample.columns.index(column.name)] for row in sample.rows or ()]
        present = [value for value in values if value is not None]
        return bool(present) and all(is_number(value) for value in present)


def is_number(value: object) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)
