"""Reads a database's schema text, column meanings and knowledge base."""

from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.datasets.fields import scan_fields
from pytest_birdinteract.datasets.folders import child
from pytest_birdinteract.datasets.problems import Problems
from pytest_birdinteract.datasets.reading import read_object
from pytest_birdinteract.datasets.text import read_text
from pytest_birdinteract.values.task import Database, Knowledge


def with_documentation(database: Database, folder: Path, problems: Problems) -> tuple[Database, list[str]]:
    """The database with what its folder holds, and the names of the files that are not there."""
    missing = []

    def find(*endings: str) -> Path | None:
        names = [database.name + ending for ending in endings]
        if not (path := child(folder, *names)):
            missing.append(names[0])
        return path

    with problems.collecting():
        if (path := find("_schema.txt")) and (schema := read_text(path)).strip():
            database = replace(database, schema=schema)
    with problems.collecting():
        if path := find("_column_meaning_base.json"):
            meanings = {key: meaning for key, meaning in read_object(path).items() if meaning is not None}
            database = replace(database, column_meanings=meanings)
    with problems.collecting():
        if path := find("_kb.jsonl", "_kb.json"):
            database = replace(database, knowledge=_knowledge(path, problems))
    return database, missing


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
