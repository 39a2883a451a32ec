"""Grades a phase by its rows, and names the rule on which the gradings disagree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from pytest_birdinteract.databases.interface import TaskDatabase
from pytest_birdinteract.grading.rows.cells import (
    OFFICIAL_PLACES,
    corrected_cell,
    iso_day,
    official_cell,
    officially_comparable,
)
from pytest_birdinteract.grading.rows.pipeline import check_rows, explain_failure
from pytest_birdinteract.grading.rows.rewrites import without_comments, without_distinct, without_round
from pytest_birdinteract.grading.rows.rules import RowRules, rules_for
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.values.records import Disagreement, Verdict
from pytest_birdinteract.values.settings import Grading
from pytest_birdinteract.values.task import Phase

_REASONS = {
    "ties": "Corrected grading lets rows that the gold's ORDER BY leaves tied come in any order.",
    "duplicates": (
        "Corrected grading counts duplicate rows when the task asks for distinct ones, and official "
        "grading counts them when it asks for an order."
    ),
    "empty_result": "Official grading fails every empty result, even when the gold's is empty too.",
    "timestamps": "Official grading cuts a timestamp down to its date. Corrected grading keeps the time.",
    "decimal_places": "Official grading compares two decimal places, whatever number the task declares.",
    "any_value": "Official grading cannot compare NaN, a numeric array or a huge number, even with itself.",
    "numbers": "Corrected grading compares numbers by value, and rounds half up whatever their type.",
    "every_row": "Official grading looks only at the first 10,000 rows.",
    "round": "Official grading removes ROUND as plain text: in strings and names too, and with its brackets.",
    "distinct": "Official grading removes the word DISTINCT, which changes or breaks the SQL.",
    "comments": "Official grading removes comments and blank lines as plain text, inside strings too.",
    "isolation": (
        "Official grading runs the submission twice and then the gold on one connection, so each sees "
        "what the one before did."
    ),
}


class RowGrader:
    """The grader of one submission to a phase that is decided by comparing rows with the gold's."""

    def __init__(self, submission: Sequence[str], phase: Phase, database: TaskDatabase) -> None:
        self._submission = submission
        self._phase = phase
        self._runner = SqlRunner(database)

    def verdict(self, grading: Grading) -> Verdict:
        rules = self._rules(grading)
        check = check_rows(self._submission, self._phase.gold, rules, self._runner)
        if check.passed:
            return Verdict(True)
        return explain_failure(check, self._submission, self._phase.gold, rules, self._runner)

    def disagreement(self, verdict: Verdict, other: Grading) -> Disagreement | None:
        # Both gradings fail SQL that does not run, unless only the rows past the official limit are to blame.
        if verdict.sql_error is not None and (other == "corrected" or verdict.timed_out):
            return None
        if self._passes(self._rules(other)) == verdict.passed:
            return None
        officially = verdict.passed == (other == "corrected")
        return name_disagreement(self._rules("corrected"), lambda rules: self._passes(rules) == officially)

    def _rules(self, grading: Grading) -> RowRules:
        return rules_for(grading, self._phase.conditions, self._runner.database.dialect)

    def _passes(self, rules: RowRules) -> bool:
        return check_rows(self._submission, self._phase.gold, rules, self._runner).passed


def name_disagreement(corrected: RowRules, decides_officially: Callable[[RowRules], bool]) -> Disagreement:
    """Take the corrected rules back one by one, until the verdict turns into the official one."""
    rules = corrected
    for rule, changes in _steps_back(corrected):
        before, rules = rules, replace(rules, **changes)
        if rules != before and decides_officially(rules):
            return Disagreement(rule, _REASONS[rule])
    return Disagreement("isolation", _REASONS["isolation"])


def _steps_back(corrected: RowRules) -> Iterator[tuple[str, dict[str, Any]]]:
    """The steps that need no new query come first."""

    def by_day(value: Any, places: int = OFFICIAL_PLACES) -> Any:
        return iso_day(value) if isinstance(value, date) else corrected_cell(value, places)

    def or_failing(value: Any) -> Any:
        return by_day(value) if officially_comparable(value) else official_cell(value)

    yield "ties", {"ties_forgiven": False}
    yield "duplicates", {"duplicates_count": corrected.ordered}
    yield "empty_result", {"empty_can_pass": False}
    yield "timestamps", {"cell": lambda value: by_day(value, corrected.places)}
    yield "decimal_places", {"cell": by_day}
    yield "any_value", {"cell": or_failing}
    yield "numbers", {"cell": official_cell}
    yield "every_row", {"every_row": False}
    yield "comments", {"rewrites": (without_comments, *corrected.rewrites)}
    yield "distinct", {"rewrites": (without_comments, without_distinct, *corrected.rewrites)}
    yield "round", {"rewrites": (without_comments, without_distinct, without_round)}
