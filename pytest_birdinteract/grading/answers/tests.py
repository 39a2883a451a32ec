"""A Management phase with tests expects SQL that passes them."""

import time
from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.records import Disagreement, Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.answer_kind import AnswerKind, GoldFlaw, TimeLimit, with_second_opinion
from pytest_birdinteract.grading.audit import DOING_NOTHING, PhaseAudit
from pytest_birdinteract.grading.causes import failure, failure_to_run, gold_detail, how_it_stopped, section
from pytest_birdinteract.grading.fetching import FETCH_RULE, UNFETCHED
from pytest_birdinteract.grading.gradings import GradingRules
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.grading.task_tests.reordering import LUCK, other_orders
from pytest_birdinteract.grading.task_tests.running import (
    FailedTest,
    TestRun,
    compile_test,
    run_tests,
    uses_own_top_level_names,
)

_TOP_LEVEL_NAMES = Disagreement(
    "test_names", "Official grading hides a test's own imports and top-level names from its functions."
)
_NOTHING_TO_FETCH = Disagreement("nothing_to_fetch", FETCH_RULE)


class PassingTests(AnswerKind):
    """The submission must run, and then pass each of the phase's tests."""

    may_write = True
    runs_tests = True

    def grade(
        self,
        submission: Sequence[str],
        phase: Phase,
        database: TaskDatabase,
        grading: GradingRules,
        time_limit: TimeLimit,
    ) -> Verdict:
        return with_second_opinion(_TestGrader(submission, phase, database, time_limit), grading)

    def can_be_graded(self, phase: Phase) -> bool:
        # A test names `sol_sqls` once in its signature. If it does so again, it needs the gold SQL.
        return bool(phase.gold) or all(test.count("sol_sqls") <= 1 for test in phase.tests)

    def audit_text(self, phase: Phase) -> PhaseAudit:
        audit = PhaseAudit()
        if verdict := _uncompilable_test(phase):
            audit.add("test_does_not_compile", verdict.explanation, verdict.gold_detail)
        return audit

    def audit(
        self,
        audit: PhaseAudit,
        phase: Phase,
        database: TaskDatabase,
        gradings: Sequence[Grading],
        time_limit: TimeLimit,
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
        elif not _uncompilable_test(phase):
            # With no gold to try, nothing speaks against a phase whose tests compile.
            audit.passable_under.update(gradings)
        if passing := [grading for grading, run in under_each_grading(DOING_NOTHING).items() if run.passed]:
            audit.passable_under.update(passing)
            detail = f"A submission that does nothing passes every test{_only_under(passing)}."
            audit.add("test_passes_when_nothing_done", detail)

    def flaw_of_gold(self, phase: Phase, database: TaskDatabase, grading: Grading | None) -> GoldFlaw | None:
        error = SqlRunner(database).alone("gold", phase.gold).error
        return GoldFlaw("does_not_run", error) if error else None


KIND = PassingTests()


class _TestGrader:
    """The grader of one submission. It also finds out whether a failure is the test's own fault."""

    def __init__(
        self, submission: Sequence[str], phase: Phase, database: TaskDatabase, time_limit: TimeLimit
    ) -> None:
        self._submission = submission
        self._phase = phase
        self._database = database
        self._time_limit = time_limit
        self._met_unfetched = False

    def verdict(self, grading: GradingRules) -> Verdict:
        started = time.monotonic()
        run = self._run_tests(self._submission, grading)
        seconds = time.monotonic() - started
        self._met_unfetched = run.met_unfetched
        if run.written.error is not None:
            return failure_to_run(run.written, gold_detail(self._phase.gold))
        verdict = Verdict(True)
        if run.failed:
            verdict = _uncompilable_test(self._phase) or self._explain(run, run.failed, grading)
        return replace(verdict, warning=self._luck(run, grading, seconds))

    def disagreement(self, verdict: Verdict, other: Grading) -> Disagreement | None:
        names_matter = verdict.sql_error is None and any(map(uses_own_top_level_names, self._phase.tests))
        if not (names_matter or self._met_unfetched):
            return None
        if verdict.cause == "test_timed_out":
            return None
        # With the whole limit, a test that loops only here could use up the episode and void its verdict.
        run = run_tests(self._submission, self._phase, self._database, other, lambda: self._time_limit() / 2)
        undecided = run.failed is not None and run.failed.limit is not None
        if undecided or run.passed == verdict.passed:
            return None
        met_officially = run.met_unfetched if other == "official" else self._met_unfetched
        return _NOTHING_TO_FETCH if met_officially else _TOP_LEVEL_NAMES

    def _luck(self, run: TestRun, grading: GradingRules, seconds: float) -> str | None:
        """A warning, if rows in another order change the verdict. It never costs the verdict itself."""
        if not run.met_unsorted or (run.failed and run.failed.limit is not None):
            return None
        for order in other_orders(passed=run.passed):
            if seconds > self._time_limit() / 4:
                return None
            try:
                again = run_tests(
                    self._submission,
                    self._phase,
                    self._database,
                    grading,
                    lambda: self._time_limit() / 2,
                    order,
                )
            except DatabaseError:
                return None
            if (
                again.passed != run.passed
                and again.met_unsorted
                and not (again.failed and again.failed.limit)
            ):
                return LUCK
        return None

    def _run_tests(self, submission: Sequence[str], grading: GradingRules) -> TestRun:
        return run_tests(submission, self._phase, self._database, grading, self._time_limit)

    def _explain(self, run: TestRun, failed: FailedTest, grading: GradingRules) -> Verdict:
        golds = self._run_of_gold(run, failed, grading)
        fails_gold = bool(golds and golds.failed and golds.failed.number == failed.number)
        name = f"Test {failed.number}"
        detail = gold_detail(self._phase.gold, f"{name} failed.", failed.detail)
        if failed.limit is not None:
            explanation = f"{name} did not finish in {failed.limit:.3g} s, and was stopped."
            verdict = failure("test_timed_out", explanation + " It fails the gold too." * fails_gold, detail)
            return replace(verdict, task_at_fault=fails_gold)
        if failed.undefined_name and (fails_gold or golds is None or golds.written.error is not None):
            return failure("test_broken", f"{name} is broken: it uses a name that it cannot see.", detail)
        if fails_gold:
            return failure("gold_fails_own_test", f"{name} failed, but it fails the gold too.", detail)
        return failure("test_failed", f"{name} failed.{_doubt_about(golds) if golds else ''}", detail)

    def _run_of_gold(self, run: TestRun, failed: FailedTest, grading: GradingRules) -> TestRun | None:
        """The gold's own run of the tests, which tells a wrong answer from a test that nothing passes."""
        episode_is_ending = self._time_limit() < (failed.limit or 0)
        if not self._phase.gold or episode_is_ending:
            return None
        return (
            run if tuple(self._submission) == self._phase.gold else self._run_tests(self._phase.gold, grading)
        )


def _uncompilable_test(phase: Phase) -> Verdict | None:
    """The verdict on every submission that runs, if one of the tests does not compile."""
    for number, code in enumerate(map(compile_test, phase.tests), start=1):
        if isinstance(code, str):
            detail = gold_detail(phase.gold, section(f"The error of test {number}", code))
            return failure("test_broken", f"Test {number} is broken: it does not compile.", detail)
    return None


def _doubt_about(golds: TestRun) -> str:
    if golds.written.error is not None:
        return f" The test could not be checked against the gold, which {how_it_stopped(golds.written)}."
    return f" The gold itself fails test {golds.failed.number}." if golds.failed else ""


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
