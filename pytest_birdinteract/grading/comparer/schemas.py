"""Compares the schemas that a gold and a submission leave, part by part.

What the gold leaves alone must stay as it is. What it makes or changes must do the same job, and may have
another name unless the request gives one.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_birdinteract.engines.parts import Part

CONDITIONS = ("check", "partial index")
_CODE = ("trigger", "routine")
_NUMBERS, _TEXTS = "number", "text"
_FAMILIES = {
    r"\[\]$": "array",
    r"^(?:tiny|small|medium|big)?int(?:eger|\d)?$": "integer",
    r"^(?:numeric|decimal) ?\( ?\d+ ?(?:, ?0 ?)?\)$": "integer",
    r"^(?:numeric|decimal|real|double|float|money)": _NUMBERS,
    r"char|text|clob": _TEXTS,
    r"^(?:timestamp|datetime)": "moment",
    r"^json": "json",
    r"^bool": "boolean",
}
# SQLite has no such types, and people write either name.
_STORED_AS = {"boolean": "integer", "moment": _TEXTS, "date": _TEXTS, "json": _TEXTS}
# What SQLite declares for a column that CREATE TABLE AS made.
_ANY_TYPE = ("", "num")


@dataclass(frozen=True)
class Schemas:
    """The parts at the start, after the gold and after the submission.

    `request` is all that the agent could have been told. `loose_types` says that types only hint at values.
    """

    start: frozenset[Part]
    golds: frozenset[Part]
    ours: frozenset[Part]
    request: str
    loose_types: bool

    def differences(self) -> Iterator[tuple[str, Part]]:
        """A sentence for each part that is wrong. It names only what the submission touched."""
        for part in sorted(self.start & self.golds - self.ours):
            yield f"The SQL drops or changes the {_named(part)}, which must stay as it is.", part
        extra = sorted(self.ours - self.golds)
        for part in sorted(self.golds - self.start - self.ours):
            made = [each for each in self.ours - self.start if self._does_the_job(each, part)]
            if not made:
                yield f"The SQL does not leave {_any(part)} as the gold does.", part
            elif self._is_asked_for(part.name) and all(each.name != part.name for each in made):
                yield f"The {_named(min(made))} lacks the name that was asked for.", part
        for part in extra:
            if not self._has_twin(part, extra):
                if part in self.start:
                    yield f"The gold drops or changes {_any(part)} that the SQL leaves as it was.", part
                else:
                    yield f"The SQL leaves the {_named(part)}, and the gold nothing like it.", part

    def rewritten(self) -> tuple[list[Part], list[Part]]:
        """Each side's own conditions and code, if they differ in text. They must then be tried."""
        golds, ours = (
            [part for part in side - (self.start & self.golds) if part.kind in (*CONDITIONS, *_CODE)]
            for side in (self.golds, self.ours)
        )
        return ([], []) if _texts(golds) == _texts(ours) else (sorted(golds), sorted(ours))

    def _has_twin(self, part: Part, extra: Iterable[Part]) -> bool:
        """One check or trigger may do the work of two. A second index or key is one too many."""
        new = self.golds - self.start
        if part.kind in (*CONDITIONS, *_CODE):
            return any(self._does_the_job(part, each) for each in new)
        twins = sum(self._does_the_job(part, each) for each in new - self.ours)
        return part not in self.start and twins >= sum(_job(each) == _job(part) for each in extra)

    def _does_the_job(self, part: Part, gold: Part) -> bool:
        return _job(part) == _job(gold) and (part.kind != "column" or self._has_the_type(part, gold))

    def _has_the_type(self, column: Part, gold: Part) -> bool:
        """A new column's type need only be of the same family, with any size that the request gives."""
        if any(
            (each.kind, each.table, each.name) == ("column", gold.table, gold.name) for each in self.start
        ):
            return column.text == gold.text
        sizes = re.findall(r"\d+", gold.text)
        if any(map(self._is_asked_for, sizes)) and sizes != re.findall(r"\d+", column.text):
            return False
        families = {family_of(each.text) for each in (column, gold)}
        if self.loose_types:
            families = {_STORED_AS.get(family, family) for family in families}
        return len(families) == 1 or not families.isdisjoint(_ANY_TYPE)

    def _is_asked_for(self, word: str) -> bool:
        return bool(word and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", self.request, re.IGNORECASE))


def family_of(type_name: str) -> str:
    return next((name for pattern, name in _FAMILIES.items() if re.search(pattern, type_name)), type_name)


def _job(part: Part) -> tuple[str, str, str]:
    return part.kind, part.table, part.role


def _texts(parts: Iterable[Part]) -> set[Part]:
    return {part._replace(name="") for part in parts}


def _named(part: Part) -> str:
    where = f"of {part.table}" if part.table not in ("", part.name) else ""
    return " ".join(filter(None, (part.kind, part.name, where)))


def _any(part: Part) -> str:
    return f"{'an' if part.kind[0] in 'aeiou' else 'a'} {part.kind}"
