"""What engines share: the rules for running SQL, its limits, and the sample rows of a schema text."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from sys import getsizeof
from typing import Any

from pytest_birdinteract.engines.interface import OFFICIAL_ROW_LIMIT, Row, SqlResult

MEGABYTE = 2**20
LARGEST_VALUE = 16 * MEGABYTE
# Python objects of one result. Grading holds a few results, and their normalised forms, at a time.
LARGEST_KEPT_RESULT = 96 * MEGABYTE
LARGEST_SCRATCH_SPACE = 1024 * MEGABYTE
LONGEST_SQL = 100_000
SAMPLE_SIZE = 3
LONGEST_SAMPLE_CELL = 100

TIMED_OUT = SqlResult(error="The SQL timed out.", timed_out=True)
TOO_LARGE = SqlResult(
    error="Result too large: the SQL produces more data than can be held in memory.", too_large=True
)

UNREADABLE_VALUE = "The result holds a value that cannot be read: "
"""Stands before the exception that the driver raised."""

_LONGEST_ERROR = 10_000
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")


class TooLarge(Exception):
    """The error for a result that went over a limit."""


class Allowance:
    """A number of bytes that may still be spent."""

    def __init__(self, size: int) -> None:
        self._left = size

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLarge


@dataclass(frozen=True)
class TimeLimit:
    """The seconds that each SQL string may take, within the episode's deadline."""

    per_string: float
    time_left: Callable[[], float] | None = None

    def for_episode(self) -> float:
        return self.time_left() if self.time_left else math.inf

    def for_next_string(self) -> float:
        return min(self.per_string, self.for_episode())


def pinned_moment(today: date) -> str:
    """Noon, so that the date stays the same in most other time zones."""
    return f"{today.isoformat()} 12:00:00"


def too_long(sqls: Sequence[str]) -> SqlResult | None:
    """The refusal of an agent's SQL that is over the limit, which comes before anything reads it."""
    # An empty string counts too, as each one costs time.
    length = sum(len(sql) or 1 for sql in sqls)
    if length <= LONGEST_SQL:
        return None
    return failure(f"The SQL is too long: it has {length:,} characters, and the limit is {LONGEST_SQL:,}.")


def not_blank(sqls: Sequence[str]) -> list[str]:
    return [sql for sql in sqls if sql.strip()]


def run_each(sqls: Sequence[str], limit: TimeLimit, run: Callable[[str, float], SqlResult]) -> SqlResult:
    """Call `run(sql, seconds)` for each string until one fails."""
    result, unfetched = SqlResult(), False
    for sql in not_blank(sqls):
        del result  # Its rows would sit in memory beside the next ones.
        if found := _UNSENDABLE.search(sql):
            result = failure(f"SQL cannot contain the character U+{ord(found[0]):04X}.")
        else:
            result = run(sql, seconds) if (seconds := limit.for_next_string()) > 0 else TIMED_OUT
        if result.error is not None:
            break
        unfetched |= result.rows is None and starts_like_a_query(sql)
    return replace(result, unfetched=True) if unfetched else result


def starts_like_a_query(sql: str) -> bool:
    """As the official runners tell, which do not look past a comment."""
    return sql.lstrip()[:6].lower().startswith(("select", "with"))


def row_limit(sql: str, every_row: bool) -> int | None:
    return OFFICIAL_ROW_LIMIT if not every_row and starts_like_a_query(sql) else None


def row_size(row: Sequence[Any]) -> int:
    return getsizeof(row) + sum(map(getsizeof, row))


def failure(message: str, *, needs_superuser: bool = False) -> SqlResult:
    if len(message) > _LONGEST_ERROR:
        message = f"{message[:_LONGEST_ERROR]}... (the rest of this message is left out)"
    return SqlResult(error=message.strip() or "The SQL failed.", needs_superuser=needs_superuser)


def with_sample(statement: str, columns: Sequence[str], rows: Sequence[Row]) -> str:
    if not rows:
        return statement
    lines = [" | ".join(map(_cell, row)) for row in (columns, *rows)]
    heading = "First row:" if len(rows) == 1 else f"First {len(rows)} rows:"
    return "\n".join([statement, heading, *lines])


def _cell(value: object) -> str:
    text = "NULL" if value is None else " ".join(str(value).splitlines())
    return text if len(text) <= LONGEST_SAMPLE_CELL else f"{text[:LONGEST_SAMPLE_CELL]}..."
