"""Whether luck explains what a run lost. docs/reference/statistics.md explains the method.

The tasks are fixed and only the tries are random. If the agent is unchanged, any split of a task's tries
between the two runs is as likely as any other. So this is a permutation test within each task.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

from pytest_birdinteract.reports.figures.statistics import exact_mean

Scores = Sequence[Fraction | int]
Tries = tuple[Scores, Scores]
"""A task's scores in the baseline and in the run."""


class _Outcome(NamedTuple):
    """The penalty of a task's fall, and the chance of each penalty that another split would have given."""

    seen: int
    chances: Mapping[int, float]


# The two tests share 5% of false alarms.
_FOR_ALL_LOSSES = 0.04
_FOR_STEEP_LOSSES = 0.01
# A fall is steep if luck gives it to that task this seldom, as it does 3 of 3 to 0 of 3.
_STEEP = 0.05
# Above this many tasks that could have fallen, the sum's first three moments stand in for its distribution.
_MOST_EXACT = 100


def beyond_luck(groups: Sequence[Sequence[Tries]]) -> list[bool]:
    """For each group of tasks, such as those of one patience, whether it lost more than luck explains.

    Where no task's repeats disagree, as with one try each, luck explains nothing.
    """
    flaky = any(len(set(side)) > 1 for group in groups for tries in group for side in tries)
    return [
        any(_fall(*tries) > 0 for tries in group) and (not flaky or _is_unlikely(group, len(groups)))
        for group in groups
    ]


def _is_unlikely(tasks: Sequence[Tries], groups: int) -> bool:
    """Steep losses have a test of their own, so that no number of wins can hide them."""
    outcomes = _outcomes(tasks)
    steep = [each for each in map(_steepness, outcomes) if any(each.chances)]
    tests = (
        (_tail(outcomes), _FOR_ALL_LOSSES),
        (_exact_tail(steep), _STEEP if len(steep) == 1 else _FOR_STEEP_LOSSES),
    )
    return any(round(chance * groups, 12) <= level for chance, level in tests)


def _outcomes(tasks: Sequence[Tries]) -> list[_Outcome]:
    return [
        _Outcome(_penalty(_fall(before, after), pool), _penalties(pool, len(before)))
        for before, after in tasks
        if len(set(pool := tuple(sorted((*before, *after))))) > 1
    ]


def _steepness(outcome: _Outcome) -> _Outcome:
    """The outcome with a penalty only for a steep fall, which is higher the rarer that is."""
    penalties, tail = {}, 0.0
    chances: dict[int, float] = defaultdict(float)
    for old, chance in sorted(outcome.chances.items(), reverse=True):
        tail += chance
        penalties[old] = round(-math.log2(max(tail, 1e-300))) if round(tail, 12) <= _STEEP else 0
        chances[penalties[old]] += chance
    return _Outcome(penalties[outcome.seen], chances)


def _fall(before: Scores, after: Scores) -> Fraction:
    return exact_mean(before) - exact_mean(after)


def _penalty(fall: Fraction, pool: Scores) -> int:
    """A deep fall counts more than several shallow ones, and more than a win makes up for.

    A task that usually passes weighs most, since it has the most to lose. Whole numbers keep ties exact.
    """
    return round(10 * math.expm1(1.5 * fall) * (0.5 + exact_mean(pool)))


@lru_cache(maxsize=4096)
def _penalties(pool: Scores, size: int) -> Mapping[int, float]:
    """The chance of each penalty, when `size` of the pooled tries go to the baseline at random."""
    *rarer, (commonest, most) = Counter(pool).most_common()[::-1]
    ways: dict[tuple[int, Fraction], int] = {(0, Fraction(0)): 1}
    for score, count in rarer:
        earlier, ways = ways, defaultdict(int)
        for (taken, total), number in earlier.items():
            for more in range(min(count, size - taken) + 1):
                ways[taken + more, total + more * score] += number * math.comb(count, more)
    chances: dict[int, float] = defaultdict(float)
    for (taken, total), number in ways.items():
        if size - taken <= most:
            before = total + (size - taken) * commonest
            penalty = _penalty(before / size - (sum(pool) - before) / (len(pool) - size), pool)
            chances[penalty] += number * math.comb(most, size - taken) / math.comb(len(pool), size)
    return chances


def _tail(outcomes: Sequence[_Outcome]) -> float:
    """The chance that the penalties add up to what was seen, or more."""
    return (_exact_tail if len(outcomes) <= _MOST_EXACT else _approximate_tail)(outcomes)


def _exact_tail(outcomes: Sequence[_Outcome]) -> float:
    """Penalties count from each task's lowest, so a sum that has reached what was seen stays there.

    `below` has the chance of each sum that has not.
    """
    seen = sum(each.seen - min(each.chances) for each in outcomes)
    below, reached = ([1.0], 0.0) if seen else ([], 1.0)
    for _, chances in outcomes:
        lowest = min(chances)
        earlier, below = below, [0.0] * min(len(below) + max(chances) - lowest, seen)
        for penalty, chance in chances.items():
            step = penalty - lowest
            moved = [old + chance * more for old, more in zip(below[step:], earlier, strict=False)]
            below[step : step + len(moved)] = moved
            reached += chance * sum(earlier[len(moved) :])
    return min(reached, 1.0)


def _approximate_tail(outcomes: Sequence[_Outcome]) -> float:
    """The normal tail, corrected for skew, and for the steps between the sums that can occur."""
    mean = variance = third = 0.0
    step, seen = 0, sum(each.seen for each in outcomes)
    for _, chances in outcomes:
        own = sum(penalty * chance for penalty, chance in chances.items())
        mean += own
        variance += sum((penalty - own) ** 2 * chance for penalty, chance in chances.items())
        third += sum((penalty - own) ** 3 * chance for penalty, chance in chances.items())
        step = math.gcd(step, *(penalty - min(chances) for penalty in chances))
    if not step:
        return 1.0
    z, normal = (seen - step / 2 - mean) / math.sqrt(variance), NormalDist()
    return min(max(normal.cdf(-z) + normal.pdf(z) * third / variance**1.5 * (z * z - 1) / 6, 0.0), 1.0)
