"""What differs between SQL dialects. Code outside `engines/` asks a `Dialect`, and does not compare its name.

Each folder in `engines/` defines its dialects in `dialect.py`, where `DIALECTS` finds them.
"""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TypeVar

DialectName = str
T = TypeVar("T")

_ENGINES = "pytest_birdinteract.engines"


@dataclass(frozen=True)
class Dialect:
    """One engine's SQL: what it is called, and where its text differs from another's."""

    name: DialectName
    title: str
    sqlglot_name: str
    # A verbose pattern with one named group for each kind of token.
    token_pattern: str = field(repr=False)
    # Whether SQL text reads the clock. It cannot see into views and functions that exist already.
    reads_clock: Callable[[str], bool] = field(repr=False)
    # A pattern for lower-case SQL that the other dialects would refuse. Empty if there is none.
    own_syntax: str = field(default="", repr=False)
    # The words that open a clause which limits the rows.
    limit_words: tuple[str, ...] = ("limit", "offset", "fetch")
    # The words that start a query, besides SELECT, WITH and EXPLAIN.
    own_query_words: tuple[str, ...] = ()
    # The decimal places to which the server may round a quotient or an average, though no SQL asks for it.
    quotient_places: range = range(0)
    # For the lower-case names of the single-precision types, and of the columns that have one.
    short_floats_query: str = ""
    # None if a connection has no time zone.
    time_zone_query: str | None = None
    has_pragmas: bool = False
    # A result holds only integers, floats, text and bytes: a date or a JSON value comes as text.
    plain_values_only: bool = False
    has_replication_role: bool = False
    # ORDER BY finds a result column in any letter case and through COLLATE or a plus sign, and may use
    # an alias inside an expression.
    loose_sort_keys: bool = False
    # A column's declared type only hints at how its values are stored.
    loose_types: bool = False
    # Fetching rows is an error after a statement that returned no result.
    fetch_needs_result: bool = False
    # The same SQL on the same history gives its rows in the same order, whatever else is running.
    repeats_row_order: bool = False


# Pieces for a `token_pattern`.
LETTER = r"A-Za-z_\x80-\U0010ffff"
SPACE = r"[ \t\n\r\f\v]"
SHARED_TOKENS = rf"""
    |(?P<space>{SPACE}+)
    |(?P<word>[{LETTER}][{LETTER}0-9$]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<symbol>::|.)
"""
PLAIN_STRING = r"'(?:[^']++|'')*+'?"
QUOTED_NAME = r'"(?:[^"]++|"")*+"?'


def engine_folders() -> list[str]:
    """The module name of each folder in `engines/`. Nothing else lists the engines."""
    found = pkgutil.iter_modules(import_module(_ENGINES).__path__)
    return [f"{_ENGINES}.{module.name}" for module in found if module.ispkg]


class Found(Mapping[str, T]):
    """Things by name, which are looked for when the first is asked for."""

    def __init__(self, find: Callable[[], Mapping[str, T]]) -> None:
        self._all = cache(find)

    def __getitem__(self, name: str) -> T:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())


def _find_dialects() -> dict[DialectName, Dialect]:
    modules = (import_module(f"{folder}.dialect") for folder in engine_folders())
    return {dialect.name: dialect for module in modules for dialect in module.OWN_DIALECTS}


DIALECTS: Mapping[DialectName, Dialect] = Found(_find_dialects)
