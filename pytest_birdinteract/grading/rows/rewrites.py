"""The official grader's rewrites. They are blind to quoting on purpose: its verdicts depend on that."""

import re

# A comment that never ends is matched too, and put back. Searching on inside it would take quadratic time.
_BLOCK_COMMENT = re.compile(r"/\*.*?\*/|(/\*.*)", re.DOTALL)
_LINE_COMMENT = re.compile(r"--[^\r\n]*+(?=[\r\n])|(--.*)")
_BLANK_LINES = re.compile(r"\n\s*\n")
_ROUND_OPENING = re.compile(r"round\s*\(", re.IGNORECASE)
_BRACKET_OR_COMMA = re.compile(r"[(),]")


def without_comments(sql: str) -> str:
    return _BLANK_LINES.sub("\n", _LINE_COMMENT.sub(r"\1", _BLOCK_COMMENT.sub(r"\1", sql))).strip()


def without_distinct(sql: str) -> str:
    return " ".join(piece for piece in sql.split(" ") if piece.lower() != "distinct")


def without_round(sql: str) -> str:
    while (opening := _ROUND_OPENING.search(sql)) and (ends := _call_ends(sql, opening.end())):
        argument_end, call_end = ends
        sql = sql[: opening.start()] + sql[opening.end() : argument_end].strip() + sql[call_end:]
    return sql


def _call_ends(sql: str, start: int) -> tuple[int, int] | None:
    """Where the first argument and the whole call end, if its bracket is ever closed."""
    depth = 1
    first_comma = None
    for mark in _BRACKET_OR_COMMA.finditer(sql, start):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth == 0:
            return first_comma or mark.start(), mark.end()
        if mark[0] == "," and depth == 1:
            first_comma = first_comma or mark.start()
    return None
