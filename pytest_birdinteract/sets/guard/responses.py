"""Matches saved simulator responses to their questions."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.sets.guard.rows import (
    GuardRow,
    json_files,
    question_id_of,
    short_question_id,
    stated_dimension,
    style_of,
)
from pytest_birdinteract.sets.json_records import Fields, scan_fields
from pytest_birdinteract.sets.problems import Problems

_RESPONSE_KEYS = ("response", "reply", "user_answer", "user_response")
# An empty text means that there is no response, so an empty response is kept as its tags.
_EMPTY = "<s></s>"
# What the official pipeline saves in place of a response when the call failed.
_FAILED_CALL = "[ERROR: "


def saved_responses(
    path: Path, rows: Sequence[GuardRow], *, allow_empty: bool = False
) -> tuple[dict[str, str], list[str]]:
    """Each question's response, empty if it has none, and warnings. `path` is a file or a folder."""
    by_key: defaultdict[tuple[str, str, str], list[GuardRow]] = defaultdict(list)
    for row in rows:
        by_key[row.instance_id, short_question_id(row.question_id), row.style].append(row)
    problems = Problems()
    responses: dict[str, str] = {}
    strays = []
    for file in json_files(path) if path.is_dir() else [path]:
        for fields in scan_fields(file, problems):
            key = next(filter(fields.has, _RESPONSE_KEYS), _RESPONSE_KEYS[0])
            if allow_empty and isinstance(fields.record.get(key), str):
                response = fields.text(key) or _EMPTY
            else:
                response = fields.required_text(key)
            answered = _choose(by_key[_key(fields)], fields)
            if answered is None:
                strays.append(f"{file.name}:{fields.line}")
            elif responses.setdefault(answered.id, response) != response:
                fields.complain(key, f"is a second, different response to {answered.id}. Keep one.")
    problems.raise_any()
    if not responses:
        raise UsageError(f"No response in {path} is to a question of this set. Name the set that it answers.")
    failed = [name for name, response in responses.items() if response.startswith(_FAILED_CALL)]
    remarks = {
        "Saved responses to questions that are not in this set were left out": strays,
        "Some saved responses are the error of a failed call, and are rated like any other": failed,
    }
    warnings = [f"{remark}: {some_of(names, 3)}." for remark, names in remarks.items() if names]
    return {row.id: responses.get(row.id, "") for row in rows}, warnings


def _key(fields: Fields) -> tuple[str, str, str]:
    instance_id = fields.required_text("instance_id").strip()
    return instance_id, short_question_id(question_id_of(fields)), style_of(fields)


def _choose(rows: list[GuardRow], fields: Fields) -> GuardRow | None:
    """The question that a response is to. Dimensions share keys, so go by its text, then by its dimension."""
    words = _words(fields.text("clarification_question"))
    if words:
        rows = [row for row in rows if _words(row.text) == words]
    if (fields.has("dimension") or not words or len(rows) > 1) and (stated := stated_dimension(fields)):
        rows = [row for row in rows if row.dimension == stated]
    if len(rows) > 1:
        fields.complain(
            "dimension",
            f"is missing, so the response could be to {' or '.join(row.id for row in rows)}. "
            "Add it (amb, loc or una), or add the clarification_question.",
        )
    return rows[0] if len(rows) == 1 else None


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).split()
