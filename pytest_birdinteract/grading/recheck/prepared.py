"""Finds altered copies on which a gold returns something. All submissions to that gold start from them."""

import hashlib
import marshal
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from pytest_birdinteract.core.recent import Recent
from pytest_birdinteract.engines.workspace import Data
from pytest_birdinteract.grading.comparer.sides import Sides
from pytest_birdinteract.grading.recheck.altering import MOST_ROWS, Alterer
from pytest_birdinteract.grading.recheck.keys import size_of
from pytest_birdinteract.grading.recheck.sample import Sample
from pytest_birdinteract.grading.recheck.trial import Trial
from pytest_birdinteract.grading.recheck.uses import UseMaker
from pytest_birdinteract.grading.recheck.witnesses import Witness, one_group

_REAL_ROWS = (4, 12, 12, 40)
_TRIES = 10
_ENOUGH = 3
_WIDE_TRIES = 4
_GROUPS_TRIED = 18
_HALVINGS = 24
_GOLDS_KEPT = 256


class Prepared(NamedTuple):
    """Copies on which the gold has values. The last is the `witness`, grown, if there is one."""

    copies: tuple[Data, ...]
    witness: Witness | None


_kept: Recent[Prepared] = Recent(_GOLDS_KEPT)


def prepared_once(
    trial: Trial, sample: Sample, sides: Sides, seed: int, schema: object, *, gold_has_rows: bool
) -> Prepared:
    """The copies are kept by all that they follow from, so no finding depends on what was checked before."""
    facts = (sides.gold, sides.routines, seed, schema, gold_has_rows, sample.declared, sample.today)
    # Later versions of marshal write equal values differently, depending on who else refers to them.
    key = hashlib.blake2b(marshal.dumps((repr(facts), sample.all_records), 2)).digest()

    def prepare() -> Prepared:
        alterer = Alterer(sample.of_the_gold(), Random(f"gold {seed}"))
        meets = _test_of_the_gold(trial, UseMaker(alterer, sample.gold, sides.routines))
        counts = [round(each.constant) for each in trial.watched_gold.thresholds if each.counts_rows]
        return _prepare(alterer, meets, max(counts, default=0), gold_has_rows=gold_has_rows)

    return _kept.get(key, prepare)


def _test_of_the_gold(trial: Trial, use_maker: UseMaker) -> Callable[[Data], bool]:
    """It gives up once the gold does not finish on a copy."""
    is_endless = False

    def meets(data: Data) -> bool:
        nonlocal is_endless
        uses = use_maker.uses(data)
        # A machine that stalls does not do so twice.
        for _ in range(0 if is_endless else 2):
            if (found := trial.gold_on(data, uses)) != "timed_out":
                return found == "same"
        is_endless = True
        return False

    return meets


def _prepare(alterer: Alterer, meets: Callable[[Data], bool], count: int, *, gold_has_rows: bool) -> Prepared:
    """`meets` says whether the gold has values on some data, and `gold_has_rows` that it has on the real.

    `count` is the largest number that the gold compares a number of rows with.
    """
    rng, copies = alterer.rng, list[Data]()
    if count and (group := _group(alterer.sample.records, count, alterer, meets, _GROUPS_TRIED)):
        mixed = (alterer.varied(group.grown(alterer), 6 * count) for _ in range(2))
        return Prepared((*filter(meets, mixed), group.grown(alterer)), group)
    # Rows that are not changed at all are the surest start for a copy that is like the data.
    real = next(filter(meets, map(alterer.drawn, _REAL_ROWS * gold_has_rows)), None)
    largest = max(alterer.sample.counts, default=0)
    for tried in range(_ENOUGH if real else _TRIES):
        data = alterer.with_constants(alterer.drawn(rng.choice((2, 3, 5, 8, 15))))
        if not copies and tried > 3 and tried % 2 and largest > 1:
            data = alterer.multiplied(alterer.with_constants(alterer.drawn(2)), largest + 2, MOST_ROWS // 2)
        copies += [data] * meets(data)
        if len(copies) == _ENOUGH:
            break
    rows = MOST_ROWS // (2 * len(alterer.sample.tables))
    wide = (
        alterer.with_every_constant(alterer.multiplied(alterer.drawn(rows), rows)) for _ in range(_WIDE_TRIES)
    )
    start = real or (min(copies, key=size_of) if copies else next(filter(meets, wide), None))
    if start is None and gold_has_rows:
        start = alterer.repaired(alterer.sample.all_records, dropping=True)
    fewest = start and _halved(start, alterer, meets)
    if not fewest:
        return Prepared(tuple(copies), None)
    if count and (group := _group(fewest, count, alterer, meets, _GROUPS_TRIED // 3)):
        return Prepared((*copies, fewest, group.grown(alterer)), group)
    return Prepared((*(each for each in copies if each != fewest), fewest), Witness(fewest))


def _group(
    data: Data, count: int, alterer: Alterer, meets: Callable[[Data], bool], tries: int
) -> Witness | None:
    """It has some rows to spare, so that a few may be changed."""
    for tried in range(tries):
        group = one_group(data, min(count + count // 2 + 2, count + 12), alterer, last_only=tried % 3 == 2)
        if tried > 3 and tried % 2:
            group = group._replace(rows=alterer.with_constants(group.rows))
        if meets(group.grown(alterer)):
            return group
    return None


def _halved(data: Data, alterer: Alterer, meets: Callable[[Data], bool]) -> Data | None:
    settled: set[str] = set()
    for _ in range(_HALVINGS):
        # Halving a parent halves its children too, so parents go first.
        name = next((name for name in data if name not in settled and len(data[name]) > 1), None)
        if name is None:
            break
        middle = len(data[name]) // 2
        halves = (data[name][:middle], data[name][middle:])
        smaller = (alterer.repaired({**data, name: half}, dropping=True) for half in halves)
        if found := next(filter(meets, smaller), None):
            data = found
        else:
            settled.add(name)
    return data if size_of(data) <= MOST_ROWS else None
