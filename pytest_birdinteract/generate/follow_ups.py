"""Makes a follow-up by changing one clause of the gold."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.generate.hiding import FollowUp, Hiding, in_order
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.generate.proof import flaw_of, passes
from pytest_birdinteract.sql.parts import Parts

_OTHER_AGGREGATES = {"avg": ("max", "min"), "sum": ("avg", "max"), "max": ("min",), "min": ("max",)}
_SAID = {"avg": "average", "max": "maximum", "min": "minimum"}
_LONGEST_VALUE = 40


def with_another_value(pair: Pair, phase: Phase, hiding: Hiding, *, pinned: bool) -> FollowUp | None:
    """It asks for one of the hiding's proved rivals."""
    if not hiding.definition:
        return None
    term = " ".join(hiding.phrase.split()[-2:])
    candidates = (
        FollowUp(f"Now do the same with {said} in place of {term}.", rival.sql)
        for rival in reversed(hiding.rivals)
        if 0 < len(rival.value) <= _LONGEST_VALUE and rival.value == rival.value.strip()
        for said in [rival.value if rival.value.replace(".", "").isdigit() else f'"{rival.value}"']
    )
    return _first_sound(pair, phase, candidates, pinned)


def with_another_clause(
    pair: Pair, phase: Phase, parts: Parts, chance: random.Random, *, pinned: bool
) -> FollowUp | None:
    candidates = [*_reranked(pair, phase, parts), *_reaggregated(parts), *_counted(pair, parts)]
    chance.shuffle(candidates)
    return _first_sound(pair, phase, candidates, pinned)


def _first_sound(pair: Pair, first: Phase, candidates: Iterable[FollowUp], pinned: bool) -> FollowUp | None:
    """The first whose gold is sound, and which the first answer does not pass."""
    # A follow-up would need a changed form of each other gold too.
    for follow_up in () if first.also_right else candidates:
        phase = in_order(replace(first, gold=(follow_up.gold,)), follow_up.ordered)
        if not flaw_of(pair, phase, pinned=pinned) and not passes(pair, phase, first.gold[0]):
            return follow_up
    return None


def _reranked(pair: Pair, phase: Phase, parts: Parts) -> Iterator[FollowUp]:
    if len(parts.sort_keys) != 1:
        return
    key, way = parts.sort_keys[0].sql, "ASC" if parts.descends else "DESC"
    reverse = parts.sorted_by(key, way)
    # People do not agree on where a missing value ranks.
    nulls_first, nulls_last = (
        pair.rows(parts.sorted_by(key, f"{way} NULLS {at}")) for at in ("FIRST", "LAST")
    )
    if nulls_first != nulls_last:
        return
    if parts.query.limit is None:
        # An order that nobody asked for has no opposite that an agent could know.
        if phase.conditions.order or not phase.conditions.order_stated:
            yield FollowUp("Now list them in the opposite order.", reverse, ordered=True)
    elif parts.limit and parts.limit.text == "1":
        yield FollowUp("And the same for the one at the other end of that ranking?", reverse)
        three = parts.changed(((parts.limit.start, parts.limit.end), "3"))
        if len(pair.rows(three)) == 3:
            yield FollowUp(
                "Now show the same for the first three in that ranking, in order.", three, ordered=True
            )


def _reaggregated(parts: Parts) -> Iterator[FollowUp]:
    calls = parts.aggregates
    computed = [term.span[0] for term in parts.outputs if not term.column]
    if len(calls) == 1 and not parts.sort_keys and computed == [calls[0].span[0]]:
        for name in _OTHER_AGGREGATES[calls[0].name]:
            yield FollowUp(f"Now give me the {_SAID[name]} instead.", parts.changed((calls[0].span, name)))


def _counted(pair: Pair, parts: Parts) -> Iterator[FollowUp]:
    rows = pair.rows(parts.sql)
    if parts.query.limit is None and len(set(map(repr, rows))) == len(rows) > 1:
        listed = parts.sql[parts.query.start : parts.query.end]
        gold = f"SELECT count(*) FROM ({listed}) AS listed"
        yield FollowUp("How many results is that? Just give me the number.", gold)
