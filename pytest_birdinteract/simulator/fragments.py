"""Finds pieces of the gold SQL in prose, however they are spaced, quoted, qualified or capitalised."""

import re
from collections.abc import Iterable, Iterator

from pytest_birdinteract.simulator.schema_names import SchemaNames

_TOKEN = re.compile(r"(?<!\w)'[^'\n]*'(?!\w)|\d++(?:\.\d++)?(?!\w)|\w+|->>?|[<>!]=|<>|::|\|\||[-+*/<>=(),.]")
_SPELLINGS = str.maketrans(
    {"\u00d7": "*", "÷": "/", "\u2212": "-", "≤": "<=", "≥": ">=", "≠": "!=", '"': "", "`": ""}
)
_OPERATORS = frozenset(
    {"+", "-", "*", "/", "<", ">", "=", "<=", ">=", "!=", "<>", "->", "->>", "::", "||", "("}
)

# A short run is code only if it has a coined name or a quoted value. A long one is too exact to be chance.
_SHORT_RUN = 3
_LONG_RUN = 9
_RUN_AMID_SQL = 5


def quotes_gold(reply: str, gold: Iterable[str], known: str, names: SchemaNames, *, has_sql: bool) -> bool:
    """`known` is what the agent wrote or was told before. Repeating that gives nothing away."""
    said, heard = _tokens(reply), _tokens(known)
    sources = [_tokens(sql) for sql in gold]

    def quoted(length: int) -> set[tuple[str, ...]]:
        secret = {run for source in sources for run in _runs(source, length)} - set(_runs(heard, length))
        return secret.intersection(_runs(said, length))

    if has_sql and quoted(_RUN_AMID_SQL):
        return True
    return any(_is_code(run, names) for run in quoted(_SHORT_RUN) | quoted(_LONG_RUN))


def _is_code(run: tuple[str, ...], names: SchemaNames) -> bool:
    if _OPERATORS.isdisjoint(run) or names.every.isdisjoint(run):
        return False
    return len(run) == _LONG_RUN or any(token in names.coined or token.startswith("'") for token in run)


def _runs(tokens: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return (tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1))


def _tokens(text: str) -> list[str]:
    text = text.translate(_SPELLINGS).replace("**", "").lower()
    unqualified = re.sub(r"\b[a-z_]\w*\.(?=[a-z_])", "", text)
    return [re.sub(r"(?<=\d)\.0+$", "", token) for token in _TOKEN.findall(unqualified)]
