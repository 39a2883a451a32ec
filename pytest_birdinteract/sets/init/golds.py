"""Turns the SQL in a cell into a task's golds."""

import re
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.effects import changes_data, is_query
from pytest_birdinteract.sql.tokens import Token, outermost, statements_in, tokenize

# A query that calls one of these prepares for the next one.
_PREPARING = frozenset({"set_config", "setseed", "setval", "nextval"})
# Six columns already make 63 golds.
_MOST_CHOICES = 6
_UNTIDY = re.compile(r"[\xa0\t]|[^\S\n]\n")


class Golds(NamedTuple):
    """The right answers that one cell stands for."""

    sqls: list[str]
    changes_data: bool = False
    has_choice_of_columns: bool = False


def read_golds(cell: str, dialect: DialectName) -> Golds:
    """Several queries in a row are alternatives, since all but the last would otherwise do nothing."""
    sql = _tidied(cell, dialect)
    statements = statements_in(sql, dialect)
    if not statements:
        return Golds([])
    prepares = any(token.key in _PREPARING for statement in statements[:-1] for token in statement)
    if prepares or not all(map(is_query, statements)):
        return Golds([sql], changes_data=any(map(changes_data, statements)))
    choices = [list(_with_each_choice(sql, statement)) for statement in statements]
    if len(choices) == len(choices[0]) == 1:
        return Golds([sql])
    sqls = list(dict.fromkeys(each for choice in choices for each in choice))
    return Golds(sqls, has_choice_of_columns=any(len(choice) > 1 for choice in choices))


def _tidied(cell: str, dialect: DialectName) -> str:
    """Without a Markdown fence and, outside strings, without tabs, no-break spaces and trailing spaces."""
    sql = cell.strip()
    if sql.startswith("```") and sql.endswith("```"):
        sql = sql[3:-3].removeprefix("sql")
    if not _UNTIDY.search(sql):
        return sql.strip()
    pieces = []
    for token in tokenize(sql, dialect):
        text = token.text
        if token.kind not in ("string", "quoted"):
            *ended, last = text.replace("\xa0", " ").replace("\t", "    ").split("\n")
            text = "\n".join([*map(str.rstrip, ended), last])
        pieces.append(text)
    return "".join(pieces).strip()


def _with_each_choice(sql: str, statement: list[Token]) -> Iterator[str]:
    """`{a, b}` stands for `a`, `b` or `a, b`, and a later `{}` for the same choice."""
    start, end = statement[0].start, statement[-1].end
    braces = [token for token in statement if token.text in ("{", "}")]
    paired = "".join(token.text for token in braces) == "{}" * (len(braces) // 2)
    groups = list(zip(braces[::2], braces[1::2], strict=True)) if paired else []
    columns = _columns_between(sql, statement, *groups[0]) if groups else []
    if not 1 < len(columns) <= _MOST_CHOICES or any(sql[a.end : b.start].strip() for a, b in groups[1:]):
        yield sql[start:end]
        return
    edges = [start, *(edge for opening, closing in groups for edge in (opening.start, closing.end)), end]
    around = [sql[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True)]
    for size in range(1, len(columns) + 1):
        for chosen in combinations(columns, size):
            yield ", ".join(chosen).join(around)


def _columns_between(sql: str, statement: list[Token], opening: Token, closing: Token) -> list[str]:
    inside = statement[statement.index(opening) : statement.index(closing)]
    commas = [inside[index] for index in outermost(inside) if inside[index].text == ","]
    return [sql[before.end : after.start].strip() for before, after in pairwise([opening, *commas, closing])]
