"""Looks through folders as they come out of a zip, a clone or another operating system."""

from collections.abc import Iterator
from pathlib import Path

from pytest_birdinteract.datasets.problems import Place, refusal

_NEVER_DATA = frozenset({"__MACOSX", "__pycache__", "birdi-runs", "node_modules"})


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _NEVER_DATA


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order. A missing folder holds nothing."""
    try:
        return sorted(path for path in folder.iterdir() if not is_clutter(path.name))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise refusal(Place(folder), f"cannot be read: {error.strerror}.") from None


def child(folder: Path, *names: str) -> Path | None:
    """The first of the names that the folder holds, in any letter case."""
    present = entries(folder)
    for name in names:
        if matches := [path for path in present if path.name.lower() == name.lower()]:
            return folder / name if folder / name in matches else matches[0]
    return None


def files_under(folder: Path, *suffixes: str) -> list[Path]:
    return [path for path in _walk(folder, ()) if path.suffix.lower() in suffixes]


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:
        return  # A link leads back up.
    for path in entries(folder):
        if path.is_dir():
            yield from _walk(path, (*above, real))
        else:
            yield path
