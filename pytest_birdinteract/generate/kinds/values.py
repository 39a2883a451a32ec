"""Hides a value: "in Napa County" becomes "in our focus county", and "before 1990" "before our base year"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.generate.english import (
    PHRASE_END,
    each_of,
    mentions,
    pattern_for,
    words_of,
)
from pytest_birdinteract.generate.hiding import TERM, Hiding
from pytest_birdinteract.generate.kinds.conditions import (
    commonest_in_table,
    commonest_values,
    condition_sql,
    group_before,
    rivals_with,
)
from pytest_birdinteract.generate.kinds.places import ARTICLE, NAME_PARTS, place_of, place_of_half
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Constant, Parts

ADJECTIVES = each_of("focus target priority featured reference spotlight pilot flagged chosen key main")
_YEAR_ADJECTIVES = each_of("base baseline reference benchmark review reporting audit comparison focus target")


def values(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """A text, or a number that names a row. A first and a last name are hidden together."""
    equal = [c for c in parts.constants if c.operator in ("=", "<>") and c.column and not is_year(c)]
    halves = list(filter(_is_name_part, equal))
    for constants in [*permutations(halves, 2), *((each,) for each in equal)]:
        value, column = " ".join(constant.value for constant in constants), constants[0].column
        is_half_a_name = len(constants) == 1 and _is_name_part(constants[0])
        if not column or (is_half_a_name and len(halves) > 1) or mentions(pair.request, value) != 1:
            continue
        is_text = constants[0].is_text
        place = place_of_half(pair, value) if is_half_a_name else place_of(pair, value, column, is_text)
        if place:
            names = [f"{adjective} {place.noun}" for adjective in ADJECTIVES]
            said = f'"{value}"' if is_text else value if pair.is_quantity(column) else f"number {value}"
            hiding = _hiding(
                pair, parts, constants, place.span, names, said, commonest_values(pair, constants)
            )
            yield replace(hiding, phrase=place.lead + hiding.phrase)


def years(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    for constant in filter(is_year, parts.constants):
        lead = r"\b(?:in|before|after|since|during|for|of|from|until|than)\s+"
        year = rf"(?:(?:the\s+)?year\s+(?:of\s+)?)?{pattern_for(constant.value)}"
        found = re.search(rf"(?i){lead}({year}){PHRASE_END}(?!\s+(?:and|or|to)\s+\d)", pair.request)
        if not found or mentions(pair.request, constant.value) != 1:
            continue
        if _is_strict_as_said(constant, found[0], pair.request[found.end() :]):
            nearby = [(int(constant.value) + step,) for step in (1, -1, 5, -5)]
            rows = [*commonest_values(pair, [constant])[:6], *nearby]
            names = [f"{adjective} year" for adjective in _YEAR_ADJECTIVES]
            yield _hiding(pair, parts, [constant], found.span(1), names, constant.value, rows)


def dates(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    for constant in parts.constants:
        if (
            not re.fullmatch(r"\d{4}-\d\d-\d\d", constant.value)
            or mentions(pair.request, constant.value) != 1
        ):
            continue
        said = rf"(?i)\b(?:on|before|after|since|until)\s+({pattern_for(constant.value)}){PHRASE_END}"
        found = re.search(said, pair.request)
        if found and _is_strict_as_said(constant, found[0], pair.request[found.end() :]):
            days = [(str(value)[:10],) for (value,) in commonest_values(pair, [constant])]
            names = [f"{adjective} date" for adjective in _YEAR_ADJECTIVES]
            yield _hiding(pair, parts, [constant], found.span(1), names, constant.value, days)


def keywords(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """The word of a LIKE '%word%'."""
    for constant in parts.constants:
        word = constant.value[1:-1]
        if constant.operator != "like" or not re.fullmatch(r"%\w{2,}%", constant.value):
            continue
        lead = r"\b(?:contain|contains|containing|includes?|including|has|have|having|with)\s+"
        named = rf"(?:{ARTICLE}?(?:word|substring|phrase|string|term|text)\s+)?{pattern_for(word)}"
        found = re.search(rf"(?i){lead}({named}){PHRASE_END}", pair.request)
        is_searched = r"(?i)contain|includ|\b(?:word|substring|phrase|string)\b|\bin (?:its|their)\b"
        if found and mentions(pair.request, word) == 1 and re.search(is_searched, pair.request):
            texts = " ".join(str(text) for (text,) in commonest_values(pair, [constant]))
            rows = [(f"%{each}%",) for each, _ in Counter(re.findall(r"[^\W\d_]{4,}", texts)).most_common(8)]
            names = [f"{adjective} keyword" for adjective in ADJECTIVES]
            yield _hiding(pair, parts, [constant], found.span(1), names, f'"{word}"', rows)


def is_year(constant: Constant) -> bool:
    is_about_time = re.search(r"(?i)year|date|found|open|built|season|\byr", constant.subject)
    return bool(is_about_time and re.fullmatch(r"1[6-9]\d\d|20\d\d", constant.value))


def _is_strict_as_said(constant: Constant, said: str, after: str) -> bool:
    """Whether "after 2010" is `> 2010` in the gold, and so on."""
    if re.match(r"(?i)\s+(?:or|and)\s+(?:later|after|earlier|before)", after):
        return constant.operator in (">=", "<=")
    meant = {"before": ("<",), "after": (">",), "since": (">=",), "until": ("<=",), "than": ("<", ">")}
    return constant.operator in meant.get(said.split()[0].lower(), ("=", "<>"))


def _hiding(
    pair: Pair,
    parts: Parts,
    constants: Sequence[Constant],
    span: tuple[int, int],
    names: Sequence[str],
    said: str,
    rows: Sequence[Row],
) -> Hiding:
    guesses = (
        rows[:1] if constants[0].operator == "like" else [*commonest_in_table(pair, constants), *rows[:1]]
    )
    return Hiding(
        kind="value",
        span=span,
        phrase=f"our {TERM}",
        names=tuple(names),
        answer=f"Our {TERM} is {said}.",
        definition=f"Our {TERM} is {said}.",
        secret=" ".join(constant.value for constant in constants).strip("%"),
        sql=condition_sql(parts, constants),
        rivals=rivals_with(parts, constants, rows),
        guesses=tuple(rival.sql for rival in rivals_with(parts, constants, guesses)),
        group=group_before(pair, parts, span),
    )


def _is_name_part(constant: Constant) -> bool:
    words = set(words_of(constant.column.name if constant.column else ""))
    return bool(words & NAME_PARTS and words & {"name", "fname", "lname", "surname"})
