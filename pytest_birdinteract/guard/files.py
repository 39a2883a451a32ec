"""Finds the files of a guard set, and tells their dimension from their names."""

import re
from pathlib import Path
from typing import Literal

Dimension = Literal["amb", "loc", "una"]

_DIMENSIONS: dict[str, Dimension] = {
    **dict.fromkeys(("amb", "labeled", "labelled"), "amb"),
    **dict.fromkeys(("loc", "unlabeled", "unlabelled"), "loc"),
    **dict.fromkeys(("una", "unanswerable"), "una"),
}
_OFFICIAL_NAME = re.compile(r"(?i)data_(?:(?:un)?labell?ed|unanswerable)\.jsonl?")
_QUESTION_KEY = re.compile(rb'"(?:clarification_question|question_\d+)"\s*:')
_HEAD_BYTES = 200_000


def dimension_named(text: str) -> Dimension | None:
    named = {_DIMENSIONS[word] for word in re.findall(r"[a-z]+", text.lower()) if word in _DIMENSIONS}
    return named.pop() if len(named) == 1 else None


def question_files(path: Path) -> list[Path]:
    """Empty for anything else, such as a task set. Files with the official names are preferred."""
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
