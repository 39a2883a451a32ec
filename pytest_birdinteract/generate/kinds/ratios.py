"""Gives a ratio or a difference a name: "the ratio of refunds to sales" becomes "our benchmark ratio"."""

import re
from collections.abc import Iterator

from pytest_birdinteract.generate.english import COMMAND, each_of, mentions
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Parts

_ADJECTIVES = each_of("benchmark headline scorecard dashboard review planning reference")
_SIDE = r"(?:(?!\b(?:each|every|per|and|sorted|ordered)\b)[^.?!,;])+?"
_END = (
    r"(?=\s*[.?!](?:\s|$)|\s*$|,?\s+(?:(?:for|in|of|within|across|by)\s+(?:each|every)|per|sorted|ordered)\b)"
)
_FORMULAS = (
    ("/", "ratio", rf"(?:ratio|proportion)\s+of\s+{_SIDE}\s+to\s+{_SIDE}"),
    ("-", "gap", rf"difference\s+between\s+{_SIDE}\s+and\s+{_SIDE}"),
)


def ratios(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    for operator, noun, words in _FORMULAS:
        lead = rf"\b(?:what\s+(?:is|was)|{COMMAND}|me|calculate|compute|and)\s+"
        found = re.search(rf"(?i){lead}(?P<all>the\s+(?P<said>{words})){_END}", pair.request)
        if found and mentions(pair.request, found["said"].split()[0]) == 1:
            text = f"Our {TERM} is {found['all']}."
            yield Hiding(
                kind="figure",
                span=found.span("all"),
                phrase=f"our {TERM}",
                names=tuple(f"{adjective} {noun}" for adjective in _ADJECTIVES),
                answer=text,
                definition=text,
                secret=found["said"],
                sql="",
                rivals=tuple(map(Rival, parts.other_formulas(operator))),
            )
