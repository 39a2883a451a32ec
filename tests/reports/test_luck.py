"""The test that tells a loss from luck, held against counting and against scipy."""

import random
import runpy
from fractions import Fraction
from itertools import combinations, product

import pytest
from scipy.stats import fisher_exact

from pytest_birdinteract.reports.comparison import luck
from pytest_birdinteract.reports.comparison.luck import beyond_luck
from tests.support.environment import PROJECT


def chance_of_losses(tasks):
    return luck._tail(luck._outcomes(tasks))


def splits(pool, size):
    for chosen in combinations(range(len(pool)), size):
        yield [pool[n] for n in chosen], [score for n, score in enumerate(pool) if n not in chosen]


@pytest.mark.parametrize(("ours", "theirs"), [(9, 0), (5, 5), (7, 2), (10, 7)])
def test_for_one_task_it_is_fishers_test(ours, theirs):
    expected = fisher_exact([[ours, 10 - ours], [theirs, 8 - theirs]], alternative="greater").pvalue
    tries = [1] * ours + [0] * (10 - ours), [1] * theirs + [0] * (8 - theirs)
    assert chance_of_losses([tries]) == pytest.approx(expected)


def test_the_chances_of_tasks_multiply():
    assert chance_of_losses([([1, 1, 0], [0, 0, 0])] * 4) == pytest.approx(0.2**4)
    assert chance_of_losses([([1, 1, 1], [1, 0, 0])] * 5) == pytest.approx(0.2**5)


def test_over_all_splits_a_chance_is_the_share_that_are_as_bad():
    pools = ([1, Fraction(7, 10), 0, 0, Fraction(1, 2)], 2), ([1, 1, 0, 1], 3), ([1, 0, 0, 1], 2)
    chances = [round(chance_of_losses(each), 9) for each in product(*(splits(*pool) for pool in pools))]
    for chance in set(chances):
        assert sum(other <= chance for other in chances) / len(chances) == pytest.approx(chance)


@pytest.mark.parametrize("fall", [0.03, 0.06, 0.1])
def test_the_approximation_for_many_tasks_is_near_the_exact_chance(monkeypatch, fall):
    rng = random.Random(1)
    tasks = [[[int(rng.random() < p) for _ in range(3)] for p in (0.7, 0.7 - fall)] for _ in range(125)]
    monkeypatch.setattr(luck, "_MOST_EXACT", 0)
    approximate = chance_of_losses(tasks)
    monkeypatch.setattr(luck, "_MOST_EXACT", len(tasks))
    assert approximate == pytest.approx(chance_of_losses(tasks), abs=0.003)


def test_the_patiences_of_a_sweep_share_the_false_alarms():
    one_in_25, flaky = [([1, 1, 0], [0, 0, 0])] * 2, [([1, 0, 1], [1, 1, 0])]
    assert beyond_luck([one_in_25]) == [True]
    assert beyond_luck([flaky, one_in_25]) == [False, False]
    assert beyond_luck([flaky, one_in_25 * 2]) == [False, True]


def test_the_simulation_has_few_false_alarms_and_catches_ten_points():
    simulation = runpy.run_path(str(PROJECT / "benchmarks/gate_accuracy.py"))
    unchanged, broken, weaker = (
        simulation["failure_rate"](simulation[change], flaky=0.1, comparisons=comparisons)
        for change, comparisons in (("unchanged", 400), ("some_tasks_break", 40), ("all_tasks_weaken", 40))
    )
    assert unchanged <= 0.05 and min(broken, weaker) >= 0.9
