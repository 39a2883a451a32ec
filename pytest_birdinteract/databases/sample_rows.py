"""The rows that a generated schema text shows under each table."""

from collections.abc import Sequence

from pytest_birdinteract.databases.interface import Row

SAMPLE_SIZE = 3
LONGEST_SAMPLE_CELL = 100


def with_sample(statement: str, columns: Sequence[str], rows: Sequence[Row]) -> str:
    if not rows:
        return statement
    lines = [" | ".join(map(_cell, row)) for row in (columns, *rows)]
    heading = "First row:" if len(rows) == 1 else f"First {len(rows)} rows:"
    return "\n".join([statement, heading, *lines])


def _cell(value: object) -> str:
    text = "NULL" if value is None else " ".join(str(value).splitlines())
    return text if len(text) <= LONGEST_SAMPLE_CELL else f"{text[:LONGEST_SAMPLE_CELL]}..."
