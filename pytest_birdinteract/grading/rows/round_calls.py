"""Corrected grading's one rewrite: `ROUND(x, 2)` becomes `(x)`, where it really is a call of ROUND."""

from collections.abc import Iterator, Sequence

from pytest_birdinteract.databases.sql_tokens import Token, call_arguments, code_tokens
from pytest_birdinteract.values.task import Dialect

# After these words `round (...)` is a table, an alias or a routine that is being named.
_NAMING_WORDS = frozenset(
    {
        "as",
        "copy",
        "exists",
        "function",
        "into",
        "join",
        "lateral",
        "procedure",
        "references",
        "table",
        "view",
    }
)
_CALLS_WITH_FROM = frozenset({"extract", "overlay", "substring", "trim"})


def unwrap_round_calls(sql: str, dialect: Dialect) -> str:
    if "round" not in sql.lower():
        return sql
    pieces, position = [], 0
    for start, end in sorted(_spans_to_drop(code_tokens(sql, dialect))):
        # A call in a second argument has gone with it.
        if start >= position:
            pieces.append(sql[position:start])
            position = end
    return "".join([*pieces, sql[position:]])


def _spans_to_drop(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """Each call's name, and all that follows its first argument."""
    keys = [token.key for token in tokens]
    open_calls = [""]
    for index, token in enumerate(tokens):
        if token.text == "(":
            open_calls.append(keys[index - 1])
        elif token.text == ")" and len(open_calls) > 1:
            open_calls.pop()
        if (token.name or "").lower() != "round" or keys[index + 1 : index + 2] != ["("]:
            continue
        arguments, closing = call_arguments(tokens, index + 1) or ([], 0)
        first = index - 2 if index > 1 and keys[index - 1] == "." else index
        if not arguments or not arguments[0] or tokens[first].name not in (token.name, "pg_catalog"):
            continue
        if _is_call(keys[max(first - 2, 0) : first], keys[closing + 1 : closing + 4], open_calls[-1]):
            yield tokens[first].start, token.end
            yield arguments[0][-1].end, tokens[closing].start


def _is_call(before: list[str], after: list[str], inside: str) -> bool:
    if before[-1:] == ["from"]:
        return before[0] == "distinct" or inside in _CALLS_WITH_FROM
    names_a_cte = (
        after[:1] == ["as"] and "(" in after and set(after[1 : after.index("(")]) <= {"materialized"}
    )
    return not names_a_cte and _NAMING_WORDS.isdisjoint(before[-1:])
