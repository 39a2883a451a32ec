"""The comparer's settings, alone and together, against their plain definitions."""

from decimal import Decimal
from itertools import permutations
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.grading.comparer.cells import exact_cell
from pytest_birdinteract.grading.comparer.numbers import Tolerance
from pytest_birdinteract.grading.comparer.rows import Comparer

TOLERANT = {"cell": exact_cell, "tolerance": Tolerance(2)}


def result(rows, names="ab"):
    return SqlResult(list(rows), tuple(names))


def plainly_same(gold, rows, ranks, ordered, duplicates_count, columns):
    first = {row: at for at, row in reversed(list(enumerate(gold)))}
    places = range(len(gold)) if duplicates_count else sorted(first.values())
    labels = [ranks[at] * ordered for at in places]
    for choice in [(0, 1)] if columns == "exact" else permutations((0, 1)):
        chosen = [tuple(row[at] for at in choice) for row in rows]
        chosen = chosen if duplicates_count else list(dict.fromkeys(chosen))
        wanted = sorted(zip(labels, (gold[at] for at in places), strict=True))
        if len(chosen) == len(labels) and sorted(zip(labels, chosen, strict=True)) == wanted:
            return True
    return False


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    gold=st.lists(st.tuples(st.integers(1, 3), st.integers(1, 2)), min_size=1, max_size=4),
    rng=st.randoms(use_true_random=False),
    ordered=st.booleans(),
    duplicates_count=st.booleans(),
    columns=st.sampled_from(["exact", "any_order"]),
)
def test_a_tolerance_changes_nothing_but_which_numbers_are_equal(
    gold, rng, ordered, duplicates_count, columns
):
    rows = rng.sample(gold, len(gold))[rng.random() < 0.2 :] + gold[: rng.random() < 0.2]
    rows = [row[::-1] for row in rows] if rng.random() < 0.3 else rows
    ranks = sorted(rng.randint(1, 3) for _ in gold)
    noisy = [tuple(value * (1 + rng.randint(-3, 3) * 1e-14) for value in row) for row in rows]
    chosen = {"ordered": ordered, "duplicates_count": duplicates_count, "columns": columns}
    expected = plainly_same(gold, rows, ranks, **chosen)
    assert Comparer(**chosen).same(result(gold), result(rows), lambda: ranks) == expected
    assert Comparer(**chosen, **TOLERANT).same(result(gold), result(noisy), lambda: ranks) == expected


@pytest.mark.parametrize(
    ("gold", "value", "same"),
    [
        (3.141, 3.14, True),
        (3.141, 3.143, False),
        (Decimal("0.3"), 0.1 + 0.2, True),
        (10**12, 10**12 + 1, False),
        ('{"a":1}', '{"a": 1.0}', True),
        ({"a": [Decimal("0.3")]}, {"a": [0.1 + 0.2]}, True),
        ([1, [2]], [[1], 2], False),
        ([1], 1, False),
        (float("nan"), Decimal("NaN"), True),
    ],
)
def test_values_within_a_tolerance(gold, value, same):
    assert Comparer(**TOLERANT).same(result([(gold,)], "a"), result([(value,)], "a")) == same


@pytest.mark.parametrize("step", [1, -1])
def test_many_rows_that_round_to_one_number_find_their_partners(step):
    rng = Random(0)
    gold = [(rng.uniform(0.1, 0.14), number)[::step] for number in range(1000)]
    rounded = [tuple(round(value, 2) for value in row) for row in gold]
    comparer = Comparer(**TOLERANT)
    assert comparer.same(result(gold), result(rounded))
    found = comparer.difference(result(gold), result(rounded[200:]))
    assert (found.way, found.missing, found.extra) == ("rows", list(range(200)), [])


@pytest.mark.parametrize(
    ("rows", "names", "way", "missing", "extra"),
    [
        ([(1,), (2,), (3,)], "a", "columns", [0, 1, 2], [0, 1, 2]),
        ([("x", 1), ("y", 2), ("w", 3)], "BA", "rows", [2], [2]),
        ([(1, "x"), (1, "x"), (2, "y"), (3, "z")], "ab", "duplicates", [], [1]),
        ([(1, "x"), (3, "z"), (2, "y")], "cd", "order", [1, 2], [1, 2]),
    ],
)
def test_a_difference_names_its_way_and_its_rows(rows, names, way, missing, extra):
    gold, comparer = result([(1, "x"), (2, "y"), (3, "z")]), Comparer(ordered=True, columns="by_name")
    found = comparer.difference(gold, result(rows, names))
    assert not comparer.same(gold, result(rows, names))
    assert (found.way, found.missing, found.extra) == (way, missing, extra)


@pytest.mark.parametrize("whole_columns", [False, True])
def test_what_differs_between_two_runs_of_the_gold_is_not_compared(whole_columns):
    first, second = (result([(1, "old"), (2, stamp)]) for stamp in ("10:00", "10:01"))
    comparer = Comparer().allowing_chance(first, second, whole_columns=whole_columns)
    assert comparer.same(first, result([(1, "old"), (2, "10:02")]))
    assert not comparer.same(first, result([(1, "old"), (3, "10:02")]))
    assert comparer.same(first, result([(1, "10:02"), (2, None)])) == whole_columns


def test_a_row_gives_up_its_partner_to_one_that_has_no_other():
    gold, rounded = result([(1.231, 5.0004), (1.232, 5.004)]), result([(1.23, 5.0), (1.231, 5.0)])
    assert Comparer(cell=exact_cell, tolerance=Tolerance(2)).same(gold, rounded)
