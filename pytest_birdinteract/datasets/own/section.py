"""A mapping of a checked document, which knows where its fields are written."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_birdinteract.datasets.own.document import Document
from pytest_birdinteract.datasets.own.schema import Keys
from pytest_birdinteract.datasets.problems import Place, Problems


@dataclass(frozen=True)
class Section:
    values: dict[str, Any]
    document: Document
    problems: Problems
    keys: Keys = ()

    def place(self, *keys: str | int) -> Place:
        return self.document.place(*self.keys, *keys)

    def complain(self, key: str, message: str) -> None:
        self.problems.add(self.place(key), message)

    def text(self, key: str) -> str:
        return str(self.values.get(key, "")).strip()

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self.numbered_texts(key).values())

    def numbered_texts(self, key: str) -> dict[int, str]:
        """The items that are not blank, by position."""
        return {index: item for index, item in enumerate(self.values.get(key, ())) if item and item.strip()}

    def inner(self, key: str) -> "Section":
        return Section(self.values.get(key, {}), self.document, self.problems, (*self.keys, key))

    def each(self, key: str) -> list["Section"]:
        return [
            Section(item, self.document, self.problems, (*self.keys, key, index))
            for index, item in enumerate(self.values.get(key, ()))
            if item is not None
        ]

    def path_to(self, name: str) -> Path:
        """A path that is written relative to the YAML file."""
        # The detour through bytes finds names with accents under a locale that cannot spell them.
        spelled = os.fsdecode(name.replace("\\", "/").replace("\0", "").encode("utf-8", "replace"))
        return self.document.path.parent / os.path.expanduser(spelled)  # noqa: PTH111
