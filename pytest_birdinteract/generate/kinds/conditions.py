"""What the kinds that hide a constant share: its rivals, and the things that its condition picks."""

import re
from collections.abc import Iterable, Sequence

from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.generate.english import SENTENCE_END, each_of, singular, words_of
from pytest_birdinteract.generate.hiding import Rival
from pytest_birdinteract.generate.pair import Pair, is_number
from pytest_birdinteract.sql.parts import Constant, Parts
from pytest_birdinteract.sql.tokens import quote_name, quote_text

GROUP_ADJECTIVES = each_of(
    """priority flagged eligible qualifying shortlisted tracked core featured selected watchlist target focus
    key monitored highlighted"""
)
COMPARING = r"(?i)\b(?:ratio|proportion|percent\w*|share|fraction|difference|versus|vs|compared?)\b"
"""In a request with such a word, a clause may be one of two sides."""

_MOST_VALUES = 12
_GROUP = r"""(?ix) \b(?:the|all|of|for|many|by|to|from|with)\s+(?=(?P<noun>[a-z]+s|people)\s+
    (?P<clause>(?:with|whose|that|who|which|having|in|from|at|located|living|made|born|under|over)\s[^,.?;]*)$)"""
_NOT_ONE_CONDITION = r"(?i)\b(?:and|or|but|each|most|least(?! \w+)|\w{3,}est|average|than the|not|never|no)\b"


def commonest_values(pair: Pair, constants: Sequence[Constant]) -> list[Row]:
    """The values that the constants' subjects have among the rows of their query, commonest first."""
    if constants[0].rows_sql is None:
        return []
    return _commonest(pair, [constant.subject for constant in constants], *constants[0].rows_sql)


def commonest_in_table(pair: Pair, constants: Sequence[Constant]) -> list[Row]:
    """The one commonest value in the stored table, which a join may have made rare."""
    columns = [constant.column for constant in constants if constant.column]
    if len(columns) < len(constants):
        return []
    return _commonest(pair, [quote_name(c.name) for c in columns], "", f"FROM {columns[0].table_sql}")[:1]


def _commonest(pair: Pair, subjects: Sequence[str], ctes: str, source: str) -> list[Row]:
    listed = ", ".join(subjects)
    present = " AND ".join(f"{subject} IS NOT NULL" for subject in subjects)
    order = f"GROUP BY {listed} ORDER BY count(*) DESC, {listed} LIMIT {_MOST_VALUES}"
    rows = pair.rows(f"{ctes}SELECT {listed} {source} WHERE {present} {order}")
    return [row for row in rows if all(is_number(v) or (isinstance(v, str) and v.strip()) for v in row)]


def rivals_with(parts: Parts, constants: Sequence[Constant], rows: Iterable[Row]) -> tuple[Rival, ...]:
    """The gold with each row's values in the place of the constants, wherever it has them."""
    rivals = []
    for row in rows:
        texts = [str(value).removesuffix(".0") if is_number(value) else value for value in row]
        changes = [
            (each.span, quote_text(text) if each.is_text or not is_number(value) else text)
            for constant, value, text in zip(constants, row, texts, strict=True)
            for each in parts.constants
            if each.value == constant.value
        ]
        rivals.append(Rival(parts.changed(*changes), " ".join(texts).strip("%")))
    return tuple(dict.fromkeys(rivals))


def condition_sql(parts: Parts, constants: Sequence[Constant]) -> str:
    return " AND ".join(f"{c.subject} {c.operator.upper()} {parts.sql[slice(*c.span)]}" for c in constants)


def group_before(pair: Pair, parts: Parts, span: tuple[int, int]) -> tuple[int, int] | None:
    """Where "customers" is in "... of customers with a score below 100?", if that is the only condition."""
    if len(parts.constants) > 1 or parts.limit or not re.match(SENTENCE_END, pair.request[span[1] :]):
        return None
    if re.search(COMPARING, pair.request):
        return None
    tables = {singular(word) for table in parts.tables for word in words_of(table)[-1:]}
    for found in reversed(list(re.finditer(_GROUP, pair.request[: span[1]]))):
        is_whole = found.start("clause") < span[0] and not re.search(_NOT_ONE_CONDITION, found["clause"])
        if is_whole and singular(found["noun"].lower()) in tables:
            return found.span("noun")
    return None
