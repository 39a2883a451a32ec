"""What the comparer reports: which output differs, in what way, and in which rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_birdinteract.engines.interface import Row, SqlResult

Part = Literal["result", "table", "view", "index", "call", "write"]
Way = Literal["columns", "rows", "duplicates", "rounding", "order", "error"]


class Output(NamedTuple):
    """One thing to compare. `name` is a table's or a view's, or the SQL of a call or a write."""

    part: Part
    name: str = ""


RESULT = Output("result")


@dataclass(frozen=True)
class Difference:
    """How a submission differs from the gold in one output.

    `submitted` has its columns in the gold's order, where the comparer could find one. `missing` has the
    positions of the rows that only the gold has, and `extra` of those that only the submission has. For a
    difference in order, they are the rows that are out of place. `sentence` holds no gold.
    """

    way: Way
    expected: SqlResult = field(default_factory=SqlResult, repr=False)
    submitted: SqlResult = field(default_factory=SqlResult, repr=False)
    missing: Sequence[int] = ()
    extra: Sequence[int] = ()
    output: Output = RESULT
    sentence: str = ""

    def rows(self) -> dict[str, list[tuple[int, Row]]]:
        """The missing rows under `-` and the extra ones under `+`, each with its number."""
        sides = (("-", self.expected.rows, self.missing), ("+", self.submitted.rows, self.extra))
        return {sign: [(at + 1, (rows or [])[at]) for at in positions] for sign, rows, positions in sides}
