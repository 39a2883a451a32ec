"""Makes the databases of a run ready, in the controller."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.databases.interface import Host
from pytest_birdinteract.databases.server.demand import Demand
from pytest_birdinteract.databases.server.scratch import sweep_scratch
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Task, TaskSet


def host_databases(
    task_set: TaskSet,
    tasks: Sequence[Task],
    settings: Settings,
    run_id: str,
    progress: Callable[[str], None] = lambda _message: None,
) -> Host:
    """Host the databases of `tasks`. Raises `UsageError`, with nothing left behind, if one is unusable."""
    sweep_scratch()
    demand = Demand(task_set, tasks, settings, run_id, progress)
    if task_set.dialect == "sqlite":
        from pytest_birdinteract.databases.server.sqlite_files import SqliteHost

        return SqliteHost(demand)
    if url := settings.db or task_set.db_url:
        from pytest_birdinteract.databases.server.existing import ExistingHost

        return ExistingHost(demand, url)
    from pytest_birdinteract.databases.server.private import PrivateHost

    return PrivateHost(demand)


def require_connections(host: Host, workers: int) -> None:
    """Raise `UsageError` if the server has too few free connections for that many workers."""
    if host.access.postgres:
        from pytest_birdinteract.databases.server.capacity import require_capacity

        require_capacity(host.access.postgres.dsn, max(workers, 1))
