"""A set as the readers of both formats produce it, and the merging of a gold file into it."""

from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Database, Phase, Task
from pytest_birdinteract.sets.json_records import Fields, scan_by_id
from pytest_birdinteract.sets.problems import Place, Problems


@dataclass
class Draft:
    """A set that is still being read.

    `places` says where things were written, for problems that are found later.

    Its keys are `(instance_id, phase index, "gold")`, `(instance_id, phase index, test index)` and, in a
    YAML set, `(instance_id, "preprocess_sql" or "clean_up_sql")` and `(instance_id, phase index,
    "also_right" or "rivals", position)`. `database_places` has the definitions of a YAML set's databases.
    """

    path: Path
    dialect: DialectName = "postgresql"
    written_in_yaml: bool = False
    single_turn: bool = False
    without_category: set[tuple[str, int]] = field(default_factory=set)
    tasks: list[Task] = field(default_factory=list)
    databases: dict[str, Database] = field(default_factory=dict)
    places: dict[tuple[str | int, ...], Place] = field(default_factory=dict)
    database_places: dict[str, Place] = field(default_factory=dict)
    grading: Grading | None = None
    clock: date | None = None


def merge_gold(draft: Draft, path: Path, problems: Problems) -> None:
    before = len(problems.errors)
    records = dict(scan_by_id(path, problems))
    if len(problems.errors) == before:
        _check_fit(draft, records, path, problems)
    for position, task in enumerate(draft.tasks):
        if record := records.get(task.instance_id):
            phases = list(task.phases)
            for index, fields in enumerate((record, record.inner("follow_up"))[: len(phases)]):
                phases[index] = with_gold(phases[index], fields, draft, (task.instance_id, index))
            draft.tasks[position] = replace(task, phases=tuple(phases))


def with_gold(phase: Phase, fields: Fields, draft: Draft, key: tuple[str, int]) -> Phase:
    """The phase with the gold and the tests that the record gives, in place of any that it had."""
    if gold := fields.texts("sol_sql"):
        phase = replace(phase, gold=gold, also_right=())
        draft.places[*key, "gold"] = fields.place("sol_sql")
    if (tests := fields.texts("test_cases")) or (gold and fields.has("test_cases")):
        phase = replace(phase, tests=tests)
        for index in range(len(tests)):
            draft.places[*key, index] = fields.place(f"test_cases[{index}]")
    return phase


def _check_fit(draft: Draft, records: dict[str, Fields], path: Path, problems: Problems) -> None:
    tasks = {task.instance_id: task for task in draft.tasks}
    unknown = [task_id for task_id in records if task_id not in tasks]
    if not records:
        problems.add(Place(path), "the gold file is empty. Copy it again.")
    elif tasks and len(unknown) == len(records):
        problems.add(
            Place(path),
            f"this is the gold of another set: none of its ids ({some_of(unknown, 3)}) is one of the set's "
            f"({some_of(tasks, 3)}). Use the gold file that belongs to this set.",
        )
    elif unknown:
        problems.warnings.append(
            f"The gold file has ids that are not in the set ({some_of(unknown, 3)}). "
            "Check that it is not the gold of another set or revision."
        )
    surplus = [
        task_id
        for task_id, record in records.items()
        if task_id in tasks and len(tasks[task_id].phases) == 1 and record.inner("follow_up").texts("sol_sql")
    ]
    if surplus:
        problems.warnings.append(
            f"The gold file has follow-up gold for tasks with no follow-up ({some_of(surplus, 3)}). "
            "Check that it is not the gold of another set."
        )
