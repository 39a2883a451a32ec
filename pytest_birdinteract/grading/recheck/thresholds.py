"""Makes data on which a computed value, such as `price * kg` in `price * kg > 500`, equals its constant.

The database reports each operand as the SQL computes it. One cell, one column or the number of copies of one
row is then moved, and moved again by the secant method, until an operand equals the constant.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from pytest_birdinteract.engines.workspace import Data
from pytest_birdinteract.grading.comparer.numbers import has_near_tie
from pytest_birdinteract.grading.recheck.altering import Alterer
from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.sql.text import Predicate, SqlText

Watched = Sequence[tuple[int, Decimal]]
"""What the database reported as it ran: an operand's number and its value, each time it computed one."""
_Move = tuple[float, float, float, Callable[[float], Data | None]]
"""A starting position, a first step, the smallest step that counts, and the data at any position."""

_UNWATCHED = -1
_STEPS = 4
_NEAR = 1e-4
_MOST_COPIES = 150
_FILLING = frozenset({"(", ")", ".", "::", "cast", "as"})
_NOT_VALUES = frozenset({"null", "any", "all", "some", "true", "false"})


@dataclass(frozen=True)
class Threshold:
    """A comparison of an operand with a constant. `a > b` is held as `a - b` and the constant 0.

    `number` and `against` are the numbers of `a` and `b` in `Watched`. `names` are the names in them.
    `comparison` is where it stands in `text`.
    """

    number: int
    constant: float
    spelling: tuple[str, ...]
    names: frozenset[str]
    text: SqlText
    comparison: Predicate
    against: int | None = None

    @property
    def is_watched(self) -> bool:
        return self.number != _UNWATCHED

    @property
    def counts_rows(self) -> bool:
        is_count = "count" in self.spelling or ("count" in self.names and len(self.spelling) == 3)
        return self.against is None and is_count and 1 < self.constant <= _MOST_COPIES

    def values(self, watched: Watched) -> Iterator[float]:
        own = None
        for number, value in watched:
            if number == self.number and self.against is None:
                yield float(value)
            elif number == self.number:
                own = value
            elif number == self.against and own is not None:
                yield float(own) - float(value)


class WatchedSql:
    """Some SQL, rewritten so that it reports the operands of its comparisons."""

    def __init__(self, texts: Sequence[SqlText], function: str) -> None:
        self.thresholds: list[Threshold] = []
        self._function = function
        self._numbers: dict[tuple[str, ...], int] = {}
        self._pairs: list[tuple[int | Decimal, int | Decimal]] = []
        self.sqls = [
            text.with_edits(
                dict.fromkeys(edit for each in text.comparisons for edit in self._watch(text, each))
            )
            for text in texts
        ]

    def turns_on_noise(self, watched: Watched, noise: float) -> bool:
        """Whether the two sides of some comparison differed by no more than floating-point error."""
        values: dict[int, set[Decimal]] = {}
        for number, value in watched:
            values.setdefault(number, set()).add(value)
        sides = ([values.get(s, set()) if isinstance(s, int) else {s} for s in pair] for pair in self._pairs)
        return any(has_near_tie(left, noise, right) for left, right in sides)

    def _watch(self, text: SqlText, comparison: Predicate) -> Iterator[tuple[int, int, str]]:
        spans = (comparison.left, comparison.right)
        constants = [text.number(span) for span in spans]
        is_ordering = comparison.operator not in ("=", "<>", "!=")
        is_assignment = not is_ordering and _is_assigned(text, comparison.left.start)
        if is_assignment or None not in constants or not (is_ordering or constants != [None, None]):
            return
        spelling = (*_bare(text, comparison.left), comparison.operator, *_bare(text, comparison.right))
        if is_ordering and any(text.tokens[s[-1]].kind == "string" for s in spans if len(s) < 3):
            # A day cannot be watched, but a formula can be solved for one.
            self.thresholds.append(Threshold(_UNWATCHED, 0, spelling, frozenset(), text, comparison))
            return
        if any(text.tokens[s.start].kind == "string" or text.keys[s.start] in _NOT_VALUES for s in spans):
            return
        pair: list[int | Decimal] = []
        for span, own, other in zip(spans, constants, reversed(constants), strict=True):
            if own is not None:
                pair.append(Decimal(repr(own)))
                continue
            # PostgreSQL wants an expression spelled the same in SELECT and GROUP BY.
            pair.append(number := self._numbers.setdefault(text.of(span), len(self._numbers)))
            start, end = text.tokens[span.start].start, text.tokens[span[-1]].end
            yield start, start, f" {self._function}({number}, "
            yield end, end, f") /* {number} */"
            if other is not None:
                names = frozenset(text.sources(span))
                self.thresholds.append(Threshold(number, other, spelling, names, text, comparison))
        self._pairs.append((pair[0], pair[1]))
        if isinstance(pair[0], int) and isinstance(pair[1], int):
            names = frozenset(text.sources([*comparison.left, *comparison.right]))
            self.thresholds.append(Threshold(pair[0], 0, spelling, names, text, comparison, pair[1]))


def land_on(
    threshold: Threshold, data: Data, alterer: Alterer, watch: Callable[[Data], Watched]
) -> list[Data]:
    """A change of `data` on which the operand equals the constant, or else two that lie close around it."""

    def operands(tried: Data) -> Counter[float]:
        return Counter(filter(math.isfinite, threshold.values(watch(tried))))

    first = operands(data)
    if not first or threshold.constant in first:
        return [data] if first else []
    for start, step, smallest, move in _moves(threshold, data, alterer):
        position, known = start + step, None
        for _ in range(_STEPS):
            if (moved := move(position)) is None:
                break
            seen = operands(moved)
            if threshold.constant in seen:
                return [moved]
            gone, new = first - seen, seen - first
            if not new:
                break
            # Of several operands that moved, follow the one that started nearest to the constant.
            before = min(gone or first, key=lambda value: abs(value - threshold.constant))
            rank = sorted(gone).index(before) if gone else 0
            value = sorted(new)[min(rank, len(new) - 1)]
            last_position, last_value = known or (start, before)
            if value == last_value:
                break
            known = position, value
            position += (threshold.constant - value) * (position - last_position) / (value - last_value)
        if known:
            step = max(smallest, abs(known[0]) * _NEAR)
            return [near for side in (-1, 1) if (near := move(known[0] + side * step))]
    return []


def _moves(threshold: Threshold, data: Data, alterer: Alterer) -> Iterator[_Move]:
    named = alterer.sample.named(threshold.names)
    fields = [f for f in named if f.kind in ("number", "date") and not alterer.is_key(f)]
    moves = [move for field in fields if (move := _move_of_cells(field, data, alterer))]
    alterer.rng.shuffle(moves)
    if {"count", "sum", "row_number", "rank"} & threshold.names:
        tables = [field.table for field in named] or list(data)
        table = alterer.rng.choice(tables if alterer.rng.random() < 0.5 else list(data)[-2:])
        if data[table]:
            moves.insert(0 if "count" in threshold.names else 1, _move_of_copies(table, data, alterer))
    return iter(moves[:2])


def _move_of_cells(field: Field, data: Data, alterer: Alterer) -> _Move | None:
    records = data[field.table]
    filled = [n for n, record in enumerate(records) if field.as_number(field.get(record)) is not None]
    if not filled:
        return None
    chosen = filled if alterer.rng.random() < 0.6 else [alterer.rng.choice(filled)]
    start = min(field.as_number(field.get(records[n])) or 0 for n in chosen)

    def move(position: float) -> Data | None:
        changed = list(records)
        for n in chosen:
            old = field.get(records[n])
            value = field.from_number(max((field.as_number(old) or 0) + position - start, min(start, 0)), old)
            if value is None:
                return None
            changed[n] = field.put(records[n], value)
        return {**data, field.table: changed}

    return start, 1 if field.kind == "date" or start or not field.finest else 0.5, 10.0**-field.finest, move


def _move_of_copies(table: str, data: Data, alterer: Alterer) -> _Move:
    record = alterer.rng.choice(data[table])

    def move(position: float) -> Data | None:
        if not 0 < position <= _MOST_COPIES:
            return None
        copies = [alterer.copy_of(table, record) for _ in range(round(position))]
        return alterer.repaired({**data, table: [*data[table], *copies]})

    return 0, 1, 1, move


def _bare(text: SqlText, span: range) -> Iterator[str]:
    """Without brackets, casts and the aliases of tables, in which two texts differ for no reason."""
    for index in span:
        is_type = text.key(index - 1) in ("::", "as")
        if not (is_type or text.keys[index] in _FILLING or text.key(index + 1) == "."):
            yield text.keys[index]


def _is_assigned(text: SqlText, start: int) -> bool:
    """Whether an `=` after this name sets it, as in UPDATE or in a routine."""
    return text.key(start - 1) in ("set", ",", ";", "begin") or text.key(start) == "new"
