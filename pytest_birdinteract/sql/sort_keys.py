"""The keys of a query's ORDER BY, and which of its result columns each one names."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.tokens import Token, closing_of, first_comma


class SortKey(NamedTuple):
    """One term of an ORDER BY.

    `manner` is what follows the expression, such as DESC. `column` counts the result's columns from 0.
    """

    expression: Sequence[Token]
    manner: str
    column: int | None


def sort_keys(query: Query, columns: Sequence[str]) -> list[SortKey]:
    """`columns` has the names of the query's result columns."""
    return [_sort_key(term, query, columns) for term in query.sort_terms]


def shown_keys(query: Query, columns: Sequence[str]) -> list[int]:
    """The result columns that its first sort keys name or repeat, up to the first key that does not."""
    items = next(query.select_lists, [])
    written = [[token.key for token in split_alias(item)[0]] for item in items if len(items) == len(columns)]
    shown = []
    for key in sort_keys(query, columns):
        wanted = [token.key for token in key.expression]
        if key.column is None and wanted not in written:
            break
        shown.append(written.index(wanted) if key.column is None else key.column)
    return shown


def without_direction(term: Sequence[Token]) -> Sequence[Token]:
    """A term of an ORDER BY, without an ending such as DESC NULLS LAST."""
    keys = [token.key for token in term]
    end = len(keys)
    if end > 2 and keys[end - 2] == "nulls":
        end -= 2
    if keys[end - 1] in ("asc", "desc"):
        end -= 1
    elif end > 2 and keys[end - 2] == "using":
        end -= 2
    return term[:end]


def _sort_key(term: Sequence[Token], query: Query, columns: Sequence[str]) -> SortKey:
    end = len(without_direction(term))
    expression, manner = _without_brackets(term[:end]), query.text(term[end:])
    # SQLite looks through a collation for the name or the number of a result column.
    if DIALECTS[query.dialect].loose_sort_keys and len(expression) > 2 and expression[-2].key == "collate":
        expression, manner = _without_brackets(expression[:-2]), f"{query.text(expression[-2:])} {manner}"
    return SortKey(expression, manner, _column_named(expression, query, columns))


def _without_brackets(tokens: Sequence[Token]) -> Sequence[Token]:
    while closing_of(tokens, 0) == len(tokens) - 1:
        if tokens[1].key in (")", "select", "with", "values") or first_comma(tokens, 0):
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
            for position, (written, alias) in enumerate(map(split_alias, items)):
                is_meant = [token.key for token in written] == wanted or (alias and alias == name)
                if is_meant and len(items) == len(columns):
                    return position
    return None


def split_alias(item: Sequence[Token]) -> tuple[Sequence[Token], str | None]:
    """An item of a select list, as its expression and its alias in lower case."""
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
