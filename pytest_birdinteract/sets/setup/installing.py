"""Tries out a staged set-up, and puts it in use only if it is sound."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.releases import GUARD, RELEASES, OfficialName, release_with
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.sets.checks import contents
from pytest_birdinteract.sets.checks.findings import as_warnings, require_no_problem
from pytest_birdinteract.sets.checks.gold import gold_advice, has_gold, lacking_gold, require_fitting_gold
from pytest_birdinteract.sets.checks.inspection import (
    Inspection,
    absence_advice,
    absent_databases,
    inspect_databases,
)
from pytest_birdinteract.sets.guard.questions import load_guard_set, require_answerable
from pytest_birdinteract.sets.guard.rows import question_files, read_rows
from pytest_birdinteract.sets.loading import load_set_up, load_task_set
from pytest_birdinteract.sets.set_up import SetUp, read_set_up, store_folder, write_set_up
from pytest_birdinteract.sets.setup.inputs import Inputs, stage
from pytest_birdinteract.sets.setup.staging import staging_for


@dataclass(frozen=True)
class Installed:
    """The result of a set-up. `needs` is what must still be added before the whole set can run."""

    summary: str
    needs: Sequence[str] = ()
    warnings: Sequence[str] = ()


def install_tasks(
    name: OfficialName, inputs: Inputs, settings: Settings, progress: ShowProgress
) -> Installed:
    with staging_for(name, progress) as staging:
        earlier = read_set_up(name)
        set_up = stage(RELEASES[name], inputs, earlier, staging, progress)
        task_set = load_set_up(name, set_up)
        _require_own_files(name, task_set, inputs)
        require_fitting_gold(task_set, ())
        _require_no_loss(name, task_set, earlier)
        unused = _load_into(inputs.db_url, task_set, progress) if inputs.db_url else []
        inspection = inspect_databases(task_set, replace(settings, db=None), progress)
        warnings = [*staging.problems.warnings, *task_set.warnings, *inspection.faults.values()]
        warnings += require_no_problem(inspection.gold.findings(task_set, inspection.catalog))
        warnings += unused if inputs.dumps else []
        # Gold that arrives later can be kept even while the server is down.
        only_gold_is_new = earlier and inputs.gold and inputs == Inputs(gold=inputs.gold)
        if inspection.faults and not only_gold_is_new:
            raise UsageError("\n".join(inspection.faults.values()))
        write_set_up(name, set_up)
    return _installed(task_set, inspection, warnings)


def install_guard(inputs: Inputs, settings: Settings, progress: ShowProgress) -> Installed:
    with staging_for(GUARD.name, progress) as staging:
        set_up = stage(GUARD, inputs, read_set_up(GUARD.name), staging, progress)
        if not (rows := read_rows(question_files(store_folder(GUARD.name) / set_up.data))):
            raise UsageError(f"{set_up.source} holds no questions. Get the files again.")
        write_set_up(GUARD.name, set_up)
    # The questions are about Lite's tasks, and the simulator needs their gold.
    if inputs.gold or not (inputs.folder or read_set_up("lite")):
        try:
            install_tasks("lite", Inputs(gold=inputs.gold), settings, progress)
        except UsageError as error:
            raise UsageError(
                f"The questions are stored, but Lite, which they are about, is not.\n{error}"
            ) from None
    summary = f"{len(rows):,} questions"
    try:
        guard_set = load_guard_set(Settings(GUARD.name))
        warnings = require_answerable(
            guard_set.task_set, guard_set.questions, Settings(GUARD.name, user="two-stage")
        )
    except UsageError as error:
        return Installed(summary, needs=[str(error)])
    return Installed(summary, warnings=warnings)


def load_databases(settings: Settings, progress: ShowProgress) -> Installed:
    """Load the databases of a set that is not an official one, so that its first run starts sooner."""
    task_set = load_task_set(settings.set)
    warnings = list(task_set.warnings)
    if settings.db:
        warnings += _load_into(settings.db, task_set, progress)
    inspection = inspect_databases(task_set, settings, progress)
    if inspection.faults:
        raise UsageError("\n".join(inspection.faults.values()))
    return _installed(task_set, inspection, warnings)


def _load_into(url: str, task_set: TaskSet, progress: ShowProgress) -> list[str]:
    """Load the databases that the server lacks, and return warnings."""
    return engine_of(task_set).load_into_server(url, list(task_set.databases.values()), progress)


def _require_own_files(name: OfficialName, task_set: TaskSet, inputs: Inputs) -> None:
    if task_set.single_turn:
        raise UsageError(
            f"These are the files of LiveSQLBench, not {name}. They need no set-up: name their folder with "
            "--birdi-set."
        )
    if (other := release_with(task_set.databases)) not in (None, name):
        raise UsageError(f"These are the files of {other}, not {name}. Run `birdi setup {other}` with them.")
    if inputs.dumps and not any(database.dumps for database in task_set.databases.values()):
        raise UsageError(
            f"{inputs.dumps} has no <db>_template folder or <db>_full.sql for any of "
            f"{some_of(task_set.databases, 3)}. Pass the dumps of {name}: {RELEASES[name].dumps_url}"
        )


def _require_no_loss(name: OfficialName, task_set: TaskSet, earlier: SetUp | None) -> None:
    try:
        before = load_set_up(name, earlier) if earlier else task_set
    except UsageError:
        return  # Nothing worked before, so nothing can be lost.
    had_gold = {task.instance_id for task in before.tasks if has_gold(task)}
    had_data = set(before.databases) - set(absent_databases(before))
    losses = {
        "gold of": [t.instance_id for t in task_set.tasks if t.instance_id in had_gold and not has_gold(t)],
        "databases": [database for database in absent_databases(task_set) if database in had_data],
    }
    for kind, names in losses.items():
        if names:
            raise UsageError(
                f"The new files lack the {kind} {some_of(names, 5)}, which the present set-up has. "
                f"Pass complete ones or, to start afresh, delete {store_folder(name)}."
            )


def _installed(task_set: TaskSet, inspection: Inspection, warnings: list[str]) -> Installed:
    needs = [absence_advice(task_set, inspection.absent)] if inspection.absent else []
    if lacking := lacking_gold(task_set.tasks):
        needs.append(f"There is no gold for {some_of(lacking, 3)}. {gold_advice(task_set)}")
    catalog = inspection.catalog
    if len(catalog) == len(task_set.databases):
        warnings += as_warnings(contents.wrong_counts(task_set, catalog))
    warnings += as_warnings(contents.missing_data(task_set, catalog))
    tasks = counted(len(task_set.tasks), "task")
    summary = f"{tasks}, {len(catalog)} of {len(task_set.databases)} databases loaded"
    return Installed(summary, needs, [*warnings, *inspection.warnings])
