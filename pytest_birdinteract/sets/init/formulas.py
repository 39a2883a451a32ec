"""Finds the formulas in an .xlsx that were saved with no result, as scripts do. They would read as blank."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

_WORKBOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"


class Cell(NamedTuple):
    """A cell's place, counted from 0, and its name, such as `B2`."""

    row: int
    column: int
    name: str


def uncalculated_cells(archive: ZipFile) -> dict[str, list[Cell]]:
    """The cells by the name of their sheet. Raises `ElementTree.ParseError`."""
    files = set(archive.namelist())
    if not files.issuperset((_WORKBOOK, _LINKS)):
        return {}
    links = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(_LINKS))}
    found = {}
    for sheet in ElementTree.fromstring(archive.read(_WORKBOOK)).iterfind("{*}sheets/{*}sheet"):
        target = next((links.get(link, "") for key, link in sheet.items() if key.endswith("}id")), "")
        if (file := target[1:] if target.startswith("/") else f"xl/{target}") in files:
            found[sheet.get("name", "")] = list(_cells_in(archive, file))
    return found


def _cells_in(archive: ZipFile, file: str) -> Iterator[Cell]:
    with archive.open(file) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.endswith("}row"):
                yield from map(_cell, filter(None, map(_name_if_uncalculated, element)))
                element.clear()


def _name_if_uncalculated(cell: ElementTree.Element) -> re.Match[str] | None:
    value = cell.findtext("{*}v")
    # A formula that gave empty text has an empty value, and says that it is text.
    if cell.find("{*}f") is None or value or (value == "" and cell.get("t") == "str"):
        return None
    return re.fullmatch(r"([A-Z]{1,3})(\d{1,7})", cell.get("r", ""))


def _cell(name: re.Match[str]) -> Cell:
    column = sum((ord(letter) - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(name[1])))
    return Cell(int(name[2]) - 1, column - 1, name[0])
