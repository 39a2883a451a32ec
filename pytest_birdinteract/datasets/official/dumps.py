"""Finds each database's SQL files among PostgreSQL dumps."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pytest_birdinteract.datasets.folders import entries, files_under
from pytest_birdinteract.datasets.problems import Place, refusal

DUMP_FOLDERS = ("postgre_table_dumps", "postgre_table_dumps_full")


def dump_folders(set_folder: Path) -> list[Path]:
    return [path for path in entries(set_folder) if path.name.lower() in DUMP_FOLDERS and path.is_dir()]


def find_dumps(folders: Iterable[Path], databases: Iterable[str]) -> dict[str, tuple[Path, ...]]:
    """The files of those databases that have any, at any depth and in any letter case."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for folder in folders:
        for path in files_under(folder, ".sql"):
            by_folder[path.parent].append(path)
    return {name: files for name in databases if (files := _dumps_of(name.lower(), by_folder))}


def _dumps_of(name: str, by_folder: dict[Path, list[Path]]) -> tuple[Path, ...]:
    def named(files: list[Path], *names: str) -> tuple[Path, ...]:
        return tuple(path for path in files if path.name.lower() in names)

    whole = f"{name}_full.sql"
    homes = [folder for folder in by_folder if folder.name.lower() == f"{name}_template"]
    homes = homes or [folder for folder, files in by_folder.items() if named(files, whole)]
    if not homes:
        return ()
    if len(homes) > 1:
        raise refusal(Place(homes[0]), f"{homes[1]} holds dumps of the same database. Keep one of the two.")
    files = by_folder[homes[0]]
    # A whole dump holds every table, so files of single tables beside it would load them twice.
    return named(files, whole, "enum_definitions.sql") if named(files, whole) else tuple(files)
