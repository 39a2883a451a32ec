"""Gives a result's layout a name: which details it shows, or the order of its rows."""

import re
from collections.abc import Iterator

from pytest_birdinteract.generate.english import SENTENCE_END, WORD, each_of, mentions, singular, words_of
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.kinds.formulas import other_measures
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Column, Parts

_DETAIL_ADJECTIVES = each_of(
    """summary profile directory listing standard overview basic key core usual briefing reference dashboard
    headline report handout"""
)
_DETAILS = tuple(f"{adjective} details" for adjective in _DETAIL_ADJECTIVES)
_ORDERS = tuple(
    f"{adjective} order"
    for adjective in each_of(
        "house standard usual reporting dashboard briefing preferred default display review"
    )
)
_ITEM = rf"(?!distinct|different|unique){WORD}(?:\s+{WORD}){{0,2}}"
_LIST = rf"""(?ix) ^(?:please\s+)?(?:what\s+(?P<verb>is|are)|list|show|find|return|give|tell|display|get)
    (?:\s+me)?\s+(?P<all>(?:the\s+)?(?P<said>{_ITEM}(?:,\s*{_ITEM})*,?\s+and\s+{_ITEM}))\s+(?:of|for)\s"""
_SORTED = rf"""(?ix) ,?\s+(?P<said>
    (?:(?:sorted|ordered|listed)\s+(?:(?:alphabetically\s+)?by|in)|in\s+(?:the\s+)?(?:\w+\s+){{0,2}}order\s+(?:of|by))
    \s[^.?!;]+){SENTENCE_END}"""
_DOWNWARD = r"(?i)\bdesc|decreas|revers|(?:high|large|most|great)\w*\s+to\b"


def details(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "the name and city of" into "the directory details of"."""
    shown = [output.column for output in parts.outputs if output.column]
    found = re.search(_LIST, pair.request)
    if not found or len(shown) != len(parts.outputs) or pair.phase.also_right:
        return
    items = re.split(r",?\s+and\s+|,\s*", found["said"])
    if len(items) != len(shown) or not all(any(_names(item, c) for c in shown) for item in items):
        return
    if re.search(r"(?i)\bof\s+(?:birth|\w+ing)\b|,?\s+and\s+(?:the|their|its|how|what)\b", pair.request):
        return
    first, last = parts.outputs[0].span, parts.outputs[-1].span
    others = [column.sql for column in parts.columns() if column not in shown]
    swaps = [(span, other) for other in others for span in (last, first)]
    yield Hiding(
        kind="details",
        span=(found.start("verb" if found["verb"] else "all"), found.end("all")),
        phrase=f"{'are ' * bool(found['verb'])}the {TERM}",
        names=_DETAILS,
        answer=f"By the {TERM} I mean just the {found['said']}.",
        definition=f"The {TERM} are the {found['said']}.",
        secret=found["said"],
        sql=parts.sql[first[0] : last[1]],
        rivals=tuple(Rival(parts.changed(change)) for change in [*swaps[:6], ((first[1], last[1]), "")]),
    )


def _names(item: str, column: Column) -> bool:
    """Whether the words can mean the column, as "first name" means `fname`."""
    name = "".join(words_of(column.name))
    return any(singular(word)[:4] in name or name == f"{word[0]}name" for word in item.lower().split())


def orders(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "sorted by age" into "in our house order"."""
    found = re.search(_SORTED, pair.request)
    if not found or len(parts.sort_keys) != 1 or parts.query.limit is not None:
        return
    said = found["said"]
    goes_on = re.search(r"(?i)\b(?:and|for|who|that|which|whose|where|with|if)\b", said)
    if goes_on or bool(re.search(_DOWNWARD, said)) != parts.descends:
        return
    if any(mentions(said, constant.value.strip("%")) for constant in parts.constants):
        return
    keys = [parts.sort_keys[0].sql, "1", *other_measures(pair, parts)[:3]]
    rule = f"sorted {said}" if said.lower().startswith("in") else said
    yield Hiding(
        kind="order",
        span=found.span(),
        phrase=f"{',' * found[0].startswith(',')} in our {TERM}",
        names=_ORDERS,
        answer=f"In our {TERM}, the list is {rule}.",
        definition=f"In our {TERM}, a list is {rule}.",
        secret=said,
        sql=parts.query.text(parts.query.sort_terms[0]),
        rivals=tuple(Rival(parts.sorted_by(key, way)) for key in keys for way in ("ASC", "DESC")),
        ordered=True,
    )
