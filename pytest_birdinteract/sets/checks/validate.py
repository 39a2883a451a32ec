"""Finds every problem in a set's files, and those that show once its databases are loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.interface import Opener
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.grading.gradings import with_chosen_grading
from pytest_birdinteract.sets.checks import contents
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.gold import lacking_gold, unfit_gold
from pytest_birdinteract.sets.checks.inspection import absence_advice, inspect_databases
from pytest_birdinteract.sets.checks.phases import does_not_run, faults_in_text, faults_when_run
from pytest_birdinteract.sets.draft import Draft
from pytest_birdinteract.sets.guard.questions import is_guard_set, load_guard_set
from pytest_birdinteract.sets.loading import read_task_set
from pytest_birdinteract.sets.problems import Place, Problems


@dataclass(frozen=True)
class Validation:
    """What `birdi validate` found. `checked` counts the tasks or questions, as in `Tasks: 25`."""

    checked: str
    warnings: Sequence[Finding]
    problems: Sequence[Finding]


def validate(settings: Settings, progress: ShowProgress) -> Validation:
    """Each problem comes once, in the order of the files and their lines."""
    in_files, checked = Problems(), ""
    later: list[Finding] = []
    with in_files.collecting():
        if is_guard_set(settings.set):
            checked = f"Questions: {len(load_guard_set(settings).questions)}"
        else:
            task_set, draft = read_task_set(settings.set, settings.gold, in_files)
            task_set = with_chosen_grading(task_set, settings)
            draft.grading = task_set.grading
            checked = f"Tasks: {len(task_set.tasks)}"
            later += _check_tasks(task_set, draft)
            had_problems = bool(in_files.errors) or any(each.level == "problem" for each in later)
            later += _check_databases(task_set, draft, settings, progress, had_problems)
    findings = [
        *(Finding("warning", "files", text) for text in in_files.warnings),
        *(Finding("problem", "files", error.message, error.place) for error in in_files.errors),
        *later,
    ]
    problems = {str(finding): finding for finding in findings if finding.level == "problem"}
    warnings = [finding for finding in findings if finding.level == "warning"]
    return Validation(checked, warnings, sorted(problems.values(), key=_file_and_line))


def _file_and_line(finding: Finding) -> tuple[object, ...]:
    return (finding.place.path, finding.place.line or 0) if finding.place else ()


def _check_tasks(task_set: TaskSet, draft: Draft) -> Iterator[Finding]:
    for task in task_set.tasks:
        yield from faults_in_text(task, draft)
    if task_set.written_in_yaml:
        return
    # A public task file has no gold, so its absence is no fault of the files.
    if lacking := lacking_gold(task_set.tasks):
        text = f"There is no gold for {some_of(lacking, 3)}. Pass it as --gold FILE to check it."
        yield Finding("warning", "gold", text)
    yield from (replace(finding, place=Place(task_set.path)) for finding in unfit_gold(task_set, ()))


def _check_databases(
    task_set: TaskSet, draft: Draft, settings: Settings, progress: ShowProgress, had_problems: bool
) -> Iterator[Finding]:
    if reason := _why_not_loadable(task_set, settings):
        text = f"The databases were not loaded, so no SQL was checked. {reason}"
        yield Finding("warning", "databases", text)
        return
    in_yaml = task_set.written_in_yaml
    when_run: list[Finding] = []

    def run_task(opener: Opener, task: Task) -> None:
        when_run.extend(faults_when_run(task, draft, opener, settings))

    of_one_dialect = [t for t in task_set.tasks if task_set.databases[t.database].dialect == task_set.dialect]
    inspection = inspect_databases(
        replace(task_set, tasks=tuple(of_one_dialect)), settings, progress, run_task if in_yaml else None
    )
    yield from when_run
    # In YAML, a database whose file is not there has been reported already.
    if inspection.absent and not (in_yaml and had_problems):
        advice = absence_advice(task_set, inspection.absent)
        if in_yaml and not engine_of(task_set).has_server:
            yield Finding("problem", "databases", advice, draft.database_places[inspection.absent[0]])
        else:
            yield Finding("warning", "databases", advice)
    for name, fault in inspection.faults.items():
        yield Finding("problem", "databases", fault, draft.database_places.get(name, Place(task_set.path)))
    if in_yaml:
        yield from contents.stray_meanings(task_set, inspection.catalog)
    else:
        for task_id, error in inspection.gold.errors.items():
            yield does_not_run("the gold", error, draft.places[task_id, 0, "gold"])
    # Missing data is no fault of the task files.
    yield from (
        replace(each, level="warning") for each in contents.missing_data(task_set, inspection.catalog)
    )
    yield from contents.undocumented_columns(task_set, inspection.catalog)


def _why_not_loadable(task_set: TaskSet, settings: Settings) -> str | None:
    try:
        engine_of(task_set).require_programs(task_set, settings)
    except UsageError as error:
        return str(error)
    return None
