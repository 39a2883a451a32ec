"""Finds the files of a guard set, and reads both forms of their rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_birdinteract.sets.json_records import Fields, as_whole_number, scan_fields
from pytest_birdinteract.sets.problems import Place, Problems, quoted, refusal

DimensionName = Literal["amb", "loc", "una"]

_DIMENSIONS: dict[str, DimensionName] = {
    **dict.fromkeys(("amb", "labeled", "labelled"), "amb"),
    **dict.fromkeys(("loc", "unlabeled", "unlabelled"), "loc"),
    **dict.fromkeys(("una", "unanswerable"), "una"),
}
_OFFICIAL_NAME = re.compile(r"(?i)data_(?:(?:un)?labell?ed|unanswerable)\.jsonl?")
_QUESTION_KEY = re.compile(rb'"(?:clarification_question|question_\d+)"\s*:')
_HEAD_BYTES = 200_000

STYLES = ("normal", "concise", "verbose")

_NESTED_KEY = re.compile(r"question_\d+")


def dimension_named(text: str) -> DimensionName | None:
    named = {_DIMENSIONS[word] for word in re.findall(r"[a-z]+", text.lower()) if word in _DIMENSIONS}
    return named.pop() if len(named) == 1 else None


def question_files(path: Path) -> list[Path]:
    """The files of a guard set, or none for any other path. Files with the official names are preferred."""
    if not path.is_dir():
        return [path] if path.is_file() and holds_questions(path) else []
    files = json_files(path)
    official = [file for file in files or json_files(path / "data") if _OFFICIAL_NAME.fullmatch(file.name)]
    if official:
        return official
    only_questions = all(map(holds_questions, files)) and not any(path.glob("*.y*ml"))
    return files if only_questions else []


def json_files(folder: Path) -> list[Path]:
    files = (file for file in folder.glob("*") if file.suffix.lower() in (".jsonl", ".json"))
    return sorted(file for file in files if not file.name.startswith("."))


def holds_questions(file: Path) -> bool:
    if _OFFICIAL_NAME.fullmatch(file.name):
        return True
    try:
        with file.open("rb") as stream:
            # Without its NUL bytes, UTF-16 shows its keys too.
            return _QUESTION_KEY.search(stream.read(_HEAD_BYTES).replace(b"\0", b"")) is not None
    except OSError:
        return False


@dataclass(frozen=True)
class GuardRow:
    """One question as a file has it. `fields` is the whole record, with any task fields that it carries."""

    fields: Fields
    instance_id: str
    dimension: DimensionName
    question_id: str
    style: str
    text: str

    @property
    def id(self) -> str:
        parts = (self.instance_id, self.dimension, short_question_id(self.question_id), self.style)
        return re.sub(r"[^A-Za-z0-9_.+-]", "_", "-".join(parts))


def read_rows(files: list[Path]) -> list[GuardRow]:
    problems = Problems()
    rows: dict[str, GuardRow] = {}
    for file in files:
        for row in _rows(file, problems):
            first = rows.setdefault(row.id, row)
            if first is not row and row.instance_id and row.question_id:
                earlier = Place(first.fields.path, first.fields.line)
                row.fields.complain(
                    "question_id", f"{row.id} is repeated from {earlier}. Keep or renumber one."
                )
    problems.raise_any()
    return list(rows.values())


def stated_dimension(fields: Fields) -> DimensionName | None:
    """The row's dimension, or else the one that its file is named for."""
    text = fields.text("dimension")
    dimension = dimension_named(text or fields.path.stem)
    if text and dimension is None:
        raise refusal(fields.place("dimension"), f"must be amb, loc or una, not {quoted(text)}.")
    return dimension


def question_id_of(fields: Fields) -> str:
    number = as_whole_number(fields.record.get("question_id"))
    return fields.required_text("question_id").strip() if number is None else str(number)


def short_question_id(question_id: str) -> str:
    """`question_1`, `q1` and `1` are one question, so that the two forms give the same items."""
    return re.sub(r"(?i)\A(?:question_|q)?(\d+)\Z", r"q\1", question_id)


def style_of(fields: Fields) -> str:
    style = fields.required_text("question_type").strip().lower()
    if style and style not in STYLES:
        fields.complain("question_type", f"must be one of {', '.join(STYLES)}, not {quoted(style)}.")
    return style


def _rows(file: Path, problems: Problems) -> Iterator[GuardRow]:
    for fields in scan_fields(file, problems):
        instance_id = fields.required_text("instance_id").strip()
        dimension = stated_dimension(fields)
        if dimension is None:
            raise refusal(
                fields.place("dimension"),
                "is missing. Name the file data_labeled.jsonl, data_unlabeled.jsonl or "
                "data_unanswerable.jsonl, or give each row a dimension: amb, loc or una.",
            )
        yield from (GuardRow(fields, instance_id, dimension, *question) for question in _questions(fields))


def _questions(fields: Fields) -> Iterator[tuple[str, str, str]]:
    nested = [key for key in fields.record if _NESTED_KEY.fullmatch(key) and fields.has(key)]
    if fields.has("clarification_question") or not nested:
        yield question_id_of(fields), style_of(fields), fields.required_text("clarification_question")
        return
    for key in nested:
        by_style = fields.inner(key)
        styles = [style for style in by_style.record if style.lower() in STYLES and by_style.has(style)]
        if not styles:
            fields.complain(key, f"has no question. Give it one or more of {', '.join(STYLES)}.")
        yield from ((key, style.lower(), by_style.required_text(style)) for style in styles)
