"""A database's `exclude_tables` in its task file, which keeps those tables out of every later copy."""

import json
import re
from collections.abc import Sequence

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.sets.own.document import Node, read_documents
from pytest_birdinteract.sets.problems import Place, Problems

KEY = "exclude_tables"

_OPENS_A_LIST = re.compile(rb"\s*%b:\s*\[" % KEY.encode())
_ITEM = re.compile(rb"( *)- ")
_DATA_KEY = re.compile(rb"( *)(?:file|sql):")


class Exclusions:
    """Those of the database that is defined at `place`. `patterns` is None if it has no such key."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._keys = definition_at(place)
        self.patterns: list[str] | None = None
        if node := self._keys.get(KEY):
            items = node.value if isinstance(node.value, list) else [node]
            self.patterns = [item.value for item in items if item.value]

    def file_with(self, more: Sequence[str]) -> bytes:
        """The task file with these patterns too. Every other byte stays."""
        lines = self._place.path.read_bytes().splitlines(keepends=True)
        listed = ", ".join(map(json.dumps, more)).encode()
        ending = b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"
        if node := self._keys.get(KEY):
            if start := _OPENS_A_LIST.match(line := lines[node.line - 1]):
                lines[node.line - 1] = start[0] + listed + b", " * bool(node.value) + line[start.end() :]
                return b"".join(lines)
            if isinstance(node.value, list) and (item := _ITEM.match(lines[at := node.value[0].line - 1])):
                lines[at:at] = [item[0] + json.dumps(each).encode() + ending for each in more]
                return b"".join(lines)
        elif (data := self._keys.get("file") or self._keys.get("sql")) and (
            key := _DATA_KEY.match(lines[data.line - 1])
        ):
            lines.insert(data.line - 1, b"%b%b: [%b]%b" % (key[1], KEY.encode(), listed, ending))
            return b"".join(lines)
        raise UsageError(f"{self._place}: list {', '.join(more)} under `{KEY}` here, and try again.")


def definition_at(place: Place) -> dict[str, Node]:
    """The keys of a database, as they are written."""
    keys = [int(index) if index else name for index, name in re.findall(r"\[(\d+)\]|([^.[]+)", place.field)]
    for document in read_documents(place.path, Problems()):
        if document.place(*keys) == place:
            node = document.root
            for key in keys:
                # A single value may stand for a list of one.
                node = node if key == 0 and isinstance(node.value, dict) else node.value[key]
            return node.value if isinstance(node.value, dict) else {}
    return {}
