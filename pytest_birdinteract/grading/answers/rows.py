"""A Query expects rows: those that one of its golds returns."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import STRICT_GRADINGS, Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import OFFICIAL_ROW_LIMIT, SqlResult, TaskDatabase
from pytest_birdinteract.grading.answer_kind import AnswerKind, GoldFlaw, TimeLimit, with_second_opinion
from pytest_birdinteract.grading.audit import AUDITED_TOGETHER, PhaseAudit
from pytest_birdinteract.grading.causes import section
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.gradings import GradingRules, rules_for
from pytest_birdinteract.grading.rows.limits import limit_cuts_a_tie
from pytest_birdinteract.grading.rows.pipeline import check_rows, clock_hint, explain_failure, gold_fault
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.rows.ties import tie_ranks
from pytest_birdinteract.grading.rows.verdicts import RowGrader
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.query import Query

# A gold that fails itself for one of these causes does not stop another answer with the same rows.
_AVOIDABLE_CAUSES = ("cannot_run_twice", "broke_the_gold")
_INNER_TIE = (
    "a subquery's LIMIT keeps some tied rows and drops others, so a right answer that keeps others may fail. "
    "Break the tie in its ORDER BY, and say how in the request."
)


class Rows(AnswerKind):
    """The submission must return the gold's rows."""

    def grade(
        self,
        submission: Sequence[str],
        phase: Phase,
        database: TaskDatabase,
        grading: GradingRules,
        time_limit: TimeLimit,
    ) -> Verdict:
        return with_second_opinion(RowGrader(submission, phase, database), grading)

    def compares_rows(self, grading: Grading | None) -> bool:
        return True

    def audit(
        self,
        audit: PhaseAudit,
        phase: Phase,
        database: TaskDatabase,
        gradings: Sequence[Grading],
        time_limit: TimeLimit,
    ) -> None:
        # The main gold comes last, so that it is the answer from which the next phase starts.
        for gold in reversed(phase.golds):
            alone = replace(phase, gold=gold, also_right=())
            if "strict" in gradings:
                self._audit_strictly(audit, alone, database, time_limit)
            else:
                _audit_officially(audit, alone, database)

    def _audit_strictly(
        self, audit: PhaseAudit, phase: Phase, database: TaskDatabase, time_limit: TimeLimit
    ) -> None:
        runner = SqlRunner(database)
        written = runner.alone("gold", phase.gold, every_row=True)
        if not passes_itself_strictly(audit, phase, written, database, time_limit):
            return
        if not written.rows:
            audit.add("gold_returns_nothing", "The gold returns no rows, so any empty result as wide passes.")
        elif limit_cuts_a_tie(phase.gold, written, rules_for("strict", phase, database), runner):
            audit.add("limit_undetermined", "A subquery's LIMIT cuts a tie, so other rows are just as right.")

    def flaw_of_gold(self, phase: Phase, database: TaskDatabase, grading: Grading | None) -> GoldFlaw | None:
        runner, strict = SqlRunner(database), grading in STRICT_GRADINGS
        changes = runner.changes("gold", phase.gold) if strict else []
        result = runner.alone("gold", phase.gold, every_row=strict)
        if result.error:
            return GoldFlaw("does_not_run", result.error)
        if result.rows and not changes:
            words = DIALECTS[database.dialect].limit_words
            may_cut = strict and any(word in sql.lower() for sql in phase.gold for word in words)
            cuts = may_cut and limit_cuts_a_tie(
                phase.gold, result, rules_for("strict", phase, database), runner
            )
            return GoldFlaw("warning", _INNER_TIE) if cuts else None
        if changes:
            text = f"it changes {changes[0]}, and a Query must change nothing. Add `category: Management`."
            return GoldFlaw("problem", text)
        if grading in (None, "official"):
            text = "it returns no rows, which official grading never matches."
        elif result.rows is None:
            return GoldFlaw("problem", "its last statement returns no result to compare.")
        else:
            text = "it returns no rows, so any empty result with as many columns passes."
        return GoldFlaw("warning", text + clock_hint(phase.gold, database.dialect))


KIND = Rows()


def passes_itself_strictly(
    audit: PhaseAudit, phase: Phase, written: SqlResult, database: TaskDatabase, time_limit: TimeLimit
) -> bool:
    """Submit the gold, whose result is `written`, under strict grading. Note in `audit` how that went."""
    if written.error is not None:
        audit.add_failure_to_run(written)
        return False
    audit.answer = phase.gold
    verdict = grade(phase.gold, phase, database, "strict", test_time_limit=time_limit)
    if verdict.cause == "changed_the_database":
        detail = "The gold of a Query changes the database. If that is meant, add `category: Management`."
        audit.add("gold_changes_database", detail, section("Its verdict", verdict.explanation))
    elif verdict.task_at_fault:
        audit.add(str(verdict.cause), verdict.explanation, verdict.gold_detail)
    elif not verdict.passed:
        detail = f"Submitted to its own task, the gold fails under strict grading. {verdict.explanation}"
        audit.add("gold_fails_against_itself", detail, verdict.gold_detail)
    if verdict.passed:
        audit.passable_under.add("strict")
    return verdict.passed


def _audit_officially(audit: PhaseAudit, phase: Phase, database: TaskDatabase) -> None:
    runner = SqlRunner(database)
    written = runner.alone("submission", phase.gold)
    if written.error is not None:
        audit.add_failure_to_run(written)
    if written.timed_out:
        return
    rules = {grading: rules_for(grading, phase, database) for grading in AUDITED_TOGETHER}
    for grading in AUDITED_TOGETHER:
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
        if official.error is None and not official.cut and not as_sets.same(intended, official):
            audit.add(
                "gold_breaks_when_rewritten", "The gold returns other rows once the grader has rewritten it."
            )
        _audit_open_choices(audit, unwrapped, intended, rules["corrected"], runner)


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


def _audit_open_choices(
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
