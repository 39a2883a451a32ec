"""What an agent has written so far, in the forms that the leak check compares."""

import re

_TOKEN = r"(?<!\w)'[^'\n]*'(?!\w)|\d++(?:\.\d++)?(?!\w)|\w+|->>?|[<>!]=|<>|::|\|\||[-+*/<>=(),.]"
_NO_FRACTION = re.compile(r"(?<=\d)\.0+$")
_SPELLINGS = str.maketrans(
    {"\u00d7": "*", "÷": "/", "\u2212": "-", "≤": "<=", "≥": ">=", "≠": "!=", '"': "", "`": ""}
)


class AgentWords:
    """An agent's questions and submissions. Each is read once, when it is added.

    `pairs` has the names that stand on both sides of a dot, and `token_lines` the tokens, one a line.
    """

    def __init__(self, *texts: str) -> None:
        self.text = ""
        self.words: set[str] = set()
        self.pairs: set[tuple[str, str]] = set()
        self.token_lines = ""
        self._separator = ""
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        self.text += self._separator + text
        self._separator = "\n"
        self.words |= words_in(text)
        self.pairs |= pairs_in(text)
        self.token_lines += as_lines(tokens_in(text))


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def pairs_in(text: str) -> set[tuple[str, str]]:
    return set(re.findall(r'\b(\w+)"?\."?(\w+)', text.lower()))


def tokens_in(text: str) -> list[str]:
    text = text.translate(_SPELLINGS).replace("**", "").lower()
    unqualified = re.sub(r"\b[a-z_]\w*\.(?=[a-z_])", "", text)
    return [_NO_FRACTION.sub("", each) if ".0" in each else each for each in re.findall(_TOKEN, unqualified)]


def as_lines(tokens: list[str] | tuple[str, ...]) -> str:
    """No token holds a line break, so a run of tokens can be found as text."""
    return "".join(f"{token}\n" for token in tokens)
