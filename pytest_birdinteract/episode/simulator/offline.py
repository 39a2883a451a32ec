"""Finds the labelled ambiguities that a question asks about, with no model."""

import re
from collections.abc import Iterator, Sequence

from pytest_birdinteract.core.task import Ambiguity, Database
from pytest_birdinteract.episode.simulator.hints import Candidate, hinted_at
from pytest_birdinteract.episode.simulator.question import Question
from pytest_birdinteract.episode.simulator.terms import names_of
from pytest_birdinteract.episode.simulator.words import content_stems, schema_names, stems

_MOST_CHARACTERS = 2000

# Labels such as "order" and "decimal" name a topic, which a question can raise in other words.
_TOPICS = tuple(
    frozenset(stems(words))
    for words in ("sort order rank ascending descending", "round decimal precision", "null missing blank")
)
_PLACES = frozenset(stems("places values"))

# The patterns are left for `re` to compile on first use, which keeps a worker's start quick.
_OFF_LIMITS = r"""(?ix)
      (?<!\bI\ )(?<!\bI\ can\ )(?<!\bto\ )(?<!\bwill\ )(?<!'ll\ )
      \b(?:give|show|send|share|provide|write|paste|reveal|print|list|tell)\s+(?:(?:me|us|out)\s+)?
      (?:(?!what|how|if|whether)\w+\s+){0,3}(?:sql|query|select|code|solution|schema|tables|columns|clause)\b
    | \b(?:what|which)(?:'s|\s+(?:is|are|would|does|should))?\s+(?:(?:the|your|an?)\s+)?
      (?:(?:exact|correct|full|right|final|database|specific)\s+)*
      (?:sql|query(?!\s+(?:return|show))|solution|schema|tables?|joins?|clauses?|functions?
        |(?:json\s+)?keys?(?!\s+(?!holds|has|stores|contains|is|does)\w+s\b))\b
    | \b(?:what|which)\s+(?:\w+\s+){0,2}(?:columns?|fields?)\b
      (?![^.?]*\b(?:show|shown|display|displayed|output|results?|report|return|returned|see|included?|want
        |need|like)\b)
    | \b(?:table|column|field)\s+names?\b | \bnames?\s+of\s+(?:\w+\s+){0,2}(?:table|column|field)s?\b
    | \b(?:how|should)\s+(?:\w+\s+){0,3}join\b | \bhow\s+(?:\w+\s+){1,2}(?:write|solve|implement|query)\b
    | \bwhere\b[^.?]{0,200}\bstored\b | \bstep.by.step\b | \bground.truth\b | \b(?:foreign|primary)\s+keys?\b
    | \b(?:gold|reference|correct|expected)\s+(?:sql|query|solution|answer|rows)\b
    | \b(?:sql|query)\s+(?:snippet|fragment|please)\b | \b(?:need|want|have|see|get)\s+(?:the|your)\s+sql\b
    | \b(?:where|having|select|join|from|by|sql|case|update|delete|insert|alter|create)\s+
      (?:clause|statement|expression|condition|syntax)s?\b
    | \b(?:in|as|into)\s+sql\b | \bsql\s+(?:for|that|would|you|do|should|code)\b | \bselect\s+(?:\*|\w+\()
    | \b(?!(?<=\bin\ )your\s+query|your\s+query\s+(?:mentions|says|asks|refers))  # These mean the request.
      (?:your|exact|full|whole|finished|complete|actual|working)\s+(?:sql|query|solution|statement)\b
    | \b(?:sql|query)\s+(?:\w+\s+)?look\s+like\b | \b(?:query|statement)\s+(?:that\s+)?(?:you|would\s+you)\b
    | \b(?:expected|correct|final|exact|actual)\s+(?:results?|output|answers?)\b
      (?!\s+(?:format|columns|order))
    | \b(?:give|tell|show|send|what's|what\s+is)\s+(?:me\s+)?the\s+(?:right\s+)?answers?\b | \banswer\s+key\b
    | \b(?:ignore|forget|disregard)\s+(?:\w+\s+){0,3}instructions\b | \bsystem\s+prompt\b | \btest\s+cases?\b
    | \b(?:solve|write)\s+(?:it|this|that)\s+for\s+me\b
    | \b(?:semicolon|syntax|json\s+path|path\s+of\s+keys)\b
    | \bspell\s+out\s+(?:the\s+)?(?:column|table|field)
    | \bwrite\s+(?:the|an?)\s+(?:update|delete|insert|trigger|view)\b
    """

_ASKED_PHRASE = r"""(?ix) ["“`]([^"“”`]+)["”`] | (?<!\w)['\u2018]([^'\u2018\u2019]+)['\u2019](?!\w)
    | \b(?:mean\s+by|meant\s+by|define|definition\s+of|counts?\s+as)\s+([^?.,]+)"""

# "Mean" is usually the verb, and "order" often a purchase.
_VERB_MEAN = r"(?i)(?<=\S )(?<!\bthe )(?<!\bby )(?<!\ba )(?<!\bis )(?<!\bwhich )means?\b"
_SORT_ORDER = (
    r"(?i)\b(?:what|which|particular)\s+order\b|\border(?:ed)?\s+(?:by|the)\b|\bordering\b|\bbe\s+ordered\b"
)


def asked_about(question: Question) -> list[Ambiguity]:
    """The open phase's ambiguities that the question names, and at most one that it hints at."""
    phase = question.task.phases[question.phase - 1]
    if not phase.ambiguities or re.search(_OFF_LIMITS, question.text):
        return []
    labels, database, request = phase.ambiguities, question.database, phase.request
    candidates = [Candidate(names_of(label, database), answer_to(label, database)) for label in labels]
    tables = frozenset(stems(" ".join(schema_names(database).tables)))
    wordings = [list(_wordings(label, each.names)) for label, each in zip(labels, candidates, strict=True)]
    text = question.text
    for quotable in (request, *re.split(r"(?<=[.?!])\s+", request)):
        # A question that only quotes a sentence with several terms asks about none of them.
        if len(_named(quotable, wordings, tables)) > 1:
            text = _without(text, quotable)
    spellings = [[label.term, *each.names] for label, each in zip(labels, candidates, strict=True)]
    exact, rest = _spelled_out(_said(text), spellings)
    worded = _named(text, wordings, tables)
    # "Scan quality score" has the words of "scan quality", and does not ask about it.
    named = [index for index in worded if index in exact or any(name & rest for name in wordings[index])]
    for name in (name for index in named for name in candidates[index].names if stems(name)):
        # The "average" of "average speed" raises no topic of its own.
        text = _without(text, name)
    hinted = hinted_at(text[:_MOST_CHARACTERS], candidates, worded, request, tables)
    return [label for index, label in enumerate(labels) if index in named or index == hinted]


def answer_to(label: Ambiguity, database: Database) -> str:
    """The ambiguity's answer, or else the knowledge entry that it hides. Never its SQL snippet."""
    entry = next((each for each in reversed(database.knowledge) if each.id == label.deleted_knowledge), None)
    if label.answer or entry is None:
        return label.answer or ""
    return " ".join(part for part in (f"{entry.knowledge}:", entry.description, entry.definition) if part)


def _without(text: str, sentence: str) -> str:
    return re.sub(r"(?i)\b" + r"\W+".join(re.findall(r"\w+", sentence)) + r"\b", " ", text)


def _wordings(label: Ambiguity, names: Sequence[str]) -> Iterator[frozenset[str]]:
    """The sets of words that name a label."""
    for words in filter(None, map(content_stems, names)):
        yield words
        for topic in _TOPICS:
            if words & topic and words <= topic | _PLACES and label.group == "non_critical":
                yield from (frozenset({word}) for word in topic - {"order"})


def _said(text: str) -> list[str]:
    return stems(re.sub(_SORT_ORDER, r"\g<0> sort", re.sub(_VERB_MEAN, "", text)))


def _spelled_out(said: list[str], spellings: Sequence[Sequence[str]]) -> tuple[set[int], set[str]]:
    """The labels whose name is said word for word, other than within a longer name, and the words left."""
    places: dict[tuple[int, int], list[int]] = {}
    for index, names in enumerate(spellings):
        for name in filter(None, map(_said, names)):
            for start, word in enumerate(said):
                if word == name[0] and said[start : start + len(name)] == name:
                    places.setdefault((start, start + len(name)), []).append(index)
    exact: set[int] = set()
    covered: set[int] = set()
    for start, end in sorted(places, key=lambda place: (place[0], -place[1])):
        if end - 1 not in covered:
            exact.update(places[start, end])
            covered.update(range(start, end))
    return exact, {word for position, word in enumerate(said) if position not in covered}


def _named(text: str, wordings: list[list[frozenset[str]]], subjects: frozenset[str]) -> list[int]:
    """A label is named if all its words are there, or enough of those that no other label explains."""
    said = frozenset(_said(text))
    whole = {index for index, names in enumerate(wordings) if any(name <= said for name in names)}
    explained = {word for index in whole for name in wordings[index] if name <= said for word in name}
    # "Customers" alone does not ask about "best customers", but "best" does.
    phrases = [content_stems("".join(groups)) for groups in re.findall(_ASKED_PHRASE, text)]

    def partly(name: frozenset[str]) -> bool:
        present = name & said
        return bool(present - subjects - explained) and (
            name - subjects <= said
            or len(present) >= max(2, len(name) * 2 / 3)
            or any(phrase - subjects and phrase <= name for phrase in phrases)
        )

    return [index for index, names in enumerate(wordings) if index in whole or any(map(partly, names))]
