"""Grades a run again, once its recorded verdicts have been reproduced."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.records import GUESSED, Attempt, EpisodeRecord, Verdict
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.episode.progress import Progress
from pytest_birdinteract.grading.gradings import GradingRules, grading_at
from pytest_birdinteract.grading.without_sql import grade_decline, grade_rows
from pytest_birdinteract.protocols.finding import find_protocol
from pytest_birdinteract.review.database_pool import DatabasePool
from pytest_birdinteract.review.recorded_runs import (
    open_recorded_pool,
    require_same_data,
    scored_records,
    tasks_by_item,
)
from pytest_birdinteract.runs.store.log import RunLog
from pytest_birdinteract.runs.store.withholding import with_missed_gold, withhold_gold
from pytest_birdinteract.runs.store.writer import PlannedWriter, new_run_id


@dataclass(frozen=True)
class ChangedVerdict:
    """A submission whose verdict changes.

    `phase` and `attempt` count from 1. `after` is None for a pass in a phase that no longer opens.
    """

    item_id: str
    phase: int
    attempt: int
    before: Verdict
    after: Verdict | None

    @property
    def place(self) -> tuple[str, int, int]:
        return self.item_id, self.phase, self.attempt


@dataclass(frozen=True)
class Regraded:
    """The result of regrading a run.

    `log` is the run under the new grading, in memory. `tasks` has each item's task.

    `unplayed_follow_ups` are the items with a phase that only now passes, so the next was never asked.
    `revised` are the verdicts that the run's own grading has come to decide differently since.
    """

    log: RunLog
    tasks: Mapping[str, Task]
    reproduced: int
    changes: Sequence[ChangedVerdict]
    unplayed_follow_ups: Sequence[str]
    revised: Sequence[ChangedVerdict] = ()


def regrade(log: RunLog, task_set: TaskSet, settings: Settings) -> Regraded:
    """`settings` are the run's, with the new grading and with the data and the server where they now are."""
    require_same_data(log, {"data": task_set.fingerprint})
    tasks = tasks_by_item(log, task_set)
    recorded = scored_records(log)
    with open_recorded_pool(log, task_set, settings) as pool:

        def replay(records: Sequence[EpisodeRecord], rules: GradingRules, label: str) -> list[EpisodeRecord]:
            return pool.map(
                lambda record: _replay(record, tasks[record.item_id], settings, rules, pool), records, label
            )

        own = log.manifest.settings.grading
        rules = grading_at(own, settings.grading_revision)
        replayed = replay(recorded, rules, "Reproducing")
        unexplained = revised = _changes(recorded, replayed)
        if revised and (earlier := grading_at(own, log.manifest.provenance.grading_revision)) is not rules:
            # Only these episodes, because a resumed run may have been graded by both revisions.
            differing = [log.records[item_id] for item_id in dict.fromkeys(c.item_id for c in revised)]
            unexplained = _changes(differing, replay(differing, earlier, "Reproducing"))
        _require_same_verdicts(log, unexplained)
        if settings.grading != own:
            replayed = replay(recorded, grading_at(settings.grading, settings.grading_revision), "Regrading")
    manifest = replace(
        log.manifest,
        id=new_run_id(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=replace(log.manifest.settings, grading=settings.grading, clock=settings.clock),
        provenance=replace(log.manifest.provenance, grading_revision=settings.grading_revision),
        regraded_from=log.manifest.id,
    )
    return Regraded(
        RunLog(log.path, manifest, {**log.records, **{record.item_id: record for record in replayed}}),
        tasks,
        reproduced=sum(len(phase.attempts) for record in recorded for phase in record.phases),
        changes=_changes(recorded, replayed),
        unplayed_follow_ups=[
            new.item_id
            for new in replayed
            if new.stop_reason == "regraded" and new.phases[-1].passed and new.status != "passed"
        ],
        revised=revised,
    )


def write_run(regraded: Regraded, path: Path) -> None:
    manifest = regraded.log.manifest
    oracle, hidden, records = manifest.provenance.agent == "oracle", manifest.gold_is_hidden, []
    for item_id, record in regraded.log.records.items():
        whole = with_missed_gold(replace(record, gold_detail=None), regraded.tasks[item_id])
        records.append((withhold_gold(whole, regraded.tasks[item_id], oracle=oracle, hidden=hidden), whole))
    with closing(PlannedWriter.create(path, manifest)) as writer:
        try:
            writer.append_all(records)
        except OSError as error:
            raise UsageError(f"Cannot write to {path}: {error.strerror}. Name another folder.") from None


def _replay(
    record: EpisodeRecord, task: Task, settings: Settings, grading: GradingRules, pool: DatabasePool
) -> EpisodeRecord:
    """A phase ends at its first pass, and the next starts from the SQL that this grading accepts."""
    with pool.state_at(task) as state:
        ruleset = find_protocol(settings.protocol).rules(settings.mode, state.database.dialect)
        progress = Progress(task, ruleset)

        def verdict_on(attempt: Attempt) -> Verdict:
            number, database = progress.number, state.database
            if attempt.verdict.cause == GUESSED:
                return attempt.verdict
            if attempt.declined is not None:
                return grade_decline(task.phases[number - 1])
            if attempt.rows:
                return grade_rows(attempt.rows, task.phases[number - 1], database, grading)
            limit = pool.test_time_limit
            return ruleset.grader.verdict(attempt.sql, task, number, state, grading, test_time_limit=limit)

        for position, recorded in enumerate(record.phases[: len(task.phases)]):
            if position:
                progress.open_next(state)
            for attempt in recorded.attempts:
                verdict = verdict_on(attempt)
                progress.add(replace(attempt, verdict=verdict))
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


def _changes(before: Sequence[EpisodeRecord], after: Sequence[EpisodeRecord]) -> list[ChangedVerdict]:
    return [change for pair in zip(before, after, strict=True) for change in _changes_between(*pair)]


def _changes_between(before: EpisodeRecord, after: EpisodeRecord) -> Iterator[ChangedVerdict]:
    for number, phase in enumerate(before.phases, start=1):
        if number <= len(after.phases):
            pairs = zip(phase.attempts, after.phases[number - 1].attempts, strict=False)
            for attempt, (old, new) in enumerate(pairs, start=1):
                if old.verdict.passed != new.verdict.passed:
                    yield ChangedVerdict(before.item_id, number, attempt, old.verdict, new.verdict)
        elif phase.passed:
            yield ChangedVerdict(
                before.item_id, number, len(phase.attempts), phase.attempts[-1].verdict, None
            )


def _require_same_verdicts(log: RunLog, changes: Sequence[ChangedVerdict]) -> None:
    lines = [
        f"  {change.item_id}, phase {change.phase}, attempt {change.attempt}: "
        + (
            f"passed then, and fails now. {change.after.explanation}"
            if change.before.passed
            else "failed then, and passes now."
        )
        + "\n"
        for change in changes
        if change.after
    ]
    if lines:
        raise UsageError(
            f"Cannot reproduce the recorded verdicts of {log.path}, so a new score could not be trusted:\n"
            f"{''.join(lines)}Use the server that the run used. If the SQL reads the clock, pin the day of "
            f"the run with --clock={log.manifest.settings.clock or log.manifest.created[:10]}."
        )
