"""What a kind of answer must provide, and how a phase's kind is found."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Literal, NamedTuple, Protocol

from pytest_birdinteract.core.records import Disagreement, Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading import answers
from pytest_birdinteract.grading.audit import PhaseAudit
from pytest_birdinteract.grading.gradings import GradingRules

TimeLimit = Callable[[], float]
"""Gives the seconds that a test may take, if it starts now."""


class GoldFlaw(NamedTuple):
    """What `birdi validate` says about a gold. With the level `does_not_run`, the text is the SQL's error."""

    level: Literal["warning", "problem", "does_not_run"]
    text: str


class AnswerKind(ABC):
    """One thing that a phase can expect. Each file in `grading/answers/` has one, as `KIND`."""

    may_write = False
    """Whether a right answer may change the database, so that the next phase depends on it."""
    runs_tests = False
    """Whether the phase's tests decide."""
    is_declined = False
    """Whether the right answer is to decline the request. Such a phase has no gold."""

    @abstractmethod
    def grade(
        self,
        submission: Sequence[str],
        phase: Phase,
        database: TaskDatabase,
        grading: GradingRules,
        time_limit: TimeLimit,
    ) -> Verdict:
        """The verdict on a submission. It must leave `database` as it is, and may raise `Unreadable`."""

    def oracle(self, phase: Phase) -> Sequence[str]:
        """What the oracle submits. It is empty if no right answer is known, or none is SQL."""
        return phase.gold

    def can_be_graded(self, phase: Phase) -> bool:
        """Whether the set has what grading needs. Official sets come without it."""
        return self.is_declined or bool(self.oracle(phase))

    def compares_rows(self, grading: Grading | None) -> bool:
        """Whether that grading compares the rows that a submission returns with the gold's."""
        return False

    def audit_text(self, phase: Phase) -> PhaseAudit:
        """The start of the phase's audit: what shows without running anything."""
        return PhaseAudit()

    @abstractmethod
    def audit(
        self,
        audit: PhaseAudit,
        phase: Phase,
        database: TaskDatabase,
        gradings: Sequence[Grading],
        time_limit: TimeLimit,
    ) -> None:
        """Add the phase's faults to `audit`, and the gradings under which some answer passes."""

    def flaw_of_gold(self, phase: Phase, database: TaskDatabase, grading: Grading | None) -> GoldFlaw | None:
        """What `birdi validate` finds by running the gold. `grading` is the one that the set names."""
        return None


def kind_names() -> list[str]:
    """The values of a YAML task's `expect`."""
    return [module.name for module in pkgutil.iter_modules(answers.__path__)]


def kind_of(phase: Phase) -> AnswerKind:
    return _kind_named(phase.expects)


@cache
def _kind_named(name: str) -> AnswerKind:
    kind: AnswerKind = import_module(f"{answers.__name__}.{name}").KIND
    return kind


class SubmissionGrader(Protocol):
    """The grader of one submission, which keeps its runs of SQL for a second grading."""

    def verdict(self, grading: GradingRules) -> Verdict: ...

    def disagreement(self, verdict: Verdict, other: Grading) -> Disagreement | None: ...


def with_second_opinion(grader: SubmissionGrader, grading: GradingRules) -> Verdict:
    """The verdict under `grading`, with a note if its second opinion would decide the opposite."""
    verdict = grader.verdict(grading)
    if grading.second_opinion is None:
        return verdict
    try:
        return replace(verdict, disagreement=grader.disagreement(verdict, grading.second_opinion))
    except Exception:
        # The second opinion is only a note, so its failure must not lose the verdict.
        return verdict
