"""English words without their inflections, and the names in a schema that no speaker would use by chance."""

import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.sql.create_statements import create_statements

_SUFFIX = re.compile(r"(?<=\w{3})(?:ing|ed|ly|est|ness|ment)$")

_NAME = r"""["`\[]?(\w+)["`\]]?"""
_COLUMN = re.compile(
    rf"(?im)(?:^|,)\s*(?!(?:CONSTRAINT|PRIMARY|FOREIGN|UNIQUE|CHECK)\b)(?!\d){_NAME}[ \t]+[a-z\"]"
)


def stems(text: str) -> list[str]:
    words = re.findall(
        r"[^\W_]+", re.sub(r"['\u2019]s\b", "", unicodedata.normalize("NFKC", text).casefold())
    )
    return [stem(word) for word in words]


def content_stems(text: str) -> frozenset[str]:
    """The stems without those of small words such as "the", unless the text has no others."""
    every = frozenset(stems(text))
    return every - SMALL_WORDS or every


@lru_cache(maxsize=10_000)
def stem(word: str) -> str:
    word = re.sub(r"(?<=\w[^su])s$", "", word)
    word = _SUFFIX.sub("", word)
    word = re.sub(r"(?<=\w{3})e$", "", word)
    word = re.sub(r"(?<=\w{2})y$", "i", word)
    return re.sub(r"(?<=\w)([a-z])\1$", r"\1", word)


SMALL_WORDS = frozenset(
    stems(
        "a an the of in on at to for by with from and or is are was were be been do does that this these "
        "those it its we our us you your i my me they their them as each what which who how has have"
    )
)


class SchemaNames(NamedTuple):
    """The names of a database's tables and columns, in lower case.

    `coined` holds those that are no ordinary word, such as `unit_price` or `snrratio`.
    """

    tables: frozenset[str]
    every: frozenset[str]
    coined: frozenset[str]


def schema_names(database: Database) -> SchemaNames:
    prose = " ".join(f"{entry.knowledge} {entry.description}" for entry in database.knowledge)
    return _read(database.schema or "", json.dumps(dict(database.column_meanings)), prose)


@lru_cache(maxsize=32)
def _read(schema: str, meanings_json: str, prose: str) -> SchemaNames:
    meanings = json.loads(meanings_json)
    tables, columns = set(), set()
    for statement in create_statements(schema):
        # Replies are searched word by word, so a name of several words goes by its first.
        tables.update(re.findall(r"\w+", statement.name)[:1])
        columns.update(_COLUMN.findall(statement.body or ""))
    for key, meaning in meanings.items():
        *owners, column = key.split("|")
        tables.update(owners[-1:])
        columns.update((column, *_json_fields(meaning)))
    vocabulary = sorted(set(stems(f"{prose} {list(meanings.values())}")))
    names = tables | columns
    coined = {name for name in names if looks_like_code(name) or _is_run_together(name.lower(), vocabulary)}
    return SchemaNames(*(frozenset(map(str.lower, group)) for group in (tables, names, coined)))


def looks_like_code(word: str) -> bool:
    return re.search(r"[^\W_]_[^\W_]|[a-z][A-Z]", word) is not None


def _json_fields(meaning: object) -> Iterator[str]:
    if isinstance(meaning, Mapping):
        for key, inner in meaning.items():
            if key not in ("column_meaning", "fields_meaning"):
                yield key
            yield from _json_fields(inner)


def _is_run_together(name: str, vocabulary: list[str]) -> bool:
    """Whether it joins two words, as `snrratio` does. The database's documentation is the dictionary."""

    def starts_a_word(part: str) -> bool:
        position = bisect_left(vocabulary, part)
        return position < len(vocabulary) and vocabulary[position].startswith(part)

    root = stem(name)
    halves = ((root[:cut], root[cut:]) for cut in range(3, len(root) - 1))
    return (
        len(root) > 6
        and not starts_a_word(root)
        and any(
            starts_a_word(stem(first)) and (second == "id" or (len(second) > 2 and starts_a_word(second)))
            for first, second in halves
        )
    )
