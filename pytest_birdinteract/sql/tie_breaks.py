"""Adds a last sort key to each part of some SQL that depends on the order of rows.

If two opposite keys give different results, the SQL's result depends on how the engine breaks ties.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, count, pairwise, repeat, takewhile
from typing import NamedTuple

from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.sort_keys import split_alias
from pytest_birdinteract.sql.text import SqlText
from pytest_birdinteract.sql.tokens import Edit, closing_of, outermost

_BY_POSITION = frozenset({"row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"})
_FRAMES = ("rows", "range", "groups")
_LIMITS = ("limit", "offset", "fetch")
LISTING = (
    "string_agg",
    "group_concat",
    "array_agg",
    "json_agg",
    "jsonb_agg",
    "json_group_array",
    "listagg",
    "list",
)


class TieBreak(NamedTuple):
    """A way to break ties: by a `term` that differs for every row, or where possible `by_columns`.

    `width` is the number of columns to assume for `SELECT *`.
    """

    term: str
    direction: str
    width: int
    by_columns: bool


def choices_in(text: SqlText) -> int:
    """How many of its parts pick rows by their position, so that a tie can change which rows come out."""
    keys = text.keys
    picking = sum(key in _BY_POSITION or key in ("limit", "fetch") for key in keys)
    picking += sum(key == "offset" and text.key(i - 2) != "limit" for i, key in enumerate(keys))
    picking += sum(key == "rows" and text.key(i + 1) not in ("only", "with") for i, key in enumerate(keys))
    picking += sum(key == "distinct" and text.key(i + 1) == "on" for i, key in enumerate(keys))
    return picking + sum("order" in call for call in _listing_calls(text))


def without_outer_limit(text: SqlText) -> str | None:
    query = Query.last_of(text.sql, text.dialect)
    return None if query.limit is None else text.sql[: query.tokens[query.limit].start]


def later_sort_keys(text: SqlText) -> Iterator[range]:
    """The tokens that only break ties: in each ORDER BY, those from the comma after its first key."""
    for level in _levels(text):
        keys = [text.keys[index] for index in level]
        if "order" not in keys:
            continue
        start, enders = keys.index("order"), (*_LIMITS, "for", "on", "returning")
        is_over = [key in enders or (key in _FRAMES and "select" not in keys) for key in keys]
        end = next((level[n] for n in range(start, len(keys)) if is_over[n]), level[-1] + 1)
        commas = [index for index in level[start:] if index < end and text.keys[index] == ","]
        # The keys of DISTINCT ON come first, and only make the groups.
        for index in (n for n in level if text.of(range(n, n + 3)) == ("distinct", "on", "(")):
            commas = commas[1 + sum(text.keys[n] == "," for n in outermost(text.tokens, index + 3)) :]
        if commas and {"over", "order"}.isdisjoint(text.keys[commas[0] : end]):
            yield range(commas[0], end)


def with_ties_broken(text: SqlText, way: TieBreak) -> str:
    return text.with_edits(edit for level in _levels(text) for edit in _edits(text, level, way))


def with_ties_broken_in(text: SqlText, query: Query, way: TieBreak) -> str:
    """Only in that query's own ORDER BY, and in the windows of its select list."""
    listed = [token for item in next(query.select_lists, []) for token in item]
    starts = {query.start, *(listed[n].start for n in range(2, len(listed)) if listed[n - 2].key == "over")}
    levels = (level for level in _levels(text) if level and text.tokens[level[0]].start in starts)
    return text.with_edits(edit for level in levels for edit in _edits(text, level, way))


def with_each_winner(text: SqlText, query: Query) -> Iterator[str]:
    """For a subquery with `LIMIT 1`, the text keeping its last tied row, and then each from the first.

    A row is chosen by a last sort key, so one that is not tied for the first place changes nothing.
    """
    items = next(query.select_lists, [])
    ending = [token.key for token in query.tokens[query.limit or 0 :]]
    if ending != ["limit", "1"] or not (items and query.is_sorted) or any(i[-1].text == "*" for i in items):
        return
    columns = range(1, len(items) + 1)
    unlimited = text.sql[query.tokens[0].start : query.sort_terms[-1][-1].end]
    expressions = ", ".join(query.text(split_alias(item)[0]) for item in items)
    for direction, skipped in chain([("DESC", 0)], zip(repeat("ASC"), count())):
        keys = "".join(f", {column} {direction}" for column in columns)
        term = f"CASE WHEN ({expressions}) = ({unlimited}{keys} LIMIT 1 OFFSET {skipped}) THEN 0 ELSE 1 END"
        yield with_ties_broken_in(text, query, TieBreak(term, "ASC", len(items), by_columns=False))


def _listing_calls(text: SqlText) -> Iterator[Sequence[str]]:
    for index, key in enumerate(text.keys):
        if key in LISTING and (closing := closing_of(text.tokens, index + 1)):
            yield text.keys[index:closing]


def _levels(text: SqlText) -> Iterator[list[int]]:
    """The positions of the tokens of each statement and of each bracket, without those of inner brackets."""
    for start in range(len(text.keys)):
        if text.key(start - 1) in ("", "(", ";"):
            yield list(takewhile(lambda index: text.keys[index] != ";", outermost(text.tokens, start)))


def _edits(text: SqlText, level: list[int], way: TieBreak) -> Iterator[Edit]:
    if not level:
        return
    keys = [text.keys[index] for index in level]
    sorted_already, before = "order" in keys, text.key(level[0] - 2)
    enders: Sequence[str] = (*_LIMITS, "for")
    terms = f"{way.term} {way.direction}"
    if before == "over" or (before == "as" and keys[0] in ("partition", "order")):
        # A named window may serve any function in the text.
        functions = [_function_before(text, level[0] - 3)] if before == "over" else text.keys
        if "rows" not in keys and _BY_POSITION.isdisjoint(functions):
            return
        enders = _FRAMES
    elif before in LISTING:
        if not sorted_already or keys[0] == "distinct":
            return
    elif "select" in keys or keys[0] == "(":
        picks_one = ("distinct", "on") in pairwise(keys)
        if "ties" in keys or not (sorted_already or set(_LIMITS) & set(keys)):
            return
        is_distinct = ("select", "distinct") in pairwise(keys)
        # DISTINCT and set operations can be sorted only by their own columns.
        if way.by_columns or (is_distinct and not picks_one) or {"union", "intersect", "except"} & set(keys):
            items = next(
                Query(text.sql, text.tokens[level[0] : level[-1] + 1], text.dialect).select_lists, []
            )
            width = len(items) if items and all(item[-1].text != "*" for item in items) else way.width
            terms = ", ".join(f"{column} {way.direction}" for column in range(1, width + 1))
    else:
        return
    start = keys.index("order") if sorted_already else 0
    last = next((level[n] - 1 for n in range(start, len(keys)) if keys[n] in enders), level[-1])
    position = text.tokens[last].end
    yield position, position, f"{',' if sorted_already else ' ORDER BY'} {terms} "


def _function_before(text: SqlText, closing: int) -> str:
    return text.key(closing + text.tokens[closing].reach - 1) if text.key(closing) == ")" else ""
