"""Folders and text files, however an editor, a zip or another operating system left them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pytest_birdinteract.core.files import LFS_POINTER, SQLITE_HEADER, decoded, encoding_of
from pytest_birdinteract.sets.problems import Place, refusal

_NEVER_DATA = frozenset({"__MACOSX", "__pycache__", "birdi-runs", "node_modules"})

MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 256 * MEGABYTE
MAX_DEPTH = 50
TOO_DEEP = f"the value is nested more than {MAX_DEPTH} levels deep, which is the limit."

LFS_ADVICE = "this is a Git LFS pointer, not the file itself. Run `git lfs pull` in that clone."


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
    return [path for path in walk(folder) if path.suffix.lower() in suffixes]


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file under a folder, in order."""
    real = folder.resolve()
    if real in above:
        return  # A link leads back up.
    for path in entries(folder):
        if path.is_dir():
            yield from walk(path, (*above, real))
        else:
            yield path


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, *, or_windows_1252: bool = False) -> str:
    """The text with no byte-order mark, and with `\\n` for every kind of line break.

    `or_windows_1252` is for what spreadsheets save. A file that is partly UTF-8 is still refused.
    """
    data = _read_bytes(path, max_bytes)
    if data.startswith(LFS_POINTER):
        raise refusal(Place(path), LFS_ADVICE)
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise refusal(Place(path), "this is a compressed file. Unpack it, and name the file inside.")
    if data.startswith(SQLITE_HEADER):
        raise refusal(
            Place(path), "this is a SQLite database, where a text file is expected. Check the path."
        )
    try:
        return decoded(data)
    except UnicodeDecodeError as error:
        encoding = encoding_of(data)
        if or_windows_1252 and encoding == "utf-8" and data.decode(errors="ignore").isascii():
            with suppress(UnicodeDecodeError):
                return decoded(data.decode("cp1252").encode())
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        message = f"the text is not valid {encoding.upper()}. Save the file as UTF-8."
        raise refusal(Place(path, line), message) from None


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as stream:
            # A pipe has no size, so the limit is applied to what is read too.
            if path.stat().st_size <= max_bytes and len(data := stream.read(max_bytes + 1)) <= max_bytes:
                return data
    except OSError as error:
        raise refusal(Place(path), f"cannot be read: {error.strerror}. Check the path.") from None
    raise refusal(Place(path), f"the file is larger than the limit of {max_bytes // MEGABYTE} MB. Split it.")
