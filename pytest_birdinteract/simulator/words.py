"""English words, reduced so that their inflections compare equal."""

import re
import unicodedata

_SUFFIX = re.compile(r"(?<=\w{3})(?:ing|ed|ly|est|ness|ment)$")


def stems(text: str) -> list[str]:
    words = re.findall(
        r"[^\W_]+", re.sub(r"['\u2019]s\b", "", unicodedata.normalize("NFKC", text).casefold())
    )
    return [stem(word) for word in words]


def stem(word: str) -> str:
    word = re.sub(r"(?<=\w[^su])s$", "", word)
    word = _SUFFIX.sub("", word)
    word = re.sub(r"(?<=\w{3})e$", "", word)
    word = re.sub(r"(?<=\w{2})y$", "i", word)
    return re.sub(r"(?<=\w)([a-z])\1$", r"\1", word)
