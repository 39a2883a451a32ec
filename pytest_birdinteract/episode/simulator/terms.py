"""Turns what a simulator said that a question was about into the task's own terms."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from pytest_birdinteract.core.task import Ambiguity, Database
from pytest_birdinteract.episode.simulator.question import ActionKind
from pytest_birdinteract.episode.simulator.words import content_stems, stems

_ACTION = r"(?is)\b(?:(?P<un>un)?labell?ed|(?P<refused>unanswerable))\b"
_QUOTED = r"""(?s)(?<!\w)["'`“\u2018](.+?)["'`”\u2019](?=\s*(?:[,;)\]]|and\b|$))"""
_ABBREVIATION = r"\(([A-Z][\w-]*)\)"
_MISSPELT = 0.85
_LONGEST_NAME = 500


def read_action(text: str) -> tuple[ActionKind | None, tuple[str, ...]]:
    """The kind of a choice such as `labeled("best customers")`, and the terms as its model wrote them."""
    text = text.rpartition("</think>")[2]
    calls = list(re.finditer(rf"{_ACTION}\W{{0,3}}?\(", text)) or list(re.finditer(_ACTION, text))
    if not calls:
        return None, ()
    if calls[0]["refused"] or calls[0]["un"]:
        return "unanswerable" if calls[0]["refused"] else "unlabeled", ()
    terms: list[str] = []
    for call, end in zip(calls, [*(each.start() for each in calls[1:]), len(text)], strict=True):
        if not (call["refused"] or call["un"]):
            inside = text[call.end() : end][:_LONGEST_NAME]
            inside = inside.rpartition(")")[0] or inside
            terms += re.findall(_QUOTED, inside) or [inside.strip(" :\n")]
    return "labeled", tuple(filter(None, terms))


def names_of(label: Ambiguity, database: Database) -> list[str]:
    """The term, its aliases and the entry that it hides. "Net Revenue (NR)" is two names."""
    hidden = (entry.knowledge for entry in database.knowledge if entry.id == label.deleted_knowledge)
    return [
        part.strip()
        for name in (label.term, *label.aliases, *hidden)
        for part in (re.sub(_ABBREVIATION, "", name), *re.findall(_ABBREVIATION, name))
    ]


def own_terms(
    written: Sequence[str], question: str, labels: Sequence[Ambiguity], database: Database
) -> tuple[str, ...]:
    """The terms that these texts stand for, in the task's order. If none does, those that the question names.

    Only the task's terms come out, since a model may have written a piece of the gold in a term's place.
    """
    names = {label: list(filter(None, map(content_stems, names_of(label, database)))) for label in labels}
    meant = {label for text in written for label in _meant_by(text[:_LONGEST_NAME], names)}
    if written and not meant:
        meant = set(_named_in(content_stems(question), names))
    return tuple(dict.fromkeys(label.term for label in labels if label in meant))


def _meant_by(text: str, names: dict[Ambiguity, list[frozenset[str]]]) -> list[Ambiguity]:
    """The ambiguities that a model's text names. The closest kind of match wins, from exact to misspelt."""
    spelled, words = stems(text), content_stems(text)
    if not spelled:
        return []
    return (
        [label for label in names if label.term == text]
        or [label for label in names if label.term.casefold() == text.strip().casefold()]
        or [label for label in names if stems(label.term) == spelled]
        or [label for label in names if stems(label.sql_snippet) == spelled]
        or _named_in(words, names)
        or _nearest({label: _overlap(words, each) for label, each in names.items()}, 0.5)
        or _nearest(
            {label: SequenceMatcher(None, text.lower(), label.term.lower()).ratio() for label in names},
            _MISSPELT,
        )
    )


def _named_in(words: frozenset[str], names: dict[Ambiguity, list[frozenset[str]]]) -> list[Ambiguity]:
    """The ambiguities whose names are among the words. "Risk score" does not also name "score"."""
    found = [(label, name) for label, each in names.items() for name in each if name <= words]
    return [label for label, name in found if not any(name < other for _, other in found)]


def _overlap(words: frozenset[str], names: Sequence[frozenset[str]]) -> float:
    """A half or more if the words are all in one name, or if most words are shared."""
    shares = (len(words & name) / len(words | name) + (words <= name) / 2 for name in names)
    return max(shares, default=0)


def _nearest(scores: dict[Ambiguity, float], least: float) -> list[Ambiguity]:
    """The best-scoring term, if it reaches `least` and no other term ties with it."""
    best = [label for label, score in scores.items() if score == max(scores.values()) >= least]
    return best if len({label.term for label in best}) == 1 else []
