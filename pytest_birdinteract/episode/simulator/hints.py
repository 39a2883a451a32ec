"""Finds the ambiguity that a question is about when it does not name the term."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from string import digits
from typing import NamedTuple

from pytest_birdinteract.episode.simulator.topics import PLAIN_WORDS, RELATED_WORDS, TOPICS
from pytest_birdinteract.episode.simulator.words import stems

# What a word or a topic of the question counts for, by where the ambiguity has it too.
_IN_TERM = 3.0
_IN_ANSWER = 1.6
_IN_SUBJECT = 0.8
_IN_CHOSEN_SUBJECT = 1.6
_IN_ANSWER_AND_REQUEST = 0.6
_RELATED = 0.7
_TOPIC_OF_TERM = 2.0
_TOPIC_OF_ANSWER = 1.7

_ENOUGH = 1.1
_ENOUGH_BESIDE_A_NAMED_TERM = 3.0

# "Which customers?" asks about "best customers", and "How many customers are there?" does not.
_CHOOSING = (
    r"\b(?:which|who|what (?:kinds?|types?|sorts?|makes|is an?|are)|qualif\w+|counts?|consider\w*"
    r"|includ\w+|exclud\w+|defin\w+|identify|decide|determin\w+|select|pick|mean)\b"
)
_ABOUT_THE_DATA = r"\bhow many (?:\w+ ){1,3}(?:are there|do (?:we|you) have|exist)\b"


class Candidate(NamedTuple):
    """An ambiguity, as the texts that name it and the text of its answer."""

    names: Sequence[str]
    answer: str


def hinted_at(
    text: str, candidates: Sequence[Candidate], named: Collection[int], request: str, tables: frozenset[str]
) -> int | None:
    """The position of the one candidate that the question's words and topics point to most, if any.

    A clue that fits a `named` candidate as well is ignored. `tables` has the stems of table names.
    """
    text = text.lower().replace("\u2019", "'")
    if re.search(_ABOUT_THE_DATA, text):
        return None
    said, in_request, chooses = _words(text), _words(request), bool(re.search(_CHOOSING, text))
    clues = [
        _word_clues(said, each, in_request, tables, chooses) | _topic_clues(text, each) for each in candidates
    ]
    scores = {
        index: sum(
            _worth(clue, weight, clues)
            for clue, weight in found.items()
            if all(clues[other].get(clue, 0) < weight for other in named)
        )
        for index, found in enumerate(clues)
        if index not in named
    }
    best = max(scores, key=scores.__getitem__, default=None)
    enough = _ENOUGH_BESIDE_A_NAMED_TERM if named else _ENOUGH
    return best if best is not None and scores[best] >= enough else None


def _worth(clue: str, weight: float, clues: Sequence[Mapping[str, float]]) -> float:
    """A clue that fits another ambiguity better counts half."""
    return weight if weight >= max(found.get(clue, 0) for found in clues) else weight / 2


def _word_clues(
    said: frozenset[str],
    candidate: Candidate,
    in_request: frozenset[str],
    tables: frozenset[str],
    chooses: bool,
) -> dict[str, float]:
    known = {
        word: _IN_ANSWER_AND_REQUEST if word in in_request or word in tables else _IN_ANSWER
        for word in _words(candidate.answer)
    }
    for name in candidate.names:
        words = _words(name)
        # The plural that ends a term is the thing described, which any question on the task may mention.
        plural = re.search(r"\s(\w+[^\Wsu]s)$", name)
        subjects = words & (tables | _words(plural[1] if plural else ""))
        known |= dict.fromkeys(words, _IN_TERM)
        known |= dict.fromkeys(subjects, _IN_CHOSEN_SUBJECT if chooses else _IN_SUBJECT)
    return {
        word: max((weight * _likeness(word, other) for other, weight in known.items()), default=0)
        for word in said
    }


def _topic_clues(text: str, candidate: Candidate) -> dict[str, float]:
    def weight(pattern: str, texts: Sequence[str], amount: float) -> float:
        return amount * any(re.search(pattern, each.lower()) for each in texts)

    return {
        f"topic: {name}": topic.weight
        * (
            weight(topic.term, candidate.names, _TOPIC_OF_TERM)
            + weight(topic.answer, [candidate.answer], _TOPIC_OF_ANSWER)
        )
        for name, topic in TOPICS.items()
        if re.search(topic.question, text)
    }


def _likeness(first: str, second: str) -> float:
    """How alike two stems are: 1 for forms of one word ("shrink", "shrinkage"), less for related words."""
    short, long = sorted((first, second), key=len)
    if short == long or long in (f"un{short}", f"in{short}"):
        return 1
    if short.isalpha() and len(short) >= 4 and long.startswith(short[: max(6, len(short) - 2)]):
        return 1 if len(short) > 4 or len(long) <= 6 else _RELATED
    # Codes such as "p1" and "p3" are of one kind.
    if short[:1].isalpha() and short.rstrip(digits) == long.rstrip(digits):
        return _RELATED
    return _RELATED * any(first in group and second in group for group in _related())


def _words(text: str) -> frozenset[str]:
    spelled = re.sub(r"(?<=\w{3})our", "or", text.lower())
    return frozenset(stems(spelled)) - _plain()


@cache
def _plain() -> frozenset[str]:
    return frozenset(stems(PLAIN_WORDS))


@cache
def _related() -> list[frozenset[str]]:
    return [frozenset(stems(line)) for line in RELATED_WORDS.splitlines()]
