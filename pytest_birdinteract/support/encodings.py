"""Text, however an editor saved it."""

import codecs

# What a clone without Git LFS holds in place of a large file.
LFS_POINTER = b"version https://git-lfs"
SQLITE_HEADER = b"SQLite format 3\0"

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def encoding_of(data: bytes) -> str:
    for marks, encoding in _MARKS:
        if data.startswith(marks):
            return encoding
    # Our files start with an ASCII character, whose zero byte gives away UTF-16 without a mark.
    if data[:2].count(0) == 1:
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8"


def decoded(data: bytes) -> str:
    """With no byte-order mark, and `\\n` for every kind of line break. Raises `UnicodeDecodeError`."""
    return data.decode(encoding_of(data)).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
