"""Joins a question's row to its task."""

from collections.abc import Mapping
from dataclasses import replace

from pytest_birdinteract.datasets.fields import Fields
from pytest_birdinteract.datasets.labels import official_labels
from pytest_birdinteract.datasets.official.tasks import read_ambiguity
from pytest_birdinteract.datasets.problems import quoted
from pytest_birdinteract.guard.rows import Row
from pytest_birdinteract.support.wording import suggestion
from pytest_birdinteract.values.task import Phase, Task


def task_of(row: Row, tasks: Mapping[str, Task], set_name: str) -> Task | None:
    """The set's task, with the fields that the row carries in place of its own. None for a noted problem."""
    fields = row.fields
    database = fields.text("selected_database").strip()
    task = tasks.get(row.instance_id) or tasks.get(row.instance_id.replace("_M_", "_"))
    if task is None and fields.text("amb_user_query"):
        task = Task(row.instance_id, fields.required_text("selected_database").strip(), (Phase(""),))
    if task is None:
        fields.complain(
            "instance_id",
            f"{quoted(row.instance_id)} is not a task of {set_name}.{suggestion(row.instance_id, tasks)} "
            "Name the set that the questions are about with --birdi-guard-tasks.",
        )
        return None
    if database and database != task.database:
        fields.complain(
            "selected_database",
            f"is {quoted(database)}, but {task.instance_id} of {set_name} is about {quoted(task.database)}. "
            "Correct it, or name the right set with --birdi-guard-tasks.",
        )
    return _with_labels(_with_request(task, fields), fields)


def _with_request(task: Task, fields: Fields) -> Task:
    """An empty `sol_sql` is what the public files have in place of the gold, so it replaces nothing."""
    first, *later = task.phases
    request = fields.text("amb_user_query") or first.request
    return replace(
        task, phases=(replace(first, request=request, gold=fields.texts("sol_sql") or first.gold), *later)
    )


def _with_labels(task: Task, fields: Fields) -> Task:
    carried: dict[str, list[Fields]] = {"critical": [], "non_critical": [], "knowledge": []}
    ambiguities = []
    of_request = fields.inner("user_query_ambiguity")
    for group in ("critical", "non_critical", "knowledge"):
        holder = fields if group == "knowledge" else of_request
        if not fields.has("knowledge_ambiguity" if group == "knowledge" else "user_query_ambiguity"):
            ambiguities += [label for label in task.ambiguities if label.group == group]
            continue
        carried[group] = holder.each(f"{group}_ambiguity")
        ambiguities += [read_ambiguity(item, group) for item in carried[group]]
    labels = official_labels({group: [item.record for item in items] for group, items in carried.items()})
    kept = {name: value for name, value in task.labels.items() if not fields.has(name)}
    return replace(task, ambiguities=tuple(ambiguities), labels=labels | kept)
