"""What regrade and recheck need of a run before they run its submissions again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.review.database_pool import DatabasePool, open_pool
from pytest_birdinteract.runs.store.log import PRIVATE_FOLDER, WITHHELD, RunLog


def require_submissions(log: RunLog) -> None:
    if log.manifest.kind != "tasks":
        raise UsageError(f"{log.path} is a guard run, which has no SQL to grade. Name a run of tasks.")
    if not scored_records(log):
        state = "is still running, and has" if log.locked else "has"
        raise UsageError(f"{log.path} {state} no scored episode. {log.how_to_finish} first.")
    attempts = (a for record in scored_records(log) for phase in record.phases for a in phase.attempts)
    if any(WITHHELD in attempt.sql or WITHHELD in (attempt.rows or "") for attempt in attempts):
        raise UsageError(
            f"The submissions of {log.path} may hold gold, and are kept in its {PRIVATE_FOLDER}/ folder, "
            "which is missing or incomplete. Name the original folder."
        )


def scored_records(log: RunLog) -> list[EpisodeRecord]:
    return [
        record for record in log.records.values() if record.status != "error" and not record.accepted_error
    ]


def require_same_data(log: RunLog, hashes: Mapping[str, str]) -> None:
    recorded = log.manifest.provenance.hashes
    if changed := [name for name, digest in hashes.items() if recorded.get(name, digest) != digest]:
        raise UsageError(
            f"Cannot reproduce the verdicts of {log.path}, because it was played on other tasks, gold or "
            f"databases (the hash of {some_of(changed)} differs). Name the originals with --set and --gold."
        )


def tasks_by_item(log: RunLog, task_set: TaskSet) -> dict[str, Task]:
    by_id = {task.instance_id: task for task in task_set.tasks}
    return {item.id: by_id[item.instance_id] for item in log.manifest.planned}


@contextmanager
def open_recorded_pool(log: RunLog, task_set: TaskSet, settings: Settings) -> Iterator[DatabasePool]:
    """The databases of the scored episodes. Raises `UsageError` unless they are those that the run used."""
    tasks = tasks_by_item(log, task_set)
    scored = (tasks[record.item_id] for record in scored_records(log))
    with open_pool(task_set, list({task.instance_id: task for task in scored}.values()), settings) as pool:
        require_same_data(log, {f"database:{name}": digest for name, digest in pool.host.hashes.items()})
        yield pool
