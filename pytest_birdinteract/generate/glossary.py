"""Chooses the terms of one database's tasks, and keeps what each hides out of what the others show.

A database has one list of knowledge, so the entry that one task hides is visible in every other.
"""

import json
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NoReturn

from pytest_birdinteract.core.task import Ambiguity, Database, Knowledge, Phase, Task
from pytest_birdinteract.episode.simulator.offline import answer_to, asked_about
from pytest_birdinteract.episode.simulator.question import Question
from pytest_birdinteract.generate.english import mentions
from pytest_birdinteract.generate.examining import Examined
from pytest_birdinteract.generate.hiding import TERM, FollowUp, Hiding, Reason, furthest
from pytest_birdinteract.generate.kinds.conditions import GROUP_ADJECTIVES

_QUESTIONS = ("What do you mean by {}?", 'Could you define "{}" for me?')
_SHARE_OF_GROUPS = 0.8
_SHARE_UNWRITTEN = 0.2
_TYPE_SIZE = r"\(\d+(?:,\s*\d+)?\)"


@dataclass(frozen=True)
class Entry:
    """A knowledge entry. `depends_on` names the one that its definition uses, if any."""

    name: str
    definition: str
    depends_on: str = ""


@dataclass(frozen=True)
class Wording:
    """An ambiguous request, with its term and the user's answer.

    The last of `entries` has the secret, and the task hides it. One before it is a visible link to it.
    """

    hiding: Hiding
    request: str
    term: str
    answer: str
    entries: tuple[Entry, ...] = ()
    follow_up: FollowUp | None = None

    @property
    def hides(self) -> str:
        return self.entries[-1].name if self.entries else ""


def documentation_of(database: Database) -> str:
    """What an agent can read about the database, but for its schema."""
    entries = (f"{each.knowledge} {each.description} {each.definition}" for each in database.knowledge)
    return "\n".join([*entries, json.dumps(list(database.column_meanings.values()), ensure_ascii=False)])


class Glossary:
    """The terms and the new knowledge entries of one database. `schema` is its text without sample rows."""

    def __init__(self, database: Database, schema: str, pairs: Sequence[Examined], seed: int) -> None:
        self._database = replace(database, schema=schema)
        self._documented = f"{re.sub(_TYPE_SIZE, '', schema)}\n{documentation_of(database)}"
        requests = (pair.task.phases[0].request for pair in pairs)
        in_use = "\n".join([self._documented.replace("_", " "), *requests]).lower()
        self._is_in_use = cache(lambda name: name.lower() in in_use)
        self._is_documented = cache(lambda secret: bool(mentions(self._documented, secret)))
        self._uses = Counter(secret for pair in pairs for secret in {h.secret.lower() for h in pair.hidings})
        self._seed = seed
        self._meanings: dict[str, str] = {}
        self._secrets: set[str] = set()
        self._entries: dict[str, Entry] = {}
        self._by_gold: dict[tuple[tuple[str, ...], str], Wording] = {}

    def word(self, pair: Examined, hidings: Sequence[Hiding]) -> Wording | Reason:
        """The first wording that keeps its secret and gets its answer. Its terms are then taken."""
        chance = random.Random(f"{self._seed} {pair.task.instance_id}")
        flaws = []
        for hiding in hidings:
            first = pair.task.phases[0]
            twin = self._by_gold.get((first.gold, hiding.kind))
            if twin and twin.hides and twin.hiding.secret != hiding.secret:
                # The same request in other words. An entry of its own would show what its twin hides.
                flaws.append(Reason.VISIBLE)
                wordings = self._as_twin(first.request, hiding, twin, chance)
            else:
                wordings = self._wordings(first.request, hiding, chance)
            for wording in wordings:
                if not (flaw := self.flaw_of(wording)):
                    self._take(wording)
                    self._by_gold.setdefault((first.gold, hiding.kind), wording)
                    return wording
                flaws.append(flaw)
        return furthest(flaws or [Reason.NO_NAME])

    def flaw_of(self, wording: Wording) -> Reason | None:
        secret = wording.hiding.secret
        shown = [entry.definition for entry in wording.entries[:-1]]
        if self._is_documented(secret) or any(mentions(text, secret) for text in (wording.request, *shown)):
            return Reason.VISIBLE
        others = (entry for entry in self._entries.values() if entry.name != wording.hides)
        if any(_gives_away(entry, secret) for entry in others):
            return Reason.VISIBLE
        new = [entry for entry in wording.entries if entry.name not in self._entries]
        if any(_gives_away(entry, other) for entry in new for other in self._secrets):
            return Reason.VISIBLE
        return None if self._is_answered(wording) else Reason.UNANSWERED

    def _take(self, wording: Wording) -> None:
        self._entries |= {entry.name: entry for entry in wording.entries}
        self._meanings |= {entry.name: entry.definition for entry in wording.entries}
        self._meanings.setdefault(wording.term, wording.answer)
        self._secrets.add(wording.hiding.secret)

    def _wordings(self, request: str, hiding: Hiding, chance: random.Random) -> Iterator[Wording]:
        is_own = self._uses[hiding.secret.lower()] == 1
        if not hiding.definition:
            # Such a term means what this user says, and is nothing to look up.
            yield _with_term(request, hiding, hiding.names[0])
            return
        if not (name := self._name(hiding.names, hiding.definition, chance)):
            return
        plain = _with_term(request, hiding, name)
        if hiding.group and chance.random() < _SHARE_OF_GROUPS:
            # A secret that other tasks have too stays in one entry, which all of them hide.
            yield from self._as_group(
                request, plain, chained=not is_own or chance.random() < 0.5, chance=chance
            )
        if is_own and hiding.kind == "value" and chance.random() < _SHARE_UNWRITTEN:
            yield replace(plain, entries=())
        yield plain
        if hiding.kind == "condition":
            # Its definition may quote what another task hides. Then only the user knows it.
            yield replace(plain, entries=())

    def _as_twin(
        self, request: str, hiding: Hiding, twin: Wording, chance: random.Random
    ) -> Iterator[Wording]:
        """It hides its twin's entry, and takes that entry's name if the name fits its request."""
        if twin.term in hiding.names and hiding.phrase == twin.hiding.phrase:
            told = twin.hiding
            same = replace(hiding, answer=told.answer, definition=told.definition, secret=told.secret)
            yield _with_term(request, same, twin.term)
        elif name := self._name(hiding.names, hiding.answer, chance):
            yield replace(_with_term(request, hiding, name), entries=twin.entries[-1:])

    def _as_group(
        self, request: str, plain: Wording, *, chained: bool, chance: random.Random
    ) -> Iterator[Wording]:
        """Names "wines from Napa" as "priority wines". A `chained` entry is visible, and uses the term."""
        hiding = plain.hiding
        assert hiding.group
        start, noun = hiding.group[0], request[slice(*hiding.group)].lower()
        rest = request[hiding.span[1] :]
        clause = (plain.request if chained else request).removesuffix(rest)[start:]
        meaning = f"The {TERM} are the {clause}."
        if name := self._name([f"{adjective} {noun}" for adjective in GROUP_ADJECTIVES], meaning, chance):
            entry = Entry(name, meaning.replace(TERM, name), plain.hides if chained else "")
            answer = f"{entry.definition} {plain.answer}" if chained else entry.definition
            entries = (entry, *plain.entries) if chained else (entry,)
            yield Wording(hiding, request[:start] + name + rest, name, answer, entries)

    def _name(self, names: Sequence[str], meaning: str, chance: random.Random) -> str | None:
        """The name that has this meaning already, or else one that nobody uses."""
        known = (name for name in names if self._meanings.get(name) == meaning.replace(TERM, name))
        free = [name for name in names if name not in self._meanings and not self._is_in_use(name)]
        return next(known, chance.choice(free) if free else None)

    def _is_answered(self, wording: Wording) -> bool:
        entries = [Knowledge(-1, entry.name, "", entry.definition) for entry in wording.entries[-1:]]
        database = replace(self._database, knowledge=tuple(entries))
        label = Ambiguity(
            wording.term,
            "knowledge" if entries else "critical",
            answer=wording.answer,
            deleted_knowledge=-1 if entries else None,
        )
        task = Task("", database.name, (Phase(wording.request, ambiguities=(label,)),))
        questions = (Question(text.format(wording.term), task, 1, database, _no_model) for text in _QUESTIONS)
        has_secret = mentions(answer_to(label, database), wording.hiding.secret)
        return bool(has_secret) and all(asked_about(question) == [label] for question in questions)


def _with_term(request: str, hiding: Hiding, name: str) -> Wording:
    def named(text: str) -> str:
        return text.replace(TERM, name)

    entries = (Entry(name, named(hiding.definition)),) if hiding.definition else ()
    follow_up = hiding.follow_up and replace(hiding.follow_up, request=named(hiding.follow_up.request))
    return Wording(hiding, named(hiding.applied_to(request)), name, named(hiding.answer), entries, follow_up)


def _gives_away(entry: Entry, secret: str) -> bool:
    """A small number in the definition of another term tells nothing."""
    is_there = secret.lower() in entry.definition.lower() and not (secret.isdecimal() and len(secret) < 3)
    return is_there and bool(mentions(entry.definition, secret))


def _no_model(_request: object) -> NoReturn:
    raise AssertionError("The offline user calls no model.")
