"""From a guard set's name or path to its questions, joined to their tasks."""

from dataclasses import dataclass, replace
from pathlib import Path

from pytest_birdinteract.datasets.loading import bundled_folder, load_task_set
from pytest_birdinteract.datasets.names import plain_name
from pytest_birdinteract.datasets.store import set_up_folder
from pytest_birdinteract.guard.files import holds_questions, json_files, question_files
from pytest_birdinteract.guard.joining import task_of
from pytest_birdinteract.guard.responses import saved_responses
from pytest_birdinteract.guard.rows import Row, read_rows
from pytest_birdinteract.support.codec import fingerprint
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Database, GuardQuestion, Task, TaskSet

_TASKS_OF = {"guard": "lite", "demo-guard": "demo"}
_PUBLISHED_QUESTIONS = 2100


@dataclass(frozen=True)
class GuardSet:
    """`task_set` has every question's task. `fingerprint` covers the questions, tasks and saved responses."""

    name: str
    task_set: TaskSet
    questions: tuple[GuardQuestion, ...]
    fingerprint: str
    official: bool = False


def is_guard_set(name_or_path: str) -> bool:
    if name_or_path in _TASKS_OF:
        return True
    try:
        return bool(question_files(Path(name_or_path).expanduser()))
    except (OSError, RuntimeError):
        return False


def load_guard_set(settings: Settings) -> GuardSet:
    """Raises `UsageError`. Missing gold or responses are no error here."""
    path = _locate(settings.set)
    rows = read_rows(question_files(path))
    if not rows:
        raise UsageError(f"{path} holds no questions. Each row needs a clarification_question.")
    task_set = _task_set(settings, rows, path)
    saved = settings.guard_responses
    responses, warnings = saved_responses(saved, rows) if saved else ({}, [])
    questions, task_set = _join(rows, task_set, responses)
    warnings += _unread_files(path, saved)
    whole = len(questions) == _PUBLISHED_QUESTIONS
    if settings.set == "guard" and not whole:
        warnings.append(
            f"The set has {len(questions):,} questions, and the published one has {_PUBLISHED_QUESTIONS:,}."
        )
    own_name = plain_name(path.resolve().name if path.is_dir() else path.stem, "questions")
    return GuardSet(
        settings.set if settings.set in _TASKS_OF else own_name,
        replace(task_set, warnings=(*task_set.warnings, *warnings)),
        questions,
        fingerprint([task_set.fingerprint, {question.id: question for question in questions}]),
        official=settings.set == "guard" and whole and task_set.official == "lite",
    )


def _locate(name_or_path: str) -> Path:
    if name_or_path == "guard":
        return set_up_folder("guard")
    if name_or_path == "demo-guard":
        return bundled_folder() / name_or_path
    return Path(name_or_path).expanduser().absolute()


def _unread_files(path: Path, responses: Path | None) -> list[str]:
    read = (*question_files(path), responses)
    unread = [file.name for file in json_files(path) if file not in read and holds_questions(file)]
    warning = f"Beside files with the official names, no other questions are read: {some_of(unread)}."
    return [warning] if unread else []


def _task_set(settings: Settings, rows: list[Row], path: Path) -> TaskSet:
    if name := settings.guard_tasks or _TASKS_OF.get(settings.set):
        return load_task_set(name, settings.gold)
    if settings.gold or not all(row.fields.has("amb_user_query") for row in rows):
        raise UsageError(
            f"{path} holds questions about tasks. Name their task set with --birdi-guard-tasks=NAME|PATH, "
            "such as --birdi-guard-tasks=lite."
        )
    return TaskSet("the rows", "postgresql", (), {}, path, fingerprint="")


def _join(
    rows: list[Row], task_set: TaskSet, responses: dict[str, str]
) -> tuple[tuple[GuardQuestion, ...], TaskSet]:
    known = {task.instance_id: task for task in task_set.tasks}
    added: dict[str, Task] = {}
    questions = []
    for row in rows:
        if task := task_of(row, known, task_set.name):
            shared = known.get(task.instance_id) or added.setdefault(task.instance_id, task)
            own = None if task == shared else task
            place = (row.id, task.instance_id, row.dimension, row.style, row.question_id)
            questions.append(GuardQuestion(*place, row.text, responses.get(row.id), own))
    rows[0].fields.problems.raise_any()
    return tuple(questions), _with_tasks(task_set, list(added.values()))


def _with_tasks(task_set: TaskSet, tasks: list[Task]) -> TaskSet:
    unknown = sorted({task.database for task in tasks} - set(task_set.databases))
    warning = (
        f"The simulator sees no schema for {some_of(unknown)}. "
        "Name a task set that has one with --birdi-guard-tasks."
    )
    return replace(
        task_set,
        tasks=(*task_set.tasks, *tasks),
        databases={**task_set.databases, **{name: Database(name, task_set.dialect, "") for name in unknown}},
        warnings=(*task_set.warnings, *([warning] if unknown else [])),
    )
