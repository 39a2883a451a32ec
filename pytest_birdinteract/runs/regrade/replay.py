"""Puts one episode's recorded submissions through a grading, in the order in which they were made."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pytest_birdinteract.episode.progress import Progress
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.runs.workbench import Workbench
from pytest_birdinteract.values.records import Attempt, EpisodeRecord, Verdict
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Task


@dataclass(frozen=True)
class Change:
    """`phase` and `attempt` count from 1. `after` is None for a pass in a phase that no longer opens."""

    item_id: str
    phase: int
    attempt: int
    before: Verdict
    after: Verdict | None


def replay(record: EpisodeRecord, task: Task, settings: Settings, bench: Workbench) -> EpisodeRecord:
    """A phase ends at its first pass, and phase 2 starts from the SQL that this grading accepts."""
    progress = Progress(task, settings.mode)
    with bench.starting_state(task) as state:
        for position, recorded in enumerate(record.phases[: len(task.phases)]):
            if position:
                state.open_phase_two(progress.accepted_sql)
                progress.open_next()
            for attempt in recorded.attempts:
                verdict = grade(
                    attempt.sql,
                    progress.phase,
                    state.database,
                    settings.grading,
                    test_time_limit=bench.test_time_limit,
                )
                progress.add(Attempt(attempt.sql, verdict))
                if verdict.passed:
                    break
            if not progress.current.passed:
                break
    ended_alike = [phase.passed for phase in progress.opened] == [phase.passed for phase in record.phases]
    return replace(
        record,
        status="passed" if progress.solved else "failed",
        stop_reason=record.stop_reason if ended_alike else "solved" if progress.solved else "regraded",
        reward=progress.reward,
        phases=tuple(progress.opened),
    )


def changes_between(before: EpisodeRecord, after: EpisodeRecord) -> Iterator[Change]:
    for number, phase in enumerate(before.phases, start=1):
        if number <= len(after.phases):
            pairs = zip(phase.attempts, after.phases[number - 1].attempts, strict=False)
            for attempt, (old, new) in enumerate(pairs, start=1):
                if old.verdict.passed != new.verdict.passed:
                    yield Change(before.item_id, number, attempt, old.verdict, new.verdict)
        elif phase.passed:
            yield Change(before.item_id, number, len(phase.attempts), phase.attempts[-1].verdict, None)
