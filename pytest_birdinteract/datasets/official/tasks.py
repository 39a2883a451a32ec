"""Reads a task file's records."""

from pathlib import Path
from typing import Literal

from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.fields import Fields, as_whole_number, scan_by_id
from pytest_birdinteract.datasets.gold import with_gold
from pytest_birdinteract.datasets.labels import official_labels
from pytest_birdinteract.datasets.names import check_database_name
from pytest_birdinteract.datasets.problems import Place, Problems, quoted
from pytest_birdinteract.datasets.reading import Record
from pytest_birdinteract.values.task import Ambiguity, Category, Conditions, Phase, Task

_Group = Literal["critical", "non_critical", "knowledge"]


def read_tasks(path: Path, draft: Draft, problems: Problems) -> None:
    before = len(problems.errors)
    spellings: dict[str, str] = {}
    for task_id, fields in scan_by_id(path, problems):
        written = fields.required_text("selected_database").strip()
        # Files are found in any letter case, so two spellings are one database.
        database = spellings.setdefault(written.lower(), written)
        task = _task(task_id, database, fields, draft)
        if database and check_database_name(database, fields.place("selected_database"), problems):
            draft.tasks.append(task)
    if not draft.tasks and len(problems.errors) == before:
        problems.add(
            Place(path),
            "the file holds no tasks. A merge script that writes over its own input leaves it like this: "
            "get the task file again, and pass the gold as an option, which needs no merge.",
        )


def _task(task_id: str, database: str, fields: Fields, draft: Draft) -> Task:
    phases = [with_gold(_phase(fields, "amb_user_query"), fields, draft, (task_id, 0))]
    follow_up = fields.inner("follow_up")
    # A data frame gives a task with no follow-up an object whose fields are all empty.
    if any(follow_up.record.values()):
        phases.append(with_gold(_phase(follow_up, "query"), follow_up, draft, (task_id, 1)))
    of_request = fields.inner("user_query_ambiguity")
    labels: dict[_Group, list[Fields]] = {
        "critical": of_request.each("critical_ambiguity"),
        "non_critical": of_request.each("non_critical_ambiguity"),
        "knowledge": fields.each("knowledge_ambiguity"),
    }
    return Task(
        instance_id=task_id,
        database=database,
        phases=tuple(phases),
        clear_request=fields.text("query") or None,
        ambiguities=tuple(read_ambiguity(item, group) for group, items in labels.items() for item in items),
        labels=official_labels({group: [_label(item) for item in items] for group, items in labels.items()}),
        preprocess_sql=fields.texts("preprocess_sql"),
        clean_up_sql=fields.either_texts("clean_up_sqls", "clean_up_sql"),
        difficulty=fields.text("difficulty_tier").strip() or None,
    )


def _phase(fields: Fields, request_key: str) -> Phase:
    conditions = fields.inner("conditions")
    places = as_whole_number(conditions.record.get("decimal"))
    return Phase(
        request=fields.required_text(request_key),
        category=_category(fields),
        conditions=Conditions(
            decimal=places if places is not None and places >= 0 else None,
            distinct=conditions.flag("distinct"),
            order=conditions.flag("order"),
        ),
    )


def _category(fields: Fields) -> Category:
    word = fields.text("category").strip()
    if word.lower() == "management":
        return "Management"
    if word.lower() not in ("query", ""):
        fields.complain("category", f"must be Query or Management, not {quoted(word)}.")
    return "Query"


def _label(fields: Fields) -> Record:
    return fields.record | {"deleted_knowledge": as_whole_number(fields.record.get("deleted_knowledge"))}


def read_ambiguity(fields: Fields, group: _Group) -> Ambiguity:
    return Ambiguity(
        term=fields.text("term"),
        group=group,
        type=fields.text("type"),
        sql_snippet="\n".join(fields.texts("sql_snippet")),
        answer=fields.text("answer") or None,
        deleted_knowledge=fields.whole_number("deleted_knowledge") if group == "knowledge" else None,
    )
