"""Text files, however an editor saved them."""

from pathlib import Path

from pytest_birdinteract.datasets.problems import Place, refusal
from pytest_birdinteract.support.encodings import LFS_POINTER, SQLITE_HEADER, decoded, encoding_of

MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 256 * MEGABYTE
MAX_DEPTH = 50
TOO_DEEP = f"the value is nested more than {MAX_DEPTH} levels deep, which is the limit."

LFS_ADVICE = "this is a Git LFS pointer, not the file itself. Run `git lfs pull` in that clone."


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """The text with no byte-order mark, and with `\\n` for every kind of line break."""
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
