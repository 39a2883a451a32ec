"""Reads questions from tables: CSV, TSV, and the sheets of a workbook."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from pytest_birdinteract.core.files import with_plain_line_breaks
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.sets.files import MAX_FILE_BYTES, MEGABYTE, read_bytes
from pytest_birdinteract.sets.init.formulas import Cell, uncalculated_cells
from pytest_birdinteract.sets.init.headings import columns_of, field_of, names_question_and_sql
from pytest_birdinteract.sets.init.reading import Reading, SheetRow
from pytest_birdinteract.sets.problems import Place, quoted, refusal

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 30
_MOST_CELLS = 10_000_000
_HOW_TO_QUOTE = 'Put the cell in quotes, and write " in it as "".'
_CALCULATE = "Open the workbook in a spreadsheet program and save it, or write the value there."
_NO_HEADINGS = "has headings for the question and its SQL"
_NAME_THEM = "Head one column `question` and another `sql`."


class _Table:
    """The columns under one row of headings."""

    def __init__(self, headings: Sequence[str], place: Place, reading: Reading) -> None:
        columns = columns_of(headings, place)
        reading.ignore(place.path, "columns", columns.ignored)
        self.positions = columns.positions
        self._headed = {at for at, heading in enumerate(headings) if heading.strip()}
        self._reading = reading

    def holds_a_question(self, cells: Sequence[str]) -> bool:
        """Not if the row is empty, or repeats the headings."""
        request = "".join(cells[self.positions["request"] :][:1])
        # The length spares nearly every row the test.
        repeats = len(request) < 40 and field_of(request) is not None and names_question_and_sql(cells)
        return any(map(str.strip, cells)) and not repeats

    def row(self, place: Place, cells: Sequence[str]) -> SheetRow:
        unheaded = [
            f"column {at + 1}" for at, cell in enumerate(cells) if at not in self._headed and cell.strip()
        ]
        self._reading.ignore(place.path, "columns", unheaded)
        return SheetRow(place, {field: cells[at] for field, at in self.positions.items() if at < len(cells)})


def csv_rows(path: Path, reading: Reading) -> Iterator[SheetRow]:
    text, problems = reading.text(path), reading.problems
    csv.field_size_limit(MAX_FILE_BYTES)
    delimiter, number, line, headings = _find_headings(path, text)
    table = _Table(headings, Place(path, line, f"row {number}"), reading)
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
        if not table.holds_a_question(cells):
            continue
        # A column with no heading may hold notes, unless it follows a cell that may have spilled into it.
        spills = len(cells) > len(headings) or width - 1 == table.positions["gold"]
        if spills and any(cell.strip() for cell in cells[width:]):
            message = (
                f"it has more cells than there are headings. Put a cell that holds {delimiter!r} in quotes"
            )
            problems.add(place, f"{message}, or give every column a heading.")
        else:
            yield table.row(place, cells)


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
            if names_question_and_sql(cells):
                found.append((delimiter, number, reader.line_num, cells))
                break
    if found:
        return min(found, key=lambda each: (each[2], -len(each[3])))
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise refusal(Place(path), "the file is empty. Add questions, or leave out --questions.")
    number, first = lines[0]
    message = f"no row {_NO_HEADINGS}. This one reads {quoted(first)}."
    raise refusal(Place(path, number, f"row {number}"), f"{message} {_NAME_THEM}")


def workbook_rows(path: Path, reading: Reading) -> Iterator[SheetRow]:
    """The rows of every visible sheet that has the headings."""
    sheets, uncalculated = _sheets(path)
    starts = {
        name: next(
            (at for at, cells in enumerate(rows[:_MOST_TITLE_ROWS]) if names_question_and_sql(cells)), None
        )
        for name, rows in sheets.items()
    }
    unused = [name for name, start in starts.items() if start is None]
    if len(unused) == len(sheets):
        message = f"no visible sheet {_NO_HEADINGS}. The sheets are {some_of(map(quoted, sheets))}."
        raise refusal(Place(path), f"{message} {_NAME_THEM}")
    reading.ignore(path, "sheets", unused)
    for name, start in starts.items():
        if start is not None:
            place = Place(path, None, f"sheet {quoted(name)}")
            yield from _sheet_rows(place, sheets[name], uncalculated.get(name, []), start, reading)


def _sheet_rows(
    sheet: Place, rows: list[list[str]], uncalculated: list[Cell], start: int, reading: Reading
) -> Iterator[SheetRow]:
    def place_of(index: int) -> Place:
        return Place(sheet.path, None, f"{sheet.field}, row {index + 1}")

    table = _Table(rows[start], place_of(start), reading)
    unknown = {c.row: c.name for c in uncalculated if c.row > start and c.column in table.positions.values()}
    for index, name in unknown.items():
        reading.problems.add(place_of(index), f"the formula in {name} was never calculated. {_CALCULATE}")
    for index in range(start + 1, len(rows)):
        if index in unknown or not table.holds_a_question(rows[index]):
            continue
        row = table.row(place_of(index), rows[index])
        if errors := [cell for cell in row.cells.values() if isinstance(cell, _ErrorText)]:
            reading.problems.add(row.place, f"a cell holds the error {quoted(errors[0])}. Mend its formula.")
        else:
            yield row


class _ErrorText(str):
    """What a cell shows when its formula fails, such as `#REF!`."""


def _sheets(path: Path) -> tuple[dict[str, list[list[str]]], dict[str, list[Cell]]]:
    """The rows of each sheet, and its uncalculated cells. A hidden sheet or a chart has no rows."""
    stream = io.BytesIO(read_bytes(path))
    try:
        if zipfile.is_zipfile(stream):
            _require_small_unpacked(path, zipfile.ZipFile(stream))
        stream.seek(0)
        workbook = CalamineWorkbook.from_filelike(stream)
        sheets = {
            each.name: _cells(workbook, each.name, merges=path.suffix.lower() != ".ods")
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
            else []
            for each in workbook.sheets_metadata
        }
        return sheets, uncalculated_cells(zipfile.ZipFile(stream)) if zipfile.is_zipfile(stream) else {}
    except (CalamineError, zipfile.BadZipFile, ParseError, OSError) as error:
        too_wide = "limit" in str(error)
        fix = "Delete the stray cells." if too_wide else "Save it again as .xlsx, with no password."
        raise refusal(Place(path), f"cannot be read as a workbook ({error}). {fix}") from None


def _require_small_unpacked(path: Path, archive: zipfile.ZipFile) -> None:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
        limit = MAX_FILE_BYTES // MEGABYTE
        raise refusal(Place(path), f"unpacked, it is larger than the limit of {limit} MB. Split it.")


def _cells(workbook: CalamineWorkbook, name: str, *, merges: bool) -> list[list[str]]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=merges)
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MOST_CELLS:
        raise CalamineError(f"the sheet {quoted(name)} spans more than the limit of {_MOST_CELLS:,} cells")
    rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    # A cell that is merged downwards, such as a conversation's name, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return _ErrorText(cell.value)
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return with_plain_line_breaks(str(cell))
