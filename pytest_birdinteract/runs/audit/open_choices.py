"""Finds what a gold query leaves to the database's whim: the order of its rows, or which a LIMIT keeps."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.databases.interface import Outcome
from pytest_birdinteract.grading.rows.comparison import same_results
from pytest_birdinteract.grading.rows.query import Query
from pytest_birdinteract.grading.rows.rules import Rules
from pytest_birdinteract.grading.rows.ties import tie_ranks
from pytest_birdinteract.grading.runner import Runner


def order_is_open(gold: Sequence[str], expected: Outcome, rules: Rules, runner: Runner) -> str | None:
    """Why rows that differ could come in another order, if they could."""
    rows = rules.normalise(expected.rows or ())
    if len(set(rows)) < 2:
        return None
    query = Query.last_of(gold[-1], runner.database.dialect)
    if not query.sort_terms:
        # A VALUES list comes out as it is written.
        return None if query.tokens[0].key == "values" else "the gold has no outer ORDER BY"
    ranks = tie_ranks(gold, expected, runner)
    if ranks and len(set(zip(rows, ranks, strict=True))) > len(set(ranks)):
        return "the gold's ORDER BY leaves different rows tied"
    return None


def limit_is_open(gold: Sequence[str], expected: Outcome, rules: Rules, runner: Runner) -> bool:
    """Break the ties before each LIMIT in two opposite ways, and see whether the result changes."""
    outer = Query.last_of(gold[-1], runner.database.dialect)
    as_sets = replace(rules, ordered=False, duplicates_count=False)

    def changes(query: Query, columns: Sequence[int]) -> bool | None:
        first, second = (
            runner.alone("gold", [*gold[:-1], _with_ties_broken(query, columns, direction)], every_row=True)
            for direction in ("ASC", "DESC")
        )
        if first.rows is None or second.rows is None:
            return None
        return not same_results(first, second, as_sets)

    for query in filter(_cuts_rows, [outer, *outer.subqueries()]):
        # A star in a subquery's select list counts as one column, which is usually the table's key.
        width = len(expected.columns) if query is outer else len(next(query.select_lists, []))
        columns = range(1, width + 1)
        changed = changes(query, columns)
        # Some types, such as json, cannot be sorted. The other columns still tell.
        if changed or (changed is None and any(changes(query, [column]) for column in columns)):
            return True
    return False


def _cuts_rows(query: Query) -> bool:
    return query.limit is not None and all(token.key != "ties" for token in query.tokens[query.limit :])


def _with_ties_broken(query: Query, columns: Sequence[int], direction: str) -> str:
    position = query.tokens[query.limit or 0].start
    terms = ", ".join(f"{column} {direction}" for column in columns)
    return f"{query.sql[:position]}{',' if query.sort_terms else ' ORDER BY'} {terms} {query.sql[position:]}"
