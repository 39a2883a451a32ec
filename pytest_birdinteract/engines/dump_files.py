"""Dump files as text, read a piece at a time, and an order in which they load, in any dialect."""

import codecs
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Protocol

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import LFS_POINTER, encoding_of
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.sql.create_statements import create_statements

LFS_FAULT = "is a Git LFS pointer, not the data: run `git lfs pull` in its repository"
NEVER_COMMITTED = "the file is cut off before the COMMIT that ends this transaction"
UNSUPPORTED = "this command is not supported in a dump"

PIECE_BYTES = 2**18
LONGEST_STATEMENT = 64_000_000
_HEAD_BYTES = 4096
_CORRECT_IT = "Correct the file, or get a new copy of it."
_LONGEST_QUOTE = 300
_GAP = re.compile(r"(?:[\s;]+|--[^\n]*|/\*.*?(?:\*/|\Z))*+", re.DOTALL)
# SQLite's `.dump` ends with ROLLBACK when it could not read all of a database.
_TRANSACTION = re.compile(r"(?:(?P<begins>BEGIN)|COMMIT|END|(?P<gives_up>ROLLBACK))\b", re.IGNORECASE)


class Dump:
    """A file of SQL. Its methods raise `UsageError`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def encoding(self, head: bytes) -> str:
        """That of a file with no byte-order mark, which starts with `head`. Data is never guessed at."""
        return "utf-8"

    def pieces(self) -> Iterator[bytes]:
        """The same bytes however the file was saved: no byte-order mark, no UTF-16, and plain line breaks."""
        line_break = self._line_break
        for piece in self._as_saved():
            yield piece.replace(line_break, b"\n")

    def texts(self) -> Iterator[str]:
        pieces, line = self.pieces(), 1
        first = next(pieces, b"")
        decoder = codecs.getincrementaldecoder(self.encoding(first[:_HEAD_BYTES]))()
        for piece in chain([first], pieces, [b""]):
            try:
                text, bad = decoder.decode(piece, final=not piece), piece.find(b"\0")
            except UnicodeDecodeError as error:
                piece, bad = error.object, error.start
            if bad >= 0:
                line += piece.count(b"\n", 0, bad)
                raise UsageError(
                    f"{self.path}, line {line}: this is not SQL text in UTF-8. "
                    "Save the dump as plain UTF-8 text."
                )
            line += piece.count(b"\n")
            yield text

    def error(self, line: int, statement: str, reason: str, fix: str = "") -> UsageError:
        quote = statement[:_LONGEST_QUOTE] + " ..." * (len(statement) > _LONGEST_QUOTE)
        return UsageError(
            f"{self.path}, line {line}: the dump does not load: {reason}\n"
            f"  Statement: {hide_passwords(' '.join(quote.split()))}\n"
            f"{fix or _CORRECT_IT}"
        )

    @cached_property
    def _line_break(self) -> bytes:
        """Where only some lines end in CRLF, those are inside values."""
        found = b"\r"
        for piece in self._as_saved():
            if (breaks := piece.count(b"\n")) != piece.count(b"\r\n"):
                return b"\n"
            found = b"\r\n" if breaks else found
        return found

    def _as_saved(self) -> Iterator[bytes]:
        """No piece is empty. Each ends with a line, unless the line is very long, and never inside a CRLF."""
        try:
            pieces = self._read()
            first = next(pieces, b"")
            if first.startswith(LFS_POINTER):
                raise UsageError(f"{self.path} {LFS_FAULT}.")
            # Only UTF-16 and UTF-32 have zero bytes.
            encoding = encoding_of(first[:_HEAD_BYTES]) if 0 in first[:_HEAD_BYTES] else ""
            pieces = chain([first], pieces)
            if encoding.startswith(("utf-16", "utf-32")):
                pieces = map(str.encode, codecs.iterdecode(pieces, encoding))
            yield from _by_lines(chain([next(pieces, b"").removeprefix(codecs.BOM_UTF8)], pieces))
        except (OSError, UnicodeError) as error:
            raise UsageError(f"Cannot read the dump {self.path}: {error}. Get a new copy of it.") from None

    def _read(self) -> Iterator[bytes]:
        """The file is closed in between, since thousands of dumps may be waiting for one another."""
        for start in count(0, PIECE_BYTES):
            with self.path.open("rb") as stream:
                stream.seek(start)
                piece = stream.read(PIECE_BYTES)
            if not piece:
                return
            yield piece


class Reader:
    """The part of a dump's text that is being split into statements, from `start` on, which is on `line`."""

    def __init__(self, dump: Dump) -> None:
        self.dump = dump
        self.text, self.start, self.line = "", 0, 1
        self._texts = filter(None, dump.texts())

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.start, position)
        self.start = position

    def read_on(self) -> bool:
        """Drop what is before `start`, and at least double the rest. False if the file has no more."""
        rest, added = self.text[self.start :], 0
        if len(rest) > LONGEST_STATEMENT:
            raise self.dump.error(
                self.line,
                rest,
                f"this statement is longer than {LONGEST_STATEMENT:,} characters",
                "Check for an unclosed quote, or dump the rows in smaller statements.",
            )
        parts = [rest]
        for text in self._texts:
            parts.append(text)
            if (added := added + len(text)) > min(len(rest), LONGEST_STATEMENT - len(rest)):
                break
        if added:
            self.text, self.start = "".join(parts), 0
        return bool(added)


class Script(Protocol):
    """A dump that is being loaded."""

    @property
    def waiting(self) -> UsageError | None:
        """Why the next statement failed, if it may succeed once another file has loaded."""

    def advance(self) -> bool:
        """Run as far as possible, and say whether anything ran."""


class Refused(Exception):
    """The error of a dump's statement. It `may_wait` if another file could have what it lacks."""

    def __init__(self, reason: str, *, may_wait: bool) -> None:
        super().__init__(reason)
        self.may_wait = may_wait


class Loading:
    """A `Script` whose statements, each with its line, go to `execute` one by one."""

    def __init__(
        self, dump: Dump, statements: Iterator[tuple[int, str]], execute: Callable[[str], None]
    ) -> None:
        self._dump = dump
        self._unread = statements
        self._execute = execute
        self._next: tuple[int, str] | None = None
        self.waiting: UsageError | None = None

    def advance(self) -> bool:
        advanced, self.waiting = False, None
        while current := self._next or next(self._unread, None):
            line, statement = self._next = current
            try:
                self._execute(statement)
            except Refused as error:
                self.waiting = self._dump.error(line, statement, str(error))
                if not error.may_wait:
                    raise self.waiting from None
                break
            advanced, self._next = True, None
        return advanced


def split_statements(
    dump: Dump, to_semicolon: re.Pattern[str], is_complete: Callable[[str], bool] = bool
) -> Iterator[tuple[int, str]]:
    """Each statement with its line. The pattern matches up to and including the next semicolon."""
    reader = Reader(dump)
    while True:
        text = reader.text
        start = _after(_GAP, text, reader.start)
        end = _after(to_semicolon, text, start)
        while end < len(text) and not is_complete(text[start:end]):
            end = _after(to_semicolon, text, end)
        if start < len(text):
            reader.move_to(start)
        # A statement that reaches the end of what has been read may go on.
        if end == len(text) and reader.read_on():
            continue
        if start == len(text):
            return
        yield reader.line, text[start:end]
        reader.move_to(end)


def without_transactions(dump: Dump, statements: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Files take turns, so none can have transactions of its own. They still show that it is whole."""
    transaction = None
    for line, statement in statements:
        if not (control := _TRANSACTION.match(statement)):
            yield line, statement
        elif control["gives_up"]:
            raise dump.error(line, statement, UNSUPPORTED)
        else:
            transaction = (line, statement) if control["begins"] else None
    if transaction:
        raise dump.error(*transaction, NEVER_COMMITTED)


def load_in_any_order(scripts: Sequence[Script]) -> None:
    """Let the files take turns until all are loaded, or none can go on."""
    while scripts:
        advanced = [script.advance() for script in scripts]
        scripts = [script for script in scripts if script.waiting]
        if scripts and not any(advanced):
            # Any of them may be the cause of the others.
            raise UsageError("\n".join(str(script.waiting) for script in scripts))


def read_dumps(database: Database, kind: type[Dump] = Dump) -> list[Dump]:
    """A `<db>_full.sql` replaces the files that create the same tables as it does."""
    dumps = [kind(path) for path in database.dumps]
    full = next((d for d in dumps if d.path.name.lower() == f"{database.name}_full.sql".lower()), None)
    if full is None or len(dumps) == 1:
        return dumps
    tables = _created_tables(full)
    return [dump for dump in dumps if dump is full or not tables & _created_tables(dump)]


def hash_dumps(database: Database) -> str:
    """A hash of the dumps' text, wherever they are and however they were saved."""
    whole = hashlib.sha256()
    for path in database.dumps:
        part = hashlib.sha256()
        for piece in Dump(path).pieces():
            part.update(piece)
        whole.update(part.digest())
    return whole.hexdigest()


def _created_tables(dump: Dump) -> set[tuple[str, str]]:
    return {
        (statement.schema.lower() or "public", statement.name.lower())
        for text in dump.texts()
        for statement in create_statements(text)
        if statement.is_stored_table and statement.starts_a_line
    }


def _by_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        data = rest + piece
        end = data.rfind(b"\n") + 1 or len(data) - data.endswith(b"\r")
        if end:
            yield data[:end]
        rest = data[end:]
    if rest:
        yield rest


def _after(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
