"""Checks everything that a score depends on."""

from collections.abc import Callable, Iterable, Iterator

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.fingerprints import gold_fingerprint
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.releases import RELEASES
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.models.library import missing_keys, provider_of
from pytest_birdinteract.sets.checks import contents
from pytest_birdinteract.sets.checks.findings import Finding, require_no_problem
from pytest_birdinteract.sets.checks.gold import require_gold
from pytest_birdinteract.sets.checks.inspection import Inspection, absence_advice, inspect_databases
from pytest_birdinteract.sets.checks.release import unlike_files, unverified
from pytest_birdinteract.sets.guard.questions import is_guard_set, load_guard_set, require_answerable
from pytest_birdinteract.sets.loading import load_task_set


def examine(settings: Settings, progress: ShowProgress) -> Iterator[Finding]:
    """Raises `UsageError` only when the set cannot be loaded."""
    if is_guard_set(settings.set):
        yield from _guard(settings)
    else:
        task_set = load_task_set(settings.set, settings.gold)
        good = f"{counted(len(task_set.tasks), 'task')} on {DIALECTS[task_set.dialect].title}"
        yield from _or_ok("tasks", good, _warnings("tasks", task_set.warnings))
        inspection = inspect_databases(task_set, settings, progress)
        yield from _databases(task_set, inspection)
        yield from _gold(
            lambda: (
                require_gold(task_set, task_set.tasks)
                + require_no_problem(inspection.gold.findings(task_set, inspection.catalog))
            )
        )
        yield from _release(task_set, inspection)
        yield from _server(task_set, inspection)
    yield from _keys(settings)


def _guard(settings: Settings) -> Iterator[Finding]:
    guard_set = load_guard_set(settings)
    good = f"{len(guard_set.questions):,} questions about {guard_set.task_set.name}"
    yield from _or_ok("questions", good, _warnings("questions", guard_set.task_set.warnings))
    yield from _gold(lambda: require_answerable(guard_set.task_set, guard_set.questions, settings))


def _databases(task_set: TaskSet, inspection: Inspection) -> Iterator[Finding]:
    catalog = inspection.catalog
    absent = [absence_advice(task_set, inspection.absent)] if inspection.absent else []
    unopened = _problems("databases", [*absent, *inspection.faults.values()])
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in contents.counts_of(catalog).items())
    yield from _or_ok("databases", counts, [*unopened, *contents.wrong_counts(task_set, catalog)])
    if catalog:
        yield from _or_ok("tables", "every table has rows", contents.missing_data(task_set, catalog))
        omitted = contents.undocumented_columns(task_set, catalog)
        yield from _or_ok("schema", "the schema text has every column", omitted)


def _gold(check: Callable[[], list[str]]) -> Iterator[Finding]:
    try:
        yield from _or_ok("gold", "nothing is missing, and it fits the set", _warnings("gold", check()))
    except UsageError as error:
        yield Finding("problem", "gold", str(error))


def _release(task_set: TaskSet, inspection: Inspection) -> Iterator[Finding]:
    if not task_set.official:
        return
    unchecked = [
        f"the gold (fingerprint {gold_fingerprint(task_set.tasks)})",
        *unverified(RELEASES[task_set.official]),
    ]
    good = f"no other difference from the published {task_set.official}. Not verified: {', '.join(unchecked)}"
    yield from _or_ok("release", good, [*unlike_files(task_set), *inspection.unlike_release])


def _server(task_set: TaskSet, inspection: Inspection) -> Iterator[Finding]:
    if not (facts := inspection.facts):
        return
    described = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in facts.items())
    yield Finding("ok", "server", f"{DIALECTS[task_set.dialect].title} {described}")
    yield from contents.other_version(task_set, facts)
    yield from _warnings("server", inspection.warnings)
    yield from contents.other_time_zone(task_set, facts)


def _keys(settings: Settings) -> Iterator[Finding]:
    for spec in settings.models.values():
        if spec.defaulted:
            continue
        if provider_of(spec) is None:
            problems = [f"litellm knows no provider for {spec.name}. Write it as PROVIDER/MODEL."]
        else:
            problems = [f"{spec.name} needs a key. Set {name}." for name in missing_keys(spec)]
        yield from _or_ok(
            "model", f"{spec.name} lacks no key (no call was made)", _problems("model", problems)
        )


def _or_ok(topic: str, good: str, findings: Iterable[Finding]) -> list[Finding]:
    return list(findings) or [Finding("ok", topic, good)]


def _warnings(topic: str, texts: Iterable[str]) -> list[Finding]:
    return [Finding("warning", topic, text) for text in texts]


def _problems(topic: str, texts: Iterable[str]) -> list[Finding]:
    return [Finding("problem", topic, text) for text in texts]
