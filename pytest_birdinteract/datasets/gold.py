"""Merges a gold file into tasks, by id and in memory."""

from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.fields import Fields, scan_by_id
from pytest_birdinteract.datasets.problems import Place, Problems
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.task import Phase


def merge_gold(draft: Draft, path: Path, problems: Problems) -> None:
    before = len(problems.errors)
    records = dict(scan_by_id(path, problems))
    if len(problems.errors) == before:
        _check_fit(draft, records, path, problems)
    for position, task in enumerate(draft.tasks):
        if record := records.get(task.instance_id):
            sources = (record, record.inner("follow_up"))
            phases = tuple(
                with_gold(phase, sources[index], draft, (task.instance_id, index))
                for index, phase in enumerate(task.phases)
            )
            draft.tasks[position] = replace(task, phases=phases)


def with_gold(phase: Phase, fields: Fields, draft: Draft, key: tuple[str, int]) -> Phase:
    """The phase with the gold and the tests that the record gives, in place of any that it had."""
    if gold := fields.texts("sol_sql"):
        phase = replace(phase, gold=gold)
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
