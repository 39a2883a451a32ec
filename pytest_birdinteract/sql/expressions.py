"""What a query's text says of each column that it returns: how it is rounded, and whether it is a list."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.sql.effects import is_query
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rounding import places_kept, round_calls
from pytest_birdinteract.sql.sort_keys import split_alias
from pytest_birdinteract.sql.text import SqlText
from pytest_birdinteract.sql.tie_breaks import LISTING
from pytest_birdinteract.sql.tokens import Token, call_arguments, closing_of, key_at, statements_in

Tokens = Sequence[Token]

_FIXED_POINT = re.compile(r"(?:::|as) (?:numeric|decimal) \( \d+ (?:, (\d\d?) )?\)")
_POWER_OF_TEN = re.compile(r"1(0{0,15})(?:\.0*)?")
_CHARACTER = re.compile(r"(?:chr|char)\((\d{1,3})\)")
_DIVIDING = frozenset({"/", "avg"})
_TIMES_100 = re.compile(r"\* 100(?:\.0*)?(?!\S)|(?<!\S)100(?:\.0*)? \* (?:\(|avg)")
_JOINING = ("string_agg", "group_concat", "listagg", "array_to_string")


class Expressions:
    """The expressions behind the columns of some SQL's result, or of the one table or view that it makes.

    Columns count from 0. Where the text does not say which is which, as with `*`, all of it is behind each.
    """

    def __init__(self, sqls: Sequence[str], dialect: DialectName) -> None:
        self._sqls = sqls
        self._dialect = dialect

    def names(self, column: int) -> set[str]:
        return {token.name.lower() for part in self._behind(column) for token in part if token.name}

    def places(self, column: int) -> set[int]:
        """The decimal places that its outermost ROUNDs, casts to `numeric(p, s)` and quotients keep."""
        parts = self._behind(column, past_round=False)
        found = {places for part in parts for places in _places_in(part)}
        keys = [token.key for part in parts for token in _outside_round(part)]
        if not _DIVIDING.isdisjoint(keys):
            # A quotient that is rounded and then made a percentage has two places fewer.
            shift = 2 * bool(_TIMES_100.search(" ".join(keys)))
            found.update(places - shift for places in DIALECTS[self._dialect].quotient_places)
        return found

    def list_separators(self, column: int) -> set[str] | None:
        """None unless it lists values in an order that nothing fixes. An array needs no separator."""
        parts = self._behind(column)
        orders = [is_sorted for part in parts for is_sorted in _lists_in(part)]
        if not orders or any(orders) or self._reads_sorted_rows:
            return None
        return {separator for part in parts for separator in _separators_in(part) if separator}

    @cached_property
    def _statements(self) -> list[Query]:
        return [
            Query(sql, statement, self._dialect)
            for sql in self._sqls
            for statement in statements_in(sql, self._dialect)
        ]

    @cached_property
    def _subqueries(self) -> list[Query]:
        return [inner for statement in self._statements for inner in statement.subqueries()]

    @cached_property
    def _reads_sorted_rows(self) -> bool:
        """Sorting in a subquery of FROM or WITH is the usual way to sort a list in SQLite."""
        before = {
            statement.tokens[n].start: key_at(statement.tokens, n - 2)
            for statement in self._statements
            for n in range(len(statement.tokens))
        }
        return any(
            inner.sort_terms and before.get(inner.start) in ("from", "as", "materialized")
            for inner in self._subqueries
        )

    @cached_property
    def _select_lists(self) -> list[list[Tokens]]:
        """Empty if the columns cannot be told apart."""
        if len(self._statements) != 1:
            return []
        query = self._statements[0]
        lists = list(query.select_lists) if is_query(query.tokens) or query.tokens[0].key == "create" else []
        renames = ") as (" in " ".join(token.key for token in query.tokens)
        return [] if renames or any(item[-1].text == "*" for items in lists for item in items) else lists

    @cached_property
    def _aliases(self) -> Mapping[str, list[Tokens]]:
        found: dict[str, list[Tokens]] = {}
        for items in (items for inner in self._subqueries for items in inner.select_lists):
            for expression, alias in map(split_alias, items):
                found.setdefault(alias or "", []).append(expression)
        return found

    def _behind(self, column: int, *, past_round: bool = True) -> list[Tokens]:
        """The column's own expression, and those of the aliases that it reaches."""
        if not self._select_lists:
            return [SqlText(sql, self._dialect).tokens for sql in self._sqls]
        parts = [split_alias(items[column])[0] for items in self._select_lists if column < len(items)]
        seen = {""}
        for part in parts:
            tokens = part if past_round else _outside_round(part)
            for name in {(token.name or "").lower() for token in tokens} - seen:
                seen.add(name)
                parts += self._aliases.get(name, ())
        return parts


def expressions_at(level: Query, outer: Query) -> list[str | None]:
    """For each column of `outer`, its expression in `level`, which is that query or one inside it.

    None for a column that is not passed up by name, and for a window function's.
    """
    items, outer_items = (_items_of(query) for query in (level, outer))
    by_name = {alias or (expression[-1].name or "").lower(): expression for expression, alias in items}
    if level is outer or [[token.text for token in each] for each, _ in outer_items] == [["*"]]:
        found: list[Tokens | None] = [expression for expression, _ in items]
    else:
        found = [by_name.get((expression[-1].name or "*").lower()) for expression, _ in outer_items]
    return [
        level.text(each) if each and each[-1].text != "*" and all(t.key != "over" for t in each) else None
        for each in found
    ]


def _items_of(query: Query) -> list[tuple[Tokens, str | None]]:
    items = list(next(query.select_lists, []))
    if items and items[0][0].key == "on":
        items[0] = items[0][(closing_of(items[0], 1) or 0) + 1 :]
    return [split_alias(item) for item in items if item]


def _outermost_rounds(tokens: Tokens) -> Iterator[tuple[int, int, int]]:
    end = -1
    for call in round_calls(tokens):
        if call[0] > end:
            end = call[2]
            yield call


def _outside_round(tokens: Tokens) -> Tokens:
    inside = {at for name, _, closing in _outermost_rounds(tokens) for at in range(name, closing + 1)}
    return [token for at, token in enumerate(tokens) if at not in inside]


def _places_in(tokens: Tokens) -> Iterator[int]:
    for name, _, closing in _outermost_rounds(tokens):
        if (shift := _shift(tokens, name, closing)) is not None:
            yield from (places + shift for places in places_kept(tokens[name : closing + 1], only_first=True))
    for places in _FIXED_POINT.findall(" ".join(token.key for token in _outside_round(tokens))):
        yield int(places or 0)


def _shift(tokens: Tokens, first: int, last: int) -> int | None:
    """The places that a rounded number gains from the factor beside it: `round(x * 100) / 100` keeps two.

    None if that is not one power of ten, since the result is then rounded to no number of places.
    """
    shift = 0
    for end, way in ((first, -1), (last, 1)):
        operator, factor, beyond = (key_at(tokens, end + way * step) for step in (1, 2, 3))
        if operator not in ("*", "/"):
            continue
        power = _POWER_OF_TEN.fullmatch(factor)
        if not power or beyond in ("*", "/") or (operator == "/" and way < 0):
            return None
        shift += len(power[1]) if operator == "/" else -len(power[1])
    return shift


def _lists_in(tokens: Tokens) -> Iterator[bool]:
    """For each list that they build, whether it has an ORDER BY."""
    for at, token in enumerate(tokens):
        is_list = token.key in LISTING or (token.key == "array" and key_at(tokens, at + 2) == "select")
        if is_list and (closing := closing_of(tokens, at + 1)):
            has_own = any(each.key == "order" for each in tokens[at:closing])
            yield has_own or key_at(tokens, closing + 1) in ("over", "within")


def _separators_in(tokens: Tokens) -> Iterator[str]:
    for at, token in enumerate(tokens):
        if (
            token.key in _JOINING
            and key_at(tokens, at + 1) == "("
            and (call := call_arguments(tokens, at + 1))
        ):
            if (last := call[0][-1][-2:] if call[0] else ()) and last[0].key == "separator" and last[1:]:
                yield _text_of(last[1:])
            else:
                yield _text_of(call[0][1]) if len(call[0]) > 1 else ","


def _text_of(argument: Tokens) -> str:
    """Empty unless it is a constant."""
    if code := _CHARACTER.fullmatch("".join(token.key for token in argument)):
        return chr(int(code[1]))
    if len(argument) != 1 or argument[0].kind not in ("string", "quoted"):
        return ""
    text = argument[0].text
    if text[0] in "eE":
        text = text[1:].replace("\\n", "\n").replace("\\t", "\t")
    return text[1:-1].replace("''", "'")
