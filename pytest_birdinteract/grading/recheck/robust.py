"""The second half of robust grading: the recheck of a submission that strict grading has passed."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.records import LUCKY, Verdict
from pytest_birdinteract.grading.causes import failure, gold_detail, section
from pytest_birdinteract.grading.recheck.checking import Checker


def after_recheck(passed: Verdict, submission: Sequence[str], checker: Checker) -> Verdict:
    """A failure if `birdi recheck` would find `accepted_but_differs`.

    Raises `DatabaseError` if the time runs out, since a busy machine must not turn a failure into a pass.
    """
    found = replace(checker, seeks_edges=False).check(submission)
    if found.kind == "too_large":
        raise DatabaseError("Robust grading ran out of time. Raise --birdi-sql-timeout, or grade strictly.")
    if found.answer != "differs" or found.at_an_edge:
        return passed
    return failure(
        LUCKY, found.sentence, gold_detail(checker.phase.gold, section("Where they differ", found.example))
    )
