"""Strings that hold SQL, such as the body of a routine."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.sql.tokens import Token, key_at


def is_code(tokens: Sequence[Token], index: int) -> bool:
    """A routine's body, a DO block, or the start of what EXECUTE runs."""
    before = tuple(key_at(tokens, index - back) for back in (3, 2, 1))
    if before[2] in ("do", "execute") or before[:2] == ("do", "language"):
        return True
    if before[2] == "as":
        return any(token.key in ("function", "procedure") for token in tokens[:index])
    return before == ("execute", "format", "(")


def rewrite_body(quoted: str, rewrite: Callable[[str], str]) -> str:
    if quoted.startswith("'"):
        body = quoted[1:-1].replace("''", "'")
        new = rewrite(body)
        return quoted if new == body else "'" + new.replace("'", "''") + quoted[-1]
    if quoted.startswith("$"):
        tag = quoted[: quoted.index("$", 1) + 1]
        if len(quoted) >= 2 * len(tag) and quoted.endswith(tag):
            return tag + rewrite(quoted[len(tag) : -len(tag)]) + tag
    return quoted
