"""Everything that a score depends on, checked in one go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_birdinteract.checks import contents
from pytest_birdinteract.checks.gold import DIALECT_NAMES, require_gold
from pytest_birdinteract.checks.inspection import Inspection, absence_advice, inspect_databases
from pytest_birdinteract.databases.host_request import Progress
from pytest_birdinteract.databases.interface import OFFICIAL_TIME_ZONE
from pytest_birdinteract.datasets.loading import load_task_set
from pytest_birdinteract.guard.loading import is_guard_set, load_guard_set, require_answerable
from pytest_birdinteract.models.library import missing_keys, provider_of
from pytest_birdinteract.support.phrases import counted
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import TaskSet


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    topic: str
    text: str


def examine(settings: Settings, progress: Progress) -> Iterator[Finding]:
    """Raises `UsageError` only when the set cannot be loaded."""
    if is_guard_set(settings.set):
        yield from _guard(settings)
    else:
        task_set = load_task_set(settings.set, settings.gold)
        good = f"{counted(len(task_set.tasks), 'task')} on {DIALECT_NAMES[task_set.dialect]}"
        yield from _findings("tasks", good, warnings=task_set.warnings)
        inspection = inspect_databases(task_set, settings, progress)
        yield from _databases(task_set, inspection)
        yield from _gold(
            lambda: (
                require_gold(task_set, task_set.tasks)
                + inspection.gold.require_fit(task_set, inspection.catalog)
            )
        )
        yield from _server(task_set, inspection)
    yield from _keys(settings)


def _guard(settings: Settings) -> Iterator[Finding]:
    guard_set = load_guard_set(settings)
    good = f"{len(guard_set.questions):,} questions about {guard_set.task_set.name}"
    yield from _findings("questions", good, warnings=guard_set.task_set.warnings)
    yield from _gold(lambda: require_answerable(guard_set.task_set, guard_set.questions, settings))


def _databases(task_set: TaskSet, inspection: Inspection) -> Iterator[Finding]:
    catalog = inspection.catalog
    problems = [absence_advice(task_set, inspection.absent)] if inspection.absent else []
    problems += [*inspection.faults.values(), *contents.wrong_counts(task_set, catalog)]
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in contents.counts_of(catalog).items())
    yield from _findings("databases", counts, problems)
    if not catalog:
        return
    # A team's own database may have an empty table on purpose.
    empty = contents.empty_tables(catalog)
    problems, warnings = ([], empty) if task_set.written_in_yaml else (empty, [])
    problems = contents.missing_tables(task_set, catalog) + problems
    warnings += contents.cut_off_dumps(task_set, catalog)
    yield from _findings("tables", "every table has rows", problems, warnings)
    omitted = contents.undocumented_columns(task_set, catalog)
    yield from _findings("schema", "the schema text has every column", warnings=omitted)


def _gold(check: Callable[[], list[str]]) -> Iterator[Finding]:
    try:
        yield from _findings("gold", "nothing is missing, and it fits the set", warnings=check())
    except UsageError as error:
        yield Finding("problem", "gold", str(error))


def _server(task_set: TaskSet, inspection: Inspection) -> Iterator[Finding]:
    if not (facts := inspection.facts):
        return
    warnings = contents.other_version(task_set, facts) + inspection.warnings
    if facts.get("time_zone", OFFICIAL_TIME_ZONE) != OFFICIAL_TIME_ZONE:
        warnings.append(
            f"The time zone is {facts['time_zone']}, and the official one is {OFFICIAL_TIME_ZONE}."
        )
    described = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in facts.items())
    yield Finding("ok", "server", f"{DIALECT_NAMES[task_set.dialect]} {described}")
    yield from (Finding("warning", "server", text) for text in warnings)


def _keys(settings: Settings) -> Iterator[Finding]:
    for spec in settings.models.values():
        if spec.defaulted:
            continue
        if provider_of(spec) is None:
            problems = [f"litellm knows no provider for {spec.name}. Write it as PROVIDER/MODEL."]
        else:
            problems = [f"{spec.name} needs a key. Set {name}." for name in missing_keys(spec)]
        yield from _findings("model", f"{spec.name} lacks no key (no call was made)", problems)


def _findings(
    topic: str, good: str, problems: Sequence[str] = (), warnings: Sequence[str] = ()
) -> Iterator[Finding]:
    if not problems and not warnings:
        yield Finding("ok", topic, good)
    yield from (Finding("problem", topic, text) for text in problems)
    yield from (Finding("warning", topic, text) for text in warnings)
