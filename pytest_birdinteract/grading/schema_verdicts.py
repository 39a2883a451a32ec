"""Decides whether a submission leaves the schema that the gold does."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.engines.parts import FOR_A_TRIGGER, Part
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.engines.workspace import SqlFailed
from pytest_birdinteract.grading.causes import failure, gold_detail, section
from pytest_birdinteract.grading.comparer.cells import exact_cell
from pytest_birdinteract.grading.comparer.clock import REPEAT_SECONDS
from pytest_birdinteract.grading.comparer.conditions import unlike_condition
from pytest_birdinteract.grading.comparer.numbers import ALL_PLACES, Tolerance
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.grading.comparer.schemas import CONDITIONS, Schemas
from pytest_birdinteract.grading.comparer.state import State
from pytest_birdinteract.grading.comparer.triggers import unlike_write
from pytest_birdinteract.sql.text import texts_of, words_of

# Only SQL with one of these words means to move a sequence. Other SQL may take numbers from it, or not.
_MOVING_A_COUNTER = frozenset({"setval", "restart", "sqlite_sequence"})
_NOT_TRIED = (
    "Its checks or code differ from the gold's in text and could not be tried, so the task needs tests."
)


def failure_in_schema(
    start: State, expected: State, submitted: State, phase: Phase, database: TaskDatabase
) -> Verdict | None:
    words = words_of(texts_of([*expected.sqls, *submitted.sqls], database.dialect))
    ignored = "counter" if words.isdisjoint(_MOVING_A_COUNTER) else None
    before, golds, ours = (
        frozenset(part for part in state.parts if part.kind != ignored)
        for state in (start, expected, submitted)
    )
    told = " ".join([phase.request, *(each.answer or "" for each in phase.ambiguities)])
    schemas = Schemas(before, golds, ours, told, DIALECTS[database.dialect].loose_types)
    parts = "\n".join([*_lines("-", golds - ours), *_lines("+", ours - golds)])
    detail = gold_detail(expected.sqls, section("Schema (- expected, + submitted)", parts))
    for sentence, _ in schemas.differences():
        return failure("tables_differ", sentence, detail)
    gold_code, code = schemas.rewritten()
    if not code:
        return None
    try:
        if found := _difference_in_use(expected, submitted, gold_code, code, database):
            return failure("tables_differ", found[0], f"{detail}\n{found[1]}".strip())
    except SqlFailed as error:
        return failure("tables_unreadable", _NOT_TRIED, f"{detail}\n{section('The error', str(error))}")
    if any(part.kind == "routine" and part.role != FOR_A_TRIGGER for part in code):
        return _failure_in_calls(
            submitted, replace(phase, gold=tuple(expected.sqls), also_right=()), database
        )
    return None


def _difference_in_use(
    expected: State, submitted: State, gold_code: list[Part], code: list[Part], database: TaskDatabase
) -> tuple[str, str] | None:
    """A sentence and its gold detail, if conditions or triggers do not do the same. Raises `SqlFailed`."""
    cell = partial(exact_cell, zone=database.time_zone)
    comparer = Comparer(cell=cell, tolerance=Tolerance(ALL_PLACES), columns="by_name")
    with database.fresh_copy() as session:
        workspace = engine_of(database).workspace(session, REPEAT_SECONDS)
        if part := unlike_condition(workspace, expected.sqls, gold_code, code, expected.parts):
            return f"The {part.kind} on {part.table} holds for other rows than the gold's.", ""
        both = [part for part in (*gold_code, *code) if part.kind not in CONDITIONS]
        if both and (
            write := unlike_write(workspace, expected.sqls, submitted.sqls, both, expected.parts, comparer)
        ):
            sentence = "Its triggers treat a later write differently from the gold's."
            return sentence, section("The outcome of this differs", write)
    return None


def _failure_in_calls(submitted: State, phase: Phase, database: TaskDatabase) -> Verdict | None:
    """The recheck calls each routine with many arguments, on the real data and on data like it."""
    from pytest_birdinteract.grading.recheck.checking import Checker

    found = Checker(phase, database, REPEAT_SECONDS).check(submitted.sqls)
    detail = gold_detail(phase.gold, section("Example", found.example))
    if found.answer == "differs" and found.kind.startswith("functions_differ") and not found.at_an_edge:
        return failure("tables_differ", found.sentence, detail)
    if found.kind in ("too_large", "unsupported"):
        return failure("tables_unreadable", f"{_NOT_TRIED} {found.sentence}", detail)
    return None


def _lines(sign: str, parts: Iterable[Part]) -> list[str]:
    return [f"{sign} {' '.join(' '.join(part).split())}" for part in sorted(parts)]
