"""Gives a formula a name: what a ranking goes by, or how a figure is worked out."""

import re
from collections.abc import Iterator

from pytest_birdinteract.generate.english import (
    PHRASE_END,
    SENTENCE_END,
    WORD,
    each_of,
    mentions,
    singular,
    words_of,
)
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
_RANKINGS = tuple(
    f"{each} ranking" for each in each_of("priority merit review house internal annual watchlist")
)
_WINNERS = each_of("featured showcase spotlight flagship reference headline benchmark highlighted")
_RANKED = r"""\b(?P<verb>has|have|had|with|having
    |(?:has|have|had)\s(?:been\s)?(?:[a-z]+ed|spent|won|made|written|sold|taken)(?:\s(?:for|in|to|on))?
    |(?:(?<=who\s)|(?<=that\s))[a-z]+ed\s(?:for|in|to|on)
    |(?<!\bhas\s)(?<!\bhave\s)(?<!\bhad\s)(?<!\bis\s)(?<!\bwas\s)(?:got|won|made|gave|wrote|spent|took|[a-z]{3,}ed
        |offers|contains|produces|owns|gets|receives|teaches|sells|makes|holds))"""
_WHICH = r"(?:with|having|(?:that|who|which)\s+(?:ha[sd]\s+)?\w+(?:\s+(?:for|in|to))?)"
_END = rf"(?:{SENTENCE_END}|(?=\s+(?:has|have|is|was)\b))"
_FIGURES = each_of("headline reported dashboard scorecard benchmark reference official")
_STATISTICS = tuple(f"{each} statistics" for each in each_of("standard usual headline dashboard summary key"))
_SAID = {
    "avg": "average|mean",
    "sum": "total",
    "max": "maximum|highest|largest|max",
    "min": "minimum|lowest|smallest|min",
}
_ANY_AGGREGATE = f"(?:{'|'.join(_SAID.values())})"
_BEFORE_A_FIGURE = (
    r"(?:is|was|are|were|find|get|show|return|give|me|compute|calculate|list|and|than|above|below)"
)
_FIGURE = rf"(?:(?:number|amount)\s+of\s+)?(?:{WORD}\s+){{0,2}}?{WORD}"
_MEASURE = rf"{WORD}(?:\s+(?:of\s+)?{WORD}){{0,3}}(?:\s+(?:in\s+stock|on\s+top|in\s+total))?"


def rankings(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "has the most papers" into "has the highest impact score"."""
    found = re.search(rf"(?ix){_RANKED}\s+(?P<all>(?:the\s+)?{_best(parts)}){SENTENCE_END}", pair.request)
    # In "has spent the most", the verb is the measure.
    most = rf"(?P<all>the\s+(?P<said>{'most' if parts.descends else 'least'}))"
    found = found or re.search(rf"(?ix){_RANKED}\s+{most}{SENTENCE_END}", pair.request)
    if not found or not _is_hideable(found, parts):
        return
    verb, said, extreme = found["verb"], found["said"], "highest" if parts.descends else "lowest"
    is_having = re.fullmatch(r"(?i)has|have|had|with|having", verb)
    span, has = (found.span("all"), "") if is_having else ((found.start("verb"), found.end()), "has ")
    owner = f"the one {'with' if is_having else f'that {verb}'} the {said}"
    same_way = _ranked_by_others(pair, parts)
    if " " not in said:
        said = f"{verb} the {said}"
    yield Hiding(
        kind="ranking",
        span=span,
        phrase=f"{has}the {extreme} {TERM}",
        names=_SCORES,
        answer=f"The {extreme} {TERM} goes to {owner}.",
        definition=f"The {extreme} {TERM} goes to {owner}.",
        secret=said,
        sql=parts.sort_keys[0].sql,
        rivals=same_way,
    )
    # This wording does not tell the direction, so the opposite one is a rival too.
    yield Hiding(
        kind="ranking",
        span=span,
        phrase=f"{has}first place in our {TERM}",
        names=_RANKINGS,
        answer=f"First place in our {TERM} goes to {owner}.",
        definition=f"First place in our {TERM} goes to {owner}.",
        secret=said,
        sql=parts.sort_keys[0].sql,
        rivals=_ranked_either_way(pair, parts),
    )


def winners(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "the longest bridge", or "the bridge with the most lanes", into "our featured bridge"."""
    if parts.constants or not parts.limit:
        return
    nouns = "|".join(re.escape(singular(" ".join(words_of(table)))) for table in parts.tables)
    tail = rf"{_WHICH}\s+(?:the\s+)?{_best(parts)}"
    superlative = r"(?P<said>(?:\w{3,}est|most\s+(?:expensive|recent)|least\s+expensive)"
    for words, end in (
        (rf"(?P<noun>{nouns})\s+{tail}", SENTENCE_END),
        (rf"{superlative}\s+(?P<noun>{nouns}))", _END),
    ):
        found = re.search(
            rf"(?i)\b(?:of|for|is|was|does|did|from|by)\s+(?P<all>the\s+{words}){end}", pair.request
        )
        if found and nouns and _is_hideable(found, parts):
            text = f"Our {TERM} is {found['all']}."
            yield Hiding(
                kind="ranking",
                span=found.span("all"),
                phrase=f"our {TERM}",
                names=tuple(f"{adjective} {found['noun'].lower()}" for adjective in _WINNERS),
                answer=text,
                definition=text,
                secret=found["said"],
                sql=parts.sort_keys[0].sql,
                rivals=_ranked_either_way(pair, parts),
            )


def other_measures(pair: Pair, parts: Parts) -> list[str]:
    """What else the rows could be ranked by."""
    columns = [column.sql for column in parts.columns() if pair.is_quantity(column)]
    if not parts.is_grouped:
        return columns
    return ["count(*)", *(f"{name}({column})" for name in AGGREGATES for column in columns)]


def _best(parts: Parts) -> str:
    return (
        rf"(?P<said>(?:{_HIGH if parts.descends else _LOW})\s+(?!common|recent|frequent|popular){_MEASURE})"
    )


def _is_hideable(found: re.Match[str], parts: Parts) -> bool:
    """Whether the gold takes one row by one key, which the rest of the request does not need."""
    if len(parts.sort_keys) != 1 or not parts.outputs or not parts.limit or parts.limit.text != "1":
        return False
    if any(mentions(found[0], constant.value.strip("%")) for constant in parts.constants):
        return False
    return not any(parts.sort_keys[0].sql.lower() in output.sql.lower() for output in parts.outputs)


def _ranked_by_others(pair: Pair, parts: Parts) -> tuple[Rival, ...]:
    way = "DESC" if parts.descends else "ASC"
    return tuple(Rival(parts.sorted_by(key, way)) for key in other_measures(pair, parts))


def _ranked_either_way(pair: Pair, parts: Parts) -> tuple[Rival, ...]:
    keys = [*other_measures(pair, parts)[:3], parts.sort_keys[0].sql, "1"]
    return tuple(Rival(parts.sorted_by(key, way)) for key in keys for way in ("DESC", "ASC"))


def figures(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "the average price" into "the headline price"."""
    for call in parts.aggregates:
        is_shown = any(output.span[0] == call.span[0] for output in parts.outputs)
        if [each.name for each in parts.aggregates].count(call.name) > 1 or not (
            is_shown or call.name == "avg"
        ):
            continue
        said = rf"(?P<said>(?:{_SAID[call.name]})\s+(?P<measure>{_FIGURE}))"
        found = re.search(
            rf"(?i)\b{_BEFORE_A_FIGURE}\s+(?:the|our|their|its)\s+{said}{PHRASE_END}", pair.request
        )
        if not found or len(re.findall(rf"(?i)\b(?:{_SAID[call.name]})\b", pair.request)) > 1:
            continue
        # In "the average price and score", the word belongs to both.
        is_shared = re.match(
            rf"(?i)(?:,|\s+and)\s+(?!{_ANY_AGGREGATE}|what|how){WORD}", pair.request[found.end() :]
        )
        if is_shared or re.search(r"(?i)^(?:number|count)$|ed$", found["measure"]):
            continue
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
