"""Proves a task by running it: its gold is sound, and its other readings give other rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import Final

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.generate.hiding import Hiding, Reason, Rival
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.grading.comparer.cells import CELL_ERRORS
from pytest_birdinteract.grading.gradings import rules_for
from pytest_birdinteract.grading.rows.limits import limit_cuts_a_tie
from pytest_birdinteract.grading.rows.pipeline import check_rows, matches
from pytest_birdinteract.sql.effects import draws_lots, only_reads
from pytest_birdinteract.sql.tie_breaks import LISTING
from pytest_birdinteract.sql.tokens import code_tokens

GRADING: Final = "strict"

_FEWEST_RIVALS = 2
_MOST_RIVALS = 3
_MOST_TRIED = 12


def flaw_of(pair: Pair, phase: Phase, *, pinned: bool) -> Reason | None:
    """Why the phase's gold cannot decide a task, if it cannot. `pinned` says that the set has a clock."""
    (gold,) = phase.gold
    result = pair.run(gold)
    if result.error is not None:
        return Reason.GOLD_FAILS
    if not has_rows(result):
        return Reason.NO_ROWS
    dialect = pair.database.dialect
    if _is_left_to_chance(pair, gold) or (not pinned and DIALECTS[dialect].reads_clock(gold)):
        return Reason.CHANCE
    if pair.runner.changes("gold", phase.gold):
        return Reason.GOLD_FAILS
    rules = replace(rules_for(GRADING, phase, pair.database), forgives_chance=False)
    if _picks_any_row(pair, phase) or limit_cuts_a_tie(phase.gold, result, rules, pair.runner):
        return Reason.CHANCE
    # This runs the gold a second time.
    return None if check_rows(phase.gold, phase.gold, rules, pair.runner).passed else Reason.CHANCE


def proved(pair: Pair, phase: Phase, hiding: Hiding) -> Hiding | Reason:
    """The hiding, with only the rivals that have rows, differ from each other and fail the task."""
    if any(passes(pair, phase, guess) for guess in hiding.guesses):
        return Reason.EXPLORABLE
    rivals = tuple(islice(_real_rivals(pair, phase, hiding), _MOST_RIVALS))
    return replace(hiding, rivals=rivals) if len(rivals) >= _FEWEST_RIVALS else Reason.FEW_RIVALS


def passes(pair: Pair, phase: Phase, sql: str) -> bool:
    """Whether grading accepts the SQL's rows. Unlike `grade`, it runs nothing twice and explains nothing."""
    result = pair.run(sql)
    for gold in phase.golds if result.rows else ():
        rules = rules_for(GRADING, replace(phase, gold=gold), pair.database)
        # `flaw_of` has proved the first gold.
        rules = replace(rules, gold_is_steady=gold == phase.gold)
        expected = pair.runner.alone("gold", gold, every_row=True)
        with suppress(*CELL_ERRORS):
            if matches(gold, expected, [sql], result, rules, pair.runner):
                return True
    return False


def has_rows(result: SqlResult) -> bool:
    """A lone 0 or NULL is what an aggregate makes of no rows."""
    rows = result.rows or []
    return len(rows) > 1 or any(value not in (None, 0) for row in rows for value in row)


def _real_rivals(pair: Pair, phase: Phase, hiding: Hiding) -> Iterator[Rival]:
    rules = rules_for(GRADING, phase, pair.database)
    seen = [pair.run(phase.gold[0])]
    for rival in hiding.rivals[:_MOST_TRIED]:
        if not only_reads(rival.sql, pair.database.dialect) or _is_left_to_chance(pair, rival.sql):
            continue
        result = pair.run(rival.sql)
        is_new = has_rows(result) and not any(rules.same(other, result) for other in seen)
        if is_new and not passes(pair, phase, rival.sql):
            seen.append(result)
            yield rival


def _is_left_to_chance(pair: Pair, sql: str) -> bool:
    """Whether it calls for a random value, or joins values into a list, whose order may be the engine's."""
    tokens = code_tokens(sql, pair.database.dialect)
    called = (name.key for name, bracket in pairwise(tokens) if bracket.key == "(")
    return draws_lots(sql, pair.database.dialect) or any(name in LISTING for name in called)


def _picks_any_row(pair: Pair, phase: Phase) -> bool:
    """Whether an output that is neither grouped nor aggregated has several values in a group."""
    parts = pair.parts_of(phase.gold[0])
    if not parts or not (loose := parts.ungrouped_outputs()):
        return False
    lowest, highest = (
        pair.run(parts.changed(*((term.span, f"{name}({term.sql})") for term in loose)))
        for name in ("min", "max")
    )
    return lowest.error is None and not rules_for(GRADING, phase, pair.database).same(lowest, highest)
