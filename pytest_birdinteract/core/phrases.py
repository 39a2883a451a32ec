"""Phrases that messages share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


def some_of(names: Iterable[str], most: int = 8) -> str:
    """A list short enough to read: `a, b, c and 4 more`."""
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or f'{singular}s'}"


def natural_order(name: str) -> list[str]:
    """A sort key that puts `shop_2` before `shop_10`."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a space before it, or nothing."""
    spelled = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word[:200].lower(), spelled, n=1)
    return f" Did you mean {spelled[nearest[0]]!r}?" if nearest else ""
