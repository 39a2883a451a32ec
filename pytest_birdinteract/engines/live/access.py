"""What a worker must know of a run's live databases. It travels as `Access.details`, and holds no secret."""

from dataclasses import dataclass

from pytest_birdinteract.core.codec import from_plain
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Access

DEFAULT_CONNECTIONS = 8


@dataclass(frozen=True)
class LiveAccess:
    """One database: its YAML keys as they are written, and what the server said when the run started.

    `functions` are those that SQL may not call. `has_snapshots` says that a transaction sees every table at
    one moment.
    """

    url: str
    schemas: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    connections: int | None = None
    functions: tuple[str, ...] = ()
    has_snapshots: bool = False
    time_zone: str = OFFICIAL_TIME_ZONE


def databases_of(access: Access) -> dict[str, LiveAccess]:
    return {name: from_plain(plain, LiveAccess) for name, plain in access.details.items()}


def most_connections(access: Access) -> int | None:
    """The lowest limit that any of the databases states."""
    return min((each.connections for each in databases_of(access).values() if each.connections), default=None)
