"""Decides `--birdi-fail-under` and `--birdi-guard-gate`."""

import math
from collections.abc import Iterator
from fractions import Fraction

from pytest_birdinteract.reports.caveats import incomplete_notice
from pytest_birdinteract.reports.guard_scores import DIMENSIONS, by_dimension, meets_threshold
from pytest_birdinteract.reports.item_results import completion_of, results_at, results_of
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.values.settings import Settings


def gate_failures(log: RunLog, settings: Settings) -> list[str]:
    """Why the gates of `settings` are not met, in sentences. Empty when they are, or when there is none."""
    if settings.fail_under is None and not settings.guard_gate:
        return []
    failures = []
    if notice := incomplete_notice(completion_of(results_of(log))):
        failures.append(f"The run is incomplete: {notice}.")
    if not results_at(log):
        return [*failures, "The run has no items to score."]
    if settings.fail_under is not None:
        failures += _reward_failures(log, settings.fail_under)
    if settings.guard_gate:
        failures += _guard_failures(log)
    return failures


def _reward_failures(log: RunLog, required: float) -> Iterator[str]:
    if log.manifest.kind == "guard":
        yield "A guard run has no reward for fail-under to check. Use the guard-gate option."
        return
    results = results_at(log)
    reward = 100 * Fraction(sum(result.reward for result in results), len(results))
    # Both sides are now the float nearest to their exact value, so a reward passes the gate that is set
    # to its own figure in report.json.
    if float(reward) < required:
        yield f"Reward {_rounded_down(reward)} is under the required {required:.15g}."


def _guard_failures(log: RunLog) -> Iterator[str]:
    if log.manifest.kind != "guard":
        yield "The guard-gate option is for guard runs. Use fail-under to gate on reward."
        return
    for name, group in by_dimension(results_of(log)).items():
        if not meets_threshold(name, group):
            rate = Fraction(100 * sum(result.passed for result in group), len(group))
            threshold = DIMENSIONS[name].threshold
            yield f"{name.upper()} {_rounded_down(rate)} is under its threshold of {threshold}."


def _rounded_down(points: Fraction) -> str:
    """So that a miss never reads "66.67 is under 66.67"."""
    return f"{math.floor(points * 100) / 100:.2f}"
