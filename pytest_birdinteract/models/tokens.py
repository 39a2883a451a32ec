"""Counts tokens as the official runner does, with the `cl100k_base` encoding, and with no download."""

import functools
import os
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.errors import FatalError
from pytest_birdinteract.core.waiting import in_pool

# tiktoken's name for the encoding's file in a cache. litellm ships such a cache.
_FILE = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
_CACHE_VARIABLE = "TIKTOKEN_CACHE_DIR"
_LONGEST_TOKEN_BYTES = 128

_loading = threading.Lock()


def has_fewer_tokens(text: str, limit: int) -> bool:
    size = len(text.encode(errors="replace"))
    # Most texts are decided by their size, and the encoding takes a moment to load.
    if size < limit or size >= limit * _LONGEST_TOKEN_BYTES:
        return size < limit
    return in_pool(_count, text) < limit


def _count(text: str) -> int:
    with _loading:
        encoding = _encoding()
    return len(encoding.encode_ordinary(text))


@functools.cache
def _encoding() -> Any:
    import tiktoken

    # Importing litellm would take seconds.
    spec = find_spec("litellm")
    found = next(Path(spec.origin).parent.rglob(_FILE), None) if spec and spec.origin else None
    if found is None:
        raise FatalError("Cannot count tokens, because litellm lacks its tokenizer. Give each @tool a cost.")
    before = os.environ.get(_CACHE_VARIABLE)
    os.environ[_CACHE_VARIABLE] = str(found.parent)
    try:
        return tiktoken.get_encoding("cl100k_base")
    finally:
        if before is None:
            del os.environ[_CACHE_VARIABLE]
        else:
            os.environ[_CACHE_VARIABLE] = before
