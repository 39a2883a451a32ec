"""The result of comparing a submission with a gold: its kind, its sentence and its example."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.engines.workspace import Data, literal
from pytest_birdinteract.grading.comparer.difference import Difference, Output, Way
from pytest_birdinteract.grading.comparer.effects import Uses
from pytest_birdinteract.grading.recheck.edges import Edge
from pytest_birdinteract.grading.recheck.sample import Sample

# Each kind of difference, and what the submission does. Scripts read the kinds, so they never change.
DIFFERENCES = {
    "columns_differ": "returns another number of columns than the gold",
    "rows_differ": "returns other rows than the gold",
    "duplicates_differ": "returns the gold's rows, but repeats some of them more or less often",
    "rounding_differs": "rounds its numbers differently from the gold",
    "order_differs": "returns the gold's rows in another order, which ties do not explain",
    "fails": "fails, and the gold does not",
    "tables_differ": "leaves other tables, or other rows in them, than the gold",
    "views_differ": "leaves a view that is missing or returns other rows than the gold's",
    "functions_differ": "leaves a function or procedure that is missing or does not do what the gold's does",
    "indexes_differ": "does not leave the indexes that the gold does",
    "writes_differ": "leaves triggers or constraints that treat a later write differently from the gold's",
}
ON_OTHER_DATA = "_on_other_data"

_EDGES = {
    "tie": "That takes a tie.",
    "empty": "That takes an empty input.",
    "repeats": "That takes equal rows, of which the gold says nothing.",
    "unlike": "That was seen only with NULLs, namesakes or values where the database has none.",
}
_BY_WAY = {
    "columns": "columns_differ",
    "rows": "rows_differ",
    "duplicates": "duplicates_differ",
    "rounding": "rounding_differs",
    "order": "order_differs",
    "error": "fails",
}
_BY_PART = {
    "table": "tables_differ",
    "view": "views_differ",
    "index": "indexes_differ",
    "call": "functions_differ",
    "write": "writes_differ",
}
_WRITING = ("INSERT ", "UPDATE ", "DELETE ")
_ROWS_SHOWN = 5
_DATA_SHOWN = 8
_LONGEST_VALUE = 60


@dataclass(frozen=True)
class Agreement:
    """Whether a submission agrees with a gold. `sentence` holds no gold, and `example` may.

    `unknown` is for one that could not be compared in full. `same_schema` says that the two also leave the
    same names, types and keys, and `has_code` that the gold makes a routine or a trigger. `at_an_edge` says
    that a difference showed only on a tie, an empty input or data unlike the real.
    """

    answer: Literal["agrees", "differs", "unknown"]
    kind: str
    sentence: str
    example: str = field(default="", repr=False)
    same_schema: bool = True
    has_code: bool = False
    at_an_edge: bool = False


@dataclass(frozen=True)
class Counterexample:
    """A difference, the rows on which it shows, and the edge that it needs."""

    difference: Difference
    data: Data = field(repr=False)
    uses: Uses
    edge: Edge | None = None


def differing(
    output: Output, example: Iterable[str], way: Way = "rows", *, altered: bool = False
) -> Agreement:
    """`altered` says that the difference shows only on an altered copy."""
    kind = _BY_PART.get(output.part) or _BY_WAY[way]
    opening = "This data shows no difference. On an altered copy" if altered else "As written,"
    sentence = f"{opening} the SQL {DIFFERENCES[kind]}."
    return Agreement("differs", kind + ON_OTHER_DATA * altered, sentence, "\n".join(example))


def from_difference(found: Difference, uses: Uses, data: Data | None, sample: Sample) -> Agreement:
    lines = [*_data_lines(data, sample), *_use_lines(found, uses), *_output_lines(found)]
    return differing(found.output, lines, found.way, altered=data is not None)


def from_counterexample(example: Counterexample, sample: Sample) -> Agreement:
    found = from_difference(example.difference, example.uses, example.data, sample)
    return needing(example.edge, found) if example.edge else found


def needing(edge: Edge, found: Agreement) -> Agreement:
    return replace(found, sentence=f"{found.sentence} {_EDGES[edge]}", at_an_edge=True)


def row_lines(found: Difference) -> Iterator[str]:
    if found.way == "columns" and not found.sentence:
        yield from (f"  - {_line(found.expected.columns)}", f"  + {_line(found.submitted.columns)}")
        return
    for sign, rows in found.rows().items():
        yield from (f"  {sign} {_line(row)}" for _, row in rows[:_ROWS_SHOWN])
        if len(rows) > _ROWS_SHOWN:
            yield f"  {sign} and {counted(len(rows) - _ROWS_SHOWN, 'more row')}"


def _data_lines(data: Data | None, sample: Sample) -> Iterator[str]:
    """Only the keys, and the columns that the SQL names."""
    for table in sample.tables if data else ():
        records = (data or {})[table.name]
        keys = {*(table.unique or [()])[0], *(name for key in table.foreign_keys for name in key.columns)}
        named = keys | {each.column.name for each in sample.fields if each.table == table.name}
        names = [column.name for column in table.columns if column.name in named]
        yield f"{table.word} ({', '.join(names)}) holds {counted(len(records), 'row')}" + ":" * bool(records)
        yield from (f"  {_line([record[name] for name in names])}" for record in records[:_DATA_SHOWN])
        if len(records) > _DATA_SHOWN:
            yield "  ..."


def _use_lines(found: Difference, uses: Uses) -> Iterator[str]:
    statements = [*uses.calls, *uses.writes]
    if found.output.name in statements:
        yield f"Afterwards: {found.output.name}"
    elif found.output.part in ("call", "write"):
        yield from ("Afterwards:", *(f"  {sql}" for sql in statements))


def _output_lines(found: Difference) -> Iterator[str]:
    name = found.output.name
    subject = (
        name.strip('"') if name and not name.startswith(("SELECT ", "CALL ", *_WRITING)) else "The result"
    )
    names = found.expected.columns
    columns = f" ({', '.join(names)})" if any(names) and found.way != "columns" else ""
    yield f"{subject}{columns}, - gold, + submitted:"
    yield from row_lines(found)


def _line(values: Sequence[Any]) -> str:
    texts = (literal(value) if value is None or isinstance(value, str) else str(value) for value in values)
    return ", ".join(text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..." for text in texts)
