"""Finds the databases in a folder, and the descriptions of their columns, as Spider and BIRD ship them."""

import csv
import io
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.engines.registry import default_engine, engine_for_header, engine_for_suffix
from pytest_birdinteract.sets.files import child, files_under, walk
from pytest_birdinteract.sets.init.reading import Reading
from pytest_birdinteract.sets.problems import BadInput, Place, refusal

_COLUMN = "original_column_name"
_DESCRIPTION_PARTS = ("column_name", "column_description", "value_description")


def database_files(folder: Path) -> dict[str, Path]:
    """By name. Beside `shop/shop.sqlite`, other files are taken for its variants, and passed over."""
    files = [path for path in walk(folder) if engine_for_suffix(path) or engine_for_header(path)]
    with_own = {path.parent for path in files if path.stem == path.parent.name and path.parent != folder}
    found: dict[str, Path] = {}
    for path in files:
        if path.parent in with_own and path.stem != path.parent.name:
            continue
        if (first := found.setdefault(plain_name(path.stem, "main").lower(), path)) != path:
            raise UsageError(f"{first} and {path} have one name. Give --db a folder that holds only one.")
    if not found:
        raise UsageError(f"{folder} holds no database file. Give --db the folder that does, or one file.")
    return {plain_name(path.stem, "main"): path for path in found.values()}


def dialect_of(file: Path) -> DialectName:
    return (engine_for_header(file) or engine_for_suffix(file) or default_engine("file")).name


def column_meanings(database: Path, excluded: Sequence[str], reading: Reading) -> dict[str, dict[str, str]]:
    """By table and column, from the CSV files in `database_description` beside a database's file."""
    folder = os.path.isfile(database) and child(database.parent, "database_description")  # noqa: PTH113
    tables = {}
    for path in files_under(folder, ".csv") if folder else ():
        if any(fnmatchcase(path.stem.lower(), pattern.strip(' "').lower()) for pattern in excluded):
            continue
        try:
            tables[path.stem] = _meanings_in(path, reading)
        except (BadInput, csv.Error) as error:
            reading.problems.warnings.append(f"Left out the descriptions of {path.stem}: {error}")
    return {table: meanings for table, meanings in tables.items() if meanings}


def _meanings_in(path: Path, reading: Reading) -> dict[str, str]:
    # BIRD's are in several encodings, so the one that the user names cannot hold for all of them.
    rows = csv.DictReader(io.StringIO(reading.text(path, keep_unicode=True)), restval="")
    if _COLUMN not in (heading.strip().lower() for heading in rows.fieldnames or ()):
        raise refusal(Place(path, 1), f"there is no heading `{_COLUMN}`.")
    meanings = {}
    for row in rows:
        cells = {key.strip().lower(): text.strip() for key, text in row.items() if key}
        column = cells[_COLUMN]
        parts = dict.fromkeys(cells.get(key) for key in _DESCRIPTION_PARTS)
        if column and (meaning := "\n".join(part for part in parts if part and part != column)):
            meanings[column] = meaning
    return meanings
