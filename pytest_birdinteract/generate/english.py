"""The little English that rewriting a request needs: nouns from names, numbers in words, phrase ends."""

import re
from collections.abc import Set


def each_of(words: str) -> tuple[str, ...]:
    return tuple(words.split())


SMALL_NUMBERS = each_of("zero one two three four five six seven eight nine ten eleven twelve")

_MOST_DIGITS = 20
_IRREGULAR = {
    "people": "person",
    "series": "series",
    "movies": "movie",
    "diagnoses": "diagnosis",
    "analyses": "analysis",
}

PREPOSITION = "in|from|at|by|of|for|to|with|on|under|into|about|as|than|within|during|outside|via|through"
VERB = "is|are|was|were|has|have|had|does|do|did|can|having"
COMMAND = "list|show|find|return|give|tell|get|display|provide|retrieve|identify"
_LINK = (
    "and|or|but|that|who|which|whose|where|when|nor|not|sorted|ordered|across|among|before|after|since|there"
)

PHRASE_END = rf"(?=\s*(?:[.?!,;](?!\d)|$)|\s+(?:{PREPOSITION}|{VERB}|{_LINK})\b)"
"""A lookahead for what cannot be a part of the noun phrase before it."""
SENTENCE_END = r"(?=\s*(?:[.?!](?:\s|$)|$))"
WORD = rf"(?!(?:{PREPOSITION}|{VERB}|{_LINK}|the|a|an|all|each|every|their|its|per|across|among)\b)[a-z]+"
"""A word that carries meaning."""

COMMON_NOUNS = frozenset(
    each_of(
        """account agent airline airport album area artist author brand building campaign carrier category
    channel city class client club college color company continent country county course currency customer
    department director district division domain driver employee event format genre grade group hotel
    industry journal language league level location manager manufacturer market merchant method model
    nationality office owner partner payment plan platform player position product project province
    publisher region restaurant role school season sector segment semester service shipping shop source
    stage state station status store street supplier team territory tier type vendor venue warehouse year
    zone"""
    )
)


def words_of(name: str) -> list[str]:
    """`OrderDate` and `order_date` are both order, date."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    word = re.sub(r"(?<=[^aeiou])ies$", "y", word)
    return re.sub(r"(?<=ss|ch|sh|us)es$|(?<![siu])s$", "", word)


def plural(word: str) -> str:
    if word in _IRREGULAR.values():
        return next(many for many, one in _IRREGULAR.items() if one == word)
    return re.sub(r"(?<=[^aeiou])y$", "ie", word) + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")


def vocabulary_of(text: str) -> frozenset[str]:
    """The text's words, in the singular."""
    return frozenset(map(singular, re.findall(r"(?<![\w'\"])[a-z]{3,}(?![\w'\"])", text.lower())))


def are_plain(words: list[str], vocabulary: Set[str]) -> bool:
    """Whether people say these words, as they do not say `cname`."""
    is_known = all(word in vocabulary or word in COMMON_NOUNS for word in words)
    return 0 < len(words) <= 3 and is_known and all(re.fullmatch(WORD, word) for word in words)


def pattern_for(value: str) -> str:
    """Matches the value as a request may write it: in any case, in quotes, or a number in words."""
    forms = [r"\s+".join(map(re.escape, value.split()))]
    if value.isdecimal() and len(value) < _MOST_DIGITS:
        forms += [f"{int(value):,}", *SMALL_NUMBERS[int(value) : int(value) + 1]]
    either = f"(?:{'|'.join(forms)})"
    return rf"""(?:["'“\u2018]\s?{either}\s?["'”\u2019]|(?<![\w-])(?<!\d[.,]){either}(?![\w-]|[.,]\d))"""


def mentions(text: str, value: str) -> int:
    """How many times the text has the value."""
    return len(re.findall(pattern_for(value), text, re.IGNORECASE)) if value.strip() else 0


def names_column(text: str, column: str, *, skipping: str = "") -> bool:
    """Whether a word can mean the column, as "first" means `fname`. Words of `skipping` do not count."""
    name, skipped = "".join(words_of(column)), set(map(singular, words_of(skipping)))
    words = {singular(word) for word in re.findall(r"[a-z]{2,}", text.lower()) if re.fullmatch(WORD, word)}
    short = {word[:3] for word in words_of(column) if len(word) in (3, 4)}
    return any(w[:4] in name or w[:3] in short or name == f"{w[0]}name" for w in words - skipped)
