"""Typed access to a JSON record's fields. A null field is a missing one, and a string is a list of one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_birdinteract.datasets.names import Ids
from pytest_birdinteract.datasets.problems import Place, Problems
from pytest_birdinteract.datasets.reading import Record, scan_records
from pytest_birdinteract.support.wording import suggestion


@dataclass(frozen=True)
class Fields:
    """A wrong value is noted in `problems`, and reads as a missing one. Messages never quote SQL."""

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
        """For a field that has two spellings."""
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
