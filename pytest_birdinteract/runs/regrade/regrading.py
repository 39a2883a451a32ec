"""Grades a run again, once its recorded verdicts have been reproduced."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pytest_birdinteract.runs.folder import RunFolder
from pytest_birdinteract.runs.log import PRIVATE_FOLDER, WITHHELD, RunLog
from pytest_birdinteract.runs.provenance import new_run_id
from pytest_birdinteract.runs.regrade.replay import Change, changes_between, replay
from pytest_birdinteract.runs.withholding import withhold_gold
from pytest_birdinteract.runs.workbench import open_workbench
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Task, TaskSet


@dataclass(frozen=True)
class Regraded:
    """`log` is the run under the new grading, in memory. `tasks` has each item's task.

    `unplayed_follow_ups` are the items whose phase 1 only now passes, so that phase 2 was never asked.
    """

    log: RunLog
    tasks: Mapping[str, Task]
    reproduced: int
    changes: Sequence[Change]
    unplayed_follow_ups: Sequence[str]


def require_submissions(log: RunLog) -> None:
    if log.manifest.kind != "tasks":
        raise UsageError(f"{log.path} is a guard run, which has no SQL to grade. Name a run of tasks.")
    if not _scored(log):
        raise UsageError(f"{log.path} has no scored episode. Finish the run with --birdi-resume first.")
    if any(WITHHELD in a.sql for record in _scored(log) for p in record.phases for a in p.attempts):
        raise UsageError(
            f"The submissions of {log.path} are the gold, kept in its {PRIVATE_FOLDER}/ folder, which "
            "is missing or incomplete. Regrade the original folder."
        )


def regrade(log: RunLog, task_set: TaskSet, settings: Settings) -> Regraded:
    """`settings` are the run's, with the new grading and with the data and the server where they now are."""
    _require_same_data(log, {"data": task_set.fingerprint})
    by_id = {task.instance_id: task for task in task_set.tasks}
    tasks = {item.id: by_id[item.instance_id] for item in log.manifest.planned}
    recorded = _scored(log)
    needed = {record.item_id: tasks[record.item_id] for record in recorded}
    with open_workbench(
        task_set, list({t.instance_id: t for t in needed.values()}.values()), settings
    ) as bench:
        _require_same_data(log, {f"database:{name}": digest for name, digest in bench.host.hashes.items()})

        def replay_all(chosen: Settings, label: str) -> list[EpisodeRecord]:
            return bench.map(
                lambda record: replay(record, tasks[record.item_id], chosen, bench), recorded, label
            )

        replayed = replay_all(replace(settings, grading=log.manifest.settings.grading), "Reproducing")
        _require_same_verdicts(log, _changes(recorded, replayed))
        if settings.grading != log.manifest.settings.grading:
            replayed = replay_all(settings, "Regrading")
    manifest = replace(
        log.manifest,
        id=new_run_id(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=replace(log.manifest.settings, grading=settings.grading, clock=settings.clock),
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
    )


def write_run(regraded: Regraded, path: Path) -> None:
    manifest = regraded.log.manifest
    with closing(RunFolder.create(path, manifest)) as folder:
        try:
            for item_id, whole in regraded.log.records.items():
                oracle = manifest.provenance.agent == "oracle"
                folder.append(withhold_gold(whole, regraded.tasks[item_id], oracle=oracle), whole)
        except OSError as error:
            raise UsageError(f"Cannot write to {path}: {error.strerror}. Name another folder.") from None


def _scored(log: RunLog) -> list[EpisodeRecord]:
    return [record for record in log.records.values() if record.status != "error"]


def _changes(before: Sequence[EpisodeRecord], after: Sequence[EpisodeRecord]) -> list[Change]:
    return [change for pair in zip(before, after, strict=True) for change in changes_between(*pair)]


def _require_same_data(log: RunLog, hashes: Mapping[str, str]) -> None:
    recorded = log.manifest.provenance.hashes
    if changed := [name for name, digest in hashes.items() if recorded.get(name, digest) != digest]:
        raise UsageError(
            f"Cannot reproduce the verdicts of {log.path}, because it was played on other tasks, gold or "
            f"databases (the hash of {some_of(changed)} differs). Name the originals with --set and --gold."
        )


def _require_same_verdicts(log: RunLog, changes: Sequence[Change]) -> None:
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
