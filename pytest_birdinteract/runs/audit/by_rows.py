"""Audits a phase that its rows decide."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.databases.interface import OFFICIAL_ROW_LIMIT, Outcome, TaskDatabase
from pytest_birdinteract.grading.rows.comparison import same_results
from pytest_birdinteract.grading.rows.failures import explain_failure, gold_fault
from pytest_birdinteract.grading.rows.rules import Rules, rules_for
from pytest_birdinteract.grading.rows.trial import try_rows
from pytest_birdinteract.grading.runner import Runner
from pytest_birdinteract.runs.audit.faults import GRADINGS, PhaseAudit
from pytest_birdinteract.runs.audit.open_choices import limit_is_open, order_is_open
from pytest_birdinteract.values.settings import Grading
from pytest_birdinteract.values.task import Phase

# The gold gets in its own way, where another answer with the same rows would not.
_AVOIDABLE_CAUSES = ("cannot_run_twice", "broke_the_gold")


def audit_rows(audit: PhaseAudit, phase: Phase, database: TaskDatabase) -> None:
    runner = Runner(database)
    written = runner.alone("submission", phase.gold)
    if written.error is not None:
        audit.add_failure_to_run(written)
    if written.timed_out:
        return
    rules = {grading: rules_for(grading, phase.conditions, database.dialect) for grading in GRADINGS}
    for grading in GRADINGS:
        if _is_passable(audit, phase.gold, written, grading, rules[grading], runner):
            audit.passable_under.add(grading)
    official = runner.alone("gold", rules["official"].rewrite(phase.gold))
    if official.cut:
        detail = f"The gold returns over {OFFICIAL_ROW_LIMIT:,} rows, and official grading ignores the rest."
        audit.add("gold_cut_at_row_limit", detail)
    unwrapped = rules["corrected"].rewrite(phase.gold)
    intended = runner.alone("gold", unwrapped, every_row=True)
    if written.error is None or intended.error is None:
        audit.answer = phase.gold if written.error is None else unwrapped
    # A result that changes from run to run would look like each of the faults below.
    if "corrected" in audit.passable_under:
        as_sets = replace(rules["corrected"], ordered=False, duplicates_count=False)
        if official.error is None and not official.cut and not same_results(official, intended, as_sets):
            audit.add(
                "gold_breaks_when_rewritten", "The gold returns other rows once the grader has rewritten it."
            )
        _audit_open_choices(audit, unwrapped, intended, rules["corrected"], runner)


def _is_passable(
    audit: PhaseAudit, gold: Sequence[str], written: Outcome, grading: Grading, rules: Rules, runner: Runner
) -> bool:
    if fault := gold_fault(gold, rules, runner):
        if written.error is None or fault.cause != "gold_does_not_run":
            audit.add(str(fault.cause), fault.explanation, fault.gold_detail)
        return False
    if written.error is not None:
        return True
    trial = try_rows(gold, gold, rules, runner)
    if trial.passed:
        return True
    verdict = explain_failure(trial, gold, gold, rules, runner)
    detail = f"Submitted to its own task, the gold fails under {grading} grading. {verdict.explanation}"
    audit.add("gold_fails_against_itself", detail, verdict.gold_detail)
    return verdict.cause in _AVOIDABLE_CAUSES


def _audit_open_choices(
    audit: PhaseAudit, gold: Sequence[str], expected: Outcome, rules: Rules, runner: Runner
) -> None:
    if rules.ordered and (reason := order_is_open(gold, expected, rules, runner)):
        audit.add("order_undetermined", f"The order is graded, but {reason}.")
    if limit_is_open(gold, expected, rules, runner):
        audit.add("limit_undetermined", "A LIMIT cuts through tied rows, so other rows are just as right.")
