"""What a worker must know of a run's PostgreSQL server. It travels as `Access.details`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_birdinteract.core.codec import from_plain
from pytest_birdinteract.engines.interface import Access

# The name of PostgreSQL's setting.
TIME_ZONE = "TimeZone"


@dataclass(frozen=True)
class PostgresAccess:
    """Where a run's databases are on a PostgreSQL server.

    `dsn` is the admin's. `templates` maps a set's database name to the run's own template.

    `owner_role` owns every object in the templates, and cannot log in. Every database and role that the
    run creates has a name that starts with `prefix`, by which the host finds and drops it.
    `shared_copies` are copies of the templates that any episode may connect to for reading.
    `settings` has each database's own, which every session on it gets. The time zone is always among them.
    `plain_passwords` says that the server refuses a password that is hashed beforehand.
    """

    dsn: str = field(repr=False)
    prefix: str
    owner_role: str
    templates: Mapping[str, str]
    shared_copies: Mapping[str, str]
    settings: Mapping[str, Mapping[str, str]]
    plain_passwords: bool = False


def server_of(access: Access) -> PostgresAccess:
    return from_plain(access.details, PostgresAccess)
