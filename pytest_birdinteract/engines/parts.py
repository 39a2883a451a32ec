"""A schema taken apart, so that two which do the same have equal parts, however their SQL was written."""

import re
from typing import NamedTuple

from pytest_birdinteract.engines.survey import Definition

SERIAL = "serial"
"""The end of the role of a column that numbers itself."""
FOR_A_TRIGGER = "for a trigger"
"""The role of a routine that only triggers call, so that its name is open."""

_CAST_OR_BRACKET = re.compile(r"('(?:[^']|'')*')|::[\w \"]+(?:\([\d,]+\))?(?:\[\])?|[()\s]")
_NUMBER = re.compile(r"'?(-?\d+(?:\.\d*)?)'?")
_SPELLINGS = {
    **dict.fromkeys(("current_timestamp", "localtimestamp", "transaction_timestamp", "datetime'now'"), "now"),
    "date'now'": "current_date",
    "false": "0.0",
    "true": "1.0",
    "null": "",
}


class Part(NamedTuple):
    """One thing in a schema. Parts that do the same job have the same `kind`, `table` and `role`.

    `text` is what may differ even so: a column's type, the condition of a `check` or a `partial index`, or
    the code of a `trigger`, a `routine` or a `view`. A `counter` is where a sequence stands.
    """

    kind: str
    name: str
    table: str
    role: str
    text: str = ""


def as_part(definition: Definition) -> Part:
    """A part that only the very same definition matches."""
    return Part(definition.kind, definition.name, "", f"{definition.name} {definition.text}")


def plain_default(sql: str | None) -> str:
    """A column's default, with one spelling for each value."""
    text = _CAST_OR_BRACKET.sub(lambda match: match[1] or "", sql or "")
    if number := _NUMBER.fullmatch(text):
        return str(float(number[1]))
    if text.startswith("nextval"):
        return SERIAL
    text = text if text.startswith("'") else text.lower()
    return _SPELLINGS.get(text, text)
