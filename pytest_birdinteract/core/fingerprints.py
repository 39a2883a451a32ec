"""The hashes that runs and caches store, and the named fields that go into each.

Resume, merge, regrade and replay compare these with what an earlier release stored, so a hash must not change
when a class gains a field. Databases are hashed by their files' bytes, in `engines/`.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from pytest_birdinteract.core.chat import ModelRequest
from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.manifest import Item, TaskHashes
from pytest_birdinteract.core.records import Clarification
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import (
    Ambiguity,
    Conditions,
    Database,
    GuardQuestion,
    Knowledge,
    Phase,
    Task,
    TaskSet,
)

_SHORT_HASH = 10
_PIN = 16
_SCALARS = (str, int, type(None))
_SORTED_JSON = json.JSONEncoder(sort_keys=True)


class Hashed(NamedTuple):
    """Which fields of a class go into a hash. A test fails until every field is listed.

    `always` is fixed for good. A new field that can change a score or a reply belongs in `when_set`, where it
    counts only if it differs from its default. Any other belongs in `never`.
    """

    always: tuple[str, ...]
    when_set: tuple[str, ...] = ()
    never: tuple[str, ...] = ()
    as_released: Callable[[Any, dict[str, Any]], None] = lambda value, named: None
    """Given a value and its fields by name, it edits those into the shape that the releases hashed."""


def _task_as_released(task: Task, named: dict[str, Any]) -> None:
    named["ambiguities"] = named["phases"][0].pop("ambiguities", [])


def _conditions_as_released(conditions: Conditions, named: dict[str, Any]) -> None:
    if conditions.decimal_in_list:
        named["decimal"] = None


HASHED_FIELDS: Mapping[type, Hashed] = {
    Task: Hashed(
        always=(
            *("instance_id", "database", "phases", "clear_request", "labels"),
            *("preprocess_sql", "clean_up_sql", "difficulty"),
        ),
        never=("tags", "written_in_yaml", "written_labels"),
        as_released=_task_as_released,
    ),
    Phase: Hashed(
        always=("request", "category", "conditions", "gold", "tests"),
        when_set=("also_right", "ambiguities", "declared_kind"),
        never=("rivals",),
    ),
    Conditions: Hashed(
        always=("decimal", "distinct", "order"),
        when_set=("columns",),
        never=("decimal_in_list", "order_stated"),
        as_released=_conditions_as_released,
    ),
    Ambiguity: Hashed(
        always=("term", "group", "type", "sql_snippet", "answer", "deleted_knowledge"),
        when_set=("aliases", "must_ask"),
        never=("position",),
    ),
    # The set's hash has the name and the dialect already, and the data has a hash of its own.
    Database: Hashed(
        always=("schema", "column_meanings", "knowledge"),
        when_set=("loaders", "timezone", "sample_rows", "engine", "options"),
        never=("name", "dialect", "file", "dumps", "written_knowledge", "folder", "full_names"),
    ),
    Knowledge: Hashed(always=("id", "knowledge", "description", "definition")),
    GuardQuestion: Hashed(
        always=(
            "id",
            "instance_id",
            "dimension",
            "style",
            "question_id",
            "text",
            "saved_response",
            "own_task",
        )
    ),
    Item: Hashed(
        always=(
            *("id", "instance_id", "database", "repeat", "patience", "category", "phase_count", "difficulty"),
            *("ambiguity_types", "dimension", "style", "question_id"),
        ),
        never=("tags", "hashes"),
    ),
    Clarification: Hashed(always=("phase", "question", "answer")),
    ModelRequest: Hashed(
        always=("role", "messages", "tools", "accept"), when_set=("arguments",), never=("in_sequence",)
    ),
}

TEMPLATES_ALWAYS_HASHED = (
    *("agent_a", "agent_c", "agent_column_meanings", "agent_graft", "agent_next_turn", "agent_request"),
    *("agent_single", "agent_text_protocol", "agent_unreadable", "guard_answer", "guard_classify"),
    *("judge_answer", "judge_refusal", "user_answer", "user_baseline", "user_classify", "user_refusal"),
    "user_retry",
)
"""Fixed for good, like `Hashed.always`."""

TEMPLATES_HASHED_WHEN_USED: Mapping[str, Callable[[Settings], bool]] = {}
"""Every other template, with a function that says whether a run uses it. A test fails until it is listed."""


def data_fingerprint(
    dialect: str, tasks: Iterable[Task], databases: Mapping[str, Database], clock: date | None = None
) -> str:
    """The tasks, gold and documentation of a set, whatever their order and the spacing of the schema text."""
    documentation = {}
    for name, database in databases.items():
        schema, *rest = _by_position(database)
        documentation[name] = [(schema or "").split(), *rest]
    by_id = {task.instance_id: _by_name(task) for task in tasks}
    return _digest([dialect, by_id, documentation, *([clock] if clock else [])])


def public_fingerprints(task_set: TaskSet) -> tuple[str, str]:
    """Of the tasks without their gold, and of the documentation."""
    tasks = (
        replace(task, phases=tuple(replace(phase, gold=(), tests=()) for phase in task.phases))
        for task in task_set.tasks
    )
    dialect = task_set.dialect
    return data_fingerprint(dialect, tasks, {})[:_PIN], data_fingerprint(dialect, (), task_set.databases)[
        :_PIN
    ]


def gold_fingerprint(tasks: Iterable[Task]) -> str:
    """Of a whole set's gold and tests, so that it cannot confirm a guess at one task's."""
    return _digest({task.instance_id: [[each.gold, each.tests] for each in task.phases] for task in tasks})[
        :_PIN
    ]


def rows_fingerprint(digests_by_table: Mapping[str, str]) -> str:
    return _digest(digests_by_table)[:_PIN]


def task_hashes(task: Task) -> TaskHashes:
    requests = [*(phase.request for phase in task.phases), task.clear_request or ""]
    deciding = [
        _by_name(phase) | {"request": "", "order_stated": phase.conditions.order_stated}
        for phase in task.phases
    ]
    return TaskHashes(
        request_hash(requests[0]),
        request_hash(" | ".join(requests)),
        _digest([deciding, task.preprocess_sql])[:_SHORT_HASH],
    )


def request_hash(request: str) -> str:
    return _digest(request.split())[:_SHORT_HASH]


def guard_fingerprint(of_task_set: str, questions: Iterable[GuardQuestion]) -> str:
    return _digest([of_task_set, {question.id: _by_name(question) for question in questions}])


def prompts_fingerprint(
    templates: Mapping[str, str], settings: Settings, of_mode: Mapping[str, str] | None = None
) -> str:
    """`of_mode` has the templates that the run's mode brings itself, which always count."""
    used = [name for name, is_used in TEMPLATES_HASHED_WHEN_USED.items() if is_used(settings)]
    counted = {name: templates[name] for name in (*TEMPLATES_ALWAYS_HASHED, *used) if name in templates}
    return _digest({**(of_mode or {}), **counted})


def tool_fingerprint(terms_or_code: Mapping[str, Any] | str) -> str:
    return _digest(terms_or_code)


def predictions_fingerprint(sql_by_task: Mapping[str, Sequence[Sequence[str]]]) -> str:
    return _digest(sql_by_task)


def graft_fingerprint(played: Mapping[str, Sequence[tuple[Item, Sequence[Clarification]]]]) -> str:
    return _digest({task_id: _by_name(episodes) for task_id, episodes in played.items()})


def request_fingerprint(request: ModelRequest) -> str:
    """The key under which the journal keeps a reply."""
    return _digest(_by_position(request))


def cache_key(model: str, args: Mapping[str, Any], of_request: str, repeat: int, occurrence: int) -> str:
    return _digest([model, args, of_request, repeat, occurrence])


def journal_name(item_id: str) -> str:
    return _digest(item_id)[:24]


def _by_name(value: Any) -> Any:
    """The value with each of our classes in it replaced by a dict of the fields that count."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, tuple | list):
        return [_by_name(each) for each in value]
    if not is_dataclass(value):
        return value
    hashed = HASHED_FIELDS[type(value)]
    names = (*hashed.always, *(name for name in hashed.when_set if _is_set(value, name)))
    named = {name: _by_name(getattr(value, name)) for name in names}
    hashed.as_released(value, named)
    return named


def _by_position(value: Any) -> list[Any]:
    """The fields that always count as a list, and then a dict of the others that count, if there are any."""
    named = _by_name(value)
    listed = [named.pop(name) for name in HASHED_FIELDS[type(value)].always]
    return [*listed, named] if named else listed


def _is_set(value: Any, name: str) -> bool:
    return bool(getattr(value, name) != _default_of(value.__class__, name))


@cache
def _default_of(kind: Any, name: str) -> object:
    (field,) = (each for each in fields(kind) if each.name == name)
    return field.default if field.default_factory is MISSING else field.default_factory()


def _digest(plain: Any) -> str:
    return hashlib.sha256(_SORTED_JSON.encode(to_plain(plain)).encode()).hexdigest()
