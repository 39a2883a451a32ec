"""Grades a Management phase that has no tests, by the tables that the submission leaves."""

from collections.abc import Sequence

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.causes import (
    diff_text,
    failure,
    failure_to_run,
    gold_detail,
    how_it_stopped,
    section,
)
from pytest_birdinteract.grading.comparer.difference import Difference
from pytest_birdinteract.grading.comparer.state import State, StateComparer
from pytest_birdinteract.grading.gradings import GradingRules, rules_for
from pytest_birdinteract.grading.rows.grader import RowGrader

_RELATIONS_SHOWN = 3


def grade_by_state(
    submission: Sequence[str], phase: Phase, database: TaskDatabase, grading: GradingRules
) -> Verdict:
    """Raises `Unreadable`."""
    comparer = StateComparer(database, rules_for(grading, phase, database))
    # The golds run first, so that a second run of one comes after the submission's reading of the clock.
    golds = [(gold, comparer.after(gold)) for gold in phase.golds]
    if all(state.survey == comparer.start and state.result.rows for _, state in golds):
        # Such a gold is a query, and its tables would let any other query pass.
        return RowGrader(submission, phase, database).verdict(grading)
    submitted = comparer.after(submission, {name for _, state in golds for name in state.contents})
    if submitted.result.error is not None:
        return failure_to_run(submitted.result, gold_detail(phase.gold))
    failures = []
    for gold, expected in golds:
        if (verdict := _verdict(submitted, expected, gold, comparer)).passed:
            return verdict
        failures.append(verdict)
    return min(failures, key=lambda verdict: verdict.task_at_fault)


def _verdict(submitted: State, expected: State, gold: Sequence[str], comparer: StateComparer) -> Verdict:
    if expected.result.error is not None:
        detail = gold_detail(gold, section("Its error", expected.result.error))
        return failure("gold_does_not_run", f"The gold {how_it_stopped(expected.result)}.", detail)
    if differences := comparer.differences(submitted, expected, gold):
        more = f" {counted(len(differences) - 1, 'more differs', 'more differ')}." * (len(differences) > 1)
        detail = gold_detail(gold, *map(_shown, differences[:_RELATIONS_SHOWN]))
        return failure("tables_differ", differences[0].sentence + more, detail)
    start = comparer.start
    if not expected.survey.relations_unlike(start):
        # The tables cannot tell such a gold from doing nothing.
        kinds = set(expected.survey.kinds_unlike(start)) - set(submitted.survey.kinds_unlike(start))
        if kinds:
            explanation = "The gold changes a kind of definition, such as an index, that the SQL does not."
            detail = gold_detail(gold, section("Left unchanged", ", ".join(sorted(kinds))))
            return failure("tables_differ", explanation, detail)
    return Verdict(True)


def _shown(found: Difference) -> str:
    return section(f"{found.output.name} (- expected, + submitted)", diff_text(found) or found.sentence)
