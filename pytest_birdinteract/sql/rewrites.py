"""Takes comments, DISTINCT, ROUND and needless brackets out of SQL before it is graded.

`without_comments`, `without_distinct` and `without_round` are the official runners' rewrites. They are
blind to quoting on purpose: verdicts depend on that.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rounding import round_calls
from pytest_birdinteract.sql.tokens import (
    Edit,
    Token,
    closing_of,
    code_tokens,
    first_comma,
    is_being_named,
    key_at,
    outermost,
    with_replacements,
)

# A comment that never ends is matched too, and put back. Searching on inside it would take quadratic time.
_BLOCK_COMMENT = re.compile(r"/\*.*?\*/|(/\*.*)", re.DOTALL)
_LINE_COMMENT = re.compile(r"--[^\r\n]*+(?=[\r\n])|(--.*)")
_BLANK_LINES = re.compile(r"\n\s*\n")
_ROUND_OPENING = re.compile(r"round\s*\(", re.IGNORECASE)
_BRACKET_OR_COMMA = re.compile(r"[(),]")

_CALLS_WITH_FROM = frozenset({"extract", "overlay", "substring", "trim"})
_STARTS_NO_EXPRESSION = (")", "all", "distinct", "select", "table", "values", "with")


def without_comments(sql: str) -> str:
    return _BLANK_LINES.sub("\n", _LINE_COMMENT.sub(r"\1", _BLOCK_COMMENT.sub(r"\1", sql))).strip()


def without_distinct(sql: str) -> str:
    return " ".join(piece for piece in sql.split(" ") if piece.lower() != "distinct")


def without_round(sql: str) -> str:
    """The leftmost `ROUND(` gives way to its first argument, again and again, until one is never closed.

    The name is looked for in the text kept so far, since one removal can bring the next call together.
    """
    if not _ROUND_OPENING.search(sql):
        return sql
    ends = _call_ends(sql)
    kept: list[str] = []
    call_end_after: dict[int, int] = {}
    position = 0
    for mark in _BRACKET_OR_COMMA.finditer(sql):
        if (here := mark.start()) < position:
            continue
        kept += sql[position:here].rstrip() if here in call_end_after else sql[position:here]
        position = call_end_after.get(here, here)
        if mark[0] == "(" and (name := _start_of_round(kept)) is not None:
            if here not in ends:
                break
            del kept[name:]
            argument_end, call_end = ends[here]
            call_end_after[argument_end] = call_end
            position = here + 1
            while sql[position].isspace():
                position += 1
    return "".join(kept) + sql[position:]


def _call_ends(sql: str) -> dict[int, tuple[int, int]]:
    """For each bracket that is closed, where its first argument ends and where it ends itself."""
    ends, waiting, commas = {}, [], dict[int, int]()
    for mark in _BRACKET_OR_COMMA.finditer(sql):
        if mark[0] == "(":
            waiting.append(mark.start())
        elif waiting:
            argument_end = commas.setdefault(waiting[-1], mark.start())
            if mark[0] == ")":
                ends[waiting.pop()] = argument_end, mark.end()
    return ends


def _start_of_round(characters: list[str]) -> int | None:
    """Where the word starts, if they end in ROUND and any white space."""
    end = len(characters)
    while end and characters[end - 1].isspace():
        end -= 1
    return end - 5 if end >= 5 and "".join(characters[end - 5 : end]).lower() == "round" else None


def unwrap_round_calls(sql: str, dialect: DialectName) -> str:
    """`ROUND(a / b, 2)` becomes `(a / b)`. Strings, and other things that are called round, stay."""
    if "round" not in sql.lower():
        return sql
    return with_replacements(sql, sorted(_unwrapping(code_tokens(sql, dialect))))


def without_item_brackets(sql: str, dialect: DialectName) -> str:
    """Drops the brackets around a whole item of a select list, which mean nothing.

    Where official grading turns `ROUND(a / b, 2)` into `a / b`, `unwrap_round_calls` leaves `(a / b)`.
    Without those brackets the two texts are often the same, so one run can serve both.
    """
    outer = Query.last_of(sql, dialect)
    items = (item for query in (outer, *outer.subqueries()) for each in query.select_lists for item in each)
    edits: list[Edit] = []
    for item in items:
        if (closing := closing_of(item, 0)) and _is_whole_item(item, closing):
            start, end = item[0].start, item[closing].end
            # Without the brackets, two tokens must not join into one.
            if sql[start - 1] in " \t\r\n," and sql[end : end + 1] in " \t\r\n,);":
                edits += [(start, item[1].start, ""), (item[closing - 1].end, end, "")]
    return with_replacements(sql, sorted(edits))


def _unwrapping(tokens: Sequence[Token]) -> Iterator[Edit]:
    """Drops each call's name, and all that follows its first argument."""
    in_calls_with_from = {
        inner
        for index, token in enumerate(tokens)
        if token.key in _CALLS_WITH_FROM and key_at(tokens, index + 1) == "("
        for inner in outermost(tokens, index + 2)
    }
    for name, comma, closing in round_calls(tokens):
        first = name - 2 if name > 1 and tokens[name - 1].text == "." else name
        if comma == name + 2 or tokens[first].name not in (tokens[name].name, "pg_catalog"):
            continue
        # In place of a table, as in `FROM round(1.5)`, a bare value is an error.
        before = key_at(tokens, first - 1)
        is_in_expression = key_at(tokens, first - 2) == "distinct" or first in in_calls_with_from
        is_table = before in ("join", "lateral") or (before == "from" and not is_in_expression)
        if not (is_table or is_being_named(tokens, first, closing)):
            yield tokens[first].start, tokens[name].end, ""
            yield tokens[comma - 1].end, tokens[closing].start, ""


def _is_whole_item(item: Sequence[Token], closing: int) -> bool:
    if item[1].key in _STARTS_NO_EXPRESSION or item[closing - 1].key == "*" or first_comma(item, 0):
        return False
    if key_at(item, closing + 1) in ("", "as"):
        return True
    # An alias without AS could continue anything but a call, as in `interval '1' day`.
    is_call = item[1].kind == "word" and item[1].key != "not" and closing_of(item, 2) == closing - 1
    return is_call and len(item) == closing + 2 and item[-1].name is not None


def with_exact_sums(sql: str, dialect: DialectName, columns: Collection[str]) -> str:
    """With each `sum` of these single-precision columns worked out in decimals, which lose nothing."""
    tokens, edits = code_tokens(sql, dialect), []
    for index, token in enumerate(tokens):
        if token.key == "sum" and (closing := closing_of(tokens, index + 1)):
            inside = tokens[index + 2 + (tokens[index + 2].key == "distinct") : closing]
            if any((each.name or "").lower() in columns for each in inside):
                start, end = inside[0].start, inside[-1].end
                edits.append((start, end, f"CAST(CAST({sql[start:end]} AS double precision) AS numeric)"))
    return with_replacements(sql, edits)
