"""Parsers. Each turns an option's text into its value, or raises a `ValueError` that says what to give.

Every pytest run imports this module, so it loads nothing that pytest has not loaded already.
"""

import math
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path

_MODE_SPELLINGS = {"c-interact": "c", "a-interact": "a"}


def number(least: float, *, above: bool = False) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or value < least or (above and value == least):
            raise ValueError(f"give a number {'above' if above else 'of at least'} {least:g}")
        return value

    return parse


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise ValueError(f"give a whole number of at least {least}")
        return int(text)

    return parse


def choice(*names: str, spellings: Mapping[str, str] | None = None) -> Callable[[str], str]:
    choices = {**{name.lower(): name for name in names}, **(spellings or {})}

    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"choose one of {', '.join(choices)}")
        return choices[text.lower()]

    return parse


def built_in_or_own(*built_in: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in built_in and ":" not in text:
            raise ValueError(f"choose one of {', '.join(built_in)}, or name your own as MODULE:NAME")
        return text

    return parse


def path(text: str) -> Path:
    try:
        return Path(text).expanduser().absolute()
    except RuntimeError:
        raise ValueError("there is no such home folder") from None


def name_or_path(text: str) -> str:
    """The text as it is. In an ini file it is a path if such a file or folder lies beside that file."""
    return text


def mode(text: str) -> str:
    # Imported here, because only a run of the benchmark may pay for loading the modes.
    from pytest_birdinteract.episode.modes import mode_names

    return choice(*mode_names(), spellings=_MODE_SPELLINGS)(text)


def patience(text: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(map(whole_number(0), text.split(","))))


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError("give a date as YYYY-MM-DD, such as 2025-02-19") from None


def reward(text: str) -> float:
    points = number(0)(text)
    if 0 < points < 1:
        raise ValueError(
            f"this is ambiguous, because rewards run from 0 to 100. For {points:.0%}, give {points * 100:g}"
        )
    if points > 100:
        raise ValueError("give a reward from 0 to 100")
    return points


def shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise ValueError("give I/N with I from 1 to N, such as 1/4")
    return int(index), int(count)


def price(text: str) -> tuple[str, float, float]:
    model, _, rates = text.rpartition("=")
    try:
        dollars_in, dollars_out = map(number(0), rates.split(","))
        if not model:
            raise ValueError
    except ValueError:
        raise ValueError("give MODEL=IN,OUT in dollars per million tokens, such as my-model=2.5,10") from None
    return model, dollars_in, dollars_out
