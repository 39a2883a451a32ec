"""Turns the rows of a team's questions into tasks, under the keys of a YAML set."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.sets.init.golds import read_golds
from pytest_birdinteract.sets.init.rows import SheetRow, read_rows
from pytest_birdinteract.sets.problems import Ids, Place, Problems, quoted, refusal

_YES, _NO = ("true", "yes", "y", "x", "1"), ("false", "no", "n", "0")


@dataclass(frozen=True)
class NewTask:
    """A task as it will be written, and the row that it came from."""

    place: Place
    task: dict[str, Any]


def read_questions(
    paths: Sequence[Path], database: str, dialect: DialectName
) -> tuple[list[NewTask], list[str]]:
    """The questions, and notes on how they were read. Raises `BadInput` with every row that is unclear."""
    problems = Problems()
    rows = [row for path in paths for row in read_rows(path, problems)]
    own = _rows_about(database, rows)
    questions, ids = [], Ids(problems)
    for number, row in enumerate(own, 1):
        with problems.collecting():
            task = {"id": _id(row, database, number), **_task(row, dialect)}
            ids.claim(task["id"], row.place)
            questions.append(NewTask(row.place, task))
    problems.raise_any()
    notes = problems.warnings
    if others := len(rows) - len(own):
        notes.append(f"Left out {counted(others, 'question')} about other databases than {database}.")
    if several := [each.task["id"] for each in questions if "also_right" in each.task]:
        notes.append(f"These tasks have several right answers, under `also_right`: {some_of(several)}.")
    return questions, notes


def _rows_about(database: str, rows: list[SheetRow]) -> list[SheetRow]:
    """A sheet about one database may call it anything. One about several must name this one."""
    names = [plain_name(_text(row, "database"), "").lower() for row in rows]
    if len(named := sorted(set(filter(None, names)))) < 2:
        return rows
    if database.lower() not in named:
        message = f"the questions are about {some_of(named, 30)}, and --db names {database}."
        raise refusal(Place(rows[0].place.path), f"{message} Name one of those, or remove the other rows.")
    if "" in names:
        raise refusal(rows[names.index("")].place, "it names no database, as the others do. Fill it in.")
    return [row for row, name in zip(rows, names, strict=True) if name == database.lower()]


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
        "order": _yes_or_no(row, "order"),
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
