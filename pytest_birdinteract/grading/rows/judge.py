"""Grades a phase by its rows."""

from collections.abc import Sequence

from pytest_birdinteract.databases.interface import TaskDatabase
from pytest_birdinteract.grading.rows.disagreements import name_disagreement
from pytest_birdinteract.grading.rows.failures import explain_failure
from pytest_birdinteract.grading.rows.rules import Rules, rules_for
from pytest_birdinteract.grading.rows.trial import try_rows
from pytest_birdinteract.grading.runner import Runner
from pytest_birdinteract.values.records import Disagreement, Verdict
from pytest_birdinteract.values.settings import Grading
from pytest_birdinteract.values.task import Phase


class RowJudge:
    def __init__(self, submission: Sequence[str], phase: Phase, database: TaskDatabase) -> None:
        self._submission = submission
        self._phase = phase
        self._runner = Runner(database)

    def verdict(self, grading: Grading) -> Verdict:
        rules = self._rules(grading)
        trial = try_rows(self._submission, self._phase.gold, rules, self._runner)
        if trial.passed:
            return Verdict(True)
        return explain_failure(trial, self._submission, self._phase.gold, rules, self._runner)

    def disagreement(self, verdict: Verdict, other: Grading) -> Disagreement | None:
        # Both gradings fail SQL that does not run, unless only the rows past the official limit are to blame.
        if verdict.sql_error is not None and (other == "corrected" or verdict.timed_out):
            return None
        if self._passes(self._rules(other)) == verdict.passed:
            return None
        officially = verdict.passed == (other == "corrected")
        return name_disagreement(self._rules("corrected"), lambda rules: self._passes(rules) == officially)

    def _rules(self, grading: Grading) -> Rules:
        return rules_for(grading, self._phase.conditions, self._runner.database.dialect)

    def _passes(self, rules: Rules) -> bool:
        return try_rows(self._submission, self._phase.gold, rules, self._runner).passed
