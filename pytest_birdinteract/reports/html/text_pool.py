"""Stores each piece of text once. Transcripts repeat whole schemas, and would otherwise be huge."""

import re
import zlib

from pytest_birdinteract.reports.text import harmless

# A line, or an entry of one-line JSON.
_PIECE = re.compile(r'.*?(?:\n|["}], (?=["{])|$)')
_SHORT_TEXT = 400
_PIECES_A_CHUNK = 12


class TextPool:
    """The page joins `chunks[number]` over the numbers that `add` returned."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._texts: dict[str, list[int]] = {}

    @property
    def chunks(self) -> list[str]:
        return list(self._numbers)

    def add(self, text: str) -> list[int]:
        if text not in self._texts:
            chunks = _chunks(harmless(text))
            self._texts[text] = [self._numbers.setdefault(chunk, len(self._numbers)) for chunk in chunks]
        return self._texts[text]


def _chunks(text: str) -> list[str]:
    """Cuts depend on content and not on position, so two prompts that differ a little share the rest."""
    if len(text) <= _SHORT_TEXT:
        return [text] if text else []
    chunks, start = [], 0
    for piece in _PIECE.finditer(text):
        end = piece.end()
        if end > start and (end == len(text) or zlib.crc32(piece[0].encode()) % _PIECES_A_CHUNK == 0):
            chunks.append(text[start:end])
            start = end
    return chunks
