"""A copy on which a submission ran once and was then only looked at. It can serve as the next state."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_birdinteract.databases.postgres.copies import Copy
from pytest_birdinteract.databases.postgres.leftovers import may_change_roles
from pytest_birdinteract.databases.postgres.plain_queries import names_of_one_query

# A temporary view or routine could have had effects, and is gone before the catalog is asked.
_TEMPORARY = re.compile(r"\b(temp|temporary|pg_temp\w*)\b", re.IGNORECASE)


class GradedCopy(NamedTuple):
    """`later_names` are those in the queries that followed. They have yet to be checked for hazards."""

    copy: Copy
    submission: list[str]
    later_names: set[str]


def worth_keeping(copy: Copy, submission: list[str], sent: Sequence[str]) -> GradedCopy | None:
    if not submission or sent[: len(submission)] != submission:
        return None
    if may_change_roles(submission) or any(map(_TEMPORARY.search, submission)):
        return None
    later_names: set[str] = set()
    for sql in sent[len(submission) :]:
        if (names := names_of_one_query(sql)) is None:
            return None
        later_names |= names
    return GradedCopy(copy, submission, later_names)
