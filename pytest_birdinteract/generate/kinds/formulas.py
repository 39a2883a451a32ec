"""Gives a formula a name: what a ranking goes by, or how a figure is worked out."""

import re
from collections.abc import Iterator

from pytest_birdinteract.generate.english import PHRASE_END, SENTENCE_END, WORD, each_of, mentions
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import AGGREGATES, Parts

_HIGH = "most|highest|largest|greatest|biggest|maximum"
_LOW = "least|lowest|smallest|fewest|minimum"
_SCORES = tuple(
    f"{adjective} {noun}"
    for noun in ("score", "index")
    for adjective in each_of("priority merit impact performance review ranking profile benchmark scorecard")
)
_FIGURES = each_of("headline reported dashboard scorecard benchmark reference official")
_STATISTICS = tuple(f"{each} statistics" for each in each_of("standard usual headline dashboard summary key"))
_SAID = {
    "avg": "average|mean",
    "sum": "total",
    "max": "maximum|highest|largest",
    "min": "minimum|lowest|smallest",
}
_ANY_AGGREGATE = f"(?:{'|'.join(_SAID.values())})"
_MEASURE = rf"{WORD}(?:\s+(?:of\s+)?{WORD}){{0,3}}"


def rankings(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "has the most papers" into "has the highest impact score"."""
    if len(parts.sort_keys) != 1 or not parts.limit or not parts.outputs:
        return
    key = parts.sort_keys[0]
    best = rf"(?:the\s+)?(?P<said>(?:{_HIGH if parts.descends else _LOW})\s+(?P<measure>{_MEASURE}))"
    found = re.search(rf"(?i)\b(?:has|have|had|with|having)\s+(?P<all>{best}){SENTENCE_END}", pair.request)
    if not found or any(mentions(found[0], constant.value.strip("%")) for constant in parts.constants):
        return
    if any(key.sql.lower() in output.sql.lower() for output in parts.outputs):
        return
    extreme = "highest" if parts.descends else "lowest"
    yield Hiding(
        kind="ranking",
        span=found.span("all"),
        phrase=f"the {extreme} {TERM}",
        names=_SCORES,
        answer=f"By the {extreme} {TERM} I mean the {found['said']}.",
        definition=f"Having the {extreme} {TERM} means having the {found['said']}.",
        secret=found["said"],
        sql=key.sql,
        rivals=tuple(
            Rival(parts.sorted_by(other, "DESC" if parts.descends else "ASC"))
            for other in other_measures(pair, parts)
        ),
    )


def other_measures(pair: Pair, parts: Parts) -> list[str]:
    """What else the rows could be ranked by."""
    columns = [column.sql for column in parts.columns() if pair.is_quantity(column)]
    if not parts.is_grouped:
        return columns
    return ["count(*)", *(f"{name}({column})" for name in AGGREGATES for column in columns)]


def figures(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "the average price" into "the headline price"."""
    if len(parts.aggregates) != 1 or len(re.findall(rf"(?i)\b{_ANY_AGGREGATE}\b", pair.request)) != 1:
        return
    (call,) = parts.aggregates
    is_shown = any(output.span[0] == call.span[0] for output in parts.outputs)
    measure = rf"(?:(?:number|amount)\s+of\s+)?(?:{WORD}\s+){{0,2}}?{WORD}"
    lead = r"(?:is|was|are|find|show|return|give|me|compute|calculate|list|and|than|above|below)"
    said = rf"(?P<said>(?:{_SAID[call.name]})\s+(?P<measure>{measure}))"
    found = re.search(rf"(?i)\b{lead}\s+the\s+{said}{PHRASE_END}", pair.request)
    if not found or not (is_shown or call.name == "avg") or found["measure"].lower() in ("number", "count"):
        return
    if re.match(rf"(?i)\s+and\s+{WORD}", pair.request[found.end() :]) or found["measure"].endswith("ed"):
        return
    text = f"The {TERM} is the {found['said']}."
    yield Hiding(
        kind="figure",
        span=found.span("said"),
        phrase=TERM,
        names=tuple(f"{adjective} {found['measure']}" for adjective in _FIGURES),
        answer=text,
        definition=text,
        secret=found["said"],
        sql=f"{call.name}({call.argument})",
        rivals=tuple(Rival(parts.changed((call.span, name))) for name in AGGREGATES),
    )


def statistics(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "the minimum and maximum price" into "our usual statistics for the price"."""
    calls = parts.aggregates
    if len(calls) < 2 or len({call.argument.lower() for call in calls}) > 1:
        return
    listed = rf"{_ANY_AGGREGATE}(?:(?:,\s*|,?\s+and\s+){_ANY_AGGREGATE}){{{len(calls) - 1}}}"
    found = re.search(rf"(?i)\b(?P<verb>(?:is|are)\s+)?the\s+(?P<said>{listed})(?=\s+{WORD})", pair.request)
    if not found or not all(re.search(rf"(?i){_SAID[call.name]}", found["said"]) for call in calls):
        return
    unused = [name for name in (*AGGREGATES, "count") if name not in (call.name for call in calls)]
    yield Hiding(
        kind="figure",
        span=found.span(),
        phrase=f"{'are ' * bool(found['verb'])}our {TERM} for the",
        names=_STATISTICS,
        answer=f"Our {TERM} are the {found['said']}.",
        definition=f"Our {TERM} are the {found['said']}.",
        secret=found["said"],
        sql=", ".join(f"{call.name}({call.argument})" for call in calls),
        rivals=tuple(Rival(parts.changed((call.span, name))) for name in unused for call in calls),
    )
