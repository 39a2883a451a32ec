"""The pipeline that both gradings share: run as written, rewrite, run both sides, compare."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_birdinteract.databases.interface import SqlResult
from pytest_birdinteract.grading.rows.cells import CELL_ERRORS
from pytest_birdinteract.grading.rows.rules import RowRules, same_results
from pytest_birdinteract.grading.rows.ties import tie_ranks
from pytest_birdinteract.grading.runner import Runner, Side


@dataclass(frozen=True)
class RowCheck:
    """`submitted` and `expected` come from the rewritten SQL, and are None if an earlier step failed."""

    passed: bool
    written: SqlResult
    submitted: SqlResult | None = None
    expected: SqlResult | None = None


def try_rows(submission: Sequence[str], gold: Sequence[str], rules: RowRules, runner: Runner) -> RowCheck:
    rewritten_gold = rules.rewrite(gold)
    steps: list[tuple[Side, Sequence[str]]] = [
        ("submission", submission),
        ("submission", rules.rewrite(submission)),
        ("gold", rewritten_gold),
    ]
    outcomes = _each_alone(steps, rules, runner) if rules.isolated else runner.in_turn(steps)
    if outcomes[-1].error is not None:
        return RowCheck(False, *outcomes)
    _, submitted, expected = outcomes
    try:
        passed = same_results(submitted, expected, rules, lambda: tie_ranks(rewritten_gold, expected, runner))
    except CELL_ERRORS:
        # Officially, a value that cannot be normalised fails the phase.
        passed = False
    return RowCheck(passed, *outcomes)


def _each_alone(
    steps: Sequence[tuple[Side, Sequence[str]]], rules: RowRules, runner: Runner
) -> list[SqlResult]:
    outcomes = []
    for side, sqls in steps:
        outcomes.append(runner.alone(side, sqls, every_row=rules.every_row))
        if outcomes[-1].error is not None:
            break
    return outcomes
