"""95% intervals and repeat statistics. docs/reference/statistics.md explains the methods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

_Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A figure in points (0 to 100, or -100 to 100 for a difference) with its 95% interval."""

    value: float
    low: float
    high: float


def clustered_mean(clusters: Sequence[Sequence[Fraction | int]]) -> Estimate:
    """The mean of values from 0 to 1, where those of one cluster may depend on each other.

    This is Wilson's interval at an effective sample size. For one pass or fail a cluster it is exactly
    Wilson's.
    """
    size = sum(map(len, clusters))
    totals, unit = _totals(clusters)
    exact = Fraction(sum(totals), unit * size)
    sums = [(total / unit, len(cluster)) for total, cluster in zip(totals, clusters, strict=True)]
    mean, variance = _ratio_and_variance(sums)
    count = size**2 / sum(len(cluster) ** 2 for cluster in clusters)
    # A few clusters that happen to agree prove little, so z^2 imagined ones are added, half at 0, half at 1.
    spread = (count**2 * variance + _Z**2 * (mean**2 + (1 - mean) ** 2) / 2) / (count + _Z**2)
    # No clusters vary more than those that are each all passes or all failures.
    effective = count * max(mean * (1 - mean) / spread, 1)
    centre = (effective * mean + _Z**2 / 2) / (effective + _Z**2)
    half = _Z * math.sqrt(effective * mean * (1 - mean) + _Z**2 / 4) / (effective + _Z**2)
    low = 0.0 if exact == 0 else 100 * (centre - half)
    high = 100.0 if exact == 1 else 100 * (centre + half)
    return Estimate(float(100 * exact), low, high)


def paired_difference(clusters: Sequence[Sequence[Fraction]]) -> Estimate:
    """The mean of differences from -1 to 1, with Bonett and Price's adjusted Wald interval.

    One imagined cluster of wins and one of losses keep it wide when the clusters are few or all alike.
    """
    size = sum(map(len, clusters))
    usual = size / len(clusters)
    padded = [*((float(sum(cluster)), len(cluster)) for cluster in clusters), (usual, usual), (-usual, usual)]
    centre, variance = _ratio_and_variance(padded)
    half = _Z * math.sqrt(variance)
    value = float(100 * Fraction(sum(map(sum, clusters)), size))
    return Estimate(value, 100 * max(centre - half, -1.0), 100 * min(centre + half, 1.0))


def exact_mean(values: Sequence[Fraction | int]) -> Fraction:
    (total,), unit = _totals([values])
    return Fraction(total, unit * len(values))


def _totals(groups: Sequence[Sequence[Fraction | int]]) -> tuple[list[int], int]:
    """Each group's sum, over one denominator. Whole numbers add up far quicker than fractions."""
    unit = math.lcm(*{value.denominator for group in groups for value in group})
    return [sum([each.numerator * (unit // each.denominator) for each in group]) for group in groups], unit


def _ratio_and_variance(clusters: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """From each cluster's sum and size, the overall mean and its cluster-robust variance."""
    size = math.fsum(count for _, count in clusters)
    mean = math.fsum(total for total, _ in clusters) / size
    return mean, math.fsum((total - mean * count) ** 2 for total, count in clusters) / size**2


def pass_at_k(tries: int, passes: int, k: int) -> Fraction:
    """The chance that at least one of k tries, drawn from those made, passed."""
    return 1 - pass_all_k(tries, tries - passes, k)


def pass_all_k(tries: int, passes: int, k: int) -> Fraction:
    """pass^k: the chance that all of k tries, drawn from those made, passed."""
    return Fraction(math.comb(passes, k), math.comb(tries, k))
