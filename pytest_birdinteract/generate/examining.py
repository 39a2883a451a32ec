"""Finds out, on its database, what can be hidden in one plain task."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.generate.english import mentions
from pytest_birdinteract.generate.follow_ups import with_another_clause, with_another_value
from pytest_birdinteract.generate.hiding import FollowUp, Hiding, Reason, furthest, in_order
from pytest_birdinteract.generate.kinds import (
    amounts,
    formulas,
    groups,
    layouts,
    ranges,
    ratios,
    segments,
    values,
)
from pytest_birdinteract.generate.pair import Known, Pair
from pytest_birdinteract.generate.proof import flaw_of, proved
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.review.database_pool import TaskOpener
from pytest_birdinteract.sql.parts import Constant, Parts
from pytest_birdinteract.sql.query import Query

# Best first: the later ones are easier to guess, or matter less.
_KINDS = (
    values.values,
    values.years,
    values.keywords,
    amounts.thresholds,
    values.dates,
    ranges.periods,
    ranges.lists,
    ranges.bounds,
    ratios.ratios,
    groups.attributes,
    groups.clauses,
    amounts.counts,
    formulas.winners,
    formulas.rankings,
    groups.individuals,
    segments.breakdowns,
    segments.varieties,
    segments.listings,
    formulas.statistics,
    formulas.figures,
    layouts.details,
    layouts.closing_details,
    layouts.orders,
    layouts.closing_orders,
)
_ASKS_FOR_ORDER = r"""(?ix) \b(?:(?:a|de)scending|(?:in|de)creasing|sort\w*|rank\w*|alphabetic\w*
    |chronologic\w*|order(?:ed|ing)?\s+(?:by|of|in|from|the|them|results?)|in\s+order
    |\w+st\s+(?:to|first)|starting\s+(?:from|with))\b"""
_MOST_HIDINGS = 2
_LONGEST_CODE = 3
LONGEST_REQUEST = 5_000


@dataclass(frozen=True)
class Job:
    """Plain tasks on one state of a database. `pinned` means a set's clock.

    The tasks of a group have one gold, and share their queries' results.
    """

    groups: Sequence[Sequence[Task]]
    vocabulary: frozenset[str]
    documented: str
    seed: int
    pinned: bool


@dataclass(frozen=True)
class Examined:
    """A plain task with its proved hidings, best first. With none, `reason` says why.

    `phase` is its first phase as a new task would grade it, or None if the gold is not fit for any task.
    """

    task: Task
    phase: Phase | None = None
    hidings: tuple[Hiding, ...] = ()
    follow_up: FollowUp | None = None
    reason: Reason = Reason.NOTHING_TO_HIDE
    constants: tuple[str, ...] = ()


def is_plain(task: Task) -> bool:
    first = task.phases[0]
    is_one_query = first.expects == "rows" and len(first.gold) == 1
    return is_one_query and not first.ambiguities and len(first.request) <= LONGEST_REQUEST


def examine(job: Job, databases: TaskOpener) -> list[Examined]:
    known, examined = Known(job.vocabulary), []
    with databases.state_at(job.groups[0][0]) as state:
        for tasks in job.groups:
            runner = SqlRunner(state.database)
            examined += [_examine(task, Pair(task.phases[0], runner, known), job) for task in tasks]
            known.parts.clear()
    return examined


def _examine(task: Task, pair: Pair, job: Job) -> Examined:
    phase = _graded_as_asked(pair)
    if flaw := flaw_of(pair, phase, pinned=job.pinned):
        return Examined(task, reason=flaw)
    if not (parts := pair.parts_of(phase.gold[0])):
        return Examined(task, phase)
    is_stated = all(_is_stated(each, f"{pair.request} {job.documented}") for each in parts.constants)
    if not is_stated or _sorts_against(pair.request, parts):
        return Examined(task, reason=Reason.UNSTATED)
    hidings, reason = _proved_hidings(pair, phase, parts, job.pinned)
    chance = random.Random(f"{job.seed} {task.instance_id}")
    follow_up = with_another_clause(pair, phase, parts, chance, pinned=job.pinned)
    constants = tuple(constant.value.strip("%") for constant in parts.constants)
    return Examined(task, phase, hidings, follow_up, reason, constants)


def _graded_as_asked(pair: Pair) -> Phase:
    """The phase, without an order of rows or of columns that nobody asked for."""
    phase, result = pair.phase, pair.run(pair.phase.gold[0])
    conditions = phase.conditions
    if len(result.columns) > 1 and conditions.columns == "exact":
        conditions = replace(conditions, columns="any_order")
    is_sorted = Query.last_of(phase.gold[0], pair.database.dialect).is_sorted and len(result.rows or ()) > 1
    if is_sorted and not conditions.order_stated and not re.search(_ASKS_FOR_ORDER, phase.request):
        conditions = replace(conditions, order=False, order_stated=True)
    return replace(phase, conditions=conditions, rivals=())


def prove_proposal(job: tuple[Examined, Hiding], databases: TaskOpener) -> Hiding | Reason:
    examined, hiding = job
    assert examined.phase
    with databases.state_at(examined.task) as state:
        return proved(Pair(examined.phase, SqlRunner(state.database)), examined.phase, hiding)


def _proved_hidings(
    pair: Pair, phase: Phase, parts: Parts, pinned: bool
) -> tuple[tuple[Hiding, ...], Reason]:
    hidings: list[Hiding] = []
    reasons = [Reason.NOTHING_TO_HIDE]
    for candidate in (each for kind in _KINDS for each in kind(pair, parts)):
        hiding = proved(pair, in_order(phase, candidate.ordered), candidate)
        if isinstance(hiding, Reason):
            reasons.append(hiding)
            continue
        hidings.append(replace(hiding, follow_up=with_another_value(pair, phase, hiding, pinned=pinned)))
        if len(hidings) == _MOST_HIDINGS:
            break
    return tuple(hidings), furthest(reasons)


def _sorts_against(request: str, parts: Parts) -> bool:
    """Whether the request asks for the highest and the gold takes the lowest, or the reverse."""
    high = re.search(r"(?i)\b(?:(?<!at )most|highest|largest|greatest|biggest|maximum|descending)\b", request)
    low = re.search(r"(?i)\b(?:(?<!at )least|lowest|smallest|fewest|minimum|ascending)\b", request)
    return len(parts.sort_keys) == 1 and bool(high) != bool(low) and bool(high) != parts.descends


def _is_stated(constant: Constant, text: str) -> bool:
    """Whether an agent could know the constant. It can look up a flag or a short code, such as F."""
    value = constant.value.strip("%")
    if not constant.is_text:
        return value in ("0", "1") or bool(
            mentions(text, value) or re.search(rf"\b{re.escape(value)}\D", text)
        )
    return len(value) <= _LONGEST_CODE or value.lower() in text.lower()
