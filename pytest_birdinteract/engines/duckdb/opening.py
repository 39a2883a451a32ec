"""How a DuckDB file is opened, and the settings that keep SQL inside it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_birdinteract.engines.duckdb.process import Process
from pytest_birdinteract.engines.running import LARGEST_SCRATCH_SPACE
from pytest_birdinteract.sql.tokens import quote_name, quote_text

LOG_TYPE = "birdi"
DEFAULT_ZONE = "UTC"

_CONFIG = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # With more, the order of rows, what a LIMIT keeps, and the last digits of a sum change from run to run.
    "threads": 1,
    # By default there are several for each core, and their stacks count as memory.
    "async_threads": 1,
    "memory_limit": "2GiB",
    # SQL could read and write the files in it.
    "temp_directory": "",
    "checkpoint_threshold": "1TB",
}
# SQL can still reach an attached file and its log, unless the file system is switched off as well.
_CLOSED = "SET enable_external_access = false"
_NO_FILES = "SET disabled_filesystems = 'LocalFileSystem'"
_WITHOUT_LOG = "RECOVERY_MODE 'no_wal_writes'"
_LOCKED = "SET lock_configuration = true"


@dataclass(frozen=True)
class Stored:
    """A database in a file. `catalog` is the name by which views and golds know it."""

    file: Path
    catalog: str
    time_zone: str = DEFAULT_ZONE

    @property
    def use(self) -> str:
        return f"USE {quote_name(self.catalog)}.main"

    def attach(self, options: str, name: str = "") -> str:
        path, alias = quote_text(str(self.file)), quote_name(name or self.catalog)
        return f"ATTACH {path} AS {alias} (TYPE duckdb, {options})"


def catalog_of(file: Path) -> str:
    """The name that DuckDB itself gives the database in a file."""
    name = next(filter(None, file.name.split(".")), "db")
    return f"{name}_db" if name.lower() in ("main", "temp", "system") else name


def open_to_read(process: Process, stored: Stored) -> None:
    if process.holds != stored:
        _open(process, stored, [stored.attach("READ_ONLY")], [_NO_FILES])
        process.holds = stored


def open_to_try(process: Process, copy: Stored) -> None:
    """Nothing that SQL changes needs to reach the disk."""
    _open(process, copy, [copy.attach(_WITHOUT_LOG)], [_NO_FILES], _room_for(copy))


def open_to_keep(process: Process, copy: Stored) -> None:
    """For a next starting state, which `CHECKPOINT` writes. The copy's own file stays within reach."""
    _open(process, copy, [copy.attach("READ_ONLY false")], [], _room_for(copy))


def open_in_memory(process: Process, like: Stored, filling: Iterable[str]) -> None:
    _open(
        process, like, [f"ATTACH ':memory:' AS {quote_name(like.catalog)}", like.use, *filling], [_NO_FILES]
    )


def open_to_build(process: Process, target: Stored, *others: str, durable: bool = True) -> None:
    """For a new file, which may be larger than memory. `others` attach what it is made from."""
    config = {"temp_directory": f"{target.file}.tmp", "checkpoint_threshold": "256MiB"}
    options = "READ_ONLY false" if durable else _WITHOUT_LOG
    _open(process, target, [target.attach(options), *others], [], config=config)


def _room_for(copy: Stored) -> int:
    return copy.file.stat().st_size + LARGEST_SCRATCH_SPACE


def _open(
    process: Process,
    stored: Stored,
    attaching: list[str],
    sealing: list[str],
    largest_file: int | None = None,
    config: dict[str, str] | None = None,
) -> None:
    sqls = [
        # The database may itself be called `memory`.
        "ATTACH ':memory:' AS birdi_start; USE birdi_start; DETACH memory",
        f"SET GLOBAL TimeZone = {quote_text(stored.time_zone)}",
        *attaching,
        f"{stored.use}; DETACH birdi_start",
        f"SET logging_mode = 'ENABLE_SELECTED'; SET enabled_log_types = '{LOG_TYPE}'; SET enable_logging = 1",
        _CLOSED,
        *sealing,
        _LOCKED,
    ]
    process.holds = None
    process.ask("open", _CONFIG | (config or {}), sqls, largest_file)
