"""Turns the rows of a team's questions into tasks, under the keys of a YAML set."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.collector import collector_paused
from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.releases import TEST_DATA_TAG, is_official_database
from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.sets.init.conversations import Turn, conversations_in
from pytest_birdinteract.sets.init.golds import read_golds
from pytest_birdinteract.sets.init.reading import Reading, SheetRow
from pytest_birdinteract.sets.init.rows import read_rows
from pytest_birdinteract.sets.problems import Ids, Place, Problems, quoted, refusal
from pytest_birdinteract.sql.query import Query

_YES, _NO = ("true", "yes", "y", "x", "1"), ("false", "no", "n", "0")
_REFUSAL = ("refusal", "refuse", "decline", "unanswerable")
_ONE_SENTENCE = re.compile(r"SELECT '(?:[^']|'')*' AS answer;?", re.IGNORECASE)


@dataclass(frozen=True)
class NewTask:
    """A task as it will be written, and the row that it came from."""

    place: Place
    task: dict[str, Any]

    def as_task(self, database: str) -> Task:
        """With its requests and golds alone."""
        phases = (
            Phase(
                phase["request"],
                phase.get("category", "Query"),
                gold=(phase["gold"],) if "gold" in phase else (),
                also_right=tuple((sql,) for sql in phase.get("also_right", ())),
            )
            for phase in (self.task, *self.task.get("follow_up", ()))
        )
        return Task(self.task["id"], database, tuple(phases))


@collector_paused()
def read_questions(
    paths: Sequence[Path], dialects: Mapping[str, DialectName], reading: Reading
) -> dict[str, list[NewTask]]:
    """The questions about each database that has some. Raises `BadInput` with every row that is unclear.

    `dialects` has the databases at hand.
    """
    problems = reading.problems
    rows = [row for path in paths for row in read_rows(path, reading)]
    questions: dict[str, list[NewTask]] = {}
    ids = Ids(problems)
    for database, own in _by_database(rows, list(dialects), problems).items():
        by_id: dict[str, dict[str, Any]] = {}
        conversations = list(conversations_in(own, problems))
        task_ids = _ids([turns[0].row for turns in conversations], database)
        for task_id, turns in zip(task_ids, conversations, strict=True):
            with problems.collecting():
                first = turns[0].row
                task = {"id": task_id, **_task(turns, dialects[database])}
                if (earlier := by_id.setdefault(task["id"], task)) is not task and earlier == task:
                    problems.warnings.append(f"{first.place}: left out, because it repeats {task['id']}.")
                elif ids.claim(task["id"], first.place):
                    questions.setdefault(database, []).append(NewTask(first.place, task))
    problems.raise_any()
    problems.warnings += _summary([each.task for own in questions.values() for each in own])
    return questions


def _summary(tasks: list[dict[str, Any]]) -> Iterator[str]:
    if several := [task["id"] for task in tasks if "also_right" in task]:
        yield f"These tasks have several right answers, under `also_right`: {some_of(several)}."
    phases = [phase for task in tasks for phase in (task, *task.get("follow_up", ()))]
    counts = {
        "follow-up": len(phases) - len(tasks),
        "ambiguous term": sum(len(phase.get("ambiguities", ())) for phase in phases),
        "refusal": sum("expect" in phase for phase in phases),
    }
    if found := [counted(number, kind) for kind, number in counts.items() if number]:
        yield f"The tasks have {', '.join(found)}."


def _by_database(rows: list[SheetRow], known: list[str], problems: Problems) -> dict[str, list[SheetRow]]:
    """A sheet about the one database at hand may call it anything. Otherwise each row must name its own."""
    named: dict[str, list[SheetRow]] = {}
    name = ""
    for row in rows:
        # A row with only a term, or with a later turn, need not repeat the database of the row above.
        if row.text("database") or (row.text("request") and row.text("turn") in ("", "0", "1")):
            name = plain_name(row.text("database"), "").lower()
        named.setdefault(name, []).append(row)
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


def _ids(rows: list[SheetRow], database: str) -> Iterator[str]:
    """A row with no id is named for its place, or else gets a spare number if another row has that id."""
    typed = [_typed_id(row, database) for row in rows]
    taken = {each.lower() for each in typed}
    spare = (name for n in count(len(rows) + 1) if (name := f"{database}_{n}").lower() not in taken)
    for number, own in enumerate(typed, 1):
        by_place = f"{database}_{number}"
        yield own or (next(spare) if by_place.lower() in taken else by_place)


def _typed_id(row: SheetRow, database: str) -> str:
    """A bare number would match too much in `-k`."""
    typed = row.text("id") or row.text("conversation")
    if digits := re.fullmatch(r"(\d+)(?:[.,]0+)?", typed):
        return f"{database}_{digits[1]}"
    return typed if re.fullmatch(r"\w[\w.+-]*", typed, re.ASCII) else plain_name(typed, "")


def _task(turns: list[Turn], dialect: DialectName) -> dict[str, Any]:
    first, *later = (_phase(turn, dialect) for turn in turns)
    cells = [cell for turn in turns for cell in turn.row.texts("tags")]
    cells += [TEST_DATA_TAG] if _is_official(turns[0].row) else []
    task = {
        "request": first["request"],
        "difficulty": turns[0].row.text("difficulty"),
        "tags": [
            *dict.fromkeys(_tag(tag) for cell in cells for tag in re.split("[,;|]", cell) if tag.strip())
        ],
        **first,
        "follow_up": later,
    }
    return {key: value for key, value in task.items() if value}


def _is_official(row: SheetRow) -> bool:
    """A team's database may be called `news` too, so the id must also be like an official one."""
    database = row.text("database")
    return is_official_database(database) and bool(re.fullmatch(rf"{database}_(?:M_)?\d+", row.text("id")))


def _phase(turn: Turn, dialect: DialectName) -> dict[str, Any]:
    row = turn.row
    if not (request := row.text("request")):
        raise refusal(row.place, "it has no question. Write one, or remove the row.")
    # Defog's refusals have an apology for a gold, which their instructions dictate. That would be a giveaway.
    if _ONE_SENTENCE.fullmatch(row.text("gold")) and row.text("gold") in row.text("instructions"):
        phase: dict[str, Any] = {"request": request, "expect": "refusal"}
    else:
        phase = {"request": "\n\n".join(filter(None, [request, row.text("instructions")]))}
        phase |= {"expect": "refusal"} if _is_refusal(row) else _answer(row, dialect)
    phase["ambiguities"] = turn.ambiguities
    return {key: value for key, value in phase.items() if value}


def _is_refusal(row: SheetRow) -> bool:
    gold, expected = row.text("gold").lower(), row.text("expect").lower()
    if expected not in ("", *_REFUSAL, "rows", "sql", "answer"):
        message = f"`expect` is `refusal` or blank, and not {quoted(expected)}."
        raise refusal(row.place, f"{message} Correct it, or rename the column.")
    marked = expected in _REFUSAL or _yes_or_no(row, "refusal", "whether the request must be declined")
    if marked and gold not in ("", "-", "n/a", *_REFUSAL):
        raise refusal(row.place, "it is marked as a refusal, and has SQL. Remove one of the two.")
    return bool(marked) or gold in _REFUSAL


def _answer(row: SheetRow, dialect: DialectName) -> dict[str, Any]:
    golds = [read_golds(cell, dialect) for field in ("gold", "also_right") for cell in row.texts(field)]
    if not (row.texts("gold") and golds[0].sqls):
        fix = "Write it, or `refusal` if the data cannot answer it."
        raise refusal(row.place, f"{quoted(row.text('request'))} has no SQL. {fix}")
    if len(steps := row.texts("gold")) > 1:
        golds[: len(steps)] = [read_golds("\n;\n".join(steps), dialect)]
    gold, *also_right = dict.fromkeys(sql for each in golds for sql in each.sqls)
    conditions = {
        "order": _order(row, gold, dialect),
        "columns": "extra" if any(each.has_choice_of_columns for each in golds) else None,
    }
    return {
        "category": "Management" if golds[0].changes_data else None,
        "conditions": {key: value for key, value in conditions.items() if value is not None},
        "gold": gold,
        "also_right": also_right,
    }


def _order(row: SheetRow, gold: str, dialect: DialectName) -> bool | None:
    """Whether the order of rows is graded, or None to let the gold decide."""
    stated = _yes_or_no(row, "order", "whether the order of rows is graded")
    if stated is None and row.ignores_order and Query.last_of(gold, dialect).is_sorted:
        return False
    return stated


def _tag(text: str) -> str:
    """As `-m` can name it."""
    word = plain_name(text, "tag").replace("-", "_")
    return word if word[0].isalpha() else f"tag_{word}"


def _yes_or_no(row: SheetRow, field: str, meaning: str) -> bool | None:
    if not (word := row.text(field).lower()):
        return None
    if word not in (*_YES, *_NO):
        message = f"`{field}` says {meaning}, and {quoted(word)} is not yes or no."
        raise refusal(row.place, f"{message} Correct it, or rename the column.")
    return word in _YES
