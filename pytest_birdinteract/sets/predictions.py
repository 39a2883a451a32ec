"""Reads saved SQL: the leaderboard file, or records with `pred_sqls`."""

from difflib import get_close_matches
from pathlib import Path

from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.sets.json_records import Fields, scan_by_id
from pytest_birdinteract.sets.problems import Place, Problems

_FIRST, _SECOND, _PLAIN = "subtask_1_predicted_sql", "subtask_2_predicted_sql", "pred_sqls"
_SQL_KEYS = (_FIRST, _SECOND, _PLAIN)
_FOLLOW_UP = "follow_up"


def load_predictions(path: Path, task_set: TaskSet) -> dict[str, tuple[tuple[str, ...], ...]]:
    """By task id, a list of SQL for each of the task's phases. It is empty for a phase that is left out."""
    problems = Problems()
    phase_counts = {task.instance_id: len(task.phases) for task in task_set.tasks}
    predictions = {}
    has_sql_field = False
    for task_id, fields in scan_by_id(path, problems):
        has_sql_field |= any(key in fields.record for key in _SQL_KEYS)
        _check_spelling(fields, (*_SQL_KEYS, _FOLLOW_UP))
        _check_spelling(fields.inner(_FOLLOW_UP), (_PLAIN,))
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


def _check_spelling(fields: Fields, keys: tuple[str, ...]) -> None:
    """A misspelt key would pass for a phase that was left out, and lower the score."""
    for key in fields.record.keys() - keys:
        for meant in get_close_matches(key.lower().replace("-", "_"), keys, n=1, cutoff=0.9):
            if meant not in fields.record:
                fields.complain(key, f"unknown key. Did you mean {meant!r}?")


def _both_phases(fields: Fields) -> tuple[tuple[str, ...], ...]:
    second, nested = fields.texts(_SECOND), fields.inner(_FOLLOW_UP).texts(_PLAIN)
    if second and nested and second != nested:
        fields.complain(_SECOND, f"differs from follow_up.{_PLAIN}, which means the same. Keep one.")
    return fields.either_texts(_FIRST, _PLAIN), second or nested
