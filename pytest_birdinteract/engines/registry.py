"""Finds the engines, and the one that serves a set, a file or a URL."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from pytest_birdinteract.core.dialects import Found, engine_folders
from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.host_request import HostRequest, ShowProgress
from pytest_birdinteract.engines.interface import Access, Catalog, Host, Opener, TaskDatabase

HEADER_BYTES = 100


def _find_engines() -> dict[str, Engine]:
    engines: list[Engine] = [import_module(folder).ENGINE for folder in engine_folders()]
    return {engine.name: engine for engine in engines}


ENGINES: Mapping[str, Engine] = Found(_find_engines)


def engine_of(served: TaskSet | Access | TaskDatabase) -> Engine:
    return ENGINES[served.engine]


def default_engine(yaml_key: str) -> Engine:
    return next(engine for engine in ENGINES.values() if yaml_key in engine.default_for)


def engine_for_header(file: Path) -> Engine | None:
    header = b""
    with suppress(OSError):
        # Opening a pipe could wait for ever.
        if file.is_file():
            with file.open("rb") as stream:
                header = stream.read(HEADER_BYTES)
    return next((engine for engine in ENGINES.values() if engine.knows_header(header)), None)


def engine_for_suffix(file: Path) -> Engine | None:
    return next((engine for engine in ENGINES.values() if file.suffix.lower() in engine.file_suffixes), None)


def url_scheme(text: str) -> str | None:
    found = re.match(r"\s*([a-z][\w+:]*)://", text, re.IGNORECASE)
    return found[1] if found else None


def engine_for_scheme(scheme: str) -> Engine | None:
    wanted = (scheme.lower().partition("+")[0], "*")
    return next((each for name in wanted for each in ENGINES.values() if name in each.url_schemes), None)


def server_url(task_set: TaskSet, settings: Settings) -> str | None:
    """The user's server, if the set runs on one."""
    return (settings.db or task_set.db_url) if engine_of(task_set).has_server else None


def needs_private_server(task_set: TaskSet, settings: Settings) -> bool:
    return engine_of(task_set).has_server and not server_url(task_set, settings)


def host_databases(
    task_set: TaskSet,
    tasks: Sequence[Task],
    settings: Settings,
    run_id: str,
    progress: ShowProgress = lambda _message: None,
) -> Host:
    """Host the databases of `tasks`. Raises `UsageError`, with nothing left behind, if one is unusable."""
    from pytest_birdinteract.engines.scratch import sweep_scratch

    engine = engine_of(task_set)
    if settings.clock or task_set.clock:
        engine.require("clock")
    if settings.grading == "robust":
        engine.require("recheck")
    if any(map(_changes_data, tasks)):
        engine.require("changes")
    sweep_scratch()
    return engine.host(HostRequest(task_set, tasks, settings, run_id, progress))


def _changes_data(task: Task) -> bool:
    return bool(task.preprocess_sql or task.clean_up_sql) or any(
        phase.category != "Query" for phase in task.phases
    )


def require_connections(host: Host, workers: int) -> None:
    engine_of(host.access).require_connections(host.access, workers)


def connect(access: Access) -> Opener:
    return engine_of(access).connect(access)


def read_catalog(access: Access) -> Catalog:
    return engine_of(access).read_catalog(access)


def fault_of_our_limit(error: BaseException) -> DatabaseError | None:
    return next(filter(None, (engine.fault_behind(error) for engine in ENGINES.values())), None)
