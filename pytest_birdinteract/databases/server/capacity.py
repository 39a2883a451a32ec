"""Checks at the start that a server has enough connections, so that no episode fails for want of one."""

from pytest_birdinteract.databases.server.admin import Admin
from pytest_birdinteract.databases.server.reaching import server_label
from pytest_birdinteract.values.errors import UsageError

_PER_WORKER = 1
_SPARE = 8

# Episodes log in as ordinary roles, which may not use the reserved connections.
_CAPACITY = """
    SELECT current_setting('max_connections')::int,
        current_setting('superuser_reserved_connections')::int
            + coalesce(current_setting('reserved_connections', true)::int, 0),
        (SELECT sum(numbackends) - 1 FROM pg_stat_database WHERE datname IS NOT NULL)
"""


def require_capacity(dsn: str, workers: int) -> None:
    with Admin(dsn) as admin:
        limit, reserved, used = admin.rows(_CAPACITY)[0]
    free = limit - reserved - used
    needed = workers * _PER_WORKER + _SPARE
    if needed > free:
        fitting = (free - _SPARE) // _PER_WORKER
        fewer = f"Use -n {fitting} or less, or raise" if fitting > 0 else "Raise"
        raise UsageError(
            f"{server_label(dsn)} has {free} free connections (max_connections is {limit}), and "
            f"this run needs {needed}. {fewer} max_connections to {limit + needed - free}."
        )
