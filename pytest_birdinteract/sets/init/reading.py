"""What the readers of question files share: the rows that they make, and what they have to tell the user."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.sets.files import TextFile, read_text_file
from pytest_birdinteract.sets.problems import Place, Problems, quoted, refusal


@dataclass(frozen=True)
class SheetRow:
    """One question as it was typed. `cells` are by field, and a list in JSON stays one.

    `ignores_order` is for a row from a benchmark that does not grade the order even of a sorted gold.
    """

    place: Place
    cells: dict[str, Any]
    ignores_order: bool = False

    def texts(self, name: str) -> list[str]:
        if (value := self.cells.get(name)) is None:
            return []
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, list | dict) for item in items):
            raise refusal(self.place, f"the {name} must be text.")
        return [text for item in items if item is not None and (text := str(item).strip().strip("\0"))]

    def text(self, name: str) -> str:
        return "\n".join(self.texts(name)).replace("\xa0", " ") if name in self.cells else ""


@dataclass
class Reading:
    """The reading of one command's files. `encoding` is the one that the user named."""

    encoding: str | None = None
    problems: Problems = field(default_factory=Problems)
    _not_utf8: dict[str, list[TextFile]] = field(default_factory=dict)
    _ignored: dict[tuple[Path, str], dict[str, None]] = field(default_factory=dict)

    def text(self, path: Path, *, keep_unicode: bool = False) -> str:
        """With `keep_unicode`, the user's encoding only replaces a guess."""
        file = read_text_file(path, encoding=None if keep_unicode else self.encoding)
        if keep_unicode and file.is_guessed and self.encoding:
            return self.text(path)
        if file.encoding != "utf-8":
            self._not_utf8.setdefault(file.encoding, []).append(file)
        return file.text

    def ignore(self, path: Path, kind: str, names: list[str]) -> None:
        """Note that these columns, keys or sheets of a file were not used."""
        if names:
            self._ignored.setdefault((path, kind), {}).update(dict.fromkeys(names))

    def notes(self) -> list[str]:
        notes = []
        for encoding, files in self._not_utf8.items():
            note = f"Read {some_of((str(file.path) for file in files), 3)} as {encoding}"
            guessed = files[0].is_guessed and not self.encoding
            advice = f", as in {files[0].sample}. If that is garbled, pass --encoding" if guessed else ""
            notes.append(f"{note}{advice}.")
        for (path, kind), names in self._ignored.items():
            notes.append(f"Ignored these {kind} of {path}: {some_of(map(quoted, names), 50)}.")
        return notes + self.problems.warnings
