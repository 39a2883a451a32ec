"""The databases that `birdi init` makes sets from, and the choice of tables to leave out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol, TypeVar

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import LFS_POINTER
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.engines.dump_files import LFS_FAULT
from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.registry import (
    ENGINES,
    HEADER_BYTES,
    default_engine,
    engine_for_header,
    engine_for_scheme,
    engine_for_suffix,
    url_scheme,
)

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


def open_source(db: str) -> Source:
    """Open what `--db` names, with the engine that knows it."""
    if scheme := url_scheme(db):
        if not (engine := engine_for_scheme(scheme)):
            raise UsageError(f"--db takes {_source_forms()}, and not a {scheme}:// URL.")
        return engine.open_source(db)
    path = Path(db).expanduser()
    addressed = (each for each in ENGINES.values() if each.knows_address(db) and not path.exists())
    engine = next(addressed, None) or engine_for_header(path) or engine_for_suffix(path)
    return (engine or default_engine("file")).open_source(db)


def source_file(db: str, engine: Engine) -> Path:
    """The file that a path or a URL such as `sqlite:///shop.db` names, once its header is checked."""
    path = Path(db.partition("://")[2].removeprefix("/")) if url_scheme(db) else Path(db).expanduser()
    try:
        with path.open("rb") as stream:
            header = stream.read(HEADER_BYTES)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give --db {_source_forms()}.") from None
    if header.startswith(LFS_POINTER):
        raise UsageError(f"{path} {LFS_FAULT}.")
    if not engine.knows_header(header):
        raise UsageError(
            f"{path} is not a {engine.title} database. Give --db {_source_forms()}. "
            "A SQL dump needs no snapshot: name it under `sql` in a tasks.yaml."
        )
    return path


def _source_forms() -> str:
    return " or ".join(engine.source_forms for engine in ENGINES.values())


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
