"""The official runners' fault with a string that starts like a query and ends in a write.

They commit a string that starts with SELECT or WITH, and then fetch its rows. If its last statement returned
no result, psycopg2 raises, and they take that for the SQL's error.
"""

from pytest_birdinteract.databases.interface import SqlResult
from pytest_birdinteract.values.dialects import DIALECTS, DialectName

UNFETCHED = SqlResult(error="no results to fetch", unfetched=True)

FETCH_RULE = (
    "Official grading fails SQL that starts with SELECT or WITH and whose last statement returns no result, "
    "because it cannot fetch the rows. A comment in front of the SQL avoids that."
)


def officially_fetched(result: SqlResult, dialect: DialectName) -> SqlResult:
    """The result as the official runners get it."""
    return UNFETCHED if result.unfetched and DIALECTS[dialect].fetch_needs_result else result
