"""Keeps keys and passwords out of everything that is stored or printed."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "***"

_SECRET_NAME = re.compile(
    r"key$|key_id$|secret|passw|credential|auth$|authorization|authentication|(?<!_per_)token$|cookie",
    re.IGNORECASE,
)
_SIGN_IN_SCHEME = re.compile(r"^(Bearer|Basic) (?=\S+$)")
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)([^\s]*)(@)(?=[^@\s]*(?:\s|$))")
_NAMED_PASSWORD = re.compile(
    r"((?:password|api[-_]?key|[?&][\w-]*(?:key|token|secret)|[?&](?:sig|code))\s*=\s*)('[^']*'|[^\s&]+)()",
    re.IGNORECASE,
)
# Shorter values, such as the stand-in key "x" of a local server, would match ordinary words.
_SHORTEST_SECRET = 8
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z_]{,14}")


def hide_passwords(text: str) -> str:
    """Mask the password of a URL or a connection string."""
    for pattern in (_URL_PASSWORD, _NAMED_PASSWORD):
        text = pattern.sub(rf"\g<1>{MASK}\g<3>", text)
    return text


def hide_secret_args(value: Any, name: str = "") -> Any:
    """Mask the secrets in a model's arguments, at any depth."""
    if _is_secret(name, value):
        return MASK
    if isinstance(value, list | tuple):
        return [hide_secret_args(inner) for inner in value]
    if isinstance(value, Mapping):
        return {key: hide_secret_args(inner, str(key)) for key, inner in value.items()}
    return hide_passwords(value) if isinstance(value, str) else value


class Scrubber:
    """Removes the secrets of the environment and of the given arguments from any text."""

    def __init__(self, arguments: Iterable[Mapping[str, Any]] = ()) -> None:
        found = {secret for source in (os.environ, *arguments) for secret in _secrets_in(source)}
        self._secrets = sorted((s for s in found if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)
        self._unlike_words = [secret for secret in self._secrets if not _PLAIN_WORD.fullmatch(secret)]

    def __call__(self, text: str) -> str:
        return _masked(text, self._secrets)

    def scrub_plain(self, plain: Any, name: str = "") -> Any:
        """Scrub every string of a JSON-like value.

        A password that is a plain word, often the database's name, is masked only in errors and tracebacks.
        Elsewhere the mask would spoil ids and SQL, and give the word away.
        """
        if not self._secrets:
            return plain
        if isinstance(plain, str):
            is_fault = name == "error" or name.endswith("traceback")
            return _masked(plain, self._secrets if is_fault else self._unlike_words)
        if isinstance(plain, dict):
            return {key: self.scrub_plain(inner, key) for key, inner in plain.items()}
        if isinstance(plain, list | tuple):
            return [self.scrub_plain(inner) for inner in plain]
        return plain


def _masked(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _is_secret(name: str, value: Any) -> bool:
    return bool(_SECRET_NAME.search(name) or (isinstance(value, str) and _SIGN_IN_SCHEME.match(value)))


def _secrets_in(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _secrets_in(inner, str(key))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets_in(inner, name)
    elif isinstance(value, str) and _is_secret(name, value):
        yield _SIGN_IN_SCHEME.sub("", value)
    elif isinstance(value, str):
        for match in (*_URL_PASSWORD.finditer(value), *_NAMED_PASSWORD.finditer(value)):
            yield from (match[2], unquote(match[2]))
