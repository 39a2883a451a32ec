"""Writes the new set: for each database, a folder with its `tasks.yaml` and a copy of its data."""

import os
import shutil
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.releases import TEST_DATA_TAG, is_test_data
from pytest_birdinteract.core.task import Conditions, Database
from pytest_birdinteract.engines.file_host import copy_with_journals
from pytest_birdinteract.engines.registry import ENGINES
from pytest_birdinteract.generate.english import mentions
from pytest_birdinteract.generate.glossary import Entry, Wording
from pytest_birdinteract.generate.hiding import FollowUp, in_order
from pytest_birdinteract.generate.making import NewTask
from pytest_birdinteract.generate.proof import GRADING
from pytest_birdinteract.sets.own.writing import task_text, yaml_text


def require_free(out: Path, source: Path) -> None:
    if out.is_symlink() or (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise UsageError(f"{out} already exists, and nothing is overwritten. Name a new folder.")
    if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        raise UsageError(
            f"{out} is inside the set, and would be read as a part of it. Name a folder outside."
        )


def write_database(
    folder: Path, database: Database, tasks: Sequence[NewTask], origin: str, clock: date | None
) -> None:
    """`origin` is the line that says how the set was made."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = dict.fromkeys(entry for task in tasks if task.wording for entry in task.wording.entries)
    definition = {"name": database.name, "dialect": database.dialect, **_copy_data(database, folder)}
    definition |= _given(
        timezone=database.timezone,
        columns=_columns(database.column_meanings),
        knowledge=_knowledge(database, list(entries)),
    )
    definition["sample_rows"] = database.sample_rows
    head = yaml_text(_given(grading=GRADING, clock=clock, database=definition))
    items = "\n".join(task_text(_task(task)) for task in tasks)
    (folder / "tasks.yaml").write_text(f"# {origin}\n{head}\ntasks:\n{items}", encoding="utf-8")


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _copy_data(database: Database, folder: Path) -> dict[str, Any]:
    """Copies what the database is made from, and gives the YAML keys that name the copies."""
    keys = dict(database.options)
    if file := database.file:
        keys["file"] = file.name
        journals = ENGINES[database.engine or database.dialect].journals
        copy_with_journals(file.resolve(), folder / file.name, ("", *journals))
    if database.dumps:
        root = Path(os.path.commonpath([dump.absolute().parent for dump in database.dumps]))
        keys["sql"] = [dump.absolute().relative_to(root).as_posix() for dump in database.dumps]
        for dump, name in zip(database.dumps, keys["sql"], strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(dump, folder / name)
    if database.loaders:
        keys["load"] = list(database.loaders)
        _copy_loaders(database, folder)
    if database.schema:
        keys["schema"] = "schema.txt"
        (folder / "schema.txt").write_text(database.schema, encoding="utf-8")
    return keys


def _copy_loaders(database: Database, folder: Path) -> None:
    """The modules and packages that lie beside the YAML. The others are found on Python's path."""
    source = database.folder or Path()
    for name in {loader.partition(":")[0].partition(".")[0] for loader in database.loaders}:
        if (source / f"{name}.py").is_file():
            shutil.copyfile(source / f"{name}.py", folder / f"{name}.py")
        elif (source / name).is_dir():
            shutil.copytree(source / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))


def _columns(meanings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for key, meaning in meanings.items():
        *_, table, column = key.split("|")
        if not isinstance(meaning, str):
            meaning = _given(meaning=meaning.get("column_meaning"), fields=meaning.get("fields_meaning"))
        tables.setdefault(table, {})[column] = meaning
    return tables


def _knowledge(database: Database, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    own = [
        _given(name=e.knowledge, description=e.description, definition=e.definition)
        for e in database.knowledge
    ]
    new = [_given(name=e.name, definition=e.definition, depends_on=e.depends_on) for e in entries]
    return own + sorted(new, key=lambda entry: entry["name"])


def _task(new: NewTask) -> dict[str, Any]:
    task, phase, wording = new.pair.task, new.pair.phase, new.wording
    assert phase
    follow_up = _follow_up(new)
    tags = [*task.tags, TEST_DATA_TAG] if is_test_data(task) else task.tags
    return _given(
        id=task.instance_id,
        request=wording.request if wording else phase.request,
        clear_request=phase.request,
        tags=list(dict.fromkeys([*tags, f"hidden_{wording.hiding.kind}" if wording else "clear"])),
        difficulty=task.difficulty,
        ambiguities=wording and [_ambiguity(wording)],
        conditions=_conditions(in_order(phase, bool(wording and wording.hiding.ordered)).conditions),
        preprocess_sql=list(task.preprocess_sql),
        clean_up_sql=list(task.clean_up_sql),
        gold=phase.gold[0],
        also_right=[gold[0] if len(gold) == 1 else list(gold) for gold in phase.also_right],
        rivals=wording and [rival.sql for rival in wording.hiding.rivals],
        follow_up=follow_up
        and _given(
            request=follow_up.request,
            conditions=_conditions(in_order(phase, follow_up.ordered).conditions),
            gold=follow_up.gold,
        ),
    )


def _follow_up(new: NewTask) -> FollowUp | None:
    if not new.wording:
        return new.pair.follow_up
    choices = filter(None, (new.wording.follow_up, new.pair.follow_up))
    return next((each for each in choices if not mentions(each.request, new.wording.hiding.secret)), None)


def _ambiguity(wording: Wording) -> dict[str, Any]:
    return _given(term=wording.term, answer=wording.answer, hides=wording.hides, sql=wording.hiding.sql)


def _conditions(conditions: Conditions) -> dict[str, Any]:
    keys = _given(distinct=conditions.distinct, columns=conditions.columns != "exact" and conditions.columns)
    if conditions.order or conditions.order_stated:
        keys["order"] = conditions.order
    if conditions.decimal is not None:
        keys["decimal"] = conditions.decimal
    return keys
