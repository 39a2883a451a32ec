"""Finds the databases in a folder, and the descriptions of their columns, as Spider and BIRD ship them."""

import csv
import io
from pathlib import Path

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.engines.registry import default_engine, engine_for_header, engine_for_suffix
from pytest_birdinteract.sets.files import child, files_under, read_text, walk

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


def column_meanings(database_file: Path) -> dict[str, dict[str, str]]:
    """By table and column, from the CSV files in `database_description` beside the database."""
    folder = child(database_file.parent, "database_description")
    tables = {path.stem: _meanings_in(path) for path in files_under(folder, ".csv")} if folder else {}
    return {table: meanings for table, meanings in tables.items() if meanings}


def _meanings_in(path: Path) -> dict[str, str]:
    meanings = {}
    for row in csv.DictReader(io.StringIO(read_text(path)), restval=""):
        cells = {key.strip().lower(): text.strip() for key, text in row.items() if key}
        column = cells.get("original_column_name")
        parts = dict.fromkeys(cells.get(key) for key in _DESCRIPTION_PARTS)
        if column and (meaning := "\n".join(part for part in parts if part and part != column)):
            meanings[column] = meaning
    return meanings
