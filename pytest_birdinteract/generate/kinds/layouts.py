"""Gives a result's layout a name: which details it shows, or the order of its rows."""

import re
from collections.abc import Iterator

from pytest_birdinteract.generate.english import COMMAND, SENTENCE_END, WORD, each_of, mentions, names_column
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.kinds.formulas import other_measures
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Parts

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
_ITEM = rf"(?!distinct|different|unique)(?:(?:total\s+)?number\s+of\s+)?{WORD}(?:\s+{WORD}){{0,2}}"
_ITEMS = rf"(?P<said>{_ITEM}(?:,\s*(?:the\s+)?{_ITEM})*(?:,?\s+and\s+|,\s*)(?:the\s+)?{_ITEM})"
_LIST = rf"""(?ix) ^(?:please\s+)?(?:what\s+(?P<verb>is|are)|{COMMAND})
    (?:\s+me)?\s+(?P<all>(?:all\s+)?(?:the\s+)?{_ITEMS})\s+(?:of|for)\s"""
_CLOSING_LIST = rf"""(?ix) [.?]\s+(?:please\s+)?(?:{COMMAND})(?:\s+me)?\s+
    (?P<all>(?:the|their|its|his|her)\s+{_ITEMS}){SENTENCE_END}"""
_ASKS_FOR_MORE = r"(?i)^\s+of\s+(?:birth|\w+ing)\b|\band\s+(?:the|their|its|how|what)\b"
_SORTED = rf"""(?ix) ,?\s+(?P<said>
    (?:(?:sorted|ordered|listed)\s+(?:(?:alphabetically\s+)?by|in)|in\s+(?:the\s+)?(?:\w+\s+){{0,2}}order\s+(?:of|by))
    \s[^.?!;]+
    |(?:sorted|ordered)\s+alphabetically
    |(?:(?:sorted|ordered|listed)\s+)?in\s+(?:the\s+)?(?:(?:ascending|descending|reverse)\s+)?alphabetical\s+order
    ){SENTENCE_END}"""
_CLOSING_SORT = rf"""(?ix) (?:[.?]|,?\s+and)\s+(?:please\s+)?(?:sort|order)\s+
    (?P<all>(?:(?:them|the\s+(?:results?|list|output))\s+)?(?P<said>(?:by|in)\s[^.?!;]+)){SENTENCE_END}"""
_DOWNWARD = r"(?i)\bdesc|decreas|revers|(?:high|large|most|great)\w*\s+to\b"


def details(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "the name and city of" into "the directory details of"."""
    found = re.search(_LIST, pair.request)
    is_stored = all(output.column for output in parts.outputs)
    if found and is_stored and not re.search(_ASKS_FOR_MORE, pair.request[found.end("all") :]):
        span = (found.start("verb" if found["verb"] else "all"), found.end("all"))
        yield from _of_outputs(pair, parts, span, f"{'are ' * bool(found['verb'])}the {TERM}", found["said"])


def closing_details(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns a last sentence such as "List their name and city." into "List the directory details."."""
    if found := re.search(_CLOSING_LIST, pair.request):
        yield from _of_outputs(pair, parts, found.span("all"), f"the {TERM}", found["said"])


def _of_outputs(pair: Pair, parts: Parts, span: tuple[int, int], phrase: str, said: str) -> Iterator[Hiding]:
    shown = [output.column for output in parts.outputs if output.column]
    items = re.split(r",?\s+and\s+|,\s*", said)
    if not shown or len(items) != len(parts.outputs) or pair.phase.also_right:
        return
    if sum(any(names_column(item, column.name) for column in shown) for item in items) < len(shown):
        return
    others = [column for column in parts.columns() if column not in shown]
    swaps = [parts.with_column(old, new) for new in others[:3] for old in (shown[-1], shown[0])]
    first, last = parts.outputs[0].span, parts.outputs[-1].span
    fewer = [parts.changed(((first[1], last[1]), "")), parts.changed(((first[0], last[0]), ""))]
    yield Hiding(
        kind="details",
        span=span,
        phrase=phrase,
        names=_DETAILS,
        answer=f"By the {TERM} I mean just the {said}.",
        definition=f"The {TERM} are the {said}.",
        secret=said,
        sql=parts.sql[first[0] : last[1]],
        rivals=tuple(map(Rival, [*swaps, *fewer])),
    )


def orders(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "sorted by age" into "in our house order"."""
    if found := re.search(_SORTED, pair.request):
        yield from _of_order(
            pair, parts, found, found.span(), f"{',' * found[0].startswith(',')} in our {TERM}"
        )


def closing_orders(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "Sort the results by age." into "Sort the results in our house order."."""
    if found := re.search(_CLOSING_SORT, pair.request):
        yield from _of_order(pair, parts, found, found.span("all"), f"the results in our {TERM}")


def _of_order(
    pair: Pair, parts: Parts, found: re.Match[str], span: tuple[int, int], phrase: str
) -> Iterator[Hiding]:
    if len(parts.sort_keys) != 1 or parts.query.limit is not None:
        return
    said = found["said"]
    goes_on = re.search(r"(?i)\b(?:and|for|who|that|which|whose|where|with|if)\b", said)
    picks_one = re.search(r"(?i)\b(?:most|least|\w{3,}est)\b", pair.request[: found.start()])
    if goes_on or picks_one or bool(re.search(_DOWNWARD, said)) != parts.descends:
        return
    if any(mentions(said, constant.value.strip("%")) for constant in parts.constants):
        return
    keys = [parts.sort_keys[0].sql, "1", *other_measures(pair, parts)[:3]]
    rule = f"sorted {said}" if said.lower().startswith(("in", "by")) else said
    yield Hiding(
        kind="order",
        span=span,
        phrase=phrase,
        names=_ORDERS,
        answer=f"In our {TERM}, the list is {rule}.",
        definition=f"In our {TERM}, a list is {rule}.",
        secret=said,
        sql=parts.query.text(parts.query.sort_terms[0]),
        rivals=tuple(Rival(parts.sorted_by(key, way)) for key in keys for way in ("ASC", "DESC")),
        ordered=True,
    )
