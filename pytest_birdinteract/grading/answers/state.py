"""A Management phase with no tests expects a state: the tables that one of its golds leaves."""

from collections.abc import Sequence

from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.answer_kind import GoldFlaw, TimeLimit
from pytest_birdinteract.grading.answers.rows import Rows, passes_itself_strictly
from pytest_birdinteract.grading.audit import DOING_NOTHING, PhaseAudit
from pytest_birdinteract.grading.comparer.state import StateComparer
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.gradings import GradingRules
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.grading.state_grader import grade_by_state


class TablesLeft(Rows):
    """Strict grading compares the tables. Official and corrected grading compare only the rows returned."""

    may_write = True

    def grade(
        self,
        submission: Sequence[str],
        phase: Phase,
        database: TaskDatabase,
        grading: GradingRules,
        time_limit: TimeLimit,
    ) -> Verdict:
        if grading.checks_state:
            return grade_by_state(submission, phase, database, grading)
        return super().grade(submission, phase, database, grading, time_limit)

    def compares_rows(self, grading: Grading | None) -> bool:
        return grading != "strict"

    def _audit_strictly(
        self, audit: PhaseAudit, phase: Phase, database: TaskDatabase, time_limit: TimeLimit
    ) -> None:
        written = SqlRunner(database).alone("gold", phase.gold, every_row=True)
        if (
            passes_itself_strictly(audit, phase, written, database, time_limit)
            and grade(DOING_NOTHING, phase, database, "strict", test_time_limit=time_limit).passed
        ):
            audit.add("gold_changes_nothing", "The gold changes nothing, so doing nothing passes.")

    def flaw_of_gold(self, phase: Phase, database: TaskDatabase, grading: Grading | None) -> GoldFlaw | None:
        if self.compares_rows(grading):
            return super().flaw_of_gold(phase, database, grading)
        comparer = StateComparer(database)
        state = comparer.after(phase.gold)
        if state.result.error:
            return GoldFlaw("does_not_run", state.result.error)
        if state.survey.relations_unlike(comparer.start):
            return None
        if changes := state.survey.changes_since(comparer.start):
            text = (
                f"it changes {changes[0]} and no table or view, so any change of that kind passes. "
                "Add `tests`."
            )
        elif state.result.rows:
            return None
        else:
            text = "it changes nothing, so doing nothing passes."
        return GoldFlaw("warning", text)


KIND = TablesLeft()
