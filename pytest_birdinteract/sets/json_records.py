"""JSON records with their line numbers, and typed access to their fields."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.phrases import suggestion
from pytest_birdinteract.sets.files import MAX_DEPTH, TOO_DEEP, read_text
from pytest_birdinteract.sets.problems import Ids, Place, Problems, quoted, refusal

Record = dict[str, Any]

# Files that were joined with `cat` have byte-order marks between their records.
_GAP = re.compile(r"[\s\ufeff,]*")
_NEXT_RECORD = re.compile(r"\n(?=\{)|\Z")
_MOST_BROKEN_LINES = 100


def scan_records(path: Path, problems: Problems, text: str | None = None) -> Iterator[tuple[int, Record]]:
    """Each record with the line that it starts on. A broken one is noted, and the rest are still read.

    `text` is that of the file, if it has been read already.
    """
    with problems.collecting():
        text = read_text(path, problems=problems) if text is None else text
        for line, value in _Scanner(path, text, problems).values():
            if isinstance(value, dict):
                yield line, value
            else:
                problems.add(Place(path, line), "a record must be a JSON object, written as {...}.")


def read_object(path: Path, problems: Problems) -> Record:
    """A file that is one JSON object. A repeated key keeps its last value, as in the official code."""
    text = read_text(path, problems=problems)
    try:
        value = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise refusal(Place(path, getattr(error, "lineno", None)), _explain(error)) from None
    if not isinstance(value, dict):
        raise refusal(Place(path, 1), "the file must be one JSON object, written as {...}.")
    if _too_deep(value):
        raise refusal(Place(path), TOO_DEEP)
    return value


class _Scanner:
    """A reader of the JSON values in a text, which keeps track of the line."""

    def __init__(self, path: Path, text: str, problems: Problems) -> None:
        self._path, self._text, self._problems = path, text, problems
        self._decoder = json.JSONDecoder(object_pairs_hook=_unambiguous)
        self._position, self._line, self._broken = 0, 1, 0

    def values(self) -> Iterator[tuple[int, Any]]:
        in_array = self._peek() == "["
        if in_array:
            self._move(self._position + 1)
        while (first := self._peek()) and not (in_array and first == "]"):
            yield from self._value(in_array)
        if in_array and not first:
            raise refusal(self._here(), "the file ends before its closing ]. It was cut off: copy it again.")
        if in_array:
            self._move(self._position + 1)
            if self._peek():
                raise refusal(
                    self._here(), "there is more after the closing ]. Use one array, or JSON Lines."
                )

    def _value(self, in_array: bool) -> Iterator[tuple[int, Any]]:
        try:
            value, end = self._decoder.raw_decode(self._text, self._position)
            if isinstance(value, dict) and _too_deep(value):
                raise RecursionError
        except (ValueError, RecursionError) as error:
            self._skip_broken(error, in_array)
        else:
            yield self._line, value
            self._move(end)

    def _skip_broken(self, error: Exception, in_array: bool) -> None:
        # The parser notices a cut-off line only on a later line, so a one-line record is blamed as a whole.
        spans_lines = self._text.startswith("{\n", self._position)
        place = Place(self._path, getattr(error, "lineno", self._line) if spans_lines else self._line)
        self._broken += 1
        if in_array or self._broken == _MOST_BROKEN_LINES:
            raise refusal(place, f"{_explain(error)} The rest of the file was not read.")
        self._problems.add(place, _explain(error))
        self._move(next(_NEXT_RECORD.finditer(self._text, self._position)).end())

    def _peek(self) -> str:
        self._move(next(_GAP.finditer(self._text, self._position)).end())
        return self._text[self._position : self._position + 1]

    def _move(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _here(self) -> Place:
        return Place(self._path, self._line)


class _RepeatedKey(ValueError):
    """The error for a JSON object that has a key twice."""


def _unambiguous(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise _RepeatedKey(f"the key {quoted(key)} is repeated with another value. Keep one.")
    return record


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
        if not level:
            return False
    return True


def _explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, _RepeatedKey):
        return str(error)
    reason = getattr(error, "msg", "a number is too long").removesuffix(" at").removesuffix(" starting")
    return f"this is not valid JSON ({reason}). Correct the line or, if it was cut off, copy the file again."


@dataclass(frozen=True)
class Fields:
    """The fields of one JSON record, read by type.

    A wrong value is noted in `problems`, and reads as a missing one. Messages never quote SQL.
    """

    record: Record
    path: Path
    line: int
    problems: Problems
    prefix: str = ""

    def place(self, key: str) -> Place:
        return Place(self.path, self.line, self.prefix + key)

    def complain(self, key: str, message: str) -> None:
        self.problems.add(self.place(key), message)

    def has(self, key: str) -> bool:
        return self.record.get(key) is not None

    def text(self, key: str) -> str:
        value = self.record.get(key)
        if isinstance(value, str | int) and not isinstance(value, bool):
            return str(value)
        if value is not None:
            self.complain(key, "must be text.")
        return ""

    def required_text(self, key: str) -> str:
        before = len(self.problems.errors)
        text = self.text(key)
        if not text.strip() and len(self.problems.errors) == before:
            typo = "" if key in self.record else suggestion(key, self.record)
            self.complain(key, "is missing or empty. Add it." + typo.replace("Did you mean", "Is it spelled"))
        return text

    def texts(self, key: str) -> tuple[str, ...]:
        """The items that are not blank."""
        items = self._items(key)
        if all(isinstance(item, str) for item in items):
            return tuple(item for item in items if item.strip())
        self.complain(key, "must be text, or a list of texts.")
        return ()

    def either_texts(self, key: str, other_key: str) -> tuple[str, ...]:
        """The texts of a field that has two spellings."""
        one, other = self.texts(key), self.texts(other_key)
        if one and other and one != other:
            self.complain(key, f"differs from {other_key}, which means the same. Keep one.")
        return one or other

    def flag(self, key: str) -> bool:
        value = self.record.get(key)
        word = str(value).strip().lower()
        if word not in ("true", "false", "1", "0", "none", ""):
            self.complain(key, "must be true or false.")
        return word in ("true", "1")

    def whole_number(self, key: str) -> int | None:
        number = as_whole_number(self.record.get(key))
        if number is None and self.has(key):
            self.complain(key, "must be a whole number.")
        return number

    def inner(self, key: str) -> "Fields":
        return self._nested(self.record.get(key) or {}, key)

    def each(self, key: str) -> list["Fields"]:
        return [self._nested(item, f"{key}[{index}]") for index, item in enumerate(self._items(key))]

    def _items(self, key: str) -> list[Any]:
        value = self.record.get(key)
        items = value if isinstance(value, list) else [value]
        return [item for item in items if item not in (None, "", {})]

    def _nested(self, value: Any, name: str) -> "Fields":
        if not isinstance(value, dict):
            self.complain(name, "must be a JSON object, written as {...}.")
            value = {}
        return Fields(value, self.path, self.line, self.problems, f"{self.prefix}{name}.")


def as_whole_number(value: Any) -> int | None:
    """Spreadsheets and data frames write 2 as "2" or 2.0."""
    if isinstance(value, str) and len(value) < 20:
        try:
            value = json.loads(value)
        except ValueError:
            return None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else None


def scan_fields(path: Path, problems: Problems) -> Iterator[Fields]:
    return (Fields(record, path, line, problems) for line, record in scan_records(path, problems))


def scan_by_id(path: Path, problems: Problems) -> Iterator[tuple[str, Fields]]:
    """The records that have a usable `instance_id` of their own."""
    ids = Ids(problems)
    for fields in scan_fields(path, problems):
        task_id = fields.required_text("instance_id").strip()
        if task_id and ids.claim(task_id, fields.place("instance_id")):
            yield task_id, fields
