"""Reads saved SQL: the leaderboard file, or records with `pred_sqls`."""

from pathlib import Path

from pytest_birdinteract.datasets.fields import Fields, scan_by_id
from pytest_birdinteract.datasets.problems import Place, Problems
from pytest_birdinteract.values.task import TaskSet

_FIRST, _SECOND, _PLAIN = "subtask_1_predicted_sql", "subtask_2_predicted_sql", "pred_sqls"


def load_predictions(path: Path, task_set: TaskSet) -> dict[str, tuple[tuple[str, ...], ...]]:
    """By task id, a list of SQL for each of the task's phases. It is empty for a phase that is left out."""
    problems = Problems()
    phase_counts = {task.instance_id: len(task.phases) for task in task_set.tasks}
    predictions = {}
    has_sql_field = False
    for task_id, fields in scan_by_id(path, problems):
        has_sql_field |= any(key in fields.record for key in (_FIRST, _SECOND, _PLAIN))
        if task_id in phase_counts:
            predictions[task_id] = _both_phases(fields)[: phase_counts[task_id]]
        else:
            fields.complain(
                "instance_id",
                f"the set {task_set.name} has no task {task_id!r}. Remove the line, or use its set.",
            )
    if not has_sql_field and not problems.errors:
        problems.add(Place(path), f"holds no predictions. Give each record {_FIRST} or {_PLAIN}.")
    problems.raise_any()
    return predictions


def _both_phases(fields: Fields) -> tuple[tuple[str, ...], ...]:
    second, nested = fields.texts(_SECOND), fields.inner("follow_up").texts(_PLAIN)
    if second and nested and second != nested:
        fields.complain(_SECOND, f"differs from follow_up.{_PLAIN}, which means the same. Keep one.")
    return fields.either_texts(_FIRST, _PLAIN), second or nested
