"""Hides a threshold or a count: "above the review threshold", "many followers", "the top few"."""

import re
from collections.abc import Iterator
from decimal import Decimal

from pytest_birdinteract.generate.english import (
    PHRASE_END,
    WORD,
    each_of,
    mentions,
    pattern_for,
    plural,
    singular,
)
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.generate.kinds.conditions import (
    commonest_in_table,
    commonest_values,
    condition_sql,
    group_before,
    rivals_with,
)
from pytest_birdinteract.generate.kinds.values import is_year
from pytest_birdinteract.generate.pair import Pair, is_number
from pytest_birdinteract.sql.parts import Constant, Parts

_COMPARISONS = {
    ">": r"(?:more|(?:great|high|larg|bigg|long|old|tall|heavi)er|more\s+expensive)\s+than"
    r"|above|over|exceed(?:s|ing)?",
    "<": r"(?:less|fewer|lower|smaller|shorter|younger|cheaper|lighter)\s+than|below|under",
    ">=": r"at\s+least|no\s+(?:less|fewer)\s+than|(?:greater|more|higher)\s+than\s+or\s+equal\s+to",
    "=": r"exactly",
    "<=": r"at\s+most|no\s+more\s+than|(?:less|lower)\s+than\s+or\s+equal\s+to",
}
_PURPOSES = each_of("review audit reporting policy screening alert planning agreed")
_THRESHOLDS = tuple(f"{purpose} {noun}" for noun in ("threshold", "cutoff") for purpose in _PURPOSES)
_AGE_LIMITS = tuple(f"{purpose} age limit" for purpose in _PURPOSES)
_NUMBERS = each_of("agreed target benchmark expected standard baseline reference")
_UNITS = r"(?:\s*%|\s+(?:years\s+old|years\s+of\s+age|dollars|euros|percent))"
_HAVING = r"(?i)\b(?:with|has|have|had|having)\s+$"
_FEW = rf"""(?:most|least)\s+{WORD}(?=\s+{WORD})|(?:best|worst|top|[a-z]{{3,}}est)-[a-z]+|[a-z]{{3,}}est
    |{WORD}s(?=\s+(?:that|with|who|which)\b)"""
_BEFORE_TOP = r"(?:^|\b(?:the|our|my|list|show|find|return|me)\s+)"
_SPAN_OF_TIME = r"(?i)\s+(?:hour|day|week|month|quarter|year)s\b"
_SMALLEST_MANY = 5


def thresholds(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    for constant in parts.constants:
        is_amount = re.fullmatch(r"\d+(\.\d+)?", constant.value) and not is_year(constant)
        if not (is_amount and constant.operator in _COMPARISONS and float(constant.value)):
            continue
        if mentions(pair.request, constant.value) == 1:
            compared = rf"(?i)(?<!\bno )(?<!\bnot )\b(?P<sign>{_COMPARISONS[constant.operator]})\s+"
            yield from _of_a_measure(pair, parts, constant, compared)
            yield from _of_things(pair, parts, constant, compared)


def counts(pair: Pair, parts: Parts) -> Iterator[Hiding]:
    """The number of a LIMIT."""
    if not (limit := parts.limit) or int(limit.text) < 2 or mentions(pair.request, limit.text) != 1:
        return
    number = pattern_for(limit.text)
    if found := re.search(rf"(?i){_BEFORE_TOP}((top|first|last|bottom)\s+{number})\s+{WORD}", pair.request):
        if re.match(_SPAN_OF_TIME, pair.request[found.end(1) :]):
            return
        term = f"{found[2]} few"
    elif found := re.search(rf"(?ix)\b(?:the|our)\s+({number}\s+({_FEW}))\b", pair.request):
        term = f"few {found[2]}"
    else:
        return
    others = [str(n) for n in (10, 5, 3, 2, 4, 1) if n != int(limit.text)]
    yield Hiding(
        kind="count",
        span=found.span(1),
        phrase=TERM,
        names=(term,),
        answer=f'By "{TERM}" I mean exactly {limit.text}.',
        definition="",
        secret=limit.text,
        sql=f"LIMIT {limit.text}",
        rivals=tuple(Rival(parts.changed(((limit.start, limit.end), other))) for other in others),
    )


def _of_a_measure(pair: Pair, parts: Parts, constant: Constant, compared: str) -> Iterator[Hiding]:
    """Turns "a price above 50" into "a price above the review threshold"."""
    amount = rf"(?P<amount>\$?{pattern_for(constant.value)}{_UNITS}?)"
    found = re.search(rf"{compared}{amount}{PHRASE_END}(?!\s+of\b)", pair.request)
    if found and not re.search(_HAVING, pair.request[: found.start()]):
        is_age = re.search(r"(?i)\bage\b", constant.subject.replace("_", " "))
        text = f"The {TERM} is {constant.value}."
        names = _AGE_LIMITS if is_age else _THRESHOLDS
        yield _hiding(pair, parts, constant, found.span("amount"), f"the {TERM}", names, text, text)


def _of_things(pair: Pair, parts: Parts, constant: Constant, compared: str) -> Iterator[Hiding]:
    """Turns "more than 9 shops" into "many shops", or "more than the agreed number of shops"."""
    things = rf"(?P<amount>{pattern_for(constant.value)}\s+(?P<things>(?:{WORD}\s+)??{WORD}))"
    if not (found := re.search(rf"{compared}{things}{PHRASE_END}", pair.request)):
        return
    *first, last = found["things"].split()
    if constant.value == "1" and not last.endswith("ed"):
        last = plural(singular(last))
    if singular(last) == last or re.match(_UNITS, f" {found['things']}"):
        return
    noun = " ".join([*first, last])
    is_owned = re.search(_HAVING, pair.request[: found.start()]) and not first
    if is_owned and constant.operator[0] == ">" and float(constant.value) >= _SMALLEST_MANY:
        answer = f"By {TERM} I mean {found[0]}."
        yield _hiding(pair, parts, constant, found.span(), TERM, (f"many {noun}",), answer, "")
    names = tuple(f"{adjective} number of {noun}" for adjective in _NUMBERS)
    text = f"The {TERM} is {constant.value}."
    yield _hiding(pair, parts, constant, found.span("amount"), f"the {TERM}", names, text, text)


def _hiding(
    pair: Pair,
    parts: Parts,
    constant: Constant,
    span: tuple[int, int],
    phrase: str,
    names: tuple[str, ...],
    answer: str,
    definition: str,
) -> Hiding:
    number = Decimal(constant.value)
    common = [row for row in commonest_values(pair, [constant]) if is_number(row[0])]
    nearby = [number * 2, number // 2, number + 1, number - 1, number + 2, number + 3]
    rows = [*common[:1], *((each,) for each in nearby if each > 0), *common[1:6]]
    guesses = rivals_with(parts, [constant], [*commonest_in_table(pair, [constant]), *common[:1]])
    return Hiding(
        kind="threshold",
        span=span,
        phrase=phrase,
        names=names,
        answer=answer,
        definition=definition,
        secret=constant.value,
        sql=condition_sql(parts, [constant]),
        rivals=rivals_with(parts, [constant], rows),
        guesses=tuple(guess.sql for guess in guesses),
        group=group_before(pair, parts, span) if definition else None,
    )
