"""The statistics against SciPy, against brute force, and against simulated runs with a known truth."""

import itertools
import random
from fractions import Fraction

import pytest
from scipy import stats

from pytest_birdinteract.reports.figures.statistics import (
    clustered_mean,
    paired_difference,
    pass_all_k,
    pass_at_k,
)

REWARDS = [Fraction(tenths, 10) for tenths in (0, 5, 7, 8, 9, 10)]


def bounds(estimate):
    return estimate.low, estimate.high


def in_points(interval):
    return 100 * interval.low, 100 * interval.high


@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize(
    ("passes", "tasks"), [(0, 1), (1, 1), (0, 24), (24, 24), (1, 3), (111, 300), (2, 600)]
)
def test_a_rate_has_wilsons_interval_and_identical_repeats_do_not_narrow_it(passes, tasks, repeats):
    found = clustered_mean([[task < passes] * repeats for task in range(tasks)])
    assert found.value == pytest.approx(100 * passes / tasks)
    assert bounds(found) == pytest.approx(
        in_points(stats.binomtest(passes, tasks).proportion_ci(method="wilson"))
    )


@pytest.mark.parametrize("sizes", [(1,), (3,), (1, 2, 6)])
def test_a_reward_interval_agrees_with_a_bootstrap_over_tasks(sizes):
    rng = random.Random(1)
    skills = [rng.betavariate(0.4, 0.7) for _ in range(600)]
    tasks = [[rng.choice(REWARDS[1:]) * (rng.random() < s) for _ in range(rng.choice(sizes))] for s in skills]
    bootstrap = stats.bootstrap(
        ([float(sum(task)) for task in tasks], [len(task) for task in tasks]),
        lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=4000,
        random_state=1,
    )
    assert bounds(clustered_mean(tasks)) == pytest.approx(in_points(bootstrap.confidence_interval), abs=0.3)


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("tasks", [1, 2, 24])
def test_a_few_equal_rewards_claim_no_certainty(tasks, reward):
    found = clustered_mean([[reward]] * tasks)
    assert 0 <= found.low <= found.value <= found.high <= 100
    assert found.high - found.low > 10


@pytest.mark.parametrize(("tasks", "repeats"), [(5, 1), (10, 3), (40, 3)])
@pytest.mark.parametrize("truth", [0.05, 0.3, 0.9])
def test_the_interval_holds_the_truth_about_95_times_in_100(tasks, repeats, truth):
    rng = random.Random(2)
    hits = 0
    for _ in range(600):
        skills = [rng.betavariate(truth, 1 - truth) for _ in range(tasks)]
        found = clustered_mean([[rng.random() < skill for _ in range(repeats)] for skill in skills])
        hits += found.low <= 100 * truth <= found.high
    assert 0.92 <= hits / 600 < 1


@pytest.mark.parametrize("tasks", [5, 24, 60])
@pytest.mark.parametrize("miss_rate", [0.03, 0.1, 0.5])
@pytest.mark.parametrize("reward", REWARDS[1:])
def test_the_interval_allows_for_misses_that_were_not_seen(tasks, miss_rate, reward):
    truth = 100 * reward * (1 - miss_rate)
    intervals = [
        clustered_mean([[0]] * misses + [[reward]] * (tasks - misses)) for misses in range(tasks + 1)
    ]
    covering = [misses for misses, found in enumerate(intervals) if found.low <= truth <= found.high]
    assert stats.binom.pmf(covering, tasks, miss_rate).sum() > 0.85


def test_a_difference_agrees_with_the_paired_t_interval():
    rng = random.Random(3)
    before = [rng.choice(REWARDS) for _ in range(600)]
    after = [reward if rng.random() < 0.6 else rng.choice(REWARDS[2:]) for reward in before]
    found = paired_difference([[b - a] for a, b in zip(before, after, strict=True)])
    expected = stats.ttest_rel(list(map(float, after)), list(map(float, before))).confidence_interval()
    assert bounds(found) == pytest.approx(in_points(expected), abs=0.1)


@pytest.mark.parametrize("tasks", [3, 10, 30, 100])
def test_equal_models_seldom_look_like_a_regression(tasks):
    """Exact: each task is lost, won or tied with chances 0.15, 0.15 and 0.7."""
    alarms = [
        (lost, won, tasks - lost - won)
        for lost in range(min(tasks, 35) + 1)
        for won in range(min(lost, tasks - lost) + 1)
        if paired_difference([[-1]] * lost + [[1]] * won + [[0]] * (tasks - lost - won)).high < 0
    ]
    assert sum(stats.multinomial.pmf(counts, tasks, [0.15, 0.15, 0.7]) for counts in alarms) < 0.03


@pytest.mark.parametrize("difference", [-1, 0, 1])
@pytest.mark.parametrize("tasks", [1, 5, 300])
def test_a_difference_lies_inside_its_interval(tasks, difference):
    found = paired_difference([[difference]] * tasks)
    assert -100 <= found.low <= found.value <= found.high <= 100
    assert found.low < found.high


def test_pass_at_k_and_pass_hat_k_match_counting_every_draw():
    for tries in range(1, 7):
        for passes, k in itertools.product(range(tries + 1), range(1, tries + 1)):
            draws = list(itertools.combinations([n < passes for n in range(tries)], k))
            assert pass_at_k(tries, passes, k) == Fraction(sum(map(any, draws)), len(draws))
            assert pass_all_k(tries, passes, k) == Fraction(sum(map(all, draws)), len(draws))
