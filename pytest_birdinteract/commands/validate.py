"""Finds every problem in a set's files, and those that show once its databases are loaded."""

from contextlib import closing
from dataclasses import replace

from pytest_birdinteract.checks import contents
from pytest_birdinteract.checks.gold import cannot_pass, lacking_gold, require_fitting_gold
from pytest_birdinteract.checks.inspection import absence_advice, inspect_databases
from pytest_birdinteract.databases.host_request import Progress
from pytest_birdinteract.databases.interface import Engine, SqlResult, TaskDatabase
from pytest_birdinteract.databases.postgres.hosting.binaries import find_binaries
from pytest_birdinteract.databases.sql_tokens import code_tokens
from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.loading import read_task_set
from pytest_birdinteract.datasets.problems import Place, Problems
from pytest_birdinteract.grading.task_tests.running import compile_test
from pytest_birdinteract.support.phrases import some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Phase, Task, TaskSet


def validate(settings: Settings, problems: Problems, progress: Progress) -> TaskSet:
    task_set, draft = read_task_set(settings.set, settings.gold, problems)
    _check_phases(task_set, draft, problems)
    if not task_set.written_in_yaml:
        _check_gold(task_set, problems)
    if reason := _why_not_loadable(task_set, settings):
        problems.warnings.append(f"The databases were not loaded, so no SQL was checked. {reason}")
    else:
        _check_databases(task_set, draft, settings, problems, progress)
    return task_set


def _check_phases(task_set: TaskSet, draft: Draft, problems: Problems) -> None:
    for task in task_set.tasks:
        for number, phase in enumerate(task.phases):
            if cannot_pass(phase):
                problems.add(
                    draft.places[task.instance_id, number, "gold"],
                    "it returns no rows, so no answer can match it. Grade it by tests, as a Management task.",
                )
            for index, source in enumerate(phase.tests if phase.graded_by_tests else ()):
                if fault := _fault_of_test(source):
                    problems.add(draft.places[task.instance_id, number, index], fault)


def _fault_of_test(source: str) -> str | None:
    code = compile_test(source)
    if isinstance(code, str):
        return f"the test does not compile: {code}."
    if "test_case" not in code.co_names:
        return "the test defines no test_case(pred_sqls, sol_sqls, db_name, conn), so any SQL would pass it."
    return None


def _check_gold(task_set: TaskSet, problems: Problems) -> None:
    """A public task file has no gold, so its absence is no fault of the files."""
    if lacking := lacking_gold(task_set.tasks):
        problems.warnings.append(
            f"There is no gold for {some_of(lacking, 3)}. Pass it as --gold FILE to check it."
        )
    try:
        require_fitting_gold(task_set, ())
    except UsageError as error:
        problems.add(Place(task_set.path), str(error))


def _why_not_loadable(task_set: TaskSet, settings: Settings) -> str | None:
    if task_set.dialect == "postgresql" and not (settings.db or task_set.db_url):
        try:
            find_binaries(settings.postgresql_exec)
        except UsageError as error:
            return str(error)
    return None


def _check_databases(
    task_set: TaskSet, draft: Draft, settings: Settings, problems: Problems, progress: Progress
) -> None:
    of_one_dialect = [t for t in task_set.tasks if task_set.databases[t.database].dialect == task_set.dialect]
    rehearse = Rehearsal(draft, problems).play if task_set.written_in_yaml else None
    had_errors = bool(problems.errors)
    inspection = inspect_databases(
        replace(task_set, tasks=tuple(of_one_dialect)), settings, progress, rehearse
    )
    # In YAML, a database whose file is not there has been reported already.
    if inspection.absent and not (task_set.written_in_yaml and had_errors):
        advice = absence_advice(task_set, inspection.absent)
        if task_set.written_in_yaml and task_set.dialect == "sqlite":
            problems.add(draft.database_places[inspection.absent[0]], advice)
        else:
            problems.warnings.append(advice)
    for name, fault in inspection.faults.items():
        problems.add(draft.database_places.get(name, Place(task_set.path)), fault)
    if task_set.written_in_yaml:
        problems.warnings += contents.stray_meanings(task_set, inspection.catalog)
    else:
        for task_id, error in inspection.gold.errors.items():
            problems.add(draft.places[task_id, 0, "gold"], does_not_run("the gold", error))
    problems.warnings += [
        *contents.missing_data(task_set, inspection.catalog),
        *contents.undocumented_columns(task_set, inspection.catalog),
    ]


class Rehearsal:
    def __init__(self, draft: Draft, problems: Problems) -> None:
        self._places, self._problems = draft.places, problems

    def play(self, engine: Engine, task: Task) -> None:
        """It stops at a task's first failure, because later SQL may depend on what failed."""
        first, *later = task.phases
        with closing(engine.open(task.database)) as database:
            if not self._advances(database, task, "preprocess_sql", task.preprocess_sql):
                return
            if not self._solves(database, first, self._places[task.instance_id, 0, "gold"]):
                return
            if later or task.clean_up_sql:
                database.advance(first.gold)
            if self._advances(database, task, "clean_up_sql", task.clean_up_sql) and later:
                self._solves(database, later[0], self._places[task.instance_id, 1, "gold"])

    def _advances(self, database: TaskDatabase, task: Task, key: str, sqls: tuple[str, ...]) -> bool:
        if sqls and (error := database.advance(sqls).error):
            self._problems.add(self._places[task.instance_id, key], does_not_run("it", error))
            return False
        return True

    def _solves(self, database: TaskDatabase, phase: Phase, place: Place) -> bool:
        if not phase.gold:
            return False  # The file's check has reported it.
        if not any(code_tokens(sql, database.dialect) for sql in phase.gold):
            self._problems.add(place, "it is only a comment. Write the SQL.")
            return False
        outcome = _run(database, phase.gold)
        if outcome.error:
            self._problems.add(place, does_not_run("the gold", outcome.error))
        elif not (outcome.rows or phase.graded_by_tests or cannot_pass(phase)):
            self._problems.warnings.append(
                f"{place}: it returns no rows, which official grading never matches."
            )
        return not outcome.error


def does_not_run(subject: str, error: str) -> str:
    return f"{subject} does not run: {error.strip().splitlines()[0].rstrip('.')}."


def _run(database: TaskDatabase, sqls: tuple[str, ...]) -> SqlResult:
    if outcome := database.read(sqls):
        return outcome
    with database.fresh_copy() as session:
        return session.run(sqls)
