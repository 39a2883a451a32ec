"""Finds brackets that mean nothing: those around a whole item of a select list.

Where official grading turns `ROUND(a / b, 2)` into `a / b`, corrected grading leaves `(a / b)`. Both engines
parse the two alike in that place, so one run can serve both.
"""

from collections.abc import Iterator, Sequence

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.tokens import (
    Token,
    call_arguments,
    code_tokens,
    key_at,
    with_replacements,
)

_AFTER_A_SELECT_LIST = frozenset(
    "; except fetch for from group having intersect into limit offset order union where window".split()  # noqa: SIM905
)
_AFTER_AN_ITEM = ("", ";", ",", ")", "as", "from")
_STARTS_NO_EXPRESSION = ("all", "distinct", "select", "table", "values", "with")


def without_item_brackets(sql: str, dialect: DialectName) -> str:
    tokens = code_tokens(sql, dialect)
    spans: list[tuple[int, int, str]] = []
    for opening in _items_in_brackets(tokens):
        arguments, closing = call_arguments(tokens, opening) or ([], 0)
        if len(arguments) != 1 or not _is_whole_item(arguments[0], tokens, closing):
            continue
        start, end = tokens[opening].start, tokens[closing].end
        # Without the brackets, two tokens must not join into one.
        if sql[start - 1] in " \t\r\n," and sql[end : end + 1] in " \t\r\n,);":
            spans += [(start, arguments[0][0].start, ""), (arguments[0][-1].end, end, "")]
    return with_replacements(sql, sorted(spans))


def _items_in_brackets(tokens: Sequence[Token]) -> Iterator[int]:
    """The index of each bracket that starts an item of a select list."""
    in_list, before = [False], ""
    for index, token in enumerate(tokens):
        key = token.key
        if key == "(" and in_list[-1] and before in ("select", ","):
            yield index
        if key in ("(", "["):
            in_list.append(False)
        elif key in (")", "]") and len(in_list) > 1:
            in_list.pop()
        elif key == "select":
            in_list[-1] = before not in (".", "as")
        elif key in _AFTER_A_SELECT_LIST:
            in_list[-1] = False
        before = key


def _is_whole_item(inside: Sequence[Token], tokens: Sequence[Token], closing: int) -> bool:
    if inside[0].key in _STARTS_NO_EXPRESSION or inside[-1].key == "*":
        return False
    if key_at(tokens, closing + 1) in _AFTER_AN_ITEM:
        return True
    # An alias without AS could continue anything but a call, as in `interval '1' day`.
    has_alias = tokens[closing + 1].name is not None and key_at(tokens, closing + 2) in (",", "from")
    return has_alias and _is_one_call(inside)


def _is_one_call(tokens: Sequence[Token]) -> bool:
    if tokens[0].kind != "word" or tokens[0].key == "not" or key_at(tokens, 1) != "(":
        return False
    return (call_arguments(tokens, 1) or ([], 0))[1] == len(tokens) - 1
