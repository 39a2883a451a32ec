"""Reads and writes a stored format, and brings a file of an older version up to date."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pytest_birdinteract.core.codec import from_plain, to_plain

T = TypeVar("T")
Plain = dict[str, Any]


class NewerFormat(Exception):
    """A file that a later release wrote."""


@dataclass(frozen=True)
class Format:
    """A kind of JSON object that is stored. One with no `format_version` has version 1.

    `stored` is the class of the newest version. Its fields are copied to and from those of the same name in
    memory. Its defaults say what a file that lacks a field means, so they never change.
    `upgrades` edit an object in place: the first from version 1 to 2, the next from 2 to 3, and so on.
    """

    stored: type
    upgrades: Sequence[Callable[[Plain], None]] = ()

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def write(self, value: object, *, indent: int | None = None) -> str:
        plain = to_plain(from_plain(value, self.stored, by_attribute=True))
        return json.dumps(plain | {"format_version": self.version}, indent=indent)

    def read(self, text: str | bytes, kind: type[T]) -> T:
        """Raises `NewerFormat`, or `ValueError` if the text is damaged."""
        try:
            stored: object = from_plain(self._upgraded(json.loads(text)), self.stored)
            return from_plain(stored, kind, by_attribute=True)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def _upgraded(self, plain: Any) -> Any:
        version = plain.get("format_version", 1) if isinstance(plain, dict) else None
        if not isinstance(version, int) or version < 1:
            raise ValueError("it is no object with a valid format_version")
        if version > self.version:
            raise NewerFormat(f"format {version}, which is newer than this release reads ({self.version})")
        try:
            for upgrade in self.upgrades[version - 1 :]:
                upgrade(plain)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"it does not have the fields of format {version} ({error})") from None
        return plain
