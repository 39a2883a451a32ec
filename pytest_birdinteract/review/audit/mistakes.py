"""Makes a gold wrong in the small ways that people and models do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.text import SqlText, texts_of
from pytest_birdinteract.sql.tokens import closing_of

_BOUNDARY = "a comparison's boundary moved"
_NUMBER = "another number"
_SWAPS = {
    _BOUNDARY: {">": ">=", ">=": ">", "<": "<=", "<=": "<"},
    "another aggregate": {"max": "min", "min": "max", "avg": "max", "sum": "max"},
    "another ranking": {"rank": "row_number", "dense_rank": "rank", "row_number": "rank"},
    "AND and OR swapped": {"and": "or", "or": "and"},
    "another arithmetic operator": {"+": "-", "-": "+"},
    "the opposite order": {"desc": "ASC"},
}
_BEFORE_A_TABLE = ("from", "join", ",")
# fmt: off
_ENDS_A_CONDITION = frozenset({
    "and", "or", "group", "order", "limit", "having", "union", "intersect", "except", "window", "returning",
    "then", "begin", "end", "execute", ";",
})
_BEFORE_A_NUMBER = frozenset({
    "<", ">", "<=", ">=", "=", "*", "+", "-", "/", "between", "and", "limit", "then", "else", "default",
})
# fmt: on

_Slip = tuple[str, int, int, str]
"""What the mistake is, the range of tokens, and the text that takes their place."""


@dataclass(frozen=True)
class Mistake:
    """A gold with one change. `description` holds no gold, and `change` does."""

    description: str
    sqls: tuple[str, ...] = field(repr=False)
    change: str = field(repr=False)

    @property
    def is_near_miss(self) -> bool:
        return self.description in (_BOUNDARY, _NUMBER)


def mistakes_in(gold: Sequence[str], dialect: DialectName) -> list[Mistake]:
    """The kinds take turns, so that the first few are of many kinds. Some may not run, or may be harmless."""
    by_kind: dict[str, list[Mistake]] = {}
    for number, text in enumerate(texts := texts_of(gold, dialect)):
        recursive = set(_recursive_parts(text))
        for description, start, stop, new in (*_omissions(text, len(texts)), *_changes(text)):
            if start in recursive:
                continue
            span = range(start, stop)
            edited = text.with_edits([(text.tokens[start].start, text.tokens[stop - 1].end, f" {new} ")])
            sqls = tuple(sql for sql in (*gold[:number], edited, *gold[number + 1 :]) if sql.strip())
            change = f"{' '.join(text.text(span).split())}  ->  {new or 'nothing'}"
            by_kind.setdefault(description, []).append(Mistake(description, sqls, change))
    return [mistake for turn in zip_longest(*by_kind.values()) for mistake in turn if mistake]


def _recursive_parts(text: SqlText) -> Iterator[int]:
    """The tokens of each WITH query that reads itself. A mistake there may make it run for ever."""
    for index, key in enumerate(text.keys):
        if key == "as" and (closing := closing_of(text.tokens, index + 1)):
            name = index - 1
            if text.key(name) == ")":
                name = max(name + text.tokens[name].reach - 1, 0)
            inside = range(index + 1, closing)
            if any(text.words[n] == text.words[name] and text.key(n - 1) in _BEFORE_A_TABLE for n in inside):
                yield from inside if "union" in text.of(inside) else ()


def _omissions(text: SqlText, strings: int) -> Iterator[_Slip]:
    if strings > 1 and text.keys and not text.only_reads:
        yield "a statement left out", 0, len(text.keys), ""
    for index, key in enumerate(text.keys):
        joins_conditions = key == "and" and not _ends_a_range(text, index)
        is_trigger_condition = key == "when" and text.key(index - 1) == "row"
        if key in ("where", "having") or joins_conditions or is_trigger_condition:
            if (stop := _end_of_condition(text, index)) > index + 1:
                yield "a condition left out", index + 1, stop, "(1 = 1)"
        elif key == "limit" and text.key(index + 1).isdecimal() and text.key(index + 2) in ("", ";", ")"):
            yield "a LIMIT left out", index, index + 2, ""
        elif key == "left" and text.key(index + 1) in ("join", "outer"):
            yield "an inner join for an outer one", index, index + 1 + (text.key(index + 1) == "outer"), ""
        elif key == "unique" and text.key(index + 1) == "index":
            yield "an index that is not unique", index, index + 1, ""


def _changes(text: SqlText) -> Iterator[_Slip]:
    for index, key in enumerate(text.keys):
        before, after = text.key(index - 1), text.key(index + 1)
        for description, swaps in _SWAPS.items():
            is_call = key in ("and", "or", "desc") or not key[0].isalpha() or after == "("
            if key in swaps and is_call and after != "replace" and not _ends_a_range(text, index):
                yield description, index, index + 1, swaps[key]
        if re.fullmatch(r"\d+(\.\d+)?", key) and before in _BEFORE_A_NUMBER:
            number = f"{float(key) * 1.1:.6g}" if "." in key else str(int(key) + max(int(key) // 10, 1))
            yield _NUMBER, index, index + 1, number
        elif re.fullmatch(r"'[A-Za-z][\w ]*'", key) and before in ("=", "then", "else", "default"):
            yield "another text", index, index + 1, f"'other {key[1:]}"


def _ends_a_range(text: SqlText, index: int) -> bool:
    return text.keys[index] == "and" and text.key(text.operand_before(index).start - 1) == "between"


def _end_of_condition(text: SqlText, index: int) -> int:
    return text.run_until(lambda n: text.keys[n] in _ENDS_A_CONDITION and not _ends_a_range(text, n), index)
