"""Reads a database's schema text, column meanings and knowledge base."""

from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.fields import scan_fields
from pytest_birdinteract.datasets.folders import child
from pytest_birdinteract.datasets.problems import Problems
from pytest_birdinteract.datasets.reading import read_object
from pytest_birdinteract.datasets.text import read_text
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.task import Database, Knowledge

_SCHEMA, _MEANINGS, _KNOWLEDGE = "_schema.txt", "_column_meaning_base.json", "_kb.jsonl"


def with_documentation(database: Database, folder: Path, problems: Problems) -> Database:
    name = database.name
    with problems.collecting():
        if (path := child(folder, name + _SCHEMA)) and (schema := read_text(path)).strip():
            database = replace(database, schema=schema)
    with problems.collecting():
        if path := child(folder, name + _MEANINGS):
            meanings = {key: meaning for key, meaning in read_object(path).items() if meaning is not None}
            database = replace(database, column_meanings=meanings)
    with problems.collecting():
        if path := child(folder, name + _KNOWLEDGE, f"{name}_kb.json"):
            database = replace(database, knowledge=_knowledge(path, problems))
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


def _knowledge(path: Path, problems: Problems) -> tuple[Knowledge, ...]:
    entries: list[Knowledge] = []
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
    return tuple(entries)
