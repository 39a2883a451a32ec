"""The way in to a run's databases: hosts them in the controller, and connects to them in a worker."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.databases.host_request import HostRequest
from pytest_birdinteract.databases.interface import Access, Engine, Host
from pytest_birdinteract.databases.scratch import sweep_scratch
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
    demand = HostRequest(task_set, tasks, settings, run_id, progress)
    if task_set.dialect == "sqlite":
        from pytest_birdinteract.databases.sqlite.hosting import SqliteHost

        return SqliteHost(demand)
    if url := settings.db or task_set.db_url:
        from pytest_birdinteract.databases.postgres.hosting.existing import ExistingHost

        return ExistingHost(demand, url)
    from pytest_birdinteract.databases.postgres.hosting.private import PrivateHost

    return PrivateHost(demand)


def require_connections(host: Host, workers: int) -> None:
    """Raise `UsageError` if the server has too few free connections for that many workers."""
    if host.access.postgres:
        from pytest_birdinteract.databases.postgres.hosting.admin import require_capacity

        require_capacity(host.access.postgres.dsn, max(workers, 1))


def connect(access: Access) -> Engine:
    """Opens no connection yet, and imports only the driver that the run needs."""
    if access.dialect == "sqlite":
        from pytest_birdinteract.databases.sqlite.engine import SqliteEngine

        return SqliteEngine(access)

    from pytest_birdinteract.databases.postgres.engine import PostgresEngine

    return PostgresEngine(access)
