"""Finds the CREATE TABLE and CREATE VIEW statements in schema text or a dump.

It uses patterns and no parser, because schema text mixes SQL with prose and sample rows.
"""

import re
from collections.abc import Iterator

_NAME = r"""(?:"[^"\n]+"|`[^`\n]+`|\[[^\]\n]+\]|[\w$]+)"""
_QUOTES = '"`[]'
# One of the official styles puts quotes around the keywords.
_START = re.compile(
    r'\bcreate"?\s+(?:(?P<modifier>\w+)\s+)??(?P<kind>table|view)\s+(?:if\s+not\s+exists\s+)?'
    rf"(?:(?P<schema>{_NAME})\.)*(?P<name>{_NAME})(?P<bracket>\s*\()?",
    re.IGNORECASE,
)
_BRACKET_OR_SKIPPED = re.compile(r"""[()]|'[^'\n]*'|"[^"\n]*"|--[^\n]*""")


class CreateStatement:
    """A statement that creates a table or a view. `name` and `schema` have no quotes, and keep their case."""

    def __init__(self, start: re.Match[str]) -> None:
        self._start = start
        self.name = start["name"].strip(_QUOTES)
        self.schema = (start["schema"] or "").strip(_QUOTES)

    @property
    def is_stored_table(self) -> bool:
        """False for a view, and for a temporary, virtual or foreign table."""
        modifier = (self._start["modifier"] or "").lower()
        return self._start["kind"].lower() == "table" and modifier in ("", "unlogged")

    @property
    def starts_a_line(self) -> bool:
        text, position = self._start.string, self._start.start()
        return not text[text.rfind("\n", 0, position) + 1 : position].strip()

    @property
    def body(self) -> str | None:
        """What stands between the brackets after the name, or None if there are none."""
        if not self._start["bracket"]:
            return None
        text, first, depth = self._start.string, self._start.end(), 1
        for token in _BRACKET_OR_SKIPPED.finditer(text, first):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                return text[first : token.start()]
        return text[first:]


def create_statements(text: str) -> Iterator[CreateStatement]:
    return map(CreateStatement, _START.finditer(text))
