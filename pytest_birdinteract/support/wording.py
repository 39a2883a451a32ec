"""Phrases that messages share."""

from collections.abc import Iterable


def some_of(names: Iterable[str], most: int = 8) -> str:
    """A list short enough to read: `a, b, c and 4 more`."""
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
