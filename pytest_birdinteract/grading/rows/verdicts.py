"""Grades a phase by its rows, and names the rule on which the gradings disagree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.records import Disagreement, Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.causes import failure, gold_detail
from pytest_birdinteract.grading.comparer.cells import (
    CELL_ERRORS,
    OFFICIAL_PLACES,
    corrected_cell,
    iso_day,
    official_cell,
    officially_comparable,
)
from pytest_birdinteract.grading.fetching import FETCH_RULE
from pytest_birdinteract.grading.gradings import GradingRules, rules_for
from pytest_birdinteract.grading.rows.luck import luck_in
from pytest_birdinteract.grading.rows.moving import on_steady_data
from pytest_birdinteract.grading.rows.pipeline import RowCheck, check_rows, clock_hint, explain_failure
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.rewrites import without_comments, without_distinct, without_round

_REASONS = {
    "ties": "Corrected grading lets rows that the gold's ORDER BY leaves tied come in any order.",
    "duplicates": (
        "Corrected grading counts duplicate rows when the task asks for distinct ones, and official "
        "grading counts them when it asks for an order."
    ),
    "empty_result": (
        "Official grading fails every empty result. The gold's is empty too, which proves nothing about "
        "the answer."
    ),
    "padding": "Official grading counts the spaces that fill up a char(n) value.",
    "nothing_to_fetch": FETCH_RULE,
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

    def __init__(
        self, submission: Sequence[str], phase: Phase, database: TaskDatabase, runner: SqlRunner | None = None
    ) -> None:
        self._submission = submission
        self._phase = phase
        self._runner = runner or SqlRunner(database)

    def verdict(self, grading: GradingRules) -> Verdict:
        """Raises `Unreadable`, if the grading checks the state."""
        return on_steady_data(lambda: self._decide(grading), lambda: self._rules(grading), self._runner)

    def _decide(self, grading: GradingRules) -> Verdict:
        golds, changes = self._rules(grading), []
        if grading.checks_state:
            if golds:
                self._runner.read_both(self._submission, golds[0][1].rewrite(golds[0][0]))
            changes = self._runner.changes("submission", self._submission)
        if changes:
            explanation = f"A query must change nothing, and this SQL changes {some_of(changes, 3)}."
            return failure("changed_the_database", explanation, gold_detail(self._phase.gold))
        failed = []
        for gold, rules in golds:
            check = check_rows(self._submission, gold, rules, self._runner)
            if check.passed:
                return Verdict(
                    True, explanation=self._doubt(check, gold), warning=self._luck(check, gold, rules)
                )
            failed.append((check, gold, rules))
        check, gold, rules = min(failed, key=lambda each: _distance(each[0]))
        verdict = explain_failure(check, self._submission, gold, rules, self._runner)
        verdict = replace(verdict, warning=self._luck(check, gold, rules))
        if len(failed) > 1 and verdict.sql_error is None:
            note = f"It matches none of the {len(failed)} golds. Against the nearest:"
            return replace(verdict, explanation=f"{note} {verdict.explanation}")
        return verdict

    def disagreement(self, verdict: Verdict, other: Grading) -> Disagreement | None:
        self._runner.verdict_known = True
        # Both gradings fail SQL that does not run, unless only the fetching of its rows is to blame.
        ran = verdict.sql_error is None or verdict.cause == "nothing_to_fetch"
        if not ran and (other == "corrected" or verdict.timed_out):
            return None
        if any(self._passes(*each) for each in self._rules(other)) == verdict.passed:
            return None
        officially = verdict.passed == (other == "corrected")
        accepting = self._rules("official" if officially else "corrected")
        position = next(at for at, each in enumerate(accepting) if self._passes(*each))
        gold, corrected = self._rules("corrected")[position]
        return name_disagreement(corrected, lambda rules: self._passes(gold, rules) == officially)

    def _rules(self, grading: Grading | GradingRules) -> list[tuple[Sequence[str], RowRules]]:
        """Each gold, with the rules for it."""
        phase, database = self._phase, self._runner.database
        return [
            (gold, rules_for(grading, phase if gold is phase.gold else replace(phase, gold=gold), database))
            for gold in phase.golds
        ]

    def _passes(self, gold: Sequence[str], rules: RowRules) -> bool:
        return check_rows(self._submission, gold, rules, self._runner).passed

    def _luck(self, check: RowCheck, gold: Sequence[str], rules: RowRules) -> str | None:
        try:
            return luck_in(check, self._submission, gold, rules, self._runner)
        except (DatabaseError, *CELL_ERRORS):
            # It is a note, and must not cost the user a verdict that is already known.
            return None

    def _doubt(self, check: RowCheck, gold: Sequence[str]) -> str:
        if check.expected and check.expected.rows:
            return ""
        return (
            f"Both results are empty, which proves nothing.{clock_hint(gold, self._runner.database.dialect)}"
        )


def _distance(check: RowCheck) -> tuple[bool, bool, bool]:
    """How unlike the two results are in shape. A gold that gave no result comes last."""
    submitted, expected = check.submitted, check.expected
    if not (submitted and expected) or submitted.rows is None or expected.rows is None:
        return True, True, True
    return False, len(submitted.columns) != len(expected.columns), len(submitted.rows) != len(expected.rows)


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

    yield "nothing_to_fetch", {"unfetched_fails": True}
    yield "ties", {"ties_forgiven": False}
    yield "duplicates", {"duplicates_count": corrected.ordered}
    yield "empty_result", {"empty_can_pass": False}
    yield "padding", {"padding_counts": True}
    yield "timestamps", {"cell": lambda value: by_day(value, corrected.places)}
    yield "decimal_places", {"cell": by_day}
    yield "any_value", {"cell": or_failing}
    yield "numbers", {"cell": official_cell}
    yield "every_row", {"every_row": False}
    yield "comments", {"rewrites": (without_comments, *corrected.rewrites)}
    yield "distinct", {"rewrites": (without_comments, without_distinct, *corrected.rewrites)}
    yield "round", {"rewrites": (without_comments, without_distinct, without_round)}
