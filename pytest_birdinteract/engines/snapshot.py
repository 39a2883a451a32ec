"""A database that `birdi init` makes a set from, its snapshot, and the choice of tables to leave out."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol, TypeVar

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.running import LARGEST_KEPT_RESULT, TOO_LARGE, row_size

K = TypeVar("K")

_COUNT_OF = "the number of rows in "


@dataclass(frozen=True)
class Snapshot:
    """A database's copy, once it is written.

    `filled_table` is a table with rows, as SQL spells it. `notes` say how the copy differs from its source.
    `keys` describe the database in YAML, as `{"file": "shop.sqlite"}` does.

    `checks` are queries that must give the same on the source and on the copy, by what they measure: see
    `row_counts`. `incomplete` names the tables and views that lack rows because a table was left out.

    `read` reads the copy as `Source.read` reads the source. Without it, the copy is hosted to be compared.
    """

    filled_table: str
    notes: Sequence[str]
    keys: Mapping[str, object]
    checks: Mapping[str, str] = field(default_factory=dict)
    incomplete: Collection[str] = ()
    read: Callable[[Sequence[str], float], SqlResult] | None = None

    @property
    def counts(self) -> dict[str, str]:
        """The checks that count rows, by table."""
        counting = (what for what in self.checks if what.startswith(_COUNT_OF))
        return {what.removeprefix(_COUNT_OF): self.checks[what] for what in counting}


class Source(Protocol):
    """A database to make a set from. Its copy is called `file_name`, which is None if it gets no copy."""

    @property
    def dialect(self) -> DialectName: ...

    @property
    def name(self) -> str: ...

    @property
    def file_name(self) -> str | None: ...

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        """Write the copy, without the tables that match the patterns.

        The process may be killed at any time, so nothing that the copy must not hold is written near it.
        """

    def read(self, queries: Sequence[str], seconds: float) -> SqlResult:
        """Run queries, read-only, on the state that `snapshot` copied, and give all rows of the last.

        It is called only if there is a copy.
        """

    def close(self) -> None: ...


def row_counts(tables: Mapping[str, str]) -> dict[str, str]:
    """A check for each table. `tables` has SQL's spelling of each name."""
    return {_COUNT_OF + name: f"SELECT count(*) FROM {sql}" for name, sql in tables.items()}


def result_of(rows: Iterable[Row]) -> SqlResult:
    """The rows of a source's cursor, within the limit for any result."""
    kept, size = [], 0
    for row in rows:
        kept.append(row)
        if (size := size + row_size(row)) > LARGEST_KEPT_RESULT:
            return TOO_LARGE
    return SqlResult(kept)


class NoSuchTable(UsageError):
    """The error for a `pattern` that matches no table. `known` are the names that there are."""

    pattern = ""
    known: Sequence[str] = ()


def matching_tables(patterns: Sequence[str], tables: Mapping[K, Sequence[str]]) -> set[K]:
    """`tables` has the names of each. A pattern must match some, or a typo would copy the table."""
    chosen: set[K] = set()
    for pattern in patterns:
        wanted = pattern.strip().replace('"', "").lower()
        found = {
            key
            for key, names in tables.items()
            if any(name.lower() == wanted or fnmatchcase(name.lower(), wanted) for name in names)
        }
        if not found:
            known = sorted({names[0] for names in tables.values()})
            hint = suggestion(wanted, known) or f" The tables are {some_of(known, 30)}."
            error = NoSuchTable(f"--exclude-table {pattern}: the database has no such table.{hint}")
            error.pattern, error.known = pattern, known
            raise error
        chosen |= found
    return chosen


def nothing_to_copy(name: str, notes: Sequence[str]) -> UsageError:
    advice = "Name a database that holds data, in tables that can be read and are not left out."
    return UsageError("\n".join([f"The copy of {name} would have no rows.", *notes, advice]))
