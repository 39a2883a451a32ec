"""Finds the rows that the gold's ORDER BY leaves tied.

The database ranks the gold's rows by the gold's own sort keys, so its collations and types decide what a
tie is. Keys that the gold does not return are added to its select list.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.grading.comparer.cells import OFFICIAL_PLACES, corrected_cell
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.sort_keys import SortKey, sort_keys, split_alias
from pytest_birdinteract.sql.tokens import Token, with_replacements

_UNKNOWN_COLUMN = re.compile(r"no such column: (.*)")


def tie_ranks(gold: Sequence[str], expected: SqlResult, runner: SqlRunner) -> list[int] | None:
    """A rank for each row that `gold` returned, or None if it has no readable outer ORDER BY."""
    if not gold or not expected.rows:
        return None
    query = Query.last_of(gold[-1], runner.database.dialect)
    keys = sort_keys(query, expected.columns)
    if not keys or (query.is_compound and any(key.column is None for key in keys)):
        return None
    ranked = _ranked_rows(gold[:-1], query, keys, len(expected.columns), runner)
    if ranked is None or len(ranked) != len(expected.rows):
        return None
    ranks = sorted(row[-1] for row in ranked)
    # Where a LIMIT cuts a tie, the two runs may have kept different rows of it.
    unsure = () if query.limit is None else (ranks[0], ranks[-1])
    placed = [(*row, rank) for row, rank in zip(expected.rows, ranks, strict=True)]
    return ranks if _tally(placed, unsure) == _tally(ranked, unsure) else None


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
    earlier: Sequence[str], query: Query, keys: Sequence[SortKey], width: int, runner: SqlRunner
) -> list[Row] | None:
    """SQLite lets a sort expression use the select list's aliases, unless a table has such a column."""
    items = next(query.select_lists, [])
    aliased = map(split_alias, reversed(items)) if DIALECTS[query.dialect].loose_sort_keys else ()
    aliases = {name: f"({query.text(expression)})" for expression, name in aliased if name}
    # In backticks an unknown name is an error, where in double quotes it would pass for a string.
    spellings = {name: "`" + name.replace("`", "``") + "`" for name in aliases}
    while True:
        sql = _ranking_sql(query, keys, width, spellings)
        result = runner.alone("gold", [*earlier, sql], every_row=True)
        unknown = _UNKNOWN_COLUMN.fullmatch(result.error or "")
        if not unknown or (name := unknown[1].lower()) not in aliases:
            return result.rows
        spellings[name] = aliases.pop(name)


def _ranking_sql(query: Query, keys: Sequence[SortKey], width: int, spellings: Mapping[str, str]) -> str:
    shown = [f"birdi_{position}" for position in range(width)]
    hidden: dict[str, str] = {}
    order = []
    for key in keys:
        name = f"birdi_{width + len(hidden) if key.column is None else key.column}"
        if key.column is None:
            hidden[name] = _respelled(key.expression, query, spellings)
        order.append(f"{name} {key.manner}")
    start, end = query.start, query.end
    items = next(query.select_lists, None)
    list_end = items[-1][-1].end if items else end
    added = "".join(f", {expression} AS {name}" for name, expression in hidden.items())
    return (
        f"{query.sql[:start]}WITH birdi_rows ({', '.join([*shown, *hidden])}) AS "
        f"({query.sql[start:list_end]}{added} {query.sql[list_end:end]}) "
        f"SELECT {', '.join(shown)}, dense_rank() OVER (ORDER BY {', '.join(order)}) FROM birdi_rows"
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
