"""Turns the rows of a team's questions into tasks, under the keys of a YAML set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.sets.init.golds import read_golds
from pytest_birdinteract.sets.init.rows import SheetRow, read_rows
from pytest_birdinteract.sets.problems import Ids, Place, Problems, quoted, refusal
from pytest_birdinteract.sql.query import Query

_YES, _NO = ("true", "yes", "y", "x", "1"), ("false", "no", "n", "0")


@dataclass(frozen=True)
class NewTask:
    """A task as it will be written, and the row that it came from."""

    place: Place
    task: dict[str, Any]


def read_questions(
    paths: Sequence[Path], dialects: Mapping[str, DialectName]
) -> tuple[dict[str, list[NewTask]], list[str]]:
    """The questions about each database that has some, and notes on how they were read.

    `dialects` has the databases at hand. Raises `BadInput` with every row that is unclear.
    """
    problems = Problems()
    rows = [row for path in paths for row in read_rows(path, problems)]
    questions: dict[str, list[NewTask]] = {}
    ids = Ids(problems)
    for database, own in _by_database(rows, list(dialects), problems).items():
        for number, row in enumerate(own, 1):
            with problems.collecting():
                task = {"id": _id(row, database, number), **_task(row, dialects[database])}
                ids.claim(task["id"], row.place)
                questions.setdefault(database, []).append(NewTask(row.place, task))
    problems.raise_any()
    notes = problems.warnings
    tasks = [each.task for own in questions.values() for each in own]
    if several := [task["id"] for task in tasks if "also_right" in task]:
        notes.append(f"These tasks have several right answers, under `also_right`: {some_of(several)}.")
    return questions, notes


def _by_database(rows: list[SheetRow], known: list[str], problems: Problems) -> dict[str, list[SheetRow]]:
    """A sheet about the one database at hand may call it anything. Otherwise each row must name its own."""
    named: dict[str, list[SheetRow]] = {}
    for row in rows:
        named.setdefault(plain_name(_text(row, "database"), "").lower(), []).append(row)
    unnamed = named.pop("", [])
    if not rows or (len(known) == 1 and len(named) < 2):
        return {known[0]: rows}
    own = {name: named.pop(name.lower()) for name in known if name.lower() in named}
    if named and not own:
        message = f"the questions are about {some_of(sorted(named), 30)}, and --db names {some_of(known)}."
        raise refusal(Place(rows[0].place.path), f"{message} Name one of those, or remove the other rows.")
    if unnamed:
        raise refusal(unnamed[0].place, "it names no database, and there are several. Name one under `db`.")
    if named:
        others = counted(sum(map(len, named.values())), "question")
        problems.warnings.append(f"Left out {others} about other databases: {some_of(sorted(named))}.")
    return own


def _id(row: SheetRow, database: str, number: int) -> str:
    """A bare number would match too much in `-k`."""
    typed = _text(row, "id")
    if digits := re.fullmatch(r"(\d+)(?:[.,]0+)?", typed):
        return f"{database}_{digits[1]}"
    return (
        typed if re.fullmatch(r"\w[\w.+-]*", typed, re.ASCII) else plain_name(typed, f"{database}_{number}")
    )


def _task(row: SheetRow, dialect: DialectName) -> dict[str, Any]:
    request = _text(row, "request")
    golds = [read_golds(cell, dialect) for field in ("gold", "also_right") for cell in _texts(row, field)]
    if not request:
        raise refusal(row.place, "it has no question. Write one, or remove the row.")
    if not (_texts(row, "gold") and golds[0].sqls):
        raise refusal(row.place, f"{quoted(request)} has no SQL. Write it, or remove the question.")
    if len(steps := _texts(row, "gold")) > 1:
        golds[: len(steps)] = [read_golds("\n;\n".join(steps), dialect)]
    gold, *also_right = dict.fromkeys(sql for each in golds for sql in each.sqls)
    conditions = {
        "order": _order(row, gold, dialect),
        "columns": "extra" if any(each.has_choice_of_columns for each in golds) else None,
    }
    task = {
        "request": "\n\n".join(filter(None, [request, _text(row, "instructions")])),
        "category": "Management" if golds[0].changes_data else None,
        "difficulty": _text(row, "difficulty"),
        "tags": [_tag(tag) for cell in _texts(row, "tags") for tag in re.split("[,;|]", cell) if tag.strip()],
        "conditions": {key: value for key, value in conditions.items() if value is not None},
        "gold": gold,
        "also_right": also_right,
    }
    return {key: value for key, value in task.items() if value}


def _order(row: SheetRow, gold: str, dialect: DialectName) -> bool | None:
    """Whether the order of rows is graded, or None if nobody has said."""
    if (stated := _yes_or_no(row, "order")) is not None or row.grades_order is None:
        return stated
    return row.grades_order if "order" in gold.lower() and Query.last_of(gold, dialect).sort_terms else None


def _tag(text: str) -> str:
    """As `-m` can name it."""
    word = plain_name(text, "tag").replace("-", "_")
    return word if word[0].isalpha() else f"tag_{word}"


def _texts(row: SheetRow, field: str) -> list[str]:
    value = row.cells.get(field)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise refusal(row.place, f"the {field} must be text.")
    return [text for item in items if item is not None and (text := str(item).strip().strip("\0"))]


def _text(row: SheetRow, field: str) -> str:
    return "\n".join(_texts(row, field)).replace("\xa0", " ")


def _yes_or_no(row: SheetRow, field: str) -> bool | None:
    if not (word := _text(row, field).lower()):
        return None
    if word not in (*_YES, *_NO):
        message = f"`{field}` says whether the order of rows is graded, and {quoted(word)} is not yes or no."
        raise refusal(row.place, f"{message} Correct it, or rename the column.")
    return word in _YES
