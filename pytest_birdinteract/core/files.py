"""Files: where downloads and caches are kept, how text is decoded, and writes that survive a crash."""

import os
import re
import secrets
import unicodedata
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError

LONGEST_NAME = 63
# What a clone without Git LFS holds in place of a large file.
LFS_POINTER = b"version https://git-lfs"
SQLITE_HEADER = b"SQLite format 3\0"

# What editors and spreadsheets save. Among all that chardet knows, a short text is more often misjudged.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("big5", "euc-jp", "gb18030", "koi8-r", "mac-roman"),
)


def birdi_home() -> Path:
    if chosen := os.environ.get("BIRDI_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("pytest-birdinteract", appauthor=False)


def encoding_of(data: bytes) -> str:
    """The name of the codec that reads a text file, as chardet judges it."""
    # Lines of plain ASCII fit every code page, and ten of them outvote one line of Polish or Russian.
    telling = b"".join(line for line in data.splitlines(keepends=True) if not line.isascii() or 0 in line)
    # Without a NUL, which UTF-16 and UTF-32 have in every line break, valid UTF-8 is taken for nothing else.
    if 0 not in telling and telling.decode(errors="ignore").encode() == telling:
        return "utf-8"
    import chardet

    found = chardet.detect(telling, max_bytes=len(telling), include_encodings=_ENCODINGS, compat_names=False)
    encoding = (found["encoding"] or "utf-8").removesuffix("-sig")
    return encoding if encoding.startswith("utf-") or not _is_mostly_utf8(telling) else "utf-8"


def _is_mostly_utf8(data: bytes) -> bool:
    """Such a file is damaged, and must be refused: as a code page, all of its good text would be garbled."""
    good = data.decode(errors="ignore")
    return len(good) - len(good.encode("ascii", "ignore")) >= len(data) - len(good.encode())


def decoded(data: bytes, encoding: str | None = None) -> str:
    """With no byte-order mark, and `\\n` for every kind of line break. Raises `UnicodeDecodeError`."""
    return with_plain_line_breaks(data.decode(encoding or encoding_of(data)).lstrip("\ufeff"))


def encoding_warnings(path: Path, text: str, encoding: str) -> list[str]:
    """One warning if a file was read in a code page, since its bytes fit other code pages too."""
    if encoding.startswith("utf-"):
        return []
    piece = telling_piece(text)
    return [f"{path} was read as {encoding}, as in {piece!r}. If that is garbled, save it as UTF-8."]


def telling_piece(text: str) -> str:
    """A piece of a text that shows whether it was decoded rightly."""
    start = found.start() if (found := re.search(r"[^\0-\x7f]", text)) else 0
    return text[max(0, start - 15) : start + 30]


def with_plain_line_breaks(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, text: str, *, private: bool = False) -> None:
    """Raises `OSError`. A `private` file can be read by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_output(path: Path, text: str) -> None:
    """Write a file that the user named, which may also be a pipe, a device or a link."""
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            path.write_text(text, encoding="utf-8", errors="backslashreplace")
        else:
            write_atomically(path, text)
    except BrokenPipeError:
        pass  # The reader has all that it wants, as `head` does. The command's other files are still due.
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name a file that you can write.") from None


def append_line(path: Path, line: str, *, sync: bool = False) -> None:
    """Append one line, or none of it. Raises `OSError`. Callers take turns on one file.

    A last line that a killed writer left unfinished is removed first, so it cannot spoil this one.
    """
    with path.open("a+b", buffering=0) as stream:
        end = stream.seek(0, os.SEEK_END)
        if end and os.pread(stream.fileno(), 1, end - 1) != b"\n":
            end = stream.truncate(path.read_bytes().rfind(b"\n") + 1)
        try:
            unwritten = memoryview(line.encode() + b"\n")
            while unwritten:
                unwritten = unwritten[stream.write(unwritten) :]
            if sync:
                os.fsync(stream.fileno())
        except OSError:
            stream.truncate(end)
            raise


def plain_name(text: str, fallback: str) -> str:
    """A file or folder's name, made fit for a set or a database."""
    # Under a non-UTF-8 locale, the accents of a file name arrive as surrogates.
    readable = text.encode("utf-8", "surrogateescape").decode("utf-8", "ignore")
    letters = unicodedata.normalize("NFKD", readable).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w-]+", "_", letters).strip("_-")[:LONGEST_NAME] or fallback
