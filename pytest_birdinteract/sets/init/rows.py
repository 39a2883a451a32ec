"""Reads the rows of a team's questions: from tables, from JSON, or from `.sql` files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.sets.files import files_under
from pytest_birdinteract.sets.init.headings import candidates, columns_of, names_question_and_sql
from pytest_birdinteract.sets.init.reading import Reading, SheetRow
from pytest_birdinteract.sets.init.tables import WORKBOOK_SUFFIXES, csv_rows, workbook_rows
from pytest_birdinteract.sets.json_records import Record, scan_records
from pytest_birdinteract.sets.problems import Place, refusal

_OPENING_COMMENT = re.compile(
    r"\s*(?:/\*(?P<block>.*?)\*/|(?P<lines>(?:--[^\n]*(?:\n[ \t]*|\Z))+))", re.DOTALL
)
_LABEL = re.compile(r"^([\w ]{1,20}):\s*", re.MULTILINE)
_KEYS_OF_BIRD = {"db_id", "question", "evidence", "SQL"}
# CoSQL's golds were joined from tokens, which left `> =` for `>=`.
_SPLIT_OPERATOR = re.compile(r"""('[^']*'|"[^"]*")|(?<=[<>!]) +(?==)""")


def read_rows(path: Path, reading: Reading) -> list[SheetRow]:
    suffix = path.suffix.lower()
    if path.is_dir():
        rows = [row for file in files_under(path, ".sql") for row in _sql_file(file, path, reading)]
    elif suffix == ".sql":
        rows = list(_sql_file(path, path.parent, reading))
    elif suffix == ".numbers":
        raise refusal(Place(path), "a Numbers file cannot be read. Export it to Excel or CSV.")
    elif suffix in WORKBOOK_SUFFIXES:
        rows = list(workbook_rows(path, reading))
    elif suffix in (".jsonl", ".ndjson", ".json"):
        rows = list(_json_rows(path, reading))
    else:
        rows = list(csv_rows(path, reading))
    if not rows and not reading.problems.errors:
        fix = "Add a .sql file for each" if path.is_dir() else "Add some"
        reading.problems.add(Place(path), f"there are no questions. {fix}, or leave out --questions.")
    return rows


def _json_rows(path: Path, reading: Reading) -> Iterator[SheetRow]:
    records = scan_records(path, reading.problems, reading.text(path))
    for number, (line, record) in enumerate(records, 1):
        place = Place(path, line, f"row {number}")
        with reading.problems.collecting():
            if isinstance(record.get("interaction"), list):
                yield from _dialogue(record, place, reading)
            else:
                yield SheetRow(
                    place, _json_cells(record, place, reading), ignores_order=record.keys() >= _KEYS_OF_BIRD
                )


def _json_cells(record: Record, place: Place, reading: Reading) -> dict[str, Any]:
    # Spider's `sql` is the parse tree of its `query`.
    keys = [key for key, value in record.items() if not (key == "sql" and isinstance(value, dict))]
    if not names_question_and_sql(keys):
        raise refusal(place, f"it needs the keys `question` and `sql`, and has {some_of(keys) or 'none'}.")
    columns = columns_of(keys, place)
    reading.ignore(place.path, "keys", columns.ignored + [key for key in record if key not in keys])
    return {field: record[keys[at]] for field, at in columns.positions.items()}


def _dialogue(record: Record, place: Place, reading: Reading) -> Iterator[SheetRow]:
    """A record of SParC or CoSQL, which lists its turns under `interaction`."""
    shared = {key: value for key, value in record.items() if key != "interaction"}
    if not record["interaction"]:
        reading.problems.warnings.append(f"{place}: left out, because it has no turns.")
    for number, turn in enumerate(record["interaction"], 1):
        if not isinstance(turn, dict):
            raise refusal(place, "each turn of its `interaction` must be a JSON object, written as {...}.")
        cells = _json_cells(shared | turn, place, reading) | {"turn": number}
        if isinstance(cells["gold"], str):
            cells["gold"] = _SPLIT_OPERATOR.sub(r"\1", cells["gold"])
        yield SheetRow(place, cells)


def _sql_file(path: Path, folder: Path, reading: Reading) -> Iterator[SheetRow]:
    """Its opening comment is the question, or else has a line `Question: ...`."""
    with reading.problems.collecting():
        sql, comments = reading.text(path), []
        while opening := _OPENING_COMMENT.match(sql):
            text = opening["block"] or opening["lines"] or ""
            lines = (re.sub(r"^\s*[-*=]*|[-*=]{3,}\s*$", "", line).strip() for line in text.split("\n"))
            comments.append("\n".join(filter(None, lines)))
            sql = sql[opening.end() :]
        if not any(comments):
            raise refusal(Place(path, 1), "there is no question. Start the file with it, as a `--` comment.")
        name = plain_name(str(path.relative_to(folder).with_suffix("")), "")
        yield SheetRow(Place(path), {"id": name, **_labelled(comments), "gold": sql})


def _labelled(comments: Sequence[str]) -> dict[str, str]:
    cells: dict[str, str] = {}
    for comment in comments:
        _, *parts = _LABEL.split(comment)
        for field, positions in candidates(tuple(parts[::2])).items():
            cells.setdefault(field, " ".join(parts[2 * positions[0] + 1].split()))
    return cells if "request" in cells else {"request": " ".join(next(filter(None, comments)).split())}
