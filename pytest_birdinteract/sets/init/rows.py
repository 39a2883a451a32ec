"""Reads the rows of a team's questions: from CSV or TSV, from JSON Lines, or from `.sql` files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.sets.files import MAX_FILE_BYTES, files_under, read_text
from pytest_birdinteract.sets.json_records import scan_records
from pytest_birdinteract.sets.problems import Place, Problems, quoted, refusal

# What people call each field. A heading is compared by its words, in lower case.
_HEADINGS = {
    "request": r"(?:(?:user|nl|business|natural language) )?(?:question|request|prompt)s?(?: text)?"
    r"|nlq?|natural language(?: query)?|utterance",
    "gold": r"(?:(?:gold|golden|expected|correct|reference|answer|solution|sol|ground truth) )?"
    r"(?:sql|query|queries|sql query|sql statement)|gold|ground truth",
    "id": r"(?:(?:task|question|instance|test) )?id",
    "database": r"(?:selected )?(?:db|database)(?: name| id)?",
    "instructions": r"instructions?|evidence|hints?",
    "also_right": r"also right",
    "order": r"order(?: matters)?|ordered",
    "tags": r"tags?",
    "difficulty": r"difficulty",
}
_REMARK = re.compile(r"\(.*\)|\[.*\]")
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 30
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_HOW_TO_QUOTE = 'Put the cell in quotes, and write " in it as "".'
_NAME_THEM = "Head one column `question` and another `sql`."

_OPENING_COMMENT = re.compile(
    r"\s*(?:/\*(?P<block>.*?)\*/|(?P<lines>(?:--[^\n]*(?:\n[ \t]*|\Z))+))", re.DOTALL
)
_LABEL = re.compile(r"^([\w ]{1,20}):\s*", re.MULTILINE)


@dataclass(frozen=True)
class SheetRow:
    """One question as it was typed. `cells` are by field, and a list in JSON stays one.

    `grades_order` says whether the benchmark that the row is from grades the order of a sorted gold.
    """

    place: Place
    cells: dict[str, Any]
    grades_order: bool | None = None


def read_rows(path: Path, problems: Problems) -> list[SheetRow]:
    suffix = path.suffix.lower()
    if path.is_dir():
        rows = [row for file in files_under(path, ".sql") for row in _sql_file(file, path, problems)]
    elif suffix == ".sql":
        rows = list(_sql_file(path, path.parent, problems))
    elif suffix in _SPREADSHEETS:
        raise refusal(Place(path), "a workbook cannot be read. Save its sheet of questions as CSV.")
    elif suffix in (".jsonl", ".ndjson", ".json"):
        rows = list(_json_rows(path, problems))
    else:
        rows = list(_table_rows(path, problems))
    if not rows and not problems.errors:
        fix = "Add a .sql file for each" if path.is_dir() else "Add some"
        problems.add(Place(path), f"there are no questions. {fix}, or leave out --questions.")
    return rows


def _words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _REMARK.sub("", heading))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _positions(headings: Sequence[str]) -> dict[str, list[int]]:
    """For each field, the columns that could be it."""
    words = [_words(heading) for heading in headings]
    found = {
        field: [position for position, text in enumerate(words) if re.fullmatch(pattern, text)]
        for field, pattern in _HEADINGS.items()
    }
    # Beside `sql`, and with no other request, `query` is the question.
    if not found["request"] and len(found["gold"]) == 2:
        found["request"] = [position for position in found["gold"] if words[position] == "query"][:1]
        found["gold"] = [position for position in found["gold"] if position not in found["request"]]
    return {field: positions for field, positions in found.items() if positions}


def _has_both(headings: Sequence[str]) -> bool:
    return {"request", "gold"} <= _positions(headings).keys()


def _columns(headings: Sequence[str], place: Place) -> dict[str, int]:
    found = _positions(headings)
    for field, positions in found.items():
        if len(positions) > 1:
            names = " and ".join(quoted(headings[position]) for position in positions)
            raise refusal(place, f"{names} could each be the {field}. Remove or rename all but one.")
    return {field: positions[0] for field, positions in found.items()}


def _table_rows(path: Path, problems: Problems) -> Iterator[SheetRow]:
    text = read_text(path, or_windows_1252=True)
    csv.field_size_limit(MAX_FILE_BYTES)
    delimiter, number, line, headings = _find_headings(path, text)
    columns = _columns(headings, Place(path, line, f"row {number}"))
    width = max(position for position, heading in enumerate(headings, 1) if heading.strip())
    lines = [f"{each}\n" for each in text.split("\n")][line:]
    reader, end = _reader(lines, delimiter, strict=False), 0
    for cells in reader:
        number, start, end = number + 1, end, reader.line_num
        place = Place(path, line + start + 1, f"row {number}")
        if fault := _fault_of_quotes(lines[start:end], delimiter):
            # On a later line, the quote may be that of another row, which an unclosed cell has swallowed.
            if fault > 1 or len(cells) != len(headings):
                problems.add(place, f"its quotes do not pair up. {_HOW_TO_QUOTE}")
                continue
            problems.warnings.append(
                f"{place}: a stray quote was read as a spreadsheet reads it. Check the text."
            )
        if not any(cell.strip() for cell in cells) or _has_both(cells):
            continue
        # A column with no heading may hold notes, unless it follows a cell that may have spilled into it.
        spills = len(cells) > len(headings) or width - 1 == columns["gold"]
        if spills and any(cell.strip() for cell in cells[width:]):
            message = (
                f"it has more cells than there are headings. Put a cell that holds {delimiter!r} in quotes"
            )
            problems.add(place, f"{message}, or give every column a heading.")
        else:
            yield SheetRow(place, {field: cells[at] for field, at in columns.items() if at < len(cells)})


def _fault_of_quotes(lines: list[str], delimiter: str) -> int | None:
    """The line of a row at which its quoting goes wrong. For a cell that never closes, one past the last."""
    reader = _reader([*lines, ""], delimiter, strict=True)
    try:
        next(reader)
    except csv.Error:
        return int(reader.line_num)
    return None


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_headings(path: Path, text: str) -> tuple[str, int, int, list[str]]:
    """The delimiter, and the number, last line and cells of the first row that names both columns."""
    found = []
    for delimiter in _DELIMITERS:
        reader = _reader(io.StringIO(text), delimiter, strict=False)
        for number, cells in zip(range(1, _MOST_TITLE_ROWS + 1), reader, strict=False):
            if _has_both(cells):
                found.append((delimiter, number, reader.line_num, cells))
                break
    if found:
        return min(found, key=lambda each: (each[2], -len(each[3])))
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise refusal(Place(path), "the file is empty. Add questions, or leave out --questions.")
    number, first = lines[0]
    message = f"no row has headings for the question and its SQL. This one reads {quoted(first)}."
    raise refusal(Place(path, number, f"row {number}"), f"{message} {_NAME_THEM}")


def _json_rows(path: Path, problems: Problems) -> Iterator[SheetRow]:
    for number, (line, record) in enumerate(scan_records(path, problems), 1):
        # Spider's `sql` is the parse tree of its `query`.
        keys = [key for key, value in record.items() if not (key == "sql" and isinstance(value, dict))]
        place = Place(path, line, f"row {number}")
        with problems.collecting():
            if not _has_both(keys):
                raise refusal(
                    place, f"it needs the keys `question` and `sql`, and has {some_of(keys) or 'none'}."
                )
            cells = {field: record[keys[at]] for field, at in _columns(keys, place).items()}
            yield SheetRow(place, cells, _grades_order(record))


def _grades_order(record: dict[str, Any]) -> bool | None:
    """Spider grades the order of a sorted gold, and BIRD does not. Their keys tell them apart."""
    if {"db_id", "question", "query"} <= record.keys():
        return True
    return False if {"db_id", "question", "SQL"} <= record.keys() else None


def _sql_file(path: Path, folder: Path, problems: Problems) -> Iterator[SheetRow]:
    """Its opening comment is the question, or else has a line `Question: ...`."""
    with problems.collecting():
        sql, comments = read_text(path, or_windows_1252=True), []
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
        for field, positions in _positions(parts[::2]).items():
            cells.setdefault(field, " ".join(parts[2 * positions[0] + 1].split()))
    return cells if "request" in cells else {"request": " ".join(next(filter(None, comments)).split())}
