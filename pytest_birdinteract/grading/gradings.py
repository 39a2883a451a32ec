"""The table of gradings. A grading is one entry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from pytest_birdinteract.core.settings import Grading, Settings
from pytest_birdinteract.core.task import Phase, TaskSet
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.comparer.cells import corrected_cell, exact_cell
from pytest_birdinteract.grading.comparer.leeway import order_counts, tolerance_for
from pytest_birdinteract.grading.rows.rules import RowRules, declared_places, official_rules
from pytest_birdinteract.grading.task_tests.helpers import Helpers
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rewrites import unwrap_round_calls


@dataclass(frozen=True)
class GradingRules:
    """All that one grading decides. The defaults are those of official grading."""

    row_rules: Callable[[Phase, TaskDatabase], RowRules] = lambda phase, _: official_rules(
        phase.conditions.order
    )
    helpers: Callable[..., Helpers] = Helpers
    """What gives a task's test its globals."""
    tests_see_own_names: bool = False
    unfetched_fails: bool = True
    """Whether a string that starts like a query must return a result: see `fetching.py`."""
    checks_state: bool = False
    """Whether a Query must change nothing, and a Management phase with no tests is decided by its tables."""
    checks_schema: bool = False
    """Whether such a phase is also decided by its schema, its exact values and the times that it writes."""
    rechecks: bool = False
    """Whether SQL that passes must then pass the recheck, which `PhaseGrader.verdict` adds."""
    second_opinion: Grading | None = "corrected"
    """The grading whose disagreement a verdict notes."""


def _first_strict_rules(phase: Phase, database: TaskDatabase) -> RowRules:
    places = declared_places(phase)
    return RowRules(
        phase.conditions.order,
        cell=partial(corrected_cell, places=places, zone=database.time_zone),
        places=places,
        duplicates_count=True,
        ties_forgiven=True,
        padding_counts=False,
        empty_can_pass=True,
        rewrites=(),
        isolated=True,
        every_row=True,
    )


def _strict_rules(phase: Phase, database: TaskDatabase) -> RowRules:
    tolerance = partial(tolerance_for, phase, phase.gold, database.dialect)
    return replace(
        _first_strict_rules(phase, database),
        ordered=order_counts(phase, phase.gold, database.dialect),
        cell=partial(exact_cell, zone=database.time_zone),
        tolerance=tolerance(),
        with_short_floats=tolerance,
        forgives_chance=True,
    )


def _corrected_rules(phase: Phase, database: TaskDatabase) -> RowRules:
    """The first strict rules, but for rounding and duplicates, which the benchmark means to forgive."""
    conditions, dialect = phase.conditions, database.dialect
    # In an ordered result, official grading forgives duplicates only by removing the gold's DISTINCT.
    counted_officially = conditions.order and not Query.last_of("".join(phase.gold[-1:]), dialect).is_distinct
    return replace(
        _first_strict_rules(phase, database),
        rewrites=(partial(unwrap_round_calls, dialect=dialect),),
        duplicates_count=conditions.distinct or counted_officially,
    )


def _first_corrected_rules(phase: Phase, database: TaskDatabase) -> RowRules:
    """The first revision of corrected grading, which did not read a `decimal` in a list."""
    if phase.conditions.decimal_in_list:
        phase = replace(phase, conditions=replace(phase.conditions, decimal=None))
    rules = _corrected_rules(phase, database)
    return replace(rules, duplicates_count=phase.conditions.distinct, padding_counts=True)


_CORRECTED = GradingRules(
    _corrected_rules, tests_see_own_names=True, unfetched_fails=False, second_opinion="official"
)

_FIRST_STRICT = replace(_CORRECTED, row_rules=_first_strict_rules, checks_state=True, second_opinion=None)
_STRICT = replace(_FIRST_STRICT, row_rules=_strict_rules, checks_schema=True)

GRADINGS: Mapping[Grading, GradingRules] = {
    "official": GradingRules(),
    "corrected": _CORRECTED,
    "strict": _STRICT,
    "robust": replace(_STRICT, rechecks=True),
}

EARLIER_GRADINGS: Mapping[tuple[int, Grading], GradingRules] = {
    (1, "official"): GradingRules(unfetched_fails=False),
    (1, "corrected"): replace(_CORRECTED, row_rules=_first_corrected_rules),
    (2, "strict"): _FIRST_STRICT,
}
"""Rules that have since changed, each by the last `GRADING_REVISION` that had them. Stored runs keep them."""


def revision_of_rules(grading: Grading, revision: int) -> int:
    """The revision that brought in the rules which the grading had at `revision`."""
    ended = [last for last, name in EARLIER_GRADINGS if name == grading and last < revision]
    return max(ended, default=0) + 1


def grading_at(grading: Grading, revision: int) -> GradingRules:
    """The rules that the grading had at that revision."""
    later = [last for last, name in EARLIER_GRADINGS if name == grading and last >= revision]
    return EARLIER_GRADINGS[min(later), grading] if later else GRADINGS[grading]


def with_chosen_grading(task_set: TaskSet, settings: Settings) -> TaskSet:
    """The set with the grading that the options name, or else its own, or else the default for its kind."""
    default: Grading = "strict" if task_set.written_in_yaml else "official"
    chosen = settings.grading if "grading" in settings.given else task_set.grading
    return replace(task_set, grading=chosen or default)


def find_grading(grading: Grading | GradingRules) -> GradingRules:
    return GRADINGS[grading] if isinstance(grading, str) else grading


def rules_for(grading: Grading | GradingRules, phase: Phase, database: TaskDatabase) -> RowRules:
    """The rules by which a grading compares this phase's rows."""
    grading = find_grading(grading)
    return replace(
        grading.row_rules(phase, database),
        columns=phase.conditions.columns,
        unfetched_fails=grading.unfetched_fails,
    )
