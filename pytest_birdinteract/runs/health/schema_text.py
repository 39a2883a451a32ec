"""Compares a database with the schema text that agents are given."""

import re
from collections.abc import Sequence

from pytest_birdinteract.runs.health.catalog import Table

_NAME = r"""(?:"[^"\n]+"|`[^`\n]+`|\[[^\]\n]+\]|\w+)"""
# One of the official styles puts quotes around the keywords.
_CREATE_TABLE = re.compile(
    rf'create"?\s+(?:unlogged\s+)?table\s+(?:if\s+not\s+exists\s+)?(?:{_NAME}\.)?({_NAME})\s*\('
)
_BRACKET_OR_SKIPPED = re.compile(r"""[()]|'[^'\n]*'|"[^"\n]*"|--[^\n]*""")


def omitted_columns(schema: str, tables: Sequence[Table]) -> list[str]:
    """Text that has no CREATE TABLE for a table is searched as a whole."""
    text = schema.lower()
    definitions = _definitions(text)
    omitted = []
    for table in tables:
        part = definitions.get(table.name.lower(), text)
        words = set(re.findall(r"\w+", part))
        omitted += [
            f"{table.name}.{column}"
            for column in table.columns
            if not words.issuperset(re.findall(r"\w+", column.lower()))
        ]
    return omitted


def absent_tables(schema: str, tables: Sequence[Table]) -> list[str]:
    present = {table.name.lower() for table in tables}
    return [name for name in _definitions(schema.lower()) if name not in present]


def _definitions(text: str) -> dict[str, str]:
    """What is between each table's brackets, by its name."""
    definitions: dict[str, str] = {}
    for start in _CREATE_TABLE.finditer(text):
        depth, end = 1, len(text)
        for token in _BRACKET_OR_SKIPPED.finditer(text, start.end()):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                end = token.start()
                break
        name = start[1].strip('"`[]')
        definitions[name] = f"{definitions.get(name, '')} {text[start.end() : end]}"
    return definitions
