"""Decides whether SQL may be sent to a live database: it must be one query that only reads.

Our lexer and sqlglot's parser must both say so. What is sent has no comments, since servers differ on where
one ends, and MySQL runs some.
"""

import re
from collections.abc import Sequence, Set
from functools import lru_cache

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.engines.running import too_long
from pytest_birdinteract.sql.effects import is_query
from pytest_birdinteract.sql.tokens import Token, paired, split_at_semicolons, tokenize

Rule = tuple[str, str]
"""A pattern for SQL as `_outline` gives it, and why what it matches is refused."""

ACTS = "it can write, lock, or reach files or other hosts"
SHOWS_OTHER_SQL = "it shows the SQL of other connections"
CHANGES_SETTINGS = "it changes the connection's state"

_ONE_QUERY = "The database is read-only: it takes one query, such as a SELECT, that writes nothing."
_COMMON_RULES: Sequence[Rule] = (
    (r"for (?:update|share|no key update|key share)|lock in share mode", "it locks rows"),
    (r"nextval \(|\. nextval|(?:next|previous) value for", "it uses a sequence"),
    (r"\\", "servers read a backslash outside a string in different ways"),
)


class Refused(Exception):
    """The error for SQL that is not sent. Its message is for the SQL's author."""


def cleared(sql: str, dialect: DialectName, rules: Sequence[Rule], functions: Set[str]) -> str:
    """The text to send. `functions` may not be called. Those that start with a dot may not follow one."""
    if refusal := too_long([sql]):
        raise Refused(refusal.error)
    text, outline = _one_query(sql, dialect)
    for pattern, reason in (*_COMMON_RULES, *rules):
        if found := re.search(f" ({pattern}) ", outline):
            raise _not_allowed(found[1], reason)
    for name in (*re.findall(r" (\S+)(?= \()", outline), *re.findall(r" (\. \S+)", outline)):
        if name in functions:
            raise _not_allowed(name, "the database does not declare this function to be one that only reads")
    return text


def outline_name(name: str) -> str:
    """A name as the guard compares it. PostgreSQL cuts one down to 63 bytes."""
    return re.sub(r"[^\w$]", "_", name.encode()[:63].decode(errors="ignore").lower()) or "_"


def _not_allowed(words: str, reason: str) -> Refused:
    shown = words.strip("(.,) ").replace(" . ", ".").replace(": =", ":=")
    return Refused(f"The database is read-only, and `{shown}` is not allowed: {reason}.")


@lru_cache(64)
def _one_query(sql: str, dialect: DialectName) -> tuple[str, str]:
    from pytest_birdinteract.sql.trees import why_no_query

    pieces = list(tokenize(sql, dialect))
    if any(piece.kind == "comment" and re.match(r"/\*[Mm]?!", piece.text) for piece in pieces):
        raise _not_allowed("/*!", "the server may run what such a comment holds")
    text = "".join(" " if piece.kind == "comment" else piece.text for piece in pieces)
    tokens = paired(tokenize(text, dialect, without=("space",)))
    statements = split_at_semicolons(tokens)
    if len(statements) != 1 or not is_query(statements[0]) or any(each.kind == "comment" for each in tokens):
        raise Refused(_ONE_QUERY)
    text = text[statements[0][0].start : statements[0][-1].end]
    if reason := why_no_query(text, dialect):
        raise Refused(
            f"The SQL was not sent, as it cannot be read as a {DIALECTS[dialect].title} query: {reason}"
        )
    return text, _outline(statements[0])


def _outline(tokens: Sequence[Token]) -> str:
    """The tokens between single spaces, with names in lower case and unquoted, and strings emptied."""
    return f" {' '.join(map(_word, tokens))} "


def _word(token: Token) -> str:
    if token.text.startswith(('U&"', 'u&"')) or (token.text[0] == '"' and '\\"' in token.text[:-1]):
        raise _not_allowed(token.text, "an escape in double quotes could hide a name")
    if token.kind == "quoted" and "\\" in token.text:
        raise _not_allowed(token.text, "an escape could hide a name")
    # MySQL's double quotes hold a string or a name, by the server's mode.
    if token.kind == "string" and token.text[0] == '"':
        return outline_name(token.text[1:-1])
    if token.kind == "string":
        return "''"
    return outline_name(token.name) if token.name is not None else token.text
