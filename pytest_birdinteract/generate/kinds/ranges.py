"""Hides several values at once: a list of them, a range, or a period that ends today."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from pytest_birdinteract.generate.english import (
    PHRASE_END,
    PREPOSITION,
    SMALL_NUMBERS,
    each_of,
    mentions,
    pattern_for,
    plural,
)
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.kinds.conditions import COMPARING, commonest_values, rivals_with
from pytest_birdinteract.generate.kinds.places import plain_noun_of
from pytest_birdinteract.generate.kinds.values import ADJECTIVES, is_year
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Constant, Parts

_PURPOSES = each_of("review reporting audit comparison benchmark reference planning")
_PERIODS = tuple(f"{purpose} {noun}" for noun in ("window", "period") for purpose in _PURPOSES)
_RANGES = tuple(f"{each} range" for each in each_of("target review agreed standard benchmark policy normal"))
_LAST = rf"""(?ix) \b(?:in|within|over|during|for)\s+(?P<said>the\s+(?:last|past|previous)\s+
    (?P<number>\d+|{"|".join(SMALL_NUMBERS)})\s+(?P<unit>day|week|month|year)s){PHRASE_END}"""


def lists(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "in Canada or France" into "in one of our focus countries"."""
    if len(both := parts.constants) != 2 or not _are_said_once(pair, both, ("=", "in")):
        return
    if not both[0].column or not (noun := plain_noun_of(pair, both[0].column)):
        return
    nouns, either = f"(?:{plural(noun)}|{noun})", "|".join(pattern_for(each.value) for each in both)
    said = rf"(?P<said>(?:{either})\s+(?P<link>or|and)\s+(?:{either}))"
    listed = rf"(?P<all>(?:(?:either|both)\s+)?(?:the\s+)?(?:{nouns}\s+(?:of\s+)?)?{said}(?:\s+{nouns})?)"
    found = re.search(rf"(?i)\b(?:{PREPOSITION})\s+{listed}{PHRASE_END}", pair.request)
    if not found or re.search(COMPARING, pair.request):
        return
    needs_both = bool(re.search(r"(?i)\bintersect\b", parts.sql))
    is_labelled = re.search(rf"(?i)\b(?:name|{nouns})\s+of\s+$", pair.request[: found.start("all")])
    says_both = re.search(r"(?i)\b(?:both|either)\b", pair.request[: found.start("all")])
    if is_labelled or says_both or needs_both != (found["link"].lower() == "and"):
        return
    common = [value for (value,) in commonest_values(pair, both[:1])]
    tried = rivals_with(parts, both, combinations(common[:4], 2))
    yield _hiding(
        found.span("all"),
        f"{'both' if needs_both else 'one'} of our {TERM}",
        [f"{adjective} {plural(noun)}" for adjective in ADJECTIVES],
        f"{'Both' if needs_both else 'One'} of our {TERM} means {found['said']}.",
        found["said"],
        [rival.sql for rival in tried],
    )


def bounds(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "between 10 and 20" into "within our target range"."""
    ends = [each for each in parts.constants if each.operator in ("between", ">=", "<=")]
    if len(ends) != 2 or not _are_said_once(pair, ends, ("between", ">=", "<=")):
        return
    low, high = (pattern_for(each.value) for each in ends)
    said = rf"between\s+{low}\s+(?:and|to)\s+{high}"
    if not (found := re.search(rf"(?i)\b{said}{PHRASE_END}", pair.request)):
        return
    is_time = is_year(ends[0]) or re.match(r"\d{4}-\d\d", ends[0].value)
    common = [value for (value,) in commonest_values(pair, ends[:1])][:4]
    rows = [tuple(sorted(two)) for two in combinations(common, 2) if type(two[0]) is type(two[1])]
    yield _hiding(
        found.span(),
        f"within our {TERM}",
        _PERIODS if is_time else _RANGES,
        f"Within our {TERM} means {found[0]}, with both ends included.",
        found[0],
        [*parts.other_filters()[:1], *(rival.sql for rival in rivals_with(parts, ends, rows))],
    )


def periods(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "in the last 30 days" into "in our review window"."""
    if not (found := re.search(_LAST, pair.request)):
        return
    said = found["number"].lower()
    number = int(said) if said.isdecimal() else SMALL_NUMBERS.index(said)
    length = re.compile(rf"(?i)(?<![\w.]){number}(?='?\s*{found['unit']})")
    if mentions(pair.request, str(number)) != 1 or not length.search(parts.sql):
        return
    others = [other for other in (30, 7, 90, 12, 3, 1, number * 2, number // 2) if other not in (0, number)]
    yield _hiding(
        found.span("said"),
        f"our {TERM}",
        _PERIODS,
        f"Our {TERM} is {found['said']}.",
        found["said"],
        [length.sub(str(other), parts.sql) for other in others],
    )


def _are_said_once(pair: Pair, constants: Sequence[Constant], operators: Sequence[str]) -> bool:
    """Whether they are compared with one thing, and the request has each of them once."""
    subjects = {each.column.name.lower() if each.column else each.subject for each in constants}
    return len(subjects) == 1 and all(
        each.operator in operators and mentions(pair.request, each.value) == 1 for each in constants
    )


def _hiding(
    span: tuple[int, int], phrase: str, names: Iterable[str], text: str, secret: str, others: Sequence[str]
) -> Hiding:
    """The first of the `others` is the likeliest guess."""
    return Hiding(
        kind="value",
        span=span,
        phrase=phrase,
        names=tuple(names),
        answer=text,
        definition=text,
        secret=secret,
        sql="",
        rivals=tuple(map(Rival, others)),
        guesses=tuple(others[:1]),
    )
