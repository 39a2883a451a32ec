"""Collects what is wrong with a set's files, so that one pass can report all of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_birdinteract.values.errors import UsageError

_MOST_SHOWN = 10


@dataclass(frozen=True)
class Place:
    path: Path
    line: int | None = None
    field: str = ""

    def __str__(self) -> str:
        file = f"{self.path}:{self.line}" if self.line else str(self.path)
        return f"{file}: {self.field}" if self.field else file


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class BadInput(UsageError):
    """Its message shows the first few problems; `birdi validate` shows them all."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = problems
        lines = [str(problem) for problem in problems[:_MOST_SHOWN]]
        if len(problems) > _MOST_SHOWN:
            lines.append(f"... and {len(problems) - _MOST_SHOWN} more problems.")
        super().__init__("\n".join(lines))


class Problems:
    """`errors` make the input unusable, and `warnings` do not."""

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
