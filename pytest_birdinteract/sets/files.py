"""Folders and text files, however an editor, a zip or another operating system left them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_birdinteract.core.files import (
    LFS_POINTER,
    SQLITE_HEADER,
    decoded,
    encoding_of,
    encoding_warnings,
    telling_piece,
)
from pytest_birdinteract.sets.problems import Place, Problems, quoted, refusal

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


@dataclass(frozen=True)
class TextFile:
    """A file's text, with no byte-order mark and with `\\n` for every kind of line break."""

    path: Path
    text: str
    encoding: str

    @property
    def is_guessed(self) -> bool:
        """Whether its bytes fit other encodings too, as those of a code page do."""
        return not self.encoding.startswith("utf-")

    @property
    def sample(self) -> str:
        """A quoted piece that shows whether the encoding is the right one."""
        return quoted(telling_piece(self.text))


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, problems: Problems | None = None) -> str:
    """`problems` gets a warning if the encoding had to be guessed."""
    file = read_text_file(path, max_bytes)
    if problems:
        problems.warnings += encoding_warnings(path, file.text, file.encoding)
    return file.text


def read_text_file(path: Path, max_bytes: int = MAX_FILE_BYTES, encoding: str | None = None) -> TextFile:
    data = read_bytes(path, max_bytes)
    if data.startswith(LFS_POINTER):
        raise refusal(Place(path), LFS_ADVICE)
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise refusal(Place(path), "this is a compressed file. Unpack it, and name the file inside.")
    if data.startswith(SQLITE_HEADER):
        raise refusal(
            Place(path), "this is a SQLite database, where a text file is expected. Check the path."
        )
    encoding = encoding or encoding_of(data)
    try:
        return TextFile(path, decoded(data, encoding), encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        message = f"the text is not valid {encoding.upper()}. Save the file as UTF-8."
        raise refusal(Place(path, line), message) from None


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as stream:
            # A pipe has no size, so the limit is applied to what is read too.
            if path.stat().st_size <= max_bytes and len(data := stream.read(max_bytes + 1)) <= max_bytes:
                return data
    except OSError as error:
        raise refusal(Place(path), f"cannot be read: {error.strerror}. Check the path.") from None
    raise refusal(Place(path), f"the file is larger than the limit of {max_bytes // MEGABYTE} MB. Split it.")
