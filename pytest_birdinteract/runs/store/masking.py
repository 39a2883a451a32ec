"""Finds SQL and replies in a text, and puts a mark in their place, in time that is linear in the text.

Spacing, letter case, quotes and escapes make no difference.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import accumulate

from pytest_birdinteract.runs.store.log import WITHHELD

# A line break as JSON or `repr` writes it is matched only so that its letter does not join the next word.
_TOKEN = re.compile(r"""\\++[nrt]?|(?P<token>\w+|[^\w\s\\"'`;])""")
_ESCAPE = re.compile(r"(?i)(?<!\\)\\++u(?:(d[89ab][0-9a-f]{2})\\++u(d[c-f][0-9a-f]{2})|([0-9a-f]{4}))")
_RUN = 6
_TELLING_WORDS = 6

Tokens = tuple[str, ...]


class Secret:
    """A text to be hidden wherever it stands whole."""

    def __init__(self, text: str) -> None:
        self.tokens = _tokens(text)
        self.spaced = _spaced(self.tokens)
        self._longest = sorted(set(self.tokens), key=len)[-_TELLING_WORDS:]

    def may_be_in(self, lowered: str) -> bool:
        """A quick test that most texts fail."""
        return bool(self.tokens) and all(token in lowered for token in self._longest)


def runs_in(secrets: Iterable[Secret]) -> set[Tokens]:
    """Every six tokens in a row, for `masked` to hide parts of the secrets too."""
    return {run for secret in secrets for run in _runs(secret.tokens)}


def masked(text: str, secrets: Sequence[Secret], runs: Set[Tokens] = frozenset()) -> str:
    """The text with a mark in place of each stretch that is one of the secrets or the runs."""
    unescaped = _ESCAPE.sub(_character, text) if "\\" in text else text
    lowered = unescaped.casefold()
    secrets = [secret for secret in secrets if secret.may_be_in(lowered)]
    if not secrets and not runs:
        return text
    matches = [match for match in _TOKEN.finditer(unescaped) if match["token"]]
    tokens = tuple(match[0].casefold() for match in matches)
    found = list(_places_of(secrets, tokens))
    if runs:
        found += [(start, start + _RUN) for start, run in enumerate(_runs(tokens)) if run in runs]
    places = _places_in(text) if found and unescaped != text else range(len(text) + 1)
    kept, done = [], 0
    for first, end in _joined(found):
        kept.append(text[done : places[matches[first].start()]])
        done = places[matches[end - 1].end()]
    return WITHHELD.join([*kept, text[done:]])


def _places_of(secrets: Sequence[Secret], tokens: Tokens) -> Iterator[tuple[int, int]]:
    """The first token of each occurrence, and the one after its last."""
    spaced = _spaced(tokens)
    if present := [secret for secret in secrets if secret.spaced in spaced]:
        starts = accumulate((len(token) + 1 for token in tokens), initial=0)
        token_at = {start: number for number, start in enumerate(starts)}
        for secret in present:
            start = 0
            while (start := spaced.find(secret.spaced, start)) >= 0:
                yield token_at[start], token_at[start] + len(secret.tokens)
                start += len(secret.spaced) - 1


def _joined(stretches: Iterable[tuple[int, int]]) -> list[list[int]]:
    joined: list[list[int]] = []
    for start, end in sorted(stretches):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return joined


def _character(escape: re.Match[str]) -> str:
    """The character that one of JSON's numbered escapes stands for."""
    return bytes.fromhex("".join(escape.groups(""))).decode("utf-16-be", "replace")


def _places_in(text: str) -> list[int]:
    """Where each character of the unescaped text starts in the text, and then the text's end."""
    inside = {place for escape in _ESCAPE.finditer(text) for place in range(escape.start() + 1, escape.end())}
    return [place for place in range(len(text) + 1) if place not in inside]


def _tokens(text: str) -> Tokens:
    return tuple(token.casefold() for token in _TOKEN.findall(_ESCAPE.sub(_character, text)) if token)


def _spaced(tokens: Tokens) -> str:
    return f" {' '.join(tokens)} "


def _runs(tokens: Tokens) -> Iterator[Tokens]:
    return (tokens[start : start + _RUN] for start in range(len(tokens) - _RUN + 1))
