"""Reads saved answers: the leaderboard file, or records with `pred_sqls`."""

from difflib import get_close_matches
from pathlib import Path

from pytest_birdinteract.core.task import SavedAnswer, TaskSet
from pytest_birdinteract.sets.json_records import Fields, scan_by_id
from pytest_birdinteract.sets.problems import Place, Problems

_SQL, _DECLINED = "subtask_{}_predicted_sql", "subtask_{}_declined"
_PLAIN, _FOLLOW_UP = "pred_sqls", "follow_up"


def load_predictions(path: Path, task_set: TaskSet) -> dict[str, tuple[SavedAnswer, ...]]:
    """By task id, an answer for each of the task's phases. It is empty for a phase that is left out."""
    problems = Problems()
    phase_counts = {task.instance_id: len(task.phases) for task in task_set.tasks}
    numbers = range(1, max([2, *phase_counts.values()]) + 1)
    keys = (_PLAIN, *(key.format(number) for number in numbers for key in (_SQL, _DECLINED)))
    predictions = {}
    has_answer = False
    for task_id, fields in scan_by_id(path, problems):
        has_answer |= not fields.record.keys().isdisjoint(keys)
        _check_spelling(fields, (*keys, _FOLLOW_UP))
        nested = fields.inner(_FOLLOW_UP)
        _check_spelling(nested, (_PLAIN,))
        if task_id in phase_counts:
            predictions[task_id] = tuple(_answer(fields, nested, n + 1) for n in range(phase_counts[task_id]))
        else:
            fields.complain(
                "instance_id",
                f"the set {task_set.name} has no task {task_id!r}. Remove the line, or use its set.",
            )
    if not has_answer and not problems.errors:
        problems.add(Place(path), f"holds no predictions. Give each record {_SQL.format(1)} or {_PLAIN}.")
    problems.raise_any()
    return predictions


def _check_spelling(fields: Fields, keys: tuple[str, ...]) -> None:
    """A misspelt key would pass for a phase that was left out, and lower the score."""
    for key in fields.record.keys() - keys:
        for meant in get_close_matches(key.lower().replace("-", "_"), keys, n=1, cutoff=0.9):
            if meant not in fields.record:
                fields.complain(key, f"unknown key. Did you mean {meant!r}?")


def _answer(fields: Fields, follow_up: Fields, number: int) -> SavedAnswer:
    key, declined = _SQL.format(number), _DECLINED.format(number)
    sql = fields.either_texts(key, _PLAIN) if number == 1 else fields.texts(key)
    nested = follow_up.texts(_PLAIN) if number == 2 else ()
    if sql and nested and sql != nested:
        fields.complain(key, f"differs from follow_up.{_PLAIN}, which means the same. Keep one.")
    reason = " ".join(fields.texts(declined))
    if reason and (sql or nested):
        fields.complain(declined, "the phase has SQL too. Keep one.")
    return reason or sql or nested
