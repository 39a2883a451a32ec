"""Gives a whole condition a name: "customers who have no orders" become "the flagged customers"."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_birdinteract.generate.english import (
    COMMAND,
    PHRASE_END,
    SENTENCE_END,
    WORD,
    mentions,
    pattern_for,
    singular,
    words_of,
)
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.kinds.conditions import (
    COMPARING,
    GROUP_ADJECTIVES,
    commonest_in_table,
    commonest_values,
    condition_sql,
    rivals_with,
)
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.sql.parts import Parts

_THINGS = rf"(?P<noun>(?:{WORD}\s+)??(?:{WORD}(?<![siu])s|people))"
_CLAUSE = r"(?:[^.?!,;]|\.(?=\d))+"
_ASKING = rf"^(?:please\s+)?(?:(?:what|who)\s+(?:is|are|was|were)|{COMMAND}|count|calculate|compute)\b"
_RELATIVE = rf"""(?ix) {_ASKING} [^.?!]*? \b(?:the|all|of|for)\s+(?:(?:distinct|different)\s+)?
    (?P<all>{_THINGS}\s+(?P<clause>(?:who|that|which|whose|with|without|not|from|in|at|under|over|aged
        |made|born|written|sold|held|[a-z]+er\s+than|(?!ordering|sorting)[a-z]{{3,}}ing
        |(?!named|called|ordered|sorted|listed|grouped)[a-z]{{3,}}ed\s+(?:by|in|at|on|to|from|with|before|after)
    )\s{_CLAUSE})){SENTENCE_END}"""
_PREDICATE = rf"""(?ix) ^(?P<start>how\s+many|which)\s+{_THINGS}\s+(?P<clause>
    (?:(?:are|were)\s+(?!there|the\b)|(?:have|had)\s+(?!the\b)|(?:do|did)(?:\s+not|n't)\s+
    |(?:live|work|play|belong|contain|made|won|took|wrote|got|sold|bought|never|can|[a-z]{{3,}}ed(?!\s+(?:by|in)\b))\s+)
    {_CLAUSE})(?=\?)"""
_ONE = rf"""(?ix) {_ASKING} [^.?!]*? \b(?:of|for)\s+(?P<all>the\s+(?P<noun>(?:{WORD}\s+)??{WORD})\s+
    (?P<clause>(?:who|that|which|whose|with)\s{_CLAUSE})){SENTENCE_END}"""
# Words with which a clause goes on to say what to show, or how.
_GOES_ON = r"""(?ix) \b(?:each|per|every|order(?:ed)?\s+(?:by|of|in)|\w+ending|sorted|grouped|alphabetical\w*
    |respectively|in\s+total|along|as\s+well|corresponding|and\s+(?:the|their|its|what|how|when|where|list|show|give|also))\b"""
_NO_THINGS = r"(?i)\b(?:names|ids|details|titles|codes|dates|numbers|descriptions|those|all|total|most)\b"


def clauses(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    found = re.search(_RELATIVE, pair.request) or re.search(_PREDICATE, pair.request)
    if not found or parts.query.limit is not None or not (filters := parts.other_filters()):
        return
    noun, clause = found["noun"], found["clause"].strip()
    if not _is_the_filter(found, pair, parts):
        return
    if "all" in found.groupdict():
        span, phrase = found.span("all"), TERM
    else:
        span, clause = found.span(), f"that {clause}"
        is_count = found["start"].lower() != "which"
        phrase = f"{found['start']} {TERM} are there" if is_count else f"{found['start']} are the {TERM}"
    yield _hiding(pair, parts, span, phrase, noun, f"{noun} {clause}", clause, filters)


def individuals(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "the customer who paid the most" into "our featured customer"."""
    found = re.search(_ONE, pair.request)
    if not found or parts.query.limit is not None or not (filters := parts.other_filters()):
        return
    is_one = singular(found["noun"]) == found["noun"] and len(pair.rows(parts.sql)) == 1
    if is_one and _is_the_filter(found, pair, parts):
        hiding = _hiding(
            pair, parts, found.span("all"), f"our {TERM}", found["noun"], "", found["clause"], filters
        )
        text = f"Our {TERM} is {found['all']}."
        yield replace(hiding, answer=text, definition=text)


def attributes(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """Turns "red grapes" into "the flagged grapes"."""
    for constant in parts.constants:
        is_alone = constant.is_text and constant.operator == "=" and len(parts.constants) == 1
        if not is_alone or mentions(pair.request, constant.value) != 1:
            continue
        said = rf"(?P<all>{pattern_for(constant.value)}\s+(?P<noun>{WORD}(?<![siu])s))"
        found = re.search(rf"(?i)\b(?:the|all|of|for|many|from|by)\s+{said}{PHRASE_END}", pair.request)
        if found and _is_stored(found["noun"], parts):
            span, filters = found.span("all"), parts.other_filters()
            yield _hiding(pair, parts, span, TERM, found["noun"], found["all"], constant.value, filters)


def _is_the_filter(found: re.Match[str], pair: Pair, parts: Parts) -> bool:
    """Whether the clause says no more than a condition, and the rest of the request has no value of it."""
    rest = pair.request[: found.start("clause")] + pair.request[found.end("clause") :]
    if any(mentions(rest, constant.value.strip("%")) for constant in parts.constants):
        return False
    is_odd = re.search(_GOES_ON, found["clause"]) or re.search(_NO_THINGS, found["noun"])
    return not (is_odd or re.search(COMPARING, pair.request)) and _is_stored(found["noun"], parts)


def _is_stored(noun: str, parts: Parts) -> bool:
    """Whether the things are rows of a table in the gold, or a column that it shows."""
    names = [*parts.tables, *(output.column.name for output in parts.outputs if output.column)]
    words = {singular(word) for name in names for word in words_of(name)}
    return all(singular(word) in words for word in noun.lower().split()) or noun.lower() == "people"


def _hiding(
    pair: Pair,
    parts: Parts,
    span: tuple[int, int],
    phrase: str,
    noun: str,
    meaning: str,
    secret: str,
    filters: list[str],
) -> Hiding:
    rivals, guesses = list[Rival](), list[Rival]()
    if len(parts.constants) == 1:
        common = commonest_values(pair, parts.constants)
        rivals += rivals_with(parts, parts.constants, common[:3])
        guesses += rivals_with(
            parts, parts.constants, [*commonest_in_table(pair, parts.constants), *common[:1]]
        )
    return Hiding(
        kind="condition",
        span=span,
        phrase=phrase,
        names=tuple(f"{adjective} {noun.lower()}" for adjective in GROUP_ADJECTIVES),
        answer=f"The {TERM} are the {meaning}.",
        definition=f"The {TERM} are the {meaning}.",
        secret=secret,
        sql=condition_sql(parts, parts.constants) if len(parts.constants) == 1 else "",
        rivals=tuple(Rival(sql) for sql in [*(rival.sql for rival in rivals), *filters]),
        # A condition that keeps every row hides nothing.
        guesses=(*filters[:1], *(guess.sql for guess in guesses)),
    )
