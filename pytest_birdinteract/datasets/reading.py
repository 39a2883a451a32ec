"""JSON records with their line numbers, from JSON Lines, an array, or objects printed one after another."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_birdinteract.datasets.problems import Place, Problems, quoted, refusal
from pytest_birdinteract.datasets.text import MAX_DEPTH, TOO_DEEP, read_text

Record = dict[str, Any]

# Files that were joined with `cat` have byte-order marks between their records.
_GAP = re.compile(r"[\s\ufeff,]*")
_NEXT_RECORD = re.compile(r"\n(?=\{)|\Z")
_MOST_BROKEN_LINES = 100


def scan_records(path: Path, problems: Problems) -> Iterator[tuple[int, Record]]:
    """Each record with the line that it starts on. A broken one is noted, and the rest are still read."""
    with problems.collecting():
        for line, value in _Scanner(path, problems).values():
            if isinstance(value, dict):
                yield line, value
            else:
                problems.add(Place(path, line), "a record must be a JSON object, written as {...}.")


def read_object(path: Path) -> Record:
    """A file that is one JSON object. A repeated key keeps its last value, as in the official code."""
    text = read_text(path)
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
    def __init__(self, path: Path, problems: Problems) -> None:
        self._path, self._problems = path, problems
        self._text = read_text(path)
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
    pass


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
