"""Keeps keys and passwords out of everything that is stored or printed."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "***"

_SECRET_NAME = re.compile(r"key$|key_id$|secret|passw|credential|authorization|token$|cookie", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)([^\s]*)(@)(?=[^@\s]*(?:\s|$))")
_NAMED_PASSWORD = re.compile(r"((?:password|api[-_]?key|[?&]key)\s*=\s*)('[^']*'|[^\s&]+)()", re.IGNORECASE)
# Shorter values, such as the stand-in key "x" of a local server, would match ordinary words.
_SHORTEST_SECRET = 8


def hide_passwords(text: str) -> str:
    """Mask the password of a URL or a connection string."""
    for pattern in (_URL_PASSWORD, _NAMED_PASSWORD):
        text = pattern.sub(rf"\g<1>{MASK}\g<3>", text)
    return text


def hide_secret_args(value: Any, name: str = "") -> Any:
    """Mask the secrets in a model's arguments, at any depth."""
    if _SECRET_NAME.search(name):
        return MASK
    if isinstance(value, Mapping):
        return {key: hide_secret_args(inner, str(key)) for key, inner in value.items()}
    return hide_passwords(value) if isinstance(value, str) else value


class Scrubber:
    """Removes the secrets of the environment and of the given arguments from any text."""

    def __init__(self, arguments: Iterable[Mapping[str, Any]] = ()) -> None:
        found = {secret for source in (os.environ, *arguments) for secret in _secrets_in(source)}
        self._secrets = sorted((s for s in found if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def scrub_plain(self, plain: Any) -> Any:
        """Scrub every string of a JSON-like value."""
        if isinstance(plain, str):
            return self(plain)
        if isinstance(plain, dict):
            return {key: self.scrub_plain(inner) for key, inner in plain.items()}
        if isinstance(plain, list | tuple):
            return [self.scrub_plain(inner) for inner in plain]
        return plain


def _secrets_in(source: Mapping[str, Any]) -> Iterator[str]:
    for name, value in source.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value.removeprefix("Bearer ")
        elif isinstance(value, str):
            for match in _URL_PASSWORD.finditer(value):
                yield from (match[2], unquote(match[2]))
