"""Compares two results: their values, duplicates, order, ties and columns."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import Any, Literal, Self

from pytest_birdinteract.core.task import Columns
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.grading.comparer.cells import (
    in_one_order,
    official_cell,
    surely_the_same,
    without_padding,
)
from pytest_birdinteract.grading.comparer.columns import choice_by_name, column_choices
from pytest_birdinteract.grading.comparer.difference import Difference, Way
from pytest_birdinteract.grading.comparer.numbers import Leeway, Tolerance, without_noise

# Every choice has the gold's rows and can fail only on their order, so further ones add next to nothing.
_COLUMN_CHOICES_TRIED = 1000
_BY_CHANCE = object()

Ranks = Sequence[int]
"""A number for each row of the gold, the same for rows that its ORDER BY leaves tied."""


@dataclass(frozen=True)
class Comparer:
    """The settings by which two results are compared. The gold always comes first in its methods.

    The methods raise what `cell` raises.
    """

    ordered: bool = False
    cell: Callable[[Any], Any] = official_cell
    """What is compared in place of each value: see `cells.py`."""
    tolerance: Tolerance | None = None
    """Without one, cells must be equal."""
    duplicates_count: bool = True
    ties_forgiven: bool = True
    padding_counts: bool = False
    """Whether trailing spaces count in a column that is char(n) on either side."""
    empty_can_pass: bool = True
    columns: Columns | Literal["by_name"] = "exact"
    """`by_name` pairs the columns by their names if both sides have the same ones, and else by position."""
    chance: Mapping[int, Collection[Any]] = field(default_factory=dict)
    """The gold's columns that come by chance, each with the cells that still count. All others are equal."""

    def same(
        self, expected: SqlResult, submitted: SqlResult, find_ranks: Callable[[], Ranks | None] | None = None
    ) -> bool:
        """`find_ranks` may cost a query, so it is called only if ties decide."""
        if expected.rows is None or submitted.rows is None or not self.fits(expected, submitted):
            return False
        if not (expected.rows and submitted.rows):
            return self.empty_can_pass and expected.rows == submitted.rows
        if self.duplicates_count and len(expected.rows) != len(submitted.rows):
            return False
        if self.columns in ("any_order", "extra") and self._is_plainly_the_same(expected, submitted):
            return True
        return any(
            self._same_rows(*self._unpadded(expected, choice), find_ranks)
            for choice in self._with_columns_chosen(expected, submitted)
        )

    def difference(self, expected: SqlResult, submitted: SqlResult) -> Difference:
        """How two results differ, if `same` says that they do."""
        fits = self.fits(expected, submitted)
        if fits and expected.rows and submitted.rows:
            submitted = next(self._with_columns_chosen(expected, submitted), submitted)
        expected, submitted = self._unpadded(expected, submitted)
        gold, rows = self.cells(expected), self.cells(submitted)
        missing, extra = self.unmatched(gold, rows)
        way: Way = "rows"
        if not (missing or extra):
            pairs = enumerate(zip(gold, rows, strict=False))
            way, missing = "order", [at for at, (one, other) in pairs if any(self.unmatched([one], [other]))]
            extra = missing
        elif (
            fits
            and self.duplicates_count
            and not any(replace(self, duplicates_count=False).unmatched(gold, rows))
        ):
            way = "duplicates"
        return Difference(way if fits else "columns", expected, submitted, missing, extra)

    def fits(self, expected: SqlResult, submitted: SqlResult) -> bool:
        """Whether the submitted result has a number of columns that can match."""
        spare = len(submitted.columns) - len(expected.columns)
        return spare >= 0 if self.columns == "extra" else spare == 0

    def cells(self, result: SqlResult) -> list[Row]:
        """The rows of a result with the gold's columns, as cells that allow for its leeway and chance."""
        rows, chance = result.rows or [], self.chance
        leeways = dict(enumerate(self._leeways(result)))
        if lists := {at: each.separators for at, each in leeways.items() if each.separators is not None}:
            rows = [
                tuple(in_one_order(v, lists[at]) if at in lists else v for at, v in enumerate(r))
                for r in rows
            ]
        rows = self.normalise(rows)
        if loose := {at: each for at, each in leeways.items() if each.places or each.short_float}:
            rows = [tuple(loose[at].marked(v) if at in loose else v for at, v in enumerate(r)) for r in rows]
        if not chance:
            return rows
        return [
            tuple(cell if at not in chance or cell in chance[at] else _BY_CHANCE for at, cell in enumerate(r))
            for r in rows
        ]

    def choices_among(self, pool: SqlResult, submitted: SqlResult) -> Iterator[SqlResult]:
        """The submitted result with each choice of columns whose values are all among the pool's."""
        if self.columns == "exact":
            yield submitted
            return
        golds, ours = (list(zip(*each, strict=True)) for each in self._cells_to_choose_by(pool, submitted))
        candidates = [
            [at for at, column in enumerate(ours) if not self.unmatched([*zip(gold)], [*zip(column)])[1]]
            for gold in golds
        ]
        for choice in islice(product(*candidates), _COLUMN_CHOICES_TRIED):
            if len(set(choice)) == len(choice):
                yield _picked(submitted, choice)

    def normalise(self, rows: Iterable[Row]) -> list[Row]:
        """The rows as cells, which is how `unmatched`, `counted` and `column_choices` take them."""
        cell = self.cell
        return [tuple(map(cell, row)) for row in rows]

    def unmatched(self, gold: Sequence[Row], rows: Sequence[Row]) -> tuple[list[int], list[int]]:
        """For each side, the positions of the rows that have no counterpart on the other."""
        missing, extra = self._left_over(self._tally(gold), self._tally(rows))
        return self._positions(missing, gold), self._positions(extra, rows)

    def counted(self, rows: Sequence[Row]) -> Sequence[int]:
        """The positions of the rows that count: all of them, or the first of each kind."""
        if self.duplicates_count:
            return range(len(rows))
        first: dict[Hashable, int] = {}
        for at, row in enumerate(rows):
            first.setdefault(self._kind(row), at)
        return list(first.values())

    def column_choices(self, gold: Sequence[Row], rows: Sequence[Row]) -> Iterator[tuple[int, ...]]:
        return islice(column_choices(gold, rows, self._tally, self._match), _COLUMN_CHOICES_TRIED)

    def allowing_chance(self, first: SqlResult, second: SqlResult, *, whole_columns: bool) -> Self:
        """This comparer, but blind to what differs between two runs of the gold.

        Unless it ignores `whole_columns`, NULL and the values that both runs have must still match.
        """
        runs = (
            zip(*replace(self, chance={}).cells(run), strict=True) for run in self._unpadded(first, second)
        )
        chance: dict[int, Collection[Any]] = {}
        for at, (one, other) in enumerate(zip(*runs, strict=False)):
            if whole_columns and Counter(one) != Counter(other):
                chance[at] = ()
            elif set(one) != set(other):
                chance[at] = {None, *set(one).intersection(other)}
        return replace(self, chance=chance)

    def ranks_between(self, one_way: SqlResult, other_way: SqlResult) -> Ranks:
        """The ranks of a result, from two runs that broke its ties in opposite ways.

        A tie ends wherever the two have had the same rows so far.
        """
        ranks, rank, balance = [], 0, Counter[Hashable]()
        for pair in zip(self.cells(one_way), self.cells(other_way), strict=True):
            for kind, change in zip(map(self._kind, pair), (1, -1), strict=True):
                balance[kind] += change
                if not balance[kind]:
                    del balance[kind]
            ranks.append(rank)
            rank += not balance
        return ranks

    def _is_plainly_the_same(self, expected: SqlResult, submitted: SqlResult) -> bool:
        return surely_the_same(expected.rows or [], submitted.rows or [], ordered=self.ordered)

    def _same_rows(
        self, expected: SqlResult, submitted: SqlResult, find_ranks: Callable[[], Ranks | None] | None
    ) -> bool:
        if self._is_plainly_the_same(expected, submitted):
            return True
        gold, rows = self.cells(expected), self.cells(submitted)
        if self.ordered and self._in_order(gold, rows, None):
            return True
        if not self._match(self._tally(gold), self._tally(rows)):
            return False
        if not self.ordered:
            return True
        ranks = find_ranks() if find_ranks and self.ties_forgiven else None
        return ranks is not None and self._in_order(gold, rows, ranks)

    def _in_order(self, gold: list[Row], rows: list[Row], ranks: Ranks | None) -> bool:
        """Each row takes the rank of the place where it stands, and must match a gold row of that rank."""
        places = self.counted(gold)
        gold, rows = [gold[at] for at in places], [rows[at] for at in self.counted(rows)]
        if len(gold) != len(rows) or gold == rows or not (ranks or self.tolerance):
            return gold == rows
        # As text, since a tolerance would let one number stand for another.
        labels = [str(ranks[at] if ranks else at) for at in places]
        ranked = (Counter((n, *row) for n, row in zip(labels, each, strict=True)) for each in (gold, rows))
        return self._match(*ranked)

    def _kind(self, row: Row) -> Hashable:
        return without_noise(row) if self.tolerance else row

    def _tally(self, rows: Iterable[Row]) -> Counter[Row]:
        if self.duplicates_count:
            return Counter(rows)
        rows = list(rows)
        return Counter(rows[at] for at in self.counted(rows)) if self.tolerance else Counter(set(rows))

    def _match(self, gold: Counter[Row], rows: Counter[Row]) -> bool:
        # A Counter's own `==` loops in Python.
        if dict.__eq__(gold, rows):
            return True
        if not self.tolerance or gold.total() != rows.total():
            return False
        return self.tolerance.pairs_off(gold - rows, rows - gold)

    def _left_over(self, gold: Counter[Row], rows: Counter[Row]) -> tuple[Counter[Row], Counter[Row]]:
        missing, extra = gold - rows, rows - gold
        # Rows of two widths never pair off.
        may_pair = missing and extra and len(next(iter(missing))) == len(next(iter(extra)))
        return self.tolerance.unpaired(missing, extra) if self.tolerance and may_pair else (missing, extra)

    def _positions(self, wanted: Counter[Row], rows: Sequence[Row]) -> list[int]:
        """Of equal rows, the last are the ones left over."""
        positions = []
        for at in reversed(self.counted(rows) if wanted else ()):
            if wanted[rows[at]]:
                wanted[rows[at]] -= 1
                positions.append(at)
        return positions[::-1]

    def _with_columns_chosen(self, expected: SqlResult, submitted: SqlResult) -> Iterator[SqlResult]:
        """The submitted result, with each allowed choice of its columns that may give the gold's rows."""
        if self.columns == "exact":
            yield submitted
        elif self.columns == "by_name":
            choice = expected.columns != submitted.columns and choice_by_name(
                expected.columns, submitted.columns
            )
            yield _picked(submitted, choice) if choice else submitted
        else:
            gold, rows = self._cells_to_choose_by(expected, submitted)
            yield from (_picked(submitted, choice) for choice in self.column_choices(gold, rows))
            if self.chance:
                # A column that comes by chance matches none by its values.
                yield submitted

    def _cells_to_choose_by(self, expected: SqlResult, submitted: SqlResult) -> tuple[list[Row], list[Row]]:
        """Which columns are padded, or are lists, is known only once they are chosen. So any may be."""
        loose = bool(submitted.padded or expected.padded) and not self.padding_counts
        gold, rows = (_stripped(each, range(len(each.columns) * loose)) for each in (expected, submitted))
        leeways = self._leeways(expected)
        if not (self.tolerance and leeways):
            return self.normalise(gold.rows or ()), self.normalise(rows.rows or ())
        lists = [each.separators for each in leeways if each.separators is not None]
        anywhere = Leeway(separators=frozenset().union(*lists) if lists else None)

        def cells(result: SqlResult, leeway: Callable[[int], Leeway]) -> list[Row]:
            return Comparer(cell=self.cell, tolerance=Tolerance(0, leeway=leeway)).cells(result)

        return (
            cells(gold, lambda at: leeways[at]._replace(separators=anywhere.separators)),
            cells(rows, lambda _: anywhere),
        )

    def _leeways(self, result: SqlResult) -> list[Leeway]:
        leeway = self.tolerance and self.tolerance.leeway
        return list(map(leeway, range(len(result.columns)))) if leeway else []

    def _unpadded(self, expected: SqlResult, submitted: SqlResult) -> tuple[SqlResult, SqlResult]:
        padded = () if self.padding_counts else {*expected.padded, *submitted.padded}
        return _stripped(expected, padded), _stripped(submitted, padded)


def _picked(result: SqlResult, choice: Sequence[int]) -> SqlResult:
    return replace(
        result,
        rows=[tuple(row[at] for at in choice) for row in result.rows or ()],
        columns=tuple(result.columns[at] for at in choice),
        padded=tuple(new for new, old in enumerate(choice) if old in result.padded),
    )


def _stripped(result: SqlResult, positions: Collection[int]) -> SqlResult:
    if not (positions and result.rows):
        return result
    rows = [
        tuple(without_padding(value) if at in positions else value for at, value in enumerate(row))
        for row in result.rows
    ]
    return replace(result, rows=rows)
