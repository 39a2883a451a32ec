"""Whether a question is one that `must_ask` accepts: no echo of the request, and about what a term means."""

import re
from collections.abc import Iterator, Sequence

from pytest_birdinteract.core.task import Ambiguity, Database, Phase
from pytest_birdinteract.episode.simulator.terms import names_of
from pytest_birdinteract.episode.simulator.words import SMALL_WORDS, stems

_MOST_CHARACTERS = 4000
_TERM = "TERM"


def _any_of(phrases: str) -> str:
    """A pattern for these phrases as stems. They are separated by commas."""
    return "(?:" + "|".join(" ".join(stems(phrase)) for phrase in phrases.split(",")) + ")"


_ARTICLES = frozenset(stems("a an the our your my their me us"))
# What an agent puts around a request that it hands back.
_FRAMING = frozenset(
    stems(
        "so ok okay just please thanks sure yes no right correct exactly can could would like want need ask "
        "said say wrote request question mean meant clarify confirm explain understand more about detail "
        "show list give tell find get see know did"
    )
)
_QUESTION_WORDS = frozenset(stems("what which who how when"))
_OF_MEANING = _any_of(
    "mean, means, meaning, meant, define, definition, count as, counts as, counted as, count someone as, "
    "consider, qualify, criteria, criterion, clarify, specify, explain, elaborate, interpret, refer, "
    "measure, determine, decide, identify, classify, treat, regard, call, calculate, compute, formula, "
    "metric, rule, threshold, cutoff, cut off, in what sense, in what way, based on, basis, by what, "
    "what makes, constitute, stand for, in mind, understand, judge, in terms of, cover, more specific"
)
_IS = _any_of("is, are, was, were")
_TRAILING = _any_of("exactly, here, to you, for you, please, in this case, in this context")
_HOW_FAR = _any_of("long, far, big, large, small, high, low, old, often, recent, late, early, soon")
_OF_LAYOUT = _any_of("sort, alphabetical, alphabetically, ascending, descending, format, chart, csv")
# These use a word of meaning for something other than the term.
_OF_ANOTHER_THING = (
    rf"\b{_any_of('mean by, meant by')} (?!(?:\w+ (?:and |or )?)?TERM\b)"
    rf"(?!{_any_of('that, this, it, them, those, these')}\b)|\b{_any_of('call you')}\b"
)
# These are matched against a sentence's stems, with no articles, and with TERM in the term's place.
_ASKS_MEANING = (
    rf"\b(?:what|who|which)(?: \w+){{0,2}} {_IS}(?: \w+)? TERM(?: {_TRAILING})*$",
    rf"\b(?:what|who|which) TERM(?:$| {_IS}\b)|\b(?:who|which \w+) {_IS} TERM\b",
    rf"\bwhat {_IS} TERM \w+$|\bwhich TERM\b|^(?:and )?TERM(?: {_IS})?$",
    rf"^(?:and )?(?:for )?TERM (?:how|what|which|who|{_IS} that)\b",
    rf"\bhow {_HOW_FAR}\b.* TERM\b|\bhow (?:mani|much)\b.* (?:{_IS}|be|as|mak\w*|for)(?: \w+)? TERM\b",
    rf"\bwhen (?:{_IS}|do\w*)\b.* TERM(?: {_any_of('start, begin, end')})?$",
    r"\bby TERM\b|\bTERM(?: \w+)? (?:by|as in)\b|\bTERM\b.* or\b",
    r"\bfor TERM\b.* (?:i|we) use\b|\buse\b.* for TERM\b",
    rf"\b(?:{_IS}|should) TERM (?:be )?(?:{_any_of('those, one, anyone, someone, top, same as')}\b|\d)",
)


def is_echo(text: str, phase: Phase) -> bool:
    """Whether it only hands back the request, or a sentence of it."""
    said = _words(text)
    if said == _words(phase.request):
        return True
    if _content(said) - _content(_words(phase.request)) - _FRAMING:
        return False
    own = _unquoted(said, phase)
    turned = _QUESTION_WORDS.intersection(own).difference(_words(phase.request))
    if (turned or _has_meaning_word(" ".join(own))) and _content(own) - _FRAMING:
        return False
    needed = (_content(sentence) - _FRAMING for sentence in _quotable(phase))
    return any(words and words <= set(said) for words in needed)


def asks_meaning(text: str, label: Ambiguity, phase: Phase, database: Database) -> bool:
    """Whether it has the term or an alias, outside any quotation of the request, and asks what it means."""
    names = [name for name in map(_words, names_of(label, database)) if name]
    # "The mean age" and "the mean of" are no question about a meaning.
    text = re.sub(r"(?i)\b(the|a|their) mean\b", r"\1 average", text[:_MOST_CHARACTERS])
    sentences = [_marked(_unquoted(_words(each), phase), names) for each in re.split(r"[.?!;\n]\s", text)]
    for sentence, following in zip(sentences, [*sentences[1:], ""], strict=True):
        if _TERM not in sentence:
            continue
        if _has_meaning_word(re.sub(_OF_ANOTHER_THING, "", f"{sentence} {following}")):
            return True
        is_of_layout = re.search(rf"\b{_OF_LAYOUT}\b", sentence)
        if not is_of_layout and any(re.search(pattern, sentence) for pattern in _ASKS_MEANING):
            return True
    return False


def _words(text: str) -> list[str]:
    return [word for word in stems(text[:_MOST_CHARACTERS]) if word not in _ARTICLES]


def _content(words: Sequence[str]) -> frozenset[str]:
    return frozenset(words) - SMALL_WORDS


def _has_meaning_word(words: str) -> bool:
    return bool(re.search(rf"\b{_OF_MEANING}\b", words))


def _quotable(phase: Phase) -> Iterator[list[str]]:
    """The request and its sentences, but none that is only a term."""
    terms = [_words(label.term) for label in phase.ambiguities]
    for text in (phase.request, *re.split(r"(?<=[.?!])\s+", phase.request)):
        if (words := _words(text)) and words not in terms:
            yield words


def _unquoted(words: Sequence[str], phase: Phase) -> list[str]:
    text = " ".join(words)
    for sentence in _quotable(phase):
        text = re.sub(rf"\b{re.escape(' '.join(sentence))}\b", "", text)
    return text.split()


def _marked(words: Sequence[str], names: Sequence[Sequence[str]]) -> str:
    """The words with TERM for a name, and for its describing words alone: "best", but not "best time"."""
    text = " ".join(words)
    for name in sorted(names, key=len, reverse=True):
        text = re.sub(rf"\b{re.escape(' '.join(name))}\b", _TERM, text)
    after = rf"(?=$| (?:{'|'.join(sorted(SMALL_WORDS))}|or|here|{_OF_MEANING})\b)"
    for name in names:
        if _content(name[:-1]) and _TERM not in text:
            text = re.sub(rf"\b{re.escape(' '.join(name[:-1]))}{after}", _TERM, text)
    return text
