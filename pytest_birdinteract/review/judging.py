"""Sets a submission's verdict beside what the comparison with the gold showed."""

import re
from typing import NamedTuple

from pytest_birdinteract.core.recheck_findings import FindingName
from pytest_birdinteract.core.records import GUESSED, LUCKY, Attempt, Verdict
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.recheck.checking import Checker
from pytest_birdinteract.grading.recheck.results import Agreement

# A test's signature names `pred_sqls` once, so a second mention means that it reads the SQL.
_READS_THE_SQL = re.compile(r"pred_sqls.*pred_sqls|pred_query_result", re.DOTALL)


class Judgement(NamedTuple):
    """A finding's name, and the agreement that it rests on."""

    finding: FindingName
    agreement: Agreement


def judge(attempt: Attempt, checker: Checker) -> Judgement:
    verdict = attempt.verdict
    if verdict.cause == GUESSED:
        return Judgement("upheld", Agreement("unknown", GUESSED, "A guess fails whatever its SQL returns."))
    if attempt.declined is not None or kind_of(checker.phase).is_declined:
        return Judgement("upheld", Agreement("unknown", "refusal", "No data bears on whether to decline."))
    if attempt.rows:
        return Judgement("not_checked", Agreement("unknown", "no_sql", "Rows cannot be run on other data."))
    if verdict.sql_error is not None:
        return Judgement("upheld", Agreement("differs", "does_not_run", "The SQL does not run as written."))
    failed_tests = not verdict.passed and kind_of(checker.phase).runs_tests
    agreement = checker.check(attempt.sql, views_in_order=failed_tests and not verdict.task_at_fault)
    if verdict.cause == LUCKY and agreement.answer != "differs":
        return Judgement("upheld", Agreement("differs", LUCKY, "Other altered copies showed a difference."))
    if agreement.answer == "unknown":
        return Judgement("not_checked", agreement)
    if verdict.passed and agreement.at_an_edge:
        return Judgement("accepted_but_edge_differs", agreement)
    if verdict.passed:
        return Judgement("upheld" if agreement.answer == "agrees" else "accepted_but_differs", agreement)
    if agreement.answer == "differs":
        return Judgement("upheld", agreement)
    if not agreement.same_schema:
        sentence = "The rows agree with the gold's, but the SQL leaves other names, types or keys."
        return Judgement("upheld", Agreement("differs", "schema_differs", sentence))
    if failed_tests and agreement.has_code and _tests_see_more(verdict, checker.phase):
        sentence = (
            "The recheck found no difference, but a test that the gold passes tried its code and failed."
        )
        return Judgement("not_checked", Agreement("unknown", "test_sees_more", sentence))
    return Judgement("rejected_but_agrees", agreement)


def _tests_see_more(verdict: Verdict, phase: Phase) -> bool:
    """Whether the failed test may have called a routine in a way that the recheck did not.

    A test that reads the submitted SQL may have failed on its text alone.
    """
    return not verdict.task_at_fault and not any(map(_READS_THE_SQL.search, phase.tests))
