"""Collects what is wrong with a set's files, so that one pass can report all of it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import LONGEST_NAME

_MOST_SHOWN = 10

_LONGEST_ID = 200
_ID = re.compile(rf"\w[\w.+-]{{0,{_LONGEST_ID - 1}}}", re.ASCII)
_DATABASE_NAME = re.compile(rf"\w[\w-]{{0,{LONGEST_NAME - 1}}}", re.ASCII)


@dataclass(frozen=True)
class Place:
    """A place in a file: a line, a field, both or neither."""

    path: Path
    line: int | None = None
    field: str = ""

    def __str__(self) -> str:
        file = f"{self.path}:{self.line}" if self.line else str(self.path)
        return f"{file}: {self.field}" if self.field else file


@dataclass(frozen=True)
class Problem:
    """A mistake in a file, and its place."""

    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class BadInput(UsageError):
    """The error for files with problems.

    Its message shows the first few problems; `birdi validate` shows them all.
    """

    def __init__(self, *problems: Problem) -> None:
        self.problems = problems
        lines = [str(problem) for problem in problems[:_MOST_SHOWN]]
        if len(problems) > _MOST_SHOWN:
            lines.append(f"... and {len(problems) - _MOST_SHOWN} more problems.")
        super().__init__("\n".join(lines))


class Problems:
    """All that the readers found wrong. `errors` make the input unusable, and `warnings` do not."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[str] = []

    def add(self, place: Place, message: str) -> None:
        self.errors.append(Problem(place, message))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Note a `BadInput` from the block, and go on after the block."""
        try:
            yield
        except BadInput as error:
            self.errors.extend(error.problems)

    def in_order(self) -> list[Problem]:
        return sorted(dict.fromkeys(self.errors), key=lambda error: (error.place.path, error.place.line or 0))

    def raise_any(self) -> None:
        if self.errors:
            raise BadInput(*self.in_order())


def refusal(place: Place, message: str) -> BadInput:
    return BadInput(Problem(place, message))


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


class Ids:
    """The task ids of one file or set. `-k` ignores letter case, so ids must differ by more than that."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._first: dict[str, Place] = {}

    def claim(self, task_id: str, place: Place) -> bool:
        if not _ID.fullmatch(task_id):
            self._problems.add(
                place,
                f"{quoted(task_id)} cannot be a task id. Use up to {_LONGEST_ID} ASCII letters, digits and "
                "the signs _ . + -, and start with a letter or a digit.",
            )
            return False
        first = self._first.setdefault(task_id.lower(), place)
        if first is not place:
            where = f"line {first.line}" if first.line else first.field
            where += "" if first.path == place.path else f" of {first.path}"
            self._problems.add(
                place, f"the id {task_id!r} is repeated from {where}. Keep one, or rename one."
            )
        return first is place


def check_database_name(name: str, place: Place, problems: Problems) -> bool:
    if _DATABASE_NAME.fullmatch(name):
        return True
    problems.add(
        place,
        f"{quoted(name)} is not a plain database name. "
        f"Use up to {LONGEST_NAME} ASCII letters, digits, underscores and hyphens.",
    )
    return False
