"""A Management phase with no tests expects a state: all that one of its golds leaves."""

from collections.abc import Sequence

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import STRICT_GRADINGS, Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.engines.survey import Survey
from pytest_birdinteract.grading.answer_kind import GoldFlaw, TimeLimit
from pytest_birdinteract.grading.answers.rows import Rows, passes_itself_strictly
from pytest_birdinteract.grading.audit import DOING_NOTHING, PhaseAudit
from pytest_birdinteract.grading.causes import (
    diff_text,
    failure,
    failure_to_run,
    gold_detail,
    how_it_stopped,
    section,
)
from pytest_birdinteract.grading.comparer.changes import ChangeComparer
from pytest_birdinteract.grading.comparer.difference import Difference
from pytest_birdinteract.grading.comparer.state import State, StateComparer
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.gradings import GradingRules, rules_for
from pytest_birdinteract.grading.rows.verdicts import RowGrader
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.grading.schema_verdicts import failure_in_schema

_RELATIONS_SHOWN = 3


class TablesLeft(Rows):
    """Strict grading compares tables and schemas. The other gradings compare only the rows returned."""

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
            return _grade_by_state(submission, phase, database, grading)
        return super().grade(submission, phase, database, grading, time_limit)

    def compares_rows(self, grading: Grading | None) -> bool:
        return grading not in STRICT_GRADINGS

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
        comparer = ChangeComparer(database, rules_for("strict", phase, database), phase)
        state = comparer.after(phase.gold)
        if state.result.error:
            return GoldFlaw("does_not_run", state.result.error)
        if state.result.rows or not _changes_nothing(state, comparer):
            return None
        return GoldFlaw("warning", "it changes nothing, so doing nothing passes.")


KIND = TablesLeft()


def _grade_by_state(
    submission: Sequence[str], phase: Phase, database: TaskDatabase, grading: GradingRules
) -> Verdict:
    """Raises `Unreadable`."""
    rules = rules_for(grading, phase, database)
    comparer = (
        ChangeComparer(database, rules, phase) if grading.checks_schema else StateComparer(database, rules)
    )
    # The golds run first, so that a second run of one comes after the submission's reading of the clock.
    golds = [comparer.after(gold) for gold in phase.golds]
    if all(_changes_nothing(state, comparer) and state.result.rows for state in golds):
        # Such a gold is a query, and its tables would let any other query pass.
        return RowGrader(submission, phase, database).verdict(grading)
    submitted = comparer.after(submission, {name for state in golds for name in state.contents}, golds)
    if submitted.result.error is not None:
        return failure_to_run(submitted.result, gold_detail(phase.gold))
    failures = []
    for expected in golds:
        verdict = _failure_in_tables(submitted, expected, comparer) or (
            failure_in_schema(comparer.before, expected, submitted, phase, database)
            if grading.checks_schema
            else _failure_in_kinds(submitted, expected, comparer.start)
        )
        if verdict is None:
            return Verdict(True)
        failures.append(verdict)
    return min(failures, key=lambda verdict: verdict.task_at_fault)


def _changes_nothing(state: State, comparer: StateComparer) -> bool:
    return (state.survey, state.parts) == (comparer.start, comparer.before.parts)


def _failure_in_tables(submitted: State, expected: State, comparer: StateComparer) -> Verdict | None:
    if expected.result.error is not None:
        detail = gold_detail(expected.sqls, section("Its error", expected.result.error))
        return failure("gold_does_not_run", f"The gold {how_it_stopped(expected.result)}.", detail)
    if differences := comparer.differences(submitted, expected):
        more = f" {counted(len(differences) - 1, 'more differs', 'more differ')}." * (len(differences) > 1)
        detail = gold_detail(expected.sqls, *map(_shown, differences[:_RELATIONS_SHOWN]))
        return failure("tables_differ", differences[0].sentence + more, detail)
    return None


def _failure_in_kinds(submitted: State, expected: State, start: Survey) -> Verdict | None:
    """The first strict rules looked at the schema only if the gold changes no table, and only by kind."""
    kinds = set(expected.survey.kinds_unlike(start)) - set(submitted.survey.kinds_unlike(start))
    if not kinds or expected.survey.relations_unlike(start):
        return None
    explanation = "The gold changes a kind of definition, such as an index, that the SQL does not."
    detail = gold_detail(expected.sqls, section("Left unchanged", ", ".join(sorted(kinds))))
    return failure("tables_differ", explanation, detail)


def _shown(found: Difference) -> str:
    return section(f"{found.output.name} (- expected, + submitted)", diff_text(found) or found.sentence)
