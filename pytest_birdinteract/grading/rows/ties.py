"""Finds the rows that the gold's ORDER BY leaves tied.

The database ranks the gold's rows by the gold's own sort keys, so its collations and types decide what a
tie is. Keys that the gold does not return are added to its select list.
"""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.grading.comparer.cells import OFFICIAL_PLACES, corrected_cell, exact_cell
from pytest_birdinteract.grading.comparer.numbers import without_noise
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.sort_keys import SortKey, sort_keys, split_alias
from pytest_birdinteract.sql.tokens import Token, with_replacements

# So many ranks past a LIMIT are read, since noise may be all that puts them there.
_NEAR_TIES = 1000
_UNKNOWN_COLUMN = re.compile(r"no such column: (.*)")


def tie_ranks(
    gold: Sequence[str], expected: SqlResult, runner: SqlRunner, *, noise_ties: bool = False
) -> list[int] | None:
    """A rank for each row that `gold` returned, or None if it has no readable outer ORDER BY.

    With `noise_ties`, sort keys that differ only by float noise are tied too.
    """
    if not gold or not expected.rows:
        return None
    query = Query.last_of(gold[-1], runner.database.dialect)
    ranked = _ranked_rows(gold[:-1], query, expected.columns, runner, noise_ties=noise_ties)
    if ranked is None or len(ranked) != len(expected.rows):
        return None
    ranks = [row[-1] for row in ranked]
    # Where a LIMIT cuts a tie, the two runs may have kept different rows of it.
    unsure = () if query.limit is None else (ranks[0], ranks[-1])
    placed = [(*row, rank) for row, rank in zip(expected.rows, ranks, strict=True)]
    return ranks if _tally(placed, unsure) == _tally(ranked, unsure) else None


def rows_up_to_limit(
    gold: Sequence[str], expected: SqlResult, runner: SqlRunner
) -> tuple[list[Row], list[int]] | None:
    """The rows that the gold's outer LIMIT chooses from, each ending in its rank, and the ranks kept.

    None if it has no such LIMIT, or the rows cannot be ranked. With no ORDER BY, all rows are tied.
    """
    query = Query.last_of(gold[-1], runner.database.dialect)
    if query.limit is None:
        return None
    tail = {token.key for token in query.tokens[query.limit :]}
    if "ties" in tail or (query.offset is None and tail & {"offset", ","}):
        return None
    start = int(query.offset.text) if query.offset else 0
    end = start + len(expected.rows or ())
    unlimited = query.sql[: query.tokens[query.limit].start]
    if query.is_sorted:
        inner = Query.last_of(unlimited, query.dialect)
        ranked = _ranked_rows(gold[:-1], inner, expected.columns, runner, noise_ties=True, up_to=end)
    elif not query.sort_terms and any(token.key == "order" for token in query.tokens):
        # A subquery or a window may have sorted the rows.
        return None
    else:
        rows = runner.alone("gold", [*gold[:-1], unlimited], every_row=True).rows
        ranked = rows and [(*row, 0) for row in rows]
    return (ranked, [row[-1] for row in ranked[start:end]]) if ranked and len(ranked) >= end else None


def leaves_rows_tied(sqls: Sequence[str], result: SqlResult, runner: SqlRunner) -> bool:
    """Whether rows that differ share a rank."""
    ranks = tie_ranks(sqls, result, runner)
    if ranks is None:
        return False
    return len(set(zip(ranks, map(repr, result.rows or ()), strict=True))) > len(set(ranks))


def _tally(ranked: Sequence[Row], unsure: Sequence[int]) -> Counter[Row]:
    sure = (row for row in ranked if row[-1] not in unsure)
    return Counter(tuple(corrected_cell(value, OFFICIAL_PLACES) for value in row) for row in sure)


def _ranked_rows(
    earlier: Sequence[str],
    query: Query,
    columns: Sequence[str],
    runner: SqlRunner,
    *,
    noise_ties: bool,
    up_to: int | None = None,
) -> list[Row] | None:
    """The query's rows in order, each ending in its rank. `up_to` leaves out those far behind that place."""
    keys, width = sort_keys(query, columns), len(columns)
    if not keys or (query.is_compound and any(key.column is None for key in keys)):
        return None
    rows = _run_ranking(earlier, query, keys, width, runner, up_to)
    if rows is None:
        return None
    rows = sorted(rows, key=itemgetter(-1))
    ranks = [row[-1] for row in rows]
    for count in range(1, len(keys) + 1) if noise_ties else ():
        if any(isinstance(row[width + count - 1], float) for row in rows):
            cells = [tuple(map(exact_cell, row[width : width + count])) for row in rows]
            tie_runs(ranks, cells, list(map(without_noise, cells)))
    return [(*row[:width], rank) for row, rank in zip(rows, ranks, strict=True)]


def tie_runs(ranks: list[int], keys: Sequence[Row], coarse: Sequence[Hashable]) -> None:
    """Give one rank to each run of rows whose `coarse` keys are equal, though their `keys` are not.

    A difference that does not count decided their order, before any later key could.
    """
    for _, run in groupby(range(len(ranks)), coarse.__getitem__):
        first, *others = run
        if any(keys[at] != keys[first] for at in others):
            ranks[first + 1 : others[-1] + 1] = [ranks[first]] * len(others)


def _run_ranking(
    earlier: Sequence[str],
    query: Query,
    keys: Sequence[SortKey],
    width: int,
    runner: SqlRunner,
    up_to: int | None,
) -> list[Row] | None:
    """SQLite lets a sort expression use the select list's aliases, unless a table has such a column."""
    items = next(query.select_lists, [])
    aliased = map(split_alias, reversed(items)) if DIALECTS[query.dialect].loose_sort_keys else ()
    aliases = {name: f"({query.text(expression)})" for expression, name in aliased if name}
    # In backticks an unknown name is an error, where in double quotes it would pass for a string.
    spellings = {name: "`" + name.replace("`", "``") + "`" for name in aliases}
    while True:
        sql = _ranking_sql(query, keys, width, spellings, up_to)
        result = runner.alone("gold", [*earlier, sql], every_row=True)
        unknown = _UNKNOWN_COLUMN.fullmatch(result.error or "")
        if not unknown or (name := unknown[1].lower()) not in aliases:
            return result.rows
        spellings[name] = aliases.pop(name)


def _ranking_sql(
    query: Query, keys: Sequence[SortKey], width: int, spellings: Mapping[str, str], up_to: int | None
) -> str:
    """It returns the query's columns, then its sort keys, then the rank."""
    shown = [f"birdi_{position}" for position in range(width)]
    hidden: dict[str, str] = {}
    order, values = [], list[str]()
    for key in keys:
        name = f"birdi_{width + len(hidden) if key.column is None else key.column}"
        if key.column is None:
            hidden[name] = _respelled(key.expression, query, spellings)
        order.append(f"{name} {key.manner}")
        values.append(f"{name} AS birdi_key_{len(order)}")
    start, end = query.start, query.end
    items = next(query.select_lists, None)
    list_end = items[-1][-1].end if items else end
    added = "".join(f", {expression} AS {name}" for name, expression in hidden.items())
    ranking = (
        f"SELECT {', '.join([*shown, *values])}, rank() OVER (ORDER BY {', '.join(order)}) AS birdi_rank "
        "FROM birdi_rows"
    )
    if up_to is not None:
        ranking = f"SELECT * FROM ({ranking}) birdi_ranked WHERE birdi_rank <= {up_to + _NEAR_TIES}"
    return (
        f"{query.sql[:start]}WITH birdi_rows ({', '.join([*shown, *hidden])}) AS "
        f"({query.sql[start:list_end]}{added} {query.sql[list_end:end]}) {ranking}"
    )


def _respelled(expression: Sequence[Token], query: Query, spellings: Mapping[str, str]) -> str:
    start = expression[0].start
    texts = ["", *(token.text for token in expression), ""]
    replacements = []
    for index, token in enumerate(expression):
        stands_alone = texts[index] != "." and texts[index + 2] not in (".", "(")
        if stands_alone and (spelling := spellings.get((token.name or "").lower())):
            replacements.append((token.start - start, token.end - start, spelling))
    return with_replacements(query.text(expression), replacements)
