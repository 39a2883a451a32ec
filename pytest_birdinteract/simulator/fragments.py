"""Finds pieces of the gold SQL in prose, however they are spaced, quoted, qualified or capitalised."""

import re
from collections.abc import Iterable, Iterator

from pytest_birdinteract.simulator.schema_names import SchemaNames

_TOKEN = re.compile(r"(?<!\w)'[^'\n]*'(?!\w)|\d+(?:\.\d+)?(?!\w)|\w+|->>?|[<>!]=|<>|::|\|\||[-+*/<>=(),.]")
_SPELLINGS = str.maketrans(
    {"\u00d7": "*", "÷": "/", "\u2212": "-", "≤": "<=", "≥": ">=", "≠": "!=", '"': "", "`": ""}
)
_OPERATORS = frozenset(
    {"+", "-", "*", "/", "<", ">", "=", "<=", ">=", "!=", "<>", "->", "->>", "::", "||", "("}
)

# A short run is code only if it has a coined name or a quoted value. A long one is too exact to be chance.
_SHORT_RUN = 3
_LONG_RUN = 9


def quotes_gold(reply: str, gold: Iterable[str], known: str, names: SchemaNames) -> bool:
    """`known` is what the agent wrote or was told before. Repeating that gives nothing away."""
    said, heard = _tokens(reply), _tokens(known)
    sources = [_tokens(sql) for sql in gold]
    for length in (_SHORT_RUN, _LONG_RUN):
        secret = {run for source in sources for run in _runs(source, length)} - set(_runs(heard, length))
        if any(_is_code(run, names) for run in secret.intersection(_runs(said, length))):
            return True
    return False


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
