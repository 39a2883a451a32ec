"""A database that `birdi init` makes a set from, its snapshot, and the choice of tables to leave out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol, TypeVar

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of, suggestion

K = TypeVar("K")


@dataclass(frozen=True)
class Snapshot:
    """A database's copy, once it is written.

    `filled_table` is a table with rows, as SQL spells it. `notes` say how the copy differs from its source.
    `keys` describe the database in YAML, as `{"file": "shop.sqlite"}` does.
    """

    filled_table: str
    notes: Sequence[str]
    keys: Mapping[str, object]


class Source(Protocol):
    """A database to make a set from. Its copy is called `file_name`, which is None if it gets no copy."""

    @property
    def dialect(self) -> DialectName: ...

    @property
    def name(self) -> str: ...

    @property
    def file_name(self) -> str | None: ...

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        """Write the copy, without the tables that match the patterns. Other files may be left beside it."""

    def close(self) -> None: ...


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
            raise UsageError(f"--exclude-table {pattern}: the database has no such table.{hint}")
        chosen |= found
    return chosen


def nothing_to_copy(name: str, notes: Sequence[str]) -> UsageError:
    advice = "Name a database that holds data, in tables that can be read and are not left out."
    return UsageError("\n".join([f"The copy of {name} would have no rows.", *notes, advice]))
