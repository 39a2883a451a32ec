"""Tells from their headings what the columns of a sheet hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pytest_birdinteract.sets.problems import Place, quoted, refusal

_QUESTION = (
    r"(?:(?:user|nl|business|natural language) )?(?:question|request|prompt)s?(?: text)?"
    r"|nlq?|natural language(?: query)?|utterance"
)
_SQL = (
    r"(?:(?:gold|golden|expected|correct|reference|answer|solution|sol|ground truth) )?"
    r"(?:sql|query|queries|sql query|sql statement)|gold|ground truth"
)
# What people call each field. A heading is compared by its words, in lower case.
_HEADINGS = {
    "request": _QUESTION,
    "gold": _SQL,
    "id": r"(?:(?:task|question|instance|test) )?id",
    "database": r"(?:selected )?(?:db|database)(?: name| id)?",
    "instructions": r"instructions?|evidence|hints?",
    "also_right": r"also right",
    "order": r"order(?: matters)?|ordered",
    "tags": r"tags?",
    "difficulty": r"difficulty",
    "conversation": r"(?:conversation|dialog|dialogue|interaction|thread|chat)(?: id| name| no| number)?",
    "turn": r"turn(?: id| no| number| index)?",
    "expect": r"expects?",
    "refusal": r"(?:should |must |expect |is )?(?:refusal|refuse|decline|unanswerable)",
}
# A row may have several of these, as `Term 1` and `Term 2`. Their fields end in the number.
_NUMBERED_HEADINGS = {
    "term": r"(?:(?:ambiguous|unclear|vague) )?term|ambiguity",
    "answer": r"(?:(?:user|user s|term|clarification|clarifying) )?answer|clarification|meaning",
    "follow_up": rf"follow ?up(?: (?:{_QUESTION}))?",
    "follow_up_gold": rf"follow ?up (?:{_SQL})",
}
# A column that means nothing without another. Alone, `Answer` is more often the result of the SQL.
_NEEDS = {"answer": "term", "follow_up": "follow_up_gold", "follow_up_gold": "follow_up"}
_REMARK = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_LONGEST_HEADING = 200


@dataclass(frozen=True)
class Columns:
    """The position of each field's column, and the headings of the columns that are no field."""

    positions: dict[str, int]
    ignored: list[str]


def columns_of(headings: Sequence[str], place: Place) -> Columns:
    found = candidates(tuple(headings))
    for field, positions in found.items():
        if len(positions) > 1:
            names = " and ".join(quoted(headings[position]) for position in positions)
            what = field.partition(" ")[0]
            raise refusal(place, f"{names} could each be the {what}. Remove or rename all but one.")
    used = {field: positions[0] for field, positions in found.items()}
    others = [text.strip() for at, text in enumerate(headings) if at not in used.values() and text.strip()]
    return Columns(used, others)


def names_question_and_sql(headings: Sequence[str]) -> bool:
    return {"request", "gold"} <= candidates(tuple(headings)).keys()


@lru_cache(64)
def candidates(headings: tuple[str, ...]) -> dict[str, list[int]]:
    """For each field, the columns that could be it."""
    found: dict[str, list[int]] = {}
    for position, heading in enumerate(headings):
        if field := field_of(heading):
            found.setdefault(field, []).append(position)
    # Beside `sql`, and with no other request, `query` is the question.
    golds = found.get("gold", [])
    queries = [position for position in golds if _words(headings[position]) == ["query"]]
    if "request" not in found and len(golds) == 2 and queries:
        found["request"] = queries[:1]
        golds.remove(queries[0])
    return {field: positions for field, positions in found.items() if _partner(field) in found}


def field_of(heading: str) -> str | None:
    words = _words(heading) if len(heading) <= _LONGEST_HEADING else []
    if field := _matching(_HEADINGS, words):
        return field
    numbers = [int(word) for word in words if word.isdecimal()] or [1]
    field = _matching(_NUMBERED_HEADINGS, [word for word in words if not word.isdecimal()])
    return f"{field} {numbers[0]}" if field and len(numbers) == 1 else None


def _matching(patterns: dict[str, str], words: list[str]) -> str | None:
    text = " ".join(words)
    return next((field for field, pattern in patterns.items() if re.fullmatch(pattern, text)), None)


def _partner(field: str) -> str:
    name, space, number = field.partition(" ")
    return f"{_NEEDS.get(name, name)}{space}{number}"


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _REMARK.sub("", heading))
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())
