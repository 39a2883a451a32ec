"""Finds the words with which a request names a value, and a noun that can stand for them."""

import re
from typing import NamedTuple

from pytest_birdinteract.generate.english import (
    COMMON_NOUNS,
    PHRASE_END,
    PREPOSITION,
    VERB,
    WORD,
    are_plain,
    each_of,
    names_column,
    pattern_for,
    singular,
    words_of,
)
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Column

# A column with such a name says which row it is, so the table gives the noun.
_LABELS = frozenset(each_of("name title details detail description id code number num no text value full"))
NAME_PARTS = frozenset(each_of("first last given family middle personal f l fname lname surname"))

_LEAD = rf"\b(?:{PREPOSITION}|{VERB}|that|where|and|or|both|either|[a-z]{{2,}}ed)\s+"
ARTICLE = r"(?:(?:the|an?)\s+)"
_LABEL = r"(?:name|title|id|code|number)"
_NAMED = rf"""(?:(?:(?:that|who|which)\s+is\s+)?(?:named|called|titled|entitled)|of|{_LABEL}
    |(?:with|having)\s+{ARTICLE}?{_LABEL}(?:\s+of)?|whose\s+{_LABEL}\s+is)"""
# A term in the place of one value of a list reads badly.
_END = rf"""{PHRASE_END}(?!,?\s+(?:or|and)\s+(?:the\s+)?(?-i:[A-Z\d"']))"""
_LAST_VERB = rf"(?=\s+(?-i:[a-z]+)(?:\s*\?|\s+(?:{PREPOSITION})\b))"


class Place(NamedTuple):
    """The words to replace, the noun for their value, and what must stand before "our focus NOUN"."""

    span: tuple[int, int]
    noun: str
    lead: str = ""


def place_of(pair: Pair, value: str, column: Column, is_text: bool) -> Place | None:
    own, said = _noun_of(column), pattern_for(value)
    if not own or own == ["age"]:
        return None
    place = _beside_a_noun(pair, said, column, is_text) or _after_whose(pair, said, column)
    return place or (_alone(pair, said, own) if is_text and are_plain(own, pair.vocabulary) else None)


def place_of_half(pair: Pair, value: str) -> Place | None:
    """As in "with last name Smith"."""
    said = rf"{ARTICLE}?(?P<noun>(?:first|last|family)\s+name)\s+(?:of\s+)?{pattern_for(value)}"
    found = re.search(rf"(?i)\b(?:with|has|have|having)\s+(?P<all>{said})", pair.request)
    return Place(found.span("all"), found["noun"].lower()) if found else None


def plain_noun_of(pair: Pair, column: Column) -> str | None:
    """What people call a value of the column, if its name tells."""
    words = _noun_of(column)
    return " ".join(words) if are_plain(words, pair.vocabulary) else None


def _noun_of(column: Column) -> list[str]:
    """What a value of the column is: a `city` for `city_name`, and a `wine` for `wines.name`."""
    words = [word for word in words_of(column.name) if word not in _LABELS | NAME_PARTS and len(word) > 1]
    table = [word for word in words_of(column.table) if word != "ref"]
    if not words or _is_short_for(column.name, column.table):
        words = table
    return [*words[:-1], *map(singular, words[-1:])]


def _is_short_for(column: str, table: str) -> bool:
    """As `ResName` is for the name of a `restaurant`."""
    found = re.fullmatch(r"([a-z]{1,4}?)_?(?:name|title|id)", column.lower())
    return bool(found and table.lower().startswith(found[1]) and column.lower() not in ("fname", "lname"))


def _beside_a_noun(pair: Pair, said: str, column: Column, is_text: bool) -> Place | None:
    """As in "the city of Napa" and "Napa County"."""
    own = _noun_of(column)
    nouns = [r"\s+".join(map(re.escape, own[start:])) for start in range(len(own))]
    if is_text and not are_plain(own, pair.vocabulary):
        # The request knows that a `dept` is a department.
        common = COMMON_NOUNS - set(map(singular, words_of(column.table)))
        nouns += [word for word in re.findall(r"[a-z]+", pair.request.lower()) if word in common]
    noun = f"(?P<noun>{'|'.join(nouns)})"
    # Each value makes new patterns, and compiling one costs far more than a search.
    if not re.search(f"(?ix){noun}", pair.request):
        return None
    for words in [rf"{noun}\s+(?:{_NAMED}\s+)?{said}", rf"{said}\s+{noun}"][: 1 + is_text]:
        named = rf"(?P<all>{ARTICLE}?{words})"
        found = re.search(rf"(?ix){_LEAD}{named}{_END}", pair.request)
        if found := found or _as_subject(pair, named, "(?ix)"):
            return Place(found.span("all"), " ".join(found["noun"].lower().split()))
    return None


def _as_subject(pair: Pair, words: str, flags: str) -> re.Match[str] | None:
    """As in "which wines does Napa County make?"."""
    lead = rf"{flags}\b(?:has|does|did)\s+"
    return re.search(lead, pair.request) and re.search(f"{lead}{words}{_LAST_VERB}", pair.request)


def _after_whose(pair: Pair, said: str, column: Column) -> Place | None:
    """As in "whose status is Open"."""
    if not re.search(r"(?i)\bwhose\b", pair.request):
        return None
    noun = rf"(?P<noun>(?:{WORD}\s+){{0,2}}{WORD})"
    found = re.search(rf"(?i)\bwhose\s+{noun}\s+is\s+(?P<no>not\s+)?{said}{_END}", pair.request)
    if not found or not names_column(found["noun"], column.name):
        return None
    if re.match(r"(?i)\s+(?:and|or|but)\b", pair.request[found.end() :]):
        return None
    return Place(found.span(), found["noun"].lower(), "without " if found["no"] else "with ")


def _alone(pair: Pair, said: str, own: list[str]) -> Place | None:
    """As in "stations in Napa", where only the column says that Napa is a city."""
    name = rf"(?P<all>(?:the\s+)?(?-i:(?=\W?[A-Z])){said})"
    found = re.search(rf"(?i)(?:\b(?:{PREPOSITION})|^who\s+(?:wrote|[a-z]+ed))\s+{name}{_END}", pair.request)
    found = found or _as_subject(pair, name, "(?i)")
    if not found:
        return None
    is_labelled = re.search(
        rf"(?i)\b(?:{_LABEL}|{own[-1]})s?\s+(?:of|as|to)\s+$", pair.request[: found.start("all")]
    )
    return None if is_labelled else Place(found.span("all"), " ".join(own))
