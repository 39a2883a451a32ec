"""Makes text safe to show, and words numbers the same way in every report."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

# Control characters, bidirectional overrides, and what XML or UTF-8 cannot hold.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# CI runners obey these anywhere in a line of their log.
_CI_COMMAND = re.compile(r"(##(?:vso)?)\[")
_LISTS = (list, tuple)
_NO_TEXT = frozenset({int, float, bool, type(None)})


def escape_controls(text: str) -> str:
    """Spell out, as in `\\x1b`, each character that could steer a terminal or CI, or break a file."""
    if text.isprintable() and "##" not in text:
        return text
    spelled = _HARMFUL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
    return _CI_COMMAND.sub(r"\1\\x5b", spelled) if "##" in spelled else spelled


def escape_controls_in(plain: Any) -> Any:
    """Apply `escape_controls` to every string of a JSON-like value."""
    if isinstance(plain, str):
        return escape_controls(plain)
    if isinstance(plain, dict):
        return {
            _escaped_key(key): inner if type(inner) in _NO_TEXT else escape_controls_in(inner)
            for key, inner in plain.items()
        }
    if isinstance(plain, _LISTS):
        return [inner if type(inner) in _NO_TEXT else escape_controls_in(inner) for inner in plain]
    return plain


_escaped_key = lru_cache(1024, typed=True)(escape_controls_in)


def one_line(text: str, limit: int | None = None) -> str:
    line = " ".join(escape_controls(text).split())
    return line if limit is None or len(line) <= limit else f"{line[: limit - 3]}..."


def no_command(line: str) -> str:
    """GitHub Actions obeys a log line that starts with two colons, however it is indented."""
    return line.replace(":", r"\x3a", 1) if line.lstrip().startswith("::") else line


def for_a_log(text: str) -> str:
    """Text of any number of lines, as it is safe to print."""
    return "\n".join(map(no_command, escape_controls(text).split("\n")))


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def rounded_down(points: Fraction) -> str:
    """Points to two places, rounded down so that a missed gate never reads "66.67 is under 66.67"."""
    return f"{math.floor(points * 100) / 100:.2f}"
