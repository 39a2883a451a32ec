"""The checks of `birdi doctor` that are cheap enough for the start of every run."""

from collections.abc import Sequence

from pytest_birdinteract.databases.interface import Host
from pytest_birdinteract.runs.health import contents
from pytest_birdinteract.runs.health.catalog import read_catalog
from pytest_birdinteract.values.task import Task, TaskSet


def quick_checks(task_set: TaskSet, tasks: Sequence[Task], host: Host) -> list[str]:
    """Warnings about the databases of `tasks`, beyond those that the set and the host carry."""
    catalog = read_catalog(host.access)
    uses_every_database = {task.database for task in tasks} == set(task_set.databases)
    return [
        *(contents.wrong_counts(task_set, catalog) if uses_every_database else []),
        *contents.missing_data(task_set, catalog),
        *contents.undocumented_columns(task_set, catalog),
        *contents.other_version(task_set, host.facts),
    ]
