"""Audits a set, task by task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.settings import STRICT_GRADINGS, Grading, Settings
from pytest_birdinteract.core.task import Phase, Task, TaskSet
from pytest_birdinteract.engines.interface import Access
from pytest_birdinteract.engines.registry import engine_of, server_url
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.audit import AUDITED_TOGETHER, PhaseAudit
from pytest_birdinteract.grading.causes import gold_detail
from pytest_birdinteract.grading.gradings import with_chosen_grading
from pytest_birdinteract.review.audit.wrong_answers import WEAK_DATA, PhaseToTry, wrong_answer_that_passes
from pytest_birdinteract.review.database_pool import DatabasePool, open_pool
from pytest_birdinteract.sets.checks.gold import lacking_gold, require_fitting_gold, require_gold
from pytest_birdinteract.sql.tokens import sets_replication_role

_ACCEPTS_NOTHING = ("test_passes_when_nothing_done", "gold_changes_nothing", "gold_returns_nothing")


@dataclass(frozen=True)
class PhaseFault:
    """A `Fault` with its task and its phase, which counts from 1. `gold_detail` starts with the gold SQL."""

    instance_id: str
    phase: int
    kind: str
    detail: str
    gold_detail: str = field(repr=False)


@dataclass(frozen=True)
class Omission:
    """A task or a phase that could not be audited. `phase` is None for a whole task."""

    instance_id: str
    phase: int | None
    reason: str


@dataclass(frozen=True)
class Audit:
    """The result of auditing a set. `highest_reward` runs from 0 to 100, over the audited tasks.

    `weak_data` has the phases whose data lets a wrong answer through. A sound set has some too, so they are
    not among the `faults`. It is None if no wrong answer was tried.
    """

    tasks: int
    phases: int
    faults: Sequence[PhaseFault]
    not_audited: Sequence[Omission]
    highest_reward: Mapping[Grading, float]
    warnings: Sequence[str]
    weak_data: Sequence[PhaseFault] | None


def audit_set(task_set: TaskSet, settings: Settings, *, wrong_answers: bool = True) -> Audit:
    """With `wrong_answers`, wrong versions of each gold are submitted too, which takes far longer."""
    task_set = with_chosen_grading(task_set, settings)
    gradings: Sequence[Grading] = ("strict",) if task_set.grading in STRICT_GRADINGS else AUDITED_TOGETHER
    obstacles = {task.instance_id: _obstacle(task, task_set, settings) for task in task_set.tasks}
    tasks = [task for task in task_set.tasks if obstacles[task.instance_id] is None]
    if not tasks:
        require_gold(task_set, task_set.tasks)
        raise UsageError(
            f"Nothing can be audited. These databases are missing: {some_of(list(task_set.databases))}. "
            "Run `birdi setup`, or name a server that holds them with --db."
        )
    warnings = require_fitting_gold(task_set, tasks)
    if wrong_answers and (reason := engine_of(task_set).lacks.get("recheck")):
        wrong_answers, warnings = False, [*warnings, f"Wrong answers are not tried. {reason}"]
    with open_pool(task_set, tasks, settings) as pool:
        audits = pool.map(
            partial(_audit_task, gradings=gradings, pool=pool, has_clock=bool(task_set.clock)),
            tasks,
            "Auditing",
        )
        if wrong_answers:
            _try_wrong_answers(tasks, audits, task_set.grading or "official", pool, bool(settings.show_gold))
    not_audited = [Omission(task_id, None, reason) for task_id, reason in obstacles.items() if reason]
    faults = []
    for task, phases in zip(tasks, audits, strict=True):
        reached = _phases_reached(task, phases)
        not_audited += [
            Omission(task.instance_id, number, f"no phase-{reached} gold that runs")
            for number in range(reached + 1, len(phases) + 1)
        ]
        for number, (phase, audit) in enumerate(zip(task.phases, phases, strict=True), start=1):
            faults += [
                PhaseFault(
                    task.instance_id, number, fault.kind, fault.detail, _with_gold(phase, fault.gold_detail)
                )
                for fault in audit.faults
            ]
    highest = {
        grading: round(100 * sum(_highest_reward(phases, grading) for phases in audits) / len(audits), 6)
        for grading in gradings
    }
    return Audit(
        len(tasks),
        sum(map(len, audits)),
        [fault for fault in faults if fault.kind != WEAK_DATA],
        not_audited,
        highest,
        [*task_set.warnings, *warnings],
        [fault for fault in faults if fault.kind == WEAK_DATA] if wrong_answers else None,
    )


def _obstacle(task: Task, task_set: TaskSet, settings: Settings) -> str | None:
    database = task_set.databases[task.database]
    on_a_server = server_url(task_set, settings)
    if lacking_gold([task]):
        return "no gold"
    return None if database.has_data or on_a_server else f"no database {database.name}"


def _audit_task(
    task: Task, gradings: Sequence[Grading], pool: DatabasePool, has_clock: bool
) -> list[PhaseAudit]:
    with pool.state_at(task, only_warns=True) as state:
        audits = [_audit_text(phase, pool.host.access, has_clock) for phase in task.phases]
        for warning in state.warnings:
            audits[0].add("preprocess_sql_fails", warning)
        for position, (phase, audit) in enumerate(zip(task.phases, audits, strict=True)):
            if position:
                if not _opens_next(task.phases[position - 1], audits[position - 1]):
                    break
                state.open_next(audits[position - 1].answer or ())
            kind_of(phase).audit(audit, phase, state.database, gradings, pool.test_time_limit)
    return audits


def _try_wrong_answers(
    tasks: Sequence[Task],
    audits: Sequence[Sequence[PhaseAudit]],
    grading: Grading,
    pool: DatabasePool,
    examples: bool,
) -> None:
    """Try each passable phase, except those already known to accept doing nothing or an empty result."""
    tried = [
        (
            audit,
            PhaseToTry(task, number, grading, [each.answer or () for each in phases[: number - 1]], examples),
        )
        for task, phases in zip(tasks, audits, strict=True)
        for number, audit in enumerate(phases, start=1)
        if grading in audit.passable_under and all(f.kind not in _ACCEPTS_NOTHING for f in audit.faults)
    ]
    faults = pool.map_in_processes(
        wrong_answer_that_passes, [job for _, job in tried], "Trying wrong answers"
    )
    for (audit, _), fault in zip(tried, faults, strict=True):
        audit.faults += filter(None, [fault])


def _audit_text(phase: Phase, access: Access, has_clock: bool) -> PhaseAudit:
    """With `has_clock`, the set itself pins the date."""
    audit = kind_of(phase).audit_text(phase)
    if not has_clock and any(
        DIALECTS[access.dialect].reads_clock(sql) for gold in phase.golds for sql in gold
    ):
        audit.add(
            "gold_reads_clock", "The gold reads the clock, so its result depends on the day of the run."
        )
    # The sandbox grants this one right where it can, so running the gold would not tell.
    if not access.superuser and any(sets_replication_role(sql, access.dialect) for sql in phase.gold):
        audit.add(
            "gold_needs_superuser",
            "The gold changes the session's replication role. That takes a superuser, or a right that a "
            "run can grant only if its own login is one.",
        )
    return audit


def _opens_next(phase: Phase, audit: PhaseAudit) -> bool:
    """Whether the next phase can be audited. It would look broken without what this one should have made."""
    return audit.answer is not None or not kind_of(phase).may_write


def _phases_reached(task: Task, audits: Sequence[PhaseAudit]) -> int:
    opens = list(map(_opens_next, task.phases, audits))
    return opens.index(False) + 1 if False in opens else len(opens)


def _with_gold(phase: Phase, detail: str) -> str:
    return detail if detail.startswith(gold_detail(phase.gold)) else gold_detail(phase.gold, detail)


def _highest_reward(phases: Sequence[PhaseAudit], grading: Grading) -> float:
    """What a-Interact pays for passing, at the first try, each phase that can be passed."""
    reward = 0.0
    for number, phase in enumerate(phases, start=1):
        if grading not in phase.passable_under:
            break
        reward += find_ruleset("a").reward(number, len(phases), attempt=1)
    return reward
