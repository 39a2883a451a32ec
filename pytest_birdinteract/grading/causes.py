"""Why a submission fails, and the detail that holds gold. The causes' names are stored, and never change."""

from collections.abc import Sequence
from textwrap import indent

from pytest_birdinteract.core.records import GUESSED, LUCKY, MISSED_REFUSAL, WRONG_REFUSAL, Verdict
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.grading.comparer.difference import Difference
from pytest_birdinteract.grading.fetching import FETCH_RULE, UNFETCHED

_TASK_CAUSES = {
    "gold_does_not_run": "the gold does not run",
    "gold_breaks_when_rewritten": "the gold breaks when rewritten",
    "gold_returns_nothing": "the gold returns nothing",
    "gold_not_comparable": "the gold returns a value that cannot be compared",
    "gold_fails_own_test": "the gold fails its own test",
    "test_broken": "a test is broken",
}

CAUSES = {
    "did_not_run": "the SQL did not run",
    "timed_out": "the SQL timed out",
    "too_large": "the result is too large",
    "needs_superuser": "the SQL needs a superuser",
    "nothing_to_fetch": "the SQL starts like a query, and returns no result",
    "breaks_when_rewritten": "the SQL breaks when rewritten",
    "cannot_run_twice": "the SQL cannot run twice",
    "broke_the_gold": "the SQL broke what the gold reads",
    "no_result": "the SQL returns no result",
    "needs_sql": "the agent gave rows where SQL is needed",
    "not_comparable": "a value cannot be compared",
    "column_count": "the wrong number of columns",
    "row_count": "the wrong number of rows",
    "row_order": "the same rows in another order",
    "columns_swapped": "columns swapped",
    "value_differs": "a value differs",
    "type_or_rounding": "a type or rounding difference",
    "changed_the_database": "a query changed the database",
    "tables_differ": "the tables are not as the gold leaves them",
    "tables_unreadable": "the tables could not be read",
    "test_failed": "a test failed",
    "test_timed_out": "a test did not finish",
    LUCKY: "the SQL passes only by luck",
    GUESSED: "the agent guessed, and had to ask",
    WRONG_REFUSAL: "the agent declined a request that has an answer",
    MISSED_REFUSAL: "the agent answered a request that it should have declined",
    **_TASK_CAUSES,
}

_ROWS_SHOWN = 5
_CELL_CHARACTERS = 60
_SECTION_CHARACTERS = 4000


def failure(cause: str, explanation: str, gold_detail: str | None = None) -> Verdict:
    return Verdict(False, cause, explanation, task_at_fault=cause in _TASK_CAUSES, gold_detail=gold_detail)


def failure_to_run(written: SqlResult, gold_detail: str) -> Verdict:
    """The verdict on a submission that failed as written, the only one whose error the agent is told."""
    if written is UNFETCHED:
        cause, explanation = "nothing_to_fetch", FETCH_RULE
    elif written.timed_out:
        cause, explanation = "timed_out", "The SQL ran past the time limit."
    elif written.too_large:
        cause, explanation = "too_large", "The result is too large to hold in memory."
    elif written.needs_superuser:
        cause = "needs_superuser"
        explanation = (
            "The SQL needs a superuser. --birdi-superuser runs it as one, as the official harness does."
        )
    else:
        cause, explanation = "did_not_run", "The SQL did not run."
    return Verdict(False, cause, explanation, written.error, written.timed_out, gold_detail=gold_detail)


def how_it_stopped(result: SqlResult) -> str:
    """What became of SQL that failed, without its error, which can quote the SQL."""
    if result is UNFETCHED:
        return "starts with SELECT or WITH and returns no result, and so fails official grading"
    if result.timed_out:
        return "runs past the time limit"
    if result.too_large:
        return "returns a result too large to hold"
    return "needs a superuser" if result.needs_superuser else "does not run"


def gold_detail(gold: Sequence[str], *sections: str) -> str:
    return "\n".join(["Gold SQL:", *(indent(sql.strip(), "  ") for sql in gold), *filter(None, sections)])


def section(title: str, text: str | None) -> str:
    """Nothing, when there is no text."""
    text = (text or "").strip()
    return text and f"{title}:\n{indent(_shorten(text, _SECTION_CHARACTERS), '  ')}"


def diff_text(found: Difference) -> str:
    """The first few of the missing and the extra rows."""
    lines = []
    for sign, rows in found.rows().items():
        lines += [f"{sign} row {n}: {' | '.join(map(_show_cell, row))}" for n, row in rows[:_ROWS_SHOWN]]
        if len(rows) > _ROWS_SHOWN:
            lines.append(f"{sign} and {len(rows) - _ROWS_SHOWN:,} more")
    return "\n".join(lines)


def _show_cell(value: object) -> str:
    if isinstance(value, memoryview):
        value = value.tobytes()
    try:
        text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
    except (RecursionError, ValueError):
        text = "(too large to show)"
    return _shorten(text, _CELL_CHARACTERS)


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."
