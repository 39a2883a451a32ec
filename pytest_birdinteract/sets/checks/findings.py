"""What every check reports, and what a command can do with it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.sets.problems import Place

Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    """One thing that a check found.

    `topic` is what was checked, such as `gold` or `tables`. `place` is where to mend it, if that is known.
    """

    level: Level
    topic: str
    text: str
    place: Place | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.text}" if self.place else self.text


def as_warnings(findings: Iterable[Finding]) -> list[str]:
    """The findings' words, for a caller that goes on whatever their level."""
    return [str(finding) for finding in findings]


def require_no_problem(findings: Iterable[Finding]) -> list[str]:
    """Raises `UsageError` for the first problem, and otherwise returns the warnings."""
    warnings = []
    for finding in findings:
        if finding.level == "problem":
            raise UsageError(str(finding))
        warnings.append(str(finding))
    return warnings
