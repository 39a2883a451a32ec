"""A request that the data cannot answer expects a refusal."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.core.records import MISSED_REFUSAL, Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.answer_kind import AnswerKind, TimeLimit
from pytest_birdinteract.grading.audit import PhaseAudit
from pytest_birdinteract.grading.gradings import GradingRules
from pytest_birdinteract.grading.runner import SqlRunner

MISSED = Verdict(False, MISSED_REFUSAL, "The data cannot answer this request, so the agent had to decline.")


class Refusal(AnswerKind):
    """The agent must decline. Any SQL fails."""

    is_declined = True

    def grade(
        self,
        submission: Sequence[str],
        phase: Phase,
        database: TaskDatabase,
        grading: GradingRules,
        time_limit: TimeLimit,
    ) -> Verdict:
        # The SQL runs so that its error is told as in any other phase. Silence would give the answer away.
        written = SqlRunner(database).alone("submission", submission)
        return replace(MISSED, sql_error=written.error, timed_out=written.timed_out)

    def audit(
        self,
        audit: PhaseAudit,
        phase: Phase,
        database: TaskDatabase,
        gradings: Sequence[Grading],
        time_limit: TimeLimit,
    ) -> None:
        audit.passable_under.update(gradings)
        audit.answer = ()


KIND = Refusal()
