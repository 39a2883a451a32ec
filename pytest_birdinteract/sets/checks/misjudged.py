"""Warns where a YAML set's grading will not judge a gold as its author most likely means."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.task import Phase, Task, TaskSet
from pytest_birdinteract.engines.interface import OFFICIAL_ROW_LIMIT, SqlResult, TaskDatabase
from pytest_birdinteract.engines.running import starts_like_a_query
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.comparer.cells import officially_comparable
from pytest_birdinteract.grading.gradings import rules_for
from pytest_birdinteract.grading.rows.ties import leaves_rows_tied
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rewrites import without_comments, without_distinct, without_round
from pytest_birdinteract.sql.tokens import code_tokens

USE_STRICT = (
    "Add `grading: strict` at the top of a YAML file of the set, or `grading: official` to keep this."
)
UNGRADED_ORDER = (
    "has ORDER BY, but the order of the rows is not graded. Add `conditions: {order: true}`, or "
    "`order: false` if any order will do."
)
_WRITES = ("insert", "update", "delete", "merge", "create", "alter", "drop", "truncate")


def warnings_for_run(task_set: TaskSet, tasks: Sequence[Task]) -> Iterator[str]:
    """What the golds' text shows, with the tasks of one kind in one warning. They quote no gold."""
    if not task_set.written_in_yaml:
        return
    misjudged: defaultdict[str, dict[str, None]] = defaultdict(dict)
    unordered: dict[str, None] = {}
    for task in tasks:
        for phase in task.phases:
            if order_is_not_graded(phase, task_set.dialect):
                unordered[task.instance_id] = None
            for gold in phase.golds if task_set.grading is None else ():
                for reason in misjudged_by_text(replace(phase, gold=gold), task_set.dialect):
                    misjudged[reason][task.instance_id] = None
    for reason, ids in misjudged.items():
        yield f"Official grading can misjudge {some_of(ids, 5)}: {reason}. {USE_STRICT}"
    if unordered:
        yield f"The gold of {some_of(unordered, 5)} {UNGRADED_ORDER}"


def order_is_not_graded(phase: Phase, dialect: DialectName) -> bool:
    last = "".join(phase.gold[-1:])
    conditions = phase.conditions
    if (
        not kind_of(phase).compares_rows("strict")
        or conditions.order
        or conditions.order_stated
        or "order" not in last.lower()
    ):
        return False
    query = Query.last_of(last, dialect)
    limit = [] if query.limit is None else [token.key for token in query.tokens[query.limit :]]
    one_row = "," not in limit and (
        limit[:2] == ["limit", "1"] or limit[-3:-1] in (["1", "row"], ["1", "rows"])
    )
    return bool(query.sort_terms) and not one_row


def misjudged_by_text(phase: Phase, dialect: DialectName) -> Iterator[str]:
    """The reasons why official grading would accept wrong answers to the phase, or reject right ones."""
    if DIALECTS[dialect].fetch_needs_result and any(_ends_in_a_write(sql, dialect) for sql in phase.gold):
        yield "it fails SQL that starts with SELECT or WITH and ends in a write, as the gold does"
    if not kind_of(phase).compares_rows("official"):
        return
    if kind_of(phase).may_write:
        yield "with no tests, it looks only at the rows that the SQL returns, and not at the tables"
    texts = [without_comments(sql) for sql in phase.gold]
    if any(without_distinct(sql) != sql for sql in texts):
        yield "it removes the gold's DISTINCT, so an answer that lacks it passes"
    if any(without_round(sql) != sql for sql in texts):
        yield "it removes the gold's ROUND, so the rounding is not checked"
    if any(
        _code(before, dialect) != _code(after, dialect)
        for before, after in zip(phase.gold, texts, strict=True)
    ):
        yield "it takes part of a string in the gold for a comment, and removes it"


def misjudged_when_run(phase: Phase, database: TaskDatabase) -> Iterator[str]:
    """The reasons that show only in the rows of a gold that runs."""
    runner = SqlRunner(database)
    written = runner.alone("gold", phase.gold, every_row=True)
    if not kind_of(phase).compares_rows("official") or not written.rows:
        return
    rewritten = runner.alone(
        "gold", rules_for("official", phase, database).rewrite(phase.gold), every_row=True
    )
    # Duplicates do not count here, since the text shows a DISTINCT that is removed.
    as_sets = replace(rules_for("strict", phase, database), ordered=False, duplicates_count=False)
    if rewritten.error is not None:
        yield "the gold does not run once it is rewritten, so no answer passes"
    elif not as_sets.same(written, rewritten):
        yield "the gold returns other rows once it is rewritten, so a right answer can fail"
    yield from _misjudged_values(written)
    if phase.conditions.order and leaves_rows_tied(phase.gold, written, runner):
        yield "the gold's ORDER BY leaves rows tied, and only one of their orders passes"


def _misjudged_values(result: SqlResult) -> Iterator[str]:
    rows = result.rows or []
    values = [value for row in rows for value in row if not isinstance(value, str | int | None)]
    if len(rows) > OFFICIAL_ROW_LIMIT:
        yield f"it compares only the first {OFFICIAL_ROW_LIMIT:,} rows"
    if not all(map(officially_comparable, values)):
        yield "the gold returns a value that it cannot compare, such as NaN or a numeric array"
    if any(isinstance(value, datetime) and value.time() != time.min for value in values):
        yield "it cuts the gold's timestamps down to their dates, so a wrong time passes"


def _ends_in_a_write(sql: str, dialect: DialectName) -> bool:
    if not starts_like_a_query(sql):
        return False
    keywords = Query.last_of(sql, dialect).keywords
    verb = next((word for word in keywords if word in ("select", *_WRITES)), None)
    return (verb in _WRITES or "into" in keywords) and "returning" not in keywords


def _code(sql: str, dialect: DialectName) -> list[str]:
    return [token.text for token in code_tokens(sql, dialect)]
