"""Submits wrong versions of each gold, to find the phases whose tests or data let one through."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.audit import Fault
from pytest_birdinteract.grading.causes import section
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.recheck.checking import Checker
from pytest_birdinteract.grading.recheck.results import ON_OTHER_DATA, Agreement
from pytest_birdinteract.review.audit.mistakes import Mistake, mistakes_in
from pytest_birdinteract.review.database_pool import TaskOpener

WEAK_TESTS = "tests_accept_wrong_answer"
WEAK_DATA = "data_accepts_wrong_answer"

_MOST_GRADED = 30
# An accepted version that is in fact harmless takes a whole search to rule out.
_MOST_SEARCHED = 4


@dataclass(frozen=True)
class PhaseToTry:
    """A phase whose gold passes. `accepted` has the SQL that each earlier phase carries over."""

    task: Task
    number: int
    grading: Grading
    accepted: Sequence[Sequence[str]] = field(repr=False)
    examples: bool


def wrong_answer_that_passes(job: PhaseToTry, databases: TaskOpener) -> Fault | None:
    """A wrong version of the gold that passes. One that shows weak tests comes before one of weak data."""
    phase = job.task.phases[job.number - 1]
    with databases.state_at(job.task, job.accepted, only_warns=True) as state:
        earlier = tuple(chain.from_iterable(job.accepted))
        database, limit = state.database, databases.test_time_limit
        checker = Checker(phase, database, databases.access.sql_timeout, earlier, examples=job.examples)
        found, searches = None, 0
        for mistake in mistakes_in(phase.gold, database.dialect)[:_MOST_GRADED]:
            searching = found is None and searches < _MOST_SEARCHED
            if not (searching or kind_of(phase).runs_tests):
                break
            verdict = grade(mistake.sqls, phase, database, job.grading, test_time_limit=limit)
            if verdict.timed_out:
                break
            if not verdict.passed:
                continue
            searches += 1
            agreement = replace(checker, alters=searching).check(mistake.sqls)
            if agreement.answer != "differs":
                continue
            if kind_of(phase).runs_tests and not _takes_chosen_values(mistake, agreement):
                return _fault(WEAK_TESTS, mistake, agreement)
            found = found or _fault(WEAK_DATA, mistake, agreement)
        return found


def _takes_chosen_values(mistake: Mistake, agreement: Agreement) -> bool:
    """Whether it shows only on altered rows, or for an argument or a write at the edge of a condition."""
    at_an_edge = mistake.is_near_miss and agreement.kind in ("functions_differ", "writes_differ")
    return at_an_edge or agreement.kind.endswith(ON_OTHER_DATA)


def _fault(kind: str, mistake: Mistake, agreement: Agreement) -> Fault:
    detail = f"The gold still passes with {mistake.description}. {agreement.sentence}"
    shown = (section("The change", mistake.change), section("Where they differ", agreement.example))
    return Fault(kind, detail, "\n".join(filter(None, shown)))
