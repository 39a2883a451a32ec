"""From a guard set's name or path to its questions, joined to their tasks."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.fingerprints import guard_fingerprint
from pytest_birdinteract.core.labels import official_labels
from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, GuardQuestion, Phase, Task, TaskSet
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.sets.checks.gold import gold_advice, require_fitting_gold
from pytest_birdinteract.sets.guard.responses import saved_responses
from pytest_birdinteract.sets.guard.rows import (
    GuardRow,
    holds_questions,
    json_files,
    question_files,
    read_rows,
)
from pytest_birdinteract.sets.json_records import Fields
from pytest_birdinteract.sets.loading import bundled_folder, load_task_set
from pytest_birdinteract.sets.official import read_ambiguity, written_labels
from pytest_birdinteract.sets.problems import quoted
from pytest_birdinteract.sets.set_up import set_up_folder

_TASKS_OF = {"guard": "lite", "demo-guard": "demo"}
_PUBLISHED_QUESTIONS = 2100


@dataclass(frozen=True)
class GuardSet:
    """A set of guard questions, with a `task_set` that has every question's task.

    `fingerprint` covers the questions, tasks and saved responses.
    """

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


def load_guard_set(settings: Settings, *, as_written: bool = False) -> GuardSet:
    """Raises `UsageError`. Missing gold or responses are no error here.

    `as_written` keeps what only the official pipeline tells apart: empty responses, and the form of labels.
    """
    path = _locate(settings.set)
    rows = read_rows(question_files(path))
    if not rows:
        raise UsageError(f"{path} holds no questions. Each row needs a clarification_question.")
    task_set = _task_set(settings, rows, path)
    saved = settings.guard_responses
    responses, warnings = saved_responses(saved, rows, allow_empty=as_written) if saved else ({}, [])
    questions, task_set = _join(rows, task_set, responses, as_written)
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
        guard_fingerprint(task_set.fingerprint, questions),
        official=settings.set == "guard" and whole and task_set.official == "lite",
    )


def question_item(question: GuardQuestion, task: Task) -> Item:
    return Item(
        id=question.id,
        instance_id=task.instance_id,
        database=task.database,
        category=task.phases[0].category,
        dimension=question.dimension,
        style=question.style,
        question_id=question.question_id,
    )


def with_guard_prompts(prompts: Prompts) -> Prompts:
    """The simulator takes the guard suite's own two prompts, which only an official checkout has."""
    templates = prompts.templates
    if "guard_classify" not in templates:
        return prompts
    own = {"user_classify": templates["guard_classify"], "user_answer": templates["guard_answer"]}
    return replace(prompts, templates={**templates, **own})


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


def _task_set(settings: Settings, rows: list[GuardRow], path: Path) -> TaskSet:
    if name := settings.guard_tasks or _TASKS_OF.get(settings.set):
        return load_task_set(name, settings.gold)
    if settings.gold or not all(row.fields.has("amb_user_query") for row in rows):
        raise UsageError(
            f"{path} holds questions about tasks. Name their task set with --birdi-guard-tasks=NAME|PATH, "
            "such as --birdi-guard-tasks=lite."
        )
    return TaskSet("the rows", "postgresql", (), {}, path, fingerprint="")


def _join(
    rows: list[GuardRow], task_set: TaskSet, responses: dict[str, str], as_written: bool
) -> tuple[tuple[GuardQuestion, ...], TaskSet]:
    known = {task.instance_id: task for task in task_set.tasks}
    added: dict[str, Task] = {}
    questions = []
    for row in rows:
        if task := task_of(row, known, task_set.name):
            shared = known.get(task.instance_id) or added.setdefault(task.instance_id, task)
            rewritten = as_written and json.dumps(task.written_labels) != json.dumps(shared.written_labels)
            own = task if task != shared or rewritten else None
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


def task_of(row: GuardRow, tasks: Mapping[str, Task], set_name: str) -> Task | None:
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
    """The task with the row's request and gold. The public files' empty `sol_sql` replaces nothing."""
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
            ambiguities += [label for label in task.phases[0].ambiguities if label.group == group]
            continue
        carried[group] = holder.each(f"{group}_ambiguity")
        ambiguities += [read_ambiguity(item, group) for item in carried[group]]
    labels = official_labels({group: [item.record for item in items] for group, items in carried.items()})
    kept = {name: value for name, value in task.labels.items() if not fields.has(name)}
    written = {name: value for name, value in task.written_labels.items() if not fields.has(name)}
    written |= written_labels(fields)
    phases = (replace(task.phases[0], ambiguities=tuple(ambiguities)), *task.phases[1:])
    return replace(task, phases=phases, labels=labels | kept, written_labels=written)


def require_answerable(task_set: TaskSet, selected: Sequence[GuardQuestion], settings: Settings) -> list[str]:
    """Raises `UsageError` unless each question has its saved response, or its gold. Returns warnings."""
    if settings.guard_responses:
        if missing := [question.id for question in selected if not question.saved_response]:
            raise UsageError(
                f"{settings.guard_responses} has no response to {len(missing)} of the {len(selected)} "
                f"selected questions: {some_of(missing)}. Add them, or leave these out with -m or -k."
            )
        return []
    by_id = {task.instance_id: task for task in task_set.tasks}
    tasks = [question.own_task or by_id[question.instance_id] for question in selected]
    # Questions are about the first request, so a follow-up needs no gold.
    if lacking := dict.fromkeys(task.instance_id for task in tasks if not task.phases[0].gold):
        raise UsageError(
            f"The simulator needs the gold, and there is none for {some_of(lacking)}.\n"
            + gold_advice(task_set)
        )
    return require_fitting_gold(task_set, tasks)
