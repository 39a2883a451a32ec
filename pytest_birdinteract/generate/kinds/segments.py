"""Gives a name to the column by which rows are grouped: "for each city" becomes "for each sales segment"."""

import re
from collections.abc import Iterator

from pytest_birdinteract.generate.english import (
    COMMAND,
    PHRASE_END,
    PREPOSITION,
    WORD,
    each_of,
    mentions,
    names_column,
    plural,
    singular,
    words_of,
)
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Column, Parts

_PURPOSES = each_of("reporting dashboard planning review analysis scorecard")
_NAMES = tuple(f"{purpose} {noun}" for noun in ("segment", "group", "category") for purpose in _PURPOSES)
_WORDS = rf"{WORD}(?:\s+(?:of\s+)?{WORD}){{0,2}}?"
_UNITS = tuple(f"{purpose} unit" for purpose in _PURPOSES)
_EACH = rf"""(?ix) (?:\b(?:{PREPOSITION}|does|did|show|list)\s+(?:each|every)
    |\bper|(?<!ed)(?<!order)(?<!sort)\ by)\s+
    (?P<said>{_WORDS}){PHRASE_END}(?!\s+(?:of|who)\b)"""
_LISTED = rf"""(?ix) ^(?:please\s+)?(?:show|list|find|return|give|what\s+are)\s+
    (?:(?:all|the|each|different|distinct)\s+)*(?P<said>{_WORDS}),?\s+(?:and|(?:along\s+)?with)\s+
    (?:the\s+)?(?:corresponding\s+)?
    (?:number|count)s?\s+of\s+(?P<things>{_WORDS})\s+(?:in|for|of|with|from|at|using)\s+(?:each|that|every)
    (?P<again>(?:\s+{WORD}){{0,3}})\s*[.?]?$"""
_DISTINCT = rf"""(?ix) ^(?:please\s+)?(?:show|list|find|return|give|what\s+are)(?:\s+(?:me|all|of|the))*\s+
    (?:different|distinct|unique)\s+(?P<said>{WORD}(?:\s+{WORD}){{0,2}})
    (?=\s*[.?]|\s+(?:of|for|across|among)\s+(?:all\s+)?(?:the\s+)?{WORD}s\b)"""
_COUNTED = rf"""(?ix) ^(?:how\s+many|(?:count|find|return|show|what\s+is)\s+the\s+number\s+of)\s+
    (?:different|distinct|unique)\s+(?P<said>{WORD}(?:\s+{WORD})?)(?=\s*[.?]|\s+(?:are\s+there|in|for)\b)"""


def breakdowns(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    shown = [output.column for output in parts.outputs if output.column]
    if len(shown) != 1 or len(parts.outputs) < 2 or not parts.is_grouped or parts.query.limit is not None:
        return
    if found := re.search(_LISTED, pair.request):
        span, phrase = found.span(), f"Show each {TERM} and its number of {found['things']}."
    elif found := re.search(_EACH, pair.request):
        span, phrase = (0, len(pair.request)), _with_term_for(found["said"], pair.request)
    if not found:
        return
    said = _in_singular(found["said"])
    if _is_label_of(said, shown[0]):
        yield from _hidings(pair, parts, shown[0], span, phrase, _UNITS, said)
    elif _is_all_about(found["said"], shown[0]):
        names = tuple(name for name in _NAMES if f"{TERM}s" not in phrase or not name.endswith("y"))
        yield from _hidings(pair, parts, shown[0], span, phrase, names, said)


def _with_term_for(said: str, request: str) -> str:
    """The request, with the term wherever these words are a whole noun phrase."""
    lead = rf"(?i)\b(each|every|per|by|the|all|different|distinct|that|{COMMAND})\s+"
    request = re.sub(rf"{lead}{re.escape(said)}{PHRASE_END}(?!\s+of\b)", rf"\1 {TERM}", request)
    return re.sub(rf"{lead}{re.escape(plural(said))}{PHRASE_END}", rf"\1 {TERM}s", request)


def _is_label_of(said: str, column: Column) -> bool:
    """As `genres.name` is of a genre."""
    is_table = said.lower() == singular(" ".join(words_of(column.table)))
    return is_table and column.name.lower() in ("name", "title")


def varieties(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "how many different cities" into "how many different planning segments"."""
    found = re.search(_COUNTED, pair.request)
    column = parts.outputs[0].distinct if len(parts.outputs) == 1 else None
    if found and column and names_column(found["said"], column.name) and found["said"].endswith("s"):
        yield from _in_plural(pair, parts, column, found)


def listings(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "list the different cities" into "list the different planning segments"."""
    found = re.search(_DISTINCT, pair.request)
    column = parts.outputs[0].column if len(parts.outputs) == 1 and parts.query.is_distinct else None
    if found and column and names_column(found["said"], column.name) and found["said"].endswith("s"):
        yield from _in_plural(pair, parts, column, found)


def _in_plural(pair: Pair, parts: Parts, column: Column, found: re.Match[str]) -> Iterator[Hiding]:
    names = tuple(f"{purpose} {noun}" for noun in ("segments", "groups") for purpose in _PURPOSES)
    return _hidings(pair, parts, column, found.span("said"), TERM, names, found["said"])


def _is_all_about(said: str, column: Column) -> bool:
    """In "what does each department offer", the last word is no part of the name."""
    return names_column(said, column.name) and names_column(said.split()[-1], f"{column.table} {column.name}")


def _in_singular(words: str) -> str:
    return re.sub(r"\w+(?=\s+of\b|$)", lambda word: singular(word[0]), words, count=1)


def _hidings(
    pair: Pair,
    parts: Parts,
    column: Column,
    span: tuple[int, int],
    phrase: str,
    names: tuple[str, ...],
    said: str,
) -> Iterator[Hiding]:
    rest = pair.request[: span[0]] + phrase + pair.request[span[1] :]
    if names_column(rest, column.name, skipping=column.table) or mentions(rest, said):
        return
    if mentions(rest, plural(said)) or re.search(r"(?i)\b(?:names?|ids?|dates?)\b", f"{rest} {said}"):
        return
    if parts.constants and any(constant.column == column for constant in parts.constants):
        return
    text = f"By {TERM} we mean the {said}."
    is_label = _is_label_of(said, column)
    others = [each for each in parts.columns() if (each.table == column.table) != is_label and each != column]
    yield Hiding(
        kind="segment",
        span=span,
        phrase=phrase,
        names=names,
        answer=text,
        definition=text,
        secret=f"the {said}",
        sql=column.sql,
        rivals=tuple(Rival(parts.with_column(column, other)) for other in reversed(others)),
    )
