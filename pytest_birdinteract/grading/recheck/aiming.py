"""Makes the altered copies that the words in which a gold and a submission differ call for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from pytest_birdinteract.engines.workspace import Data
from pytest_birdinteract.grading.recheck.altering import Alterer
from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.grading.recheck.formulas import formula_of
from pytest_birdinteract.grading.recheck.keys import size_of
from pytest_birdinteract.grading.recheck.solving import solved, straddling
from pytest_birdinteract.grading.recheck.thresholds import Threshold
from pytest_birdinteract.grading.recheck.witnesses import Witness
from pytest_birdinteract.sql.text import keys_of

_OF_JOINS = frozenset({"left", "right", "full", "exists", "except"})
_OF_NULLS = frozenset({"coalesce", "ifnull", "null"})
_OF_BRANCHES = frozenset({"or", "case", "filter"})
_AGGREGATES = frozenset({"avg", "sum", "min", "max"})
_MOST_OF_A_KIND = 4
# An average of so many whole numbers can be any multiple of 0.025.
_ROWS_AVERAGED = 40


def aimed_copies(witness: Witness, thresholds: Sequence[Threshold], alterer: Alterer) -> Iterator[Data]:
    """`thresholds` are those that only one side has."""
    sample = alterer.sample
    gold, ours = (Counter(keys_of(texts)) for texts in (sample.gold, sample.submission))
    words = (gold - ours) + (ours - gold)
    focus = [field for field in sample.fields if field.weight > 1]
    joined = _joined(witness.rows, alterer) or _matched(witness.rows, alterer)
    starts = [witness, witness._replace(rows=joined)] if joined else [witness]
    for start, threshold in product(starts, thresholds[:_MOST_OF_A_KIND]):
        names = sample.named(threshold.names)
        twins = (each for each in thresholds if each is not threshold and sample.named(each.names) == names)
        gap = min((each.constant - threshold.constant for each in twins), key=abs, default=0)
        yield from _at(threshold, max(gap, 0) / 2, start, alterer)
    if not _OF_JOINS.isdisjoint(words):
        yield from _with_rows_missing(witness, focus, alterer)
    if not _OF_NULLS.isdisjoint(words):
        for field in [field for field in focus if field.nullable][:_MOST_OF_A_KIND]:
            yield _with_nulls(witness, field, focus, alterer)
    if joined:
        data = _redrawn(witness.grown(alterer, witness.times + 10), focus, alterer, 0.5)
        yield _joined(data, alterer) or _matched(data, alterer) or data
    if "distinct" in words:
        yield _with_repeats(witness, focus, alterer)


def _at(threshold: Threshold, above: float, witness: Witness, alterer: Alterer) -> Iterator[Data]:
    """Where the two sides have different constants, a value so far `above` this one lies between them."""
    if threshold.counts_rows:
        yield witness.grown(alterer, round(threshold.constant))
        return
    text, sides = threshold.text, threshold.comparison
    # A formula is the left operand less the right.
    offset = above if text.number(sides.left) is None else -above
    formula = formula_of(text, sides.left, sides.right, alterer.sample, witness.times)
    if formula and (rows := solved(formula.less(offset), witness.rows, alterer, exactly=not above)):
        yield (witness := witness._replace(rows=rows)).grown(alterer)
        others = [field for field in alterer.sample.fields if field not in formula.fields]
        if _AGGREGATES.isdisjoint(threshold.names) and not _OF_BRANCHES.isdisjoint(text.keys):
            # The comparison may count only if another beside it holds, or fails.
            yield _redrawn(witness.grown(alterer, 2 * witness.times + 10), others, alterer, 0.3)
    times = max(witness.times, _ROWS_AVERAGED if "avg" in threshold.names else 5)
    formula = formula_of(text, sides.left, sides.right, alterer.sample, times)
    if formula and not _AGGREGATES.isdisjoint(threshold.names):
        group = witness._replace(table=formula.fields[-1].table) if witness.times == 1 else witness
        if size_of(data := group.grown(alterer, times)) < times:
            data = witness.grown(alterer, times)
        yield from straddling(formula.less(offset), data, alterer)


def _with_rows_missing(witness: Witness, focus: Sequence[Field], alterer: Alterer) -> Iterator[Data]:
    """Half of one table's rows are gone, so that others join to nothing."""
    data = witness._replace(table=None).grown(alterer, 2 * witness.times)
    named = {field.table for field in focus}
    for name in sorted(list(data)[:0:-1], key=lambda name: name not in named)[:_MOST_OF_A_KIND]:
        yield alterer.repaired({**data, name: data[name][: len(data[name]) // 2]}, dropping=True)


def _with_nulls(witness: Witness, field: Field, focus: Sequence[Field], alterer: Alterer) -> Data:
    """The other fields vary, since the other terms of a sum may have to make up for the missing one."""
    data = _redrawn(witness.grown(alterer, witness.times + 10), focus, alterer, 0.5)
    # A gold that asks for rows with no partner needs none in the partners' table.
    data = data if data[field.table] else alterer.drawn(8)
    data = alterer.varied(data, size_of(data))
    records = [field.put(record, None) if n % 3 else record for n, record in enumerate(data[field.table])]
    return alterer.repaired({**data, field.table: records})


def _joined(data: Data, alterer: Alterer) -> Data | None:
    """A join that no key backs may find nothing in the real data."""
    for field in (f for f in alterer.sample.fields if f.kind == "text" and not alterer.is_key(f)):
        for partner in (each for each in field.partners if each.table != field.table):
            theirs = list(map(partner.get, data[partner.table]))
            if theirs and {*theirs}.isdisjoint(map(field.get, data[field.table])):
                records = data[field.table] or alterer.drawn(1)[field.table]
                return {**data, field.table: [field.put(r, alterer.rng.choice(theirs)) for r in records]}
    return None


def _matched(data: Data, alterer: Alterer) -> Data | None:
    """Two references of one row are equal, as in a trip that ends where it began."""
    for field in filter(alterer.sample.key_of, alterer.sample.fields):
        for partner in (each for each in field.partners if each.table == field.table):
            records = [field.put(record, partner.get(record)) for record in data[field.table]]
            if records != data[field.table]:
                return alterer.repaired({**data, field.table: records})
    return None


def _with_repeats(witness: Witness, focus: Sequence[Field], alterer: Alterer) -> Data:
    """Many values, of which each is there twice, and the witness's own more often."""
    data = _redrawn(witness.grown(alterer, witness.times + 12), focus, alterer, 0.7)
    return Witness(data).grown(alterer, 2)


def _redrawn(data: Data, fields: Sequence[Field], alterer: Alterer, share: float) -> Data:
    """That share of the numbers are other real ones, or ones that the SQL suggests."""
    rng = alterer.rng
    for field in (field for field in fields if field.kind == "number" and not alterer.is_key(field)):
        pools, records = (field.values, field.planted or field.values), data[field.table]
        drawn = [field.put(r, rng.choice(rng.choice(pools))) if rng.random() < share else r for r in records]
        data = {**data, field.table: drawn}
    return data
