"""Hides a value: "in Napa County" becomes "in our focus county", and "before 1990" "before our base year"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations

from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.generate.english import (
    COMMON_NOUNS,
    PHRASE_END,
    PREPOSITION,
    VERB,
    are_plain,
    each_of,
    mentions,
    pattern_for,
    singular,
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
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Column, Constant, Parts

_ADJECTIVES = each_of("focus target priority featured reference spotlight pilot flagged chosen key tracked")
_YEAR_ADJECTIVES = each_of("base baseline reference benchmark review reporting audit comparison focus target")
# A column with such a name says which row it is, so the table gives the noun.
_LABELS = frozenset(each_of("name title details detail description id code number num no text value full"))
_NAME_PARTS = frozenset(each_of("first last given family middle personal f l fname lname surname"))

_LEAD = rf"\b(?:{PREPOSITION}|{VERB}|and|or|both|either|[a-z]{{2,}}ed)\s+"
_ARTICLE = r"(?:(?:the|an?)\s+)"
_LABEL = r"(?:name|title|id|code|number)"
_NAMED = rf"""(?:(?:(?:that|who|which)\s+is\s+)?(?:named|called|titled|entitled)|of|{_LABEL}
    |(?:with|having)\s+{_ARTICLE}?{_LABEL}(?:\s+of)?|whose\s+{_LABEL}\s+is)"""


def values(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """A text, or a number that names a row. A first and a last name are hidden together."""
    equal = [c for c in parts.constants if c.operator in ("=", "<>") and c.column and not is_year(c)]
    for constants in [*permutations(filter(_is_name_part, equal), 2), *((each,) for each in equal)]:
        value, column = " ".join(constant.value for constant in constants), constants[0].column
        is_half_a_name = len(constants) == 1 and _is_name_part(constants[0])
        if not column or is_half_a_name or mentions(pair.request, value) != 1:
            continue
        if place := _place_of(pair, value, column, constants[0].is_text):
            span, noun = place
            names = [f"{adjective} {noun}" for adjective in _ADJECTIVES]
            said = f'"{value}"' if constants[0].is_text else f"number {value}"
            if not constants[0].is_text and pair.is_quantity(column):
                said = value
            yield _hiding(pair, parts, constants, span, names, said, commonest_values(pair, constants))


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


def keywords(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """The word of a LIKE '%word%'."""
    for constant in parts.constants:
        word = constant.value[1:-1]
        if constant.operator != "like" or not re.fullmatch(r"%\w{2,}%", constant.value):
            continue
        lead = r"\b(?:contain|contains|containing|includes?|including|has|have|having|with)\s+"
        named = rf"(?:{_ARTICLE}?(?:word|substring|phrase|string|term|text)\s+)?{pattern_for(word)}"
        found = re.search(rf"(?i){lead}({named}){PHRASE_END}", pair.request)
        is_searched = r"(?i)contain|includ|\b(?:word|substring|phrase|string)\b|\bin (?:its|their)\b"
        if found and mentions(pair.request, word) == 1 and re.search(is_searched, pair.request):
            texts = " ".join(str(text) for (text,) in commonest_values(pair, [constant]))
            rows = [(f"%{each}%",) for each, _ in Counter(re.findall(r"[^\W\d_]{4,}", texts)).most_common(8)]
            names = [f"{adjective} keyword" for adjective in _ADJECTIVES]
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
    return bool(words & _NAME_PARTS and words & {"name", "fname", "lname", "surname"})


def _noun_of(column: Column) -> list[str]:
    """What a value of the column is: a `city` for `city_name`, and a `wine` for `wines.name`."""
    words = [word for word in words_of(column.name) if word not in _LABELS | _NAME_PARTS and len(word) > 1]
    words = words or [word for word in words_of(column.table) if word != "ref"]
    return [*words[:-1], *map(singular, words[-1:])]


def _place_of(pair: Pair, value: str, column: Column, is_text: bool) -> tuple[tuple[int, int], str] | None:
    """The words of the request that name the value, and the noun that can stand for them."""
    own, said = _noun_of(column), pattern_for(value)
    nouns = [r"\s+".join(map(re.escape, own[start:])) for start in range(len(own))]
    if is_text:
        nouns += sorted(COMMON_NOUNS - set(map(singular, words_of(column.table))))
    noun = f"(?P<noun>{'|'.join(nouns)})"
    beside = [rf"{noun}\s+(?:{_NAMED}\s+)?{said}", rf"{said}\s+{noun}"][: 1 + is_text]
    for words in beside:
        found = re.search(rf"(?ix){_LEAD}(?P<all>{_ARTICLE}?{words}){PHRASE_END}", pair.request)
        if found and own and _fits(found["noun"].lower(), own, pair):
            return found.span("all"), " ".join(found["noun"].lower().split())
    if not (is_text and are_plain(own, pair.vocabulary)):
        return None
    stated = rf"\b{re.escape(own[-1])}\s+(?:is|was)\s+(?:not\s+)?(?P<all>{said})"
    alone = rf"\b(?:{PREPOSITION}|has|does|did)\s+(?P<all>(?:the\s+)?(?-i:(?=\W?[A-Z])){said})"
    for words in (stated, alone):
        found = re.search(rf"(?i){words}{PHRASE_END}", pair.request)
        if found and not re.search(
            rf"(?i)\b(?:{_LABEL}|{own[-1]})s?\s+of\s+$", pair.request[: found.start("all")]
        ):
            return found.span("all"), " ".join(own)
    return None


def _fits(noun: str, own: list[str], pair: Pair) -> bool:
    """A common noun beside the value serves where the column's own name is no word, as `dept` is not."""
    return noun.split()[-1] == own[-1] or not are_plain(own, pair.vocabulary)
