"""Audits one phase: by its rows, with what its gold leaves to chance, or by its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import OFFICIAL_ROW_LIMIT, SqlResult, TaskDatabase
from pytest_birdinteract.grading.causes import how_it_stopped, section
from pytest_birdinteract.grading.fetching import UNFETCHED
from pytest_birdinteract.grading.gradings import rules_for
from pytest_birdinteract.grading.rows.limits import limit_cuts_a_tie
from pytest_birdinteract.grading.rows.pipeline import check_rows, explain_failure, gold_fault
from pytest_birdinteract.grading.rows.rules import RowRules, same_results
from pytest_birdinteract.grading.rows.ties import tie_ranks
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.grading.task_tests.grader import uncompilable_test
from pytest_birdinteract.grading.task_tests.running import (
    FailedTest,
    TestRun,
    compile_test,
    run_tests,
    uses_own_top_level_names,
)
from pytest_birdinteract.sql.query import Query

GRADINGS: tuple[Grading, ...] = ("official", "corrected")
"""Audited together, since they share most runs of SQL. Strict grading is audited alone."""

# The gold gets in its own way, where another answer with the same rows would not.
_AVOIDABLE_CAUSES = ("cannot_run_twice", "broke_the_gold")

DOING_NOTHING = ("SELECT 1 WHERE 1 = 0",)


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a phase.

    Scripts read `kind`, so its values never change. `detail` holds no gold. `gold_detail` may, and is shown
    only on request.
    """

    kind: str
    detail: str
    gold_detail: str = field(default="", repr=False)


@dataclass
class PhaseAudit:
    """What the audit of one phase has found so far.

    `answer` is SQL that leaves the state which the follow-up expects, or None if there is none.
    """

    faults: list[Fault] = field(default_factory=list)
    passable_under: set[Grading] = field(default_factory=set)
    answer: Sequence[str] | None = None

    def add(self, kind: str, detail: str, gold_detail: str | None = None) -> None:
        """A kind is reported once, though both gradings may run into it."""
        if all(fault.kind != kind for fault in self.faults):
            self.faults.append(Fault(kind, detail, gold_detail or ""))

    def add_failure_to_run(self, written: SqlResult) -> None:
        kind = "gold_needs_superuser" if written.needs_superuser else "gold_does_not_run"
        self.add(
            kind, f"As written, the gold {how_it_stopped(written)}.", section("Its error", written.error)
        )


def audit_rows(audit: PhaseAudit, phase: Phase, database: TaskDatabase) -> None:
    runner = SqlRunner(database)
    written = runner.alone("submission", phase.gold)
    if written.error is not None:
        audit.add_failure_to_run(written)
    if written.timed_out:
        return
    rules = {grading: rules_for(grading, phase, database) for grading in GRADINGS}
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
        audit_open_choices(audit, unwrapped, intended, rules["corrected"], runner)


def _is_passable(
    audit: PhaseAudit,
    gold: Sequence[str],
    written: SqlResult,
    grading: Grading,
    rules: RowRules,
    runner: SqlRunner,
) -> bool:
    if fault := gold_fault(gold, rules, runner):
        if written.error is None or fault.cause != "gold_does_not_run":
            audit.add(str(fault.cause), fault.explanation, fault.gold_detail)
        return False
    if written.error is not None:
        return True
    check = check_rows(gold, gold, rules, runner)
    if check.passed:
        return True
    verdict = explain_failure(check, gold, gold, rules, runner)
    detail = f"Submitted to its own task, the gold fails under {grading} grading. {verdict.explanation}"
    audit.add("gold_fails_against_itself", detail, verdict.gold_detail)
    return verdict.cause in _AVOIDABLE_CAUSES


def audit_open_choices(
    audit: PhaseAudit, gold: Sequence[str], expected: SqlResult, rules: RowRules, runner: SqlRunner
) -> None:
    if rules.ordered and (reason := _why_order_is_open(gold, expected, rules, runner)):
        audit.add("order_undetermined", f"The order is graded, but {reason}.")
    if limit_cuts_a_tie(gold, expected, rules, runner):
        audit.add("limit_undetermined", "A LIMIT cuts through tied rows, so other rows are just as right.")


def _why_order_is_open(
    gold: Sequence[str], expected: SqlResult, rules: RowRules, runner: SqlRunner
) -> str | None:
    """Why rows that differ could come in another order, if they could."""
    rows = rules.normalise(expected.rows or ())
    if len(set(rows)) < 2:
        return None
    query = Query.last_of(gold[-1], runner.database.dialect)
    if not query.sort_terms:
        # A VALUES list comes out as it is written.
        return None if query.tokens[0].key == "values" else "the gold has no outer ORDER BY"
    ranks = tie_ranks(gold, expected, runner)
    if ranks and len(set(zip(rows, ranks, strict=True))) > len(set(ranks)):
        return "the gold's ORDER BY leaves different rows tied"
    return None


def audit_tests(
    audit: PhaseAudit,
    phase: Phase,
    database: TaskDatabase,
    time_limit: Callable[[], float],
    gradings: Sequence[Grading] = GRADINGS,
) -> None:
    def under_each_grading(submission: Sequence[str]) -> dict[Grading, TestRun]:
        first = run_tests(submission, phase, database, gradings[0], time_limit)
        if first.written is UNFETCHED:
            audit.add_failure_to_run(UNFETCHED)
            # An agent can still pass, with a comment in front.
            return under_each_grading([f"/**/{sql}" for sql in submission])
        names_matter = first.written.error is None and any(map(uses_own_top_level_names, phase.tests))
        if not (names_matter or first.met_unfetched):
            return dict.fromkeys(gradings, first)
        others = {each: run_tests(submission, phase, database, each, time_limit) for each in gradings[1:]}
        return {gradings[0]: first, **others}

    if phase.gold:
        _audit_gold(audit, phase, under_each_grading(phase.gold))
    elif not uncompilable_test(phase):
        # With no gold to try, nothing speaks against a phase whose tests compile.
        audit.passable_under.update(gradings)
    if passing := [grading for grading, run in under_each_grading(DOING_NOTHING).items() if run.passed]:
        audit.passable_under.update(passing)
        detail = f"A submission that does nothing passes every test{_only_under(passing)}."
        audit.add("test_passes_when_nothing_done", detail)


def _audit_gold(audit: PhaseAudit, phase: Phase, runs: dict[Grading, TestRun]) -> None:
    if (written := next(iter(runs.values())).written).error is not None:
        audit.add_failure_to_run(written)
        return
    audit.answer = phase.gold
    failing = [grading for grading, run in runs.items() if not run.passed]
    audit.passable_under.update(set(runs) - set(failing))
    for failed in filter(None, (run.failed for run in runs.values())):
        if not isinstance(compile_test(phase.tests[failed.number - 1]), str):
            detail = f"The gold fails test {failed.number}{_only_under(failing)}{_because(failed)}."
            audit.add("gold_fails_own_test", detail, failed.detail)


def _only_under(gradings: Sequence[Grading]) -> str:
    return f" under {gradings[0]} grading" if len(gradings) == 1 else ""


def _because(failed: FailedTest) -> str:
    if failed.limit is not None:
        return ": the test does not finish"
    return ": the test uses a name that it cannot see" if failed.undefined_name else ""
