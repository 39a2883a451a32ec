"""Finds the rows that the gold's ORDER BY leaves tied.

The database ranks the gold's rows by the gold's own sort keys, so its collations and types decide what a
tie is. Keys that the gold does not return are added to its select list.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.grading.rows.cells import OFFICIAL_PLACES, corrected_cell
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.tokens import Token, call_arguments, with_replacements

_UNKNOWN_COLUMN = re.compile(r"no such column: (.*)")


@dataclass(frozen=True)
class _SortKey:
    """One term of an ORDER BY.

    `column` is the result column that it names, if any. `manner` is what follows, such as DESC.
    """

    expression: Sequence[Token]
    manner: str
    column: int | None


def tie_ranks(gold: Sequence[str], expected: SqlResult, runner: SqlRunner) -> list[int] | None:
    """A rank for each row that `gold` returned, or None if it has no readable outer ORDER BY."""
    if not gold or not expected.rows:
        return None
    query = Query.last_of(gold[-1], runner.database.dialect)
    keys = [_sort_key(term, query, expected.columns) for term in query.sort_terms]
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


def _sort_key(term: Sequence[Token], query: Query, columns: Sequence[str]) -> _SortKey:
    keys = [token.key for token in term]
    end = len(keys)
    if end > 2 and keys[end - 2] == "nulls":
        end -= 2
    if keys[end - 1] in ("asc", "desc"):
        end -= 1
    elif end > 2 and keys[end - 2] == "using":
        end -= 2
    expression, manner = _without_brackets(term[:end]), query.text(term[end:])
    # SQLite looks through a collation for the name or the number of a result column.
    if DIALECTS[query.dialect].loose_sort_keys and len(expression) > 2 and expression[-2].key == "collate":
        expression, manner = _without_brackets(expression[:-2]), f"{query.text(expression[-2:])} {manner}"
    return _SortKey(expression, manner, _column_named(expression, query, columns))


def _without_brackets(tokens: Sequence[Token]) -> Sequence[Token]:
    while tokens[0].text == "(" and (call := call_arguments(tokens, 0)) and call[1] == len(tokens) - 1:
        if len(call[0]) != 1 or tokens[1].key in ("select", "with", "values"):
            break
        tokens = tokens[1:-1]
    return tokens


def _column_named(expression: Sequence[Token], query: Query, columns: Sequence[str]) -> int | None:
    wanted, loose = [token.key for token in expression], DIALECTS[query.dialect].loose_sort_keys
    if wanted[-1].isdecimal() and wanted[:-1] in ([], ["+"] * loose):
        return int(wanted[-1]) - 1
    name = expression[0].name if len(expression) == 1 else None
    if name is not None:
        if loose:
            name, columns = name.lower(), [column.lower() for column in columns]
        # Of several columns with one name, SQLite takes the alias, wherever it stands.
        if columns.count(name) == 1 or (name in columns and not loose):
            return columns.index(name)
    if query.is_compound:
        # SQLite lets a set operation be sorted by an expression or an alias of any of its SELECTs.
        for items in query.select_lists:
            for position, (written, alias) in enumerate(map(_split_alias, items)):
                is_meant = [token.key for token in written] == wanted or (alias and alias == name)
                if is_meant and len(items) == len(columns):
                    return position
    return None


def _ranked_rows(
    earlier: Sequence[str], query: Query, keys: Sequence[_SortKey], width: int, runner: SqlRunner
) -> list[Row] | None:
    """SQLite lets a sort expression use the select list's aliases, unless a table has such a column."""
    items = next(query.select_lists, [])
    aliased = map(_split_alias, reversed(items)) if DIALECTS[query.dialect].loose_sort_keys else ()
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


def _split_alias(item: Sequence[Token]) -> tuple[Sequence[Token], str | None]:
    last = item[-1]
    name = last.text[1:-1] if last.kind == "string" else last.name
    if (
        name is None
        or len(item) < 2
        or last.key == "end"
        or (item[-2].kind == "symbol" and item[-2].text != ")")
    ):
        return item, None
    return item[: -2 if item[-2].key == "as" else -1], name.lower()


def _ranking_sql(query: Query, keys: Sequence[_SortKey], width: int, spellings: Mapping[str, str]) -> str:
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
