"""Reads a set in the official layout: a task file, and the database folders and dumps beside it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.labels import official_labels
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import release_with
from pytest_birdinteract.core.task import Ambiguity, Category, Conditions, Database, Knowledge, Phase, Task
from pytest_birdinteract.sets.draft import Draft, with_gold
from pytest_birdinteract.sets.files import child, entries, files_under, read_text
from pytest_birdinteract.sets.json_records import (
    Fields,
    Record,
    as_whole_number,
    read_object,
    scan_by_id,
    scan_fields,
)
from pytest_birdinteract.sets.problems import Place, Problems, check_database_name, quoted, refusal

_MINI_STEM = "mini_interact"
TASK_FILE_STEMS = ("bird_interact_data", _MINI_STEM)
LIVESQLBENCH_STEMS = ("livesqlbench_data", "livesqlbench_data_sqlite")

_Group = Literal["critical", "non_critical", "knowledge"]

_SCHEMA, _MEANINGS, _KNOWLEDGE = "_schema.txt", "_column_meaning_base.json", "_kb.jsonl"

DUMP_FOLDERS = ("postgre_table_dumps", "postgre_table_dumps_full")


def find_task_file(folder: Path) -> Path | None:
    def named(stems: Iterable[str]) -> list[Path]:
        return [path for stem in stems if (path := child(folder, f"{stem}.jsonl", f"{stem}.json"))]

    found = named(TASK_FILE_STEMS) or named(LIVESQLBENCH_STEMS)
    if len(found) > 1:
        raise refusal(
            Place(folder), f"holds both {found[0].name} and {found[1].name}. Name one of the files."
        )
    return found[0] if found else None


def read_official(
    task_file: Path, problems: Problems, *, dumps: Path | None = None, dialect: DialectName | None = None
) -> Draft:
    """`dumps` is a folder to use in place of those beside the task file."""
    folder = task_file.parent
    draft = Draft(folder)
    read_tasks(task_file, draft, problems)
    names = sorted({task.database for task in draft.tasks})
    dump_files = find_dumps([dumps] if dumps else dump_folders(folder), names)
    draft.dialect = dialect or _dialect(task_file, names, dump_files)
    for name in names:
        home = child(folder, name) or folder / name
        if draft.dialect == "sqlite":
            # Official tools write to the plain file, so only the template is sure to be pristine.
            database = Database(name, "sqlite", file=child(home, f"{name}_template.sqlite", f"{name}.sqlite"))
        else:
            database = Database(name, "postgresql", dumps=dump_files.get(name, ()))
        draft.databases[name] = with_documentation(database, home, problems)
    problems.warnings += documentation_gaps(draft)
    return draft


def _dialect(task_file: Path, names: list[str], dump_files: Mapping[str, object]) -> DialectName:
    if task_file.stem.lower().startswith((_MINI_STEM, LIVESQLBENCH_STEMS[1])):
        return "sqlite"
    if dump_files:
        return "postgresql"
    folder = task_file.parent
    if (
        any(folder.glob("*/*.sqlite"))
        or child(folder, f"{_MINI_STEM}.jsonl")
        or release_with(names) == "mini"
    ):
        return "sqlite"
    return "postgresql"


def read_tasks(path: Path, draft: Draft, problems: Problems) -> None:
    before = len(problems.errors)
    spellings: dict[str, str] = {}
    records = list(scan_by_id(path, problems))
    # A file in which no task has an ambiguous request is LiveSQLBench's. In any other, that is an error.
    draft.single_turn = bool(records) and all(_is_single_turn(fields) for _, fields in records)
    for task_id, fields in records:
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


def _is_single_turn(fields: Fields) -> bool:
    interactive = ("amb_user_query", "user_query_ambiguity", "knowledge_ambiguity", "follow_up")
    return fields.has("query") and not any(key in fields.record for key in interactive)


def skipped_tests(draft: Draft) -> list[str]:
    """A warning, if a phase has tests that do not run because it names no category."""
    skipping = [
        task.instance_id
        for task in draft.tasks
        if any(p.tests and (task.instance_id, n) in draft.without_category for n, p in enumerate(task.phases))
    ]
    warning = (
        "These tasks have tests but no category, so they count as Query and their rows are compared in "
        f"place of the tests: {some_of(skipping, 6)}. For the tests to decide, add the category Management. "
        "Only the paper protocol's c-Interact and single turns choose between rows and tests without it."
    )
    return [warning] if skipping else []


def _task(task_id: str, database: str, fields: Fields, draft: Draft) -> Task:
    request_key = "query" if draft.single_turn else "amb_user_query"
    phases = [with_gold(_phase(fields, request_key), fields, draft, (task_id, 0))]
    follow_up = fields.inner("follow_up")
    # A data frame gives a task with no follow-up an object whose fields are all empty.
    if any(follow_up.record.values()):
        phases.append(with_gold(_phase(follow_up, "query"), follow_up, draft, (task_id, 1)))
    for index, source in enumerate((fields, follow_up)):
        if not source.text("category").strip():
            draft.without_category.add((task_id, index))
    of_request = fields.inner("user_query_ambiguity")
    labels: dict[_Group, list[Fields]] = {
        "critical": of_request.each("critical_ambiguity"),
        "non_critical": of_request.each("non_critical_ambiguity"),
        "knowledge": fields.each("knowledge_ambiguity"),
    }
    ambiguities = tuple(read_ambiguity(item, group) for group, items in labels.items() for item in items)
    phases[0] = replace(phases[0], ambiguities=ambiguities)
    return Task(
        instance_id=task_id,
        database=database,
        phases=tuple(phases),
        clear_request=fields.text("query") or None,
        labels=official_labels({group: [_label(item) for item in items] for group, items in labels.items()}),
        preprocess_sql=fields.texts("preprocess_sql"),
        clean_up_sql=fields.either_texts("clean_up_sqls", "clean_up_sql"),
        difficulty=fields.text("difficulty_tier").strip() or None,
        written_labels=written_labels(fields),
    )


def written_labels(fields: Fields) -> Record:
    shapes = {"user_query_ambiguity": dict, "knowledge_ambiguity": list}
    return {key: fields.record[key] for key in shapes if isinstance(fields.record.get(key), shapes[key])}


def _phase(fields: Fields, request_key: str) -> Phase:
    conditions = fields.inner("conditions")
    decimal = conditions.record.get("decimal")
    places = set(map(_places, decimal if isinstance(decimal, list) else [decimal]))
    single = places.pop() if len(places) == 1 else None
    return Phase(
        request=fields.required_text(request_key),
        category=_category(fields),
        conditions=Conditions(
            decimal=single,
            distinct=conditions.flag("distinct"),
            order=conditions.flag("order"),
            decimal_in_list=single is not None and isinstance(decimal, list),
            order_stated="order" in conditions.record,
        ),
    )


def _places(value: object) -> int | None:
    places = as_whole_number(value)
    return places if places is not None and places >= 0 else None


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


def with_documentation(database: Database, folder: Path, problems: Problems) -> Database:
    name = database.name
    with problems.collecting():
        if (path := child(folder, name + _SCHEMA)) and (schema := read_text(path, problems=problems)).strip():
            database = replace(database, schema=schema)
    with problems.collecting():
        if path := child(folder, name + _MEANINGS):
            given = read_object(path, problems)
            meanings = {key: meaning for key, meaning in given.items() if meaning is not None}
            database = replace(database, column_meanings=meanings)
    with problems.collecting():
        if path := child(folder, name + _KNOWLEDGE, f"{name}_kb.json"):
            database = _with_knowledge(database, path, problems)
    return database


def documentation_gaps(draft: Draft) -> list[str]:
    """Warnings, because a set still runs without these, and only scores lower."""
    files = [
        name + ending
        for name, each in draft.databases.items()
        for ending, content in (
            (_SCHEMA, each.schema),
            (_MEANINGS, each.column_meanings),
            (_KNOWLEDGE, each.knowledge),
        )
        if not content
    ]
    ids = {name: {entry.id for entry in each.knowledge} for name, each in draft.databases.items()}
    tasks = [t.instance_id for t in draft.tasks if ids[t.database] and t.hidden_knowledge - ids[t.database]]
    gaps = (
        (files, "Agents get less documentation than in an official run. Missing or empty: {}."),
        (tasks, "These tasks hide a knowledge entry that is not there, so the file may be incomplete: {}."),
    )
    return [template.format(some_of(names, 6)) for names, template in gaps if names]


def _with_knowledge(database: Database, path: Path, problems: Problems) -> Database:
    entries: list[Knowledge] = []
    written: list[str] = []
    lines: dict[int, int] = {}
    for fields in scan_fields(path, problems):
        name, number = fields.required_text("knowledge"), fields.whole_number("id")
        if not fields.has("id"):
            fields.complain("id", "is missing. Tasks hide knowledge by id, so give each entry one.")
        elif number in lines:
            fields.complain("id", f"the id {number} is repeated from line {lines[number]}. Keep one.")
        elif number is not None:
            lines[number] = fields.line
            entries.append(Knowledge(number, name, fields.text("description"), fields.text("definition")))
            written.append(json.dumps(fields.record))
    return replace(database, knowledge=tuple(entries), written_knowledge=tuple(written))


def dump_folders(set_folder: Path) -> list[Path]:
    return [path for path in entries(set_folder) if path.name.lower() in DUMP_FOLDERS and path.is_dir()]


def find_dumps(folders: Iterable[Path], databases: Iterable[str]) -> dict[str, tuple[Path, ...]]:
    """The files of those databases that have any, at any depth and in any letter case."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for folder in folders:
        for path in files_under(folder, ".sql"):
            by_folder[path.parent].append(path)
    return {name: files for name in databases if (files := _dumps_of(name.lower(), by_folder))}


def _dumps_of(name: str, by_folder: dict[Path, list[Path]]) -> tuple[Path, ...]:
    def named(files: list[Path], *names: str) -> tuple[Path, ...]:
        return tuple(path for path in files if path.name.lower() in names)

    whole = f"{name}_full.sql"
    homes = [folder for folder in by_folder if folder.name.lower() == f"{name}_template"]
    homes = homes or [folder for folder, files in by_folder.items() if named(files, whole)]
    if not homes:
        return ()
    if len(homes) > 1:
        raise refusal(Place(homes[0]), f"{homes[1]} holds dumps of the same database. Keep one of the two.")
    files = by_folder[homes[0]]
    # A whole dump holds every table, so files of single tables beside it would load them twice.
    return named(files, whole, "enum_definitions.sql") if named(files, whole) else tuple(files)
