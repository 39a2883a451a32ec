"""Frozen values to and from JSON. The text is ASCII, so lone surrogates and NUL bytes travel safely."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def to_plain(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=_encode)


def from_plain(plain: Any, kind: type[T], *, by_attribute: bool = False) -> T:
    """Raises `ValueError` if `plain` lacks the shape of `kind`. With `by_attribute` it may be any object."""
    try:
        return msgspec.convert(plain, kind, dec_hook=_decode, from_attributes=by_attribute)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def to_json(value: Any) -> str:
    return json.dumps(to_plain(value))


def from_json(text: str | bytes, kind: type[T]) -> T:
    return from_plain(json.loads(text), kind)


def _encode(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def _decode(kind: type, plain: Any) -> Any:
    return kind(plain)
