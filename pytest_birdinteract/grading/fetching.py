"""The official runners' fault with a string that starts like a query and ends in a write.

They commit a string that starts with SELECT or WITH, and then fetch its rows. If its last statement returned
no result, psycopg2 raises, and they take that for the SQL's error.
"""

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.running import UNREADABLE_VALUE

UNFETCHED = SqlResult(error="no results to fetch", unfetched=True)

FETCH_RULE = (
    "Official grading fails SQL that starts with SELECT or WITH and whose last statement returns no result, "
    "because it cannot fetch the rows. A comment in front of the SQL avoids that."
)

_OF_THE_DRIVER = ("no results to fetch", "can't execute ")


def as_psycopg2_raised(error: str) -> str:
    """A server's message ends in a line break, which our results have lost. The driver's own have none."""
    if error.startswith(UNREADABLE_VALUE):
        return error.removeprefix(UNREADABLE_VALUE)
    return error if error.startswith(_OF_THE_DRIVER) or error.endswith("\n") else f"{error}\n"


def officially_fetched(result: SqlResult, dialect: DialectName) -> SqlResult:
    """The result as the official runners get it."""
    return UNFETCHED if result.unfetched and DIALECTS[dialect].fetch_needs_result else result
