"""The pipeline that both gradings share: run as written, rewrite, run both sides, compare."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_birdinteract.databases.interface import Outcome
from pytest_birdinteract.grading.rows.cells import CELL_ERRORS
from pytest_birdinteract.grading.rows.comparison import same_results
from pytest_birdinteract.grading.rows.rules import Rules
from pytest_birdinteract.grading.rows.ties import tie_ranks
from pytest_birdinteract.grading.runner import Runner, Side


@dataclass(frozen=True)
class Trial:
    """`submitted` and `expected` come from the rewritten SQL, and are None if an earlier step failed."""

    passed: bool
    written: Outcome
    submitted: Outcome | None = None
    expected: Outcome | None = None


def try_rows(submission: Sequence[str], gold: Sequence[str], rules: Rules, runner: Runner) -> Trial:
    rewritten_gold = rules.rewrite(gold)
    steps: list[tuple[Side, Sequence[str]]] = [
        ("submission", submission),
        ("submission", rules.rewrite(submission)),
        ("gold", rewritten_gold),
    ]
    outcomes = _each_alone(steps, rules, runner) if rules.isolated else runner.in_turn(steps)
    if outcomes[-1].error is not None:
        return Trial(False, *outcomes)
    _, submitted, expected = outcomes
    try:
        passed = same_results(submitted, expected, rules, lambda: tie_ranks(rewritten_gold, expected, runner))
    except CELL_ERRORS:
        # Officially, a value that cannot be normalised fails the phase.
        passed = False
    return Trial(passed, *outcomes)


def _each_alone(steps: Sequence[tuple[Side, Sequence[str]]], rules: Rules, runner: Runner) -> list[Outcome]:
    outcomes = []
    for side, sqls in steps:
        outcomes.append(runner.alone(side, sqls, every_row=rules.every_row))
        if outcomes[-1].error is not None:
            break
    return outcomes
