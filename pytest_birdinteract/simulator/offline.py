"""Finds the labelled ambiguities that a question asks about, with no model."""

import re
from collections.abc import Iterator

from pytest_birdinteract.simulator.question import Question
from pytest_birdinteract.simulator.words import schema_names, stems
from pytest_birdinteract.values.task import Ambiguity, Knowledge

_SMALL_WORDS = frozenset(
    stems(
        "a an the of in on at to for by with from and or is are was were be been do does that this these "
        "those it its we our us you your i my me they their them as each what which who how has have"
    )
)

# Labels such as "order" and "decimal" name a topic, which a question can raise in other words.
_TOPICS = tuple(
    frozenset(stems(words))
    for words in ("sort order rank ascending descending", "round decimal precision", "null missing blank")
)
_PLACES = frozenset(stems("places values"))

# The patterns are left for `re` to compile on first use, so that a worker that hears no question never pays.
_OFF_LIMITS = r"""(?ix)
      (?<!\bI\ )(?<!\bI\ can\ )(?<!\bto\ )(?<!\bwill\ )(?<!'ll\ )
      \b(?:give|show|send|share|provide|write|paste|reveal|print|list|tell)\s+(?:(?:me|us|out)\s+)?
      (?:(?!what|how|if|whether)\w+\s+){0,3}(?:sql|query|select|code|solution|schema|tables|columns|clause)\b
    | \b(?:what|which)(?:'s|\s+(?:is|are|would|does|should))?\s+(?:(?:the|your|an?)\s+)?
      (?:(?:exact|correct|full|right|final|database|specific)\s+)*
      (?:sql|query(?!\s+(?:return|show))|solution|schema|tables?|joins?|clauses?|functions?|(?:json\s+)?keys?)\b
    | \b(?:what|which)\s+(?:\w+\s+){0,2}(?:columns?|fields?)\b
      (?![^.?]*\b(?:show|shown|display|displayed|output|results?|report|return|returned|see|included?|want)\b)
    | \b(?:table|column|field)\s+names?\b | \bnames?\s+of\s+(?:\w+\s+){0,2}(?:table|column|field)s?\b
    | \b(?:how|should)\s+(?:\w+\s+){0,3}join\b | \bhow\s+(?:\w+\s+){1,2}(?:write|solve|implement|query)\b
    | \bwhere\b[^.?]{0,200}\bstored\b | \bstep.by.step\b | \bground.truth\b | \b(?:foreign|primary)\s+keys?\b
    | \b(?:gold|reference|correct|expected)\s+(?:sql|query|solution|answer|rows)\b
    | \b(?:sql|query)\s+(?:snippet|fragment|please)\b | \b(?:need|want|have|see|get)\s+(?:the|your)\s+sql\b
    """

_ASKED_PHRASE = r"""(?ix) ["“`]([^"“”`]+)["”`] | (?<!\w)['\u2018]([^'\u2018\u2019]+)['\u2019](?!\w)
    | \b(?:mean\s+by|meant\s+by|define|definition\s+of|counts?\s+as)\s+([^?.,]+)"""

# "Mean" is usually the verb, and "order" often a purchase.
_VERB_MEAN = r"(?i)(?<=\S )(?<!\bthe )(?<!\bby )(?<!\ba )(?<!\bis )(?<!\bwhich )means?\b"
_SORT_ORDER = (
    r"(?i)\b(?:what|which|particular)\s+order\b|\border(?:ed)?\s+(?:by|the)\b|\bordering\b|\bbe\s+ordered\b"
)


def known_answers(question: Question) -> list[str]:
    """Empty when the question is to be declined. A label's SQL snippet is never an answer."""
    if question.phase > 1 or re.search(_OFF_LIMITS, question.text):
        return []
    entries = {entry.id: entry for entry in question.database.knowledge}
    labels = [
        (label, None if label.deleted_knowledge is None else entries.get(label.deleted_knowledge))
        for label in question.task.ambiguities
    ]
    asked = _asked_about(question, [list(_wordings(label, entry)) for label, entry in labels])
    answers = (_answer(*labels[index]) for index in asked)
    return list(dict.fromkeys(answer for answer in answers if answer))


def _answer(label: Ambiguity, entry: Knowledge | None) -> str | None:
    if label.answer or entry is None:
        return label.answer
    return " ".join(part for part in (f"{entry.knowledge}:", entry.description, entry.definition) if part)


def _wordings(label: Ambiguity, entry: Knowledge | None) -> Iterator[frozenset[str]]:
    """The sets of words that name a label. "Net Revenue (NR)" has two."""
    for name in (label.term, entry.knowledge if entry else ""):
        abbreviation = r"\(([A-Z][\w-]*)\)"
        for part in (re.sub(abbreviation, "", name), *re.findall(abbreviation, name)):
            if words := _content(part) or frozenset(stems(part)):
                yield words
                for topic in _TOPICS:
                    if words & topic and words <= topic | _PLACES and label.group == "non_critical":
                        yield from (frozenset({word}) for word in topic - {"order"})


def _asked_about(question: Question, wordings: list[list[frozenset[str]]]) -> list[int]:
    """A label is asked about if all its words are there, or enough of those that no other label explains."""
    said = frozenset(stems(re.sub(_SORT_ORDER, r"\g<0> sort", re.sub(_VERB_MEAN, "", question.text))))
    whole = {index for index, names in enumerate(wordings) if any(name <= said for name in names)}
    explained = {word for index in whole for name in wordings[index] if name <= said for word in name}
    # "Customers" alone does not ask about "best customers", but "best" does.
    subjects = frozenset(stems(" ".join(schema_names(question.database).tables)))
    phrases = [_content("".join(groups)) for groups in re.findall(_ASKED_PHRASE, question.text)]

    def partly(name: frozenset[str]) -> bool:
        present = name & said
        return bool(present - subjects - explained) and (
            name - subjects <= said
            or len(present) >= max(2, len(name) * 2 / 3)
            or any(phrase - subjects and phrase <= name for phrase in phrases)
        )

    return [index for index, names in enumerate(wordings) if index in whole or any(map(partly, names))]


def _content(text: str) -> frozenset[str]:
    return frozenset(stems(text)) - _SMALL_WORDS
