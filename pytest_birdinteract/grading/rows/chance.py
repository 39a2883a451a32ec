"""Finds a result that differs from the gold's only in what the gold leaves to chance.

Each test looks for another result that the gold could as well have given. A match needs none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.grading.comparer.clock import REPEAT_SECONDS, at_one_moment
from pytest_birdinteract.grading.comparer.numbers import ALL_PLACES, Tolerance
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.rows.ties import rows_up_to_limit, tie_ranks, tie_runs
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql import tie_breaks
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rewrites import unwrap_round_calls, with_exact_sums
from pytest_birdinteract.sql.sort_keys import shown_keys, split_alias
from pytest_birdinteract.sql.text import SqlText, texts_of, words_of

# A sum of a million single-precision numbers can be this far off.
_WORST_SHORT_SUM = 0.05
# A Julian day number is good to 40 microseconds, and so is a difference of two in any unit.
_JULIAN_NOISE, _MOST_JULIAN_NOISE = 1e-5, 1e-4
_TIE_BREAKERS_TRIED = 3


@dataclass(frozen=True)
class Mismatch:
    """Two results that `rules` tell apart. `submission` is blank if the rows came from no SQL."""

    gold: Sequence[str]
    expected: SqlResult
    submission: Sequence[str]
    submitted: SqlResult
    rules: RowRules
    runner: SqlRunner

    def is_chance(self) -> bool:
        """Chance decides which rows and values come, and never how many."""
        gold, rows = self.expected.rows, self.submitted.rows
        if not (gold and rows and len(gold) == len(rows) and self.rules.fits(self.expected, self.submitted)):
            return False
        return (
            self._is_float_noise()
            or self._rounds_a_half_differently()
            or self._is_tied_once_rounded()
            or self._keeps_other_tied_rows()
            or any(self._matches(sqls) for sqls in self._with_ties_broken())
            or self._is_the_clock()
        )

    @property
    def _dialect(self) -> DialectName:
        return self.runner.database.dialect

    @property
    def _tolerance(self) -> Tolerance:
        assert self.rules.tolerance
        return self.rules.tolerance

    def _same(self, gold: Sequence[str], expected: SqlResult, submitted: SqlResult, rules: RowRules) -> bool:
        return rules.same(
            expected, submitted, lambda: tie_ranks(gold, expected, self.runner, noise_ties=True)
        )

    def _matches(self, gold: Sequence[str]) -> bool:
        return self._same(gold, self.runner.alone("gold", gold, every_row=True), self.submitted, self.rules)

    def _is_within(self, tolerance: Tolerance) -> bool:
        rules = replace(self.rules, tolerance=tolerance, ordered=False)
        return rules.same(self.expected, self.submitted)

    def _both_rewritten(self, gold: Sequence[str], submission: Sequence[str], rules: RowRules) -> bool:
        expected = self.runner.alone("gold", gold, every_row=True)
        ours = self.runner.alone("submission", submission, every_row=True) if submission else self.submitted
        return self._same(gold, expected, ours, rules)

    def _is_float_noise(self) -> bool:
        """Single precision and Julian days have more noise than other floats. Sums of the first have most."""
        words = words_of(texts_of([*self.gold, *self.submission], self._dialect))
        if "julianday" in words:
            noisy = replace(self._tolerance, noise=_JULIAN_NOISE, most_noise=_MOST_JULIAN_NOISE)
            return self._same(self.gold, self.expected, self.submitted, replace(self.rules, tolerance=noisy))
        query = engine_of(self.runner.database).short_floats
        if not query or not self._is_within(
            replace(self._tolerance, noise=_WORST_SHORT_SUM, most_noise=None)
        ):
            return False
        names = words & {name for (name,) in self.runner.alone("gold", [query], every_row=True).rows or ()}
        if not names:
            return False
        rules = replace(self.rules, tolerance=self.rules.with_short_floats(names))
        if self._same(self.gold, self.expected, self.submitted, rules):
            return True
        gold, submission = (
            [with_exact_sums(sql, self._dialect, names) for sql in sqls]
            for sqls in (self.gold, self.submission)
        )
        return self._both_rewritten(gold, submission, rules)

    def _rounds_a_half_differently(self) -> bool:
        """Noise can tip 2.675 either way. The two must round alike, and be equal before they do."""
        golds, ours = (
            {places for text in texts_of(sqls, self._dialect) for places in text.rounding}
            for sqls in (self.gold, self.submission)
        )
        loose = replace(self._tolerance, halves_go_either_way=True)
        if not golds or golds != ours or not self._is_within(loose):
            return False
        gold, submission = (
            [unwrap_round_calls(sql, self._dialect) for sql in sqls] for sqls in (self.gold, self.submission)
        )
        return self._both_rewritten(gold, submission, replace(self.rules, tolerance=Tolerance(ALL_PLACES)))

    def _is_tied_once_rounded(self) -> bool:
        """Numbers that the answer rounds to the same may be sorted as tied, though the gold's differ."""
        if not (self.rules.ordered and self._is_within(self._tolerance)):
            return False
        ranks = tie_ranks(self.gold, self.expected, self.runner, noise_ties=True)
        keys = shown_keys(Query.last_of(self.gold[-1], self._dialect), self.expected.columns)
        for submitted in self.rules.choices_among(self.expected, self.submitted) if ranks else ():
            merged = list(ranks or ())
            for count in range(1, len(keys) + 1):
                golds, ours = (
                    [tuple(row[at] for at in keys[:count]) for row in self.rules.cells(result)]
                    for result in (self.expected, submitted)
                )
                tie_runs(merged, golds, ours)
            if self.rules.same(self.expected, self.submitted, merged.copy):
                return True
        return False

    def _keeps_other_tied_rows(self) -> bool:
        """Where the outer LIMIT cuts a tie, any of the tied rows may be kept, and the others must be."""
        found = rows_up_to_limit(self.gold, self.expected, self.runner)
        if found is None:
            return False
        ranked, ranks = found
        ties = {rank: [row[:-1] for row in ranked if row[-1] == rank] for rank in {ranks[0], ranks[-1]}}
        if all(len(rows) == ranks.count(rank) for rank, rows in ties.items()):
            return False
        sure = [row[:-1] for row in ranked if ranks[0] < row[-1] < ranks[-1]]
        choices = self.rules.choices_among(
            replace(self.expected, rows=[r[:-1] for r in ranked]), self.submitted
        )
        for submitted in choices:
            left = self._without(submitted.rows or [], sure)
            kept = {}
            for rank in sorted(ties):
                unused = self._unmatched(ties[rank], left)[0]
                kept[rank] = [row for at, row in enumerate(ties[rank]) if at not in unused][
                    : ranks.count(rank)
                ]
                left = self._without(left, kept[rank])
            rows = [*kept.pop(ranks[0]), *sure, *kept.get(ranks[-1], ())]
            if self.rules.same(replace(self.expected, rows=rows), self.submitted, lambda: ranks):
                return not self._takes_its_order_from_a_view()
        return False

    def _takes_its_order_from_a_view(self) -> bool:
        database, engine = self.runner.database, engine_of(self.runner.database)
        if Query.last_of(self.gold[-1], self._dialect).sort_terms or "recheck" in engine.lacks:
            return False
        with database.fresh_copy() as session:
            objects = engine.workspace(session, REPEAT_SECONDS).objects()
        words = words_of(texts_of(self.gold, self._dialect))
        read = texts_of((each.definition for each in objects if each.word in words), self._dialect)
        return any("order" in text.keys for text in read)

    def _unmatched(self, gold: Sequence[Row], rows: Sequence[Row]) -> tuple[set[int], set[int]]:
        missing, extra = self.rules.unmatched(
            *(self.rules.cells(replace(self.expected, rows=list(each))) for each in (gold, rows))
        )
        return set(missing), set(extra)

    def _without(self, rows: Sequence[Row], gold: Sequence[Row]) -> list[Row]:
        return [rows[at] for at in sorted(self._unmatched(gold, rows)[1])]

    def _with_ties_broken(self) -> Iterator[list[str]]:
        """The gold with a last sort key wherever a subquery or a window picks rows by their position."""
        text = SqlText(self.gold[-1], self._dialect)
        query = Query.last_of(text.sql, self._dialect)
        if tie_breaks.choices_in(text) <= (query.limit is not None):
            return
        terms = islice(_columns_beside_windows(query), _TIE_BREAKERS_TRIED)
        for term in list(terms) or ["0 + 0"]:
            for direction in ("ASC", "DESC"):
                way = tie_breaks.TieBreak(term, direction, len(self.expected.columns), by_columns=True)
                yield [*self.gold[:-1], tie_breaks.with_ties_broken(text, way)]

    def _is_the_clock(self) -> bool:
        """A right answer to a gold that reads the clock, or draws lots, changes from run to run too."""
        database = self.runner.database
        if not any(self.submission):
            return False
        if SqlRunner(database).alone("submission", self.submission, every_row=True) == self.submitted:
            return False
        runs = at_one_moment(database, [(sqls, {}) for sqls in (self.gold, self.gold, self.submission)])
        if runs is None:
            return False
        (first, _), (second, _), (ours, _) = runs
        first, ours = replace(first, padded=self.expected.padded), replace(ours, padded=self.submitted.padded)
        rules = self.rules.allowing_chance(first, second, whole_columns=False)
        # A gold that is all chance cannot tell a right answer from a wrong one.
        return len(rules.chance) < len(first.columns) and self._same(self.gold, first, ours, rules)


def _columns_beside_windows(query: Query) -> Iterator[str]:
    """The plain columns that are selected together with a window function."""
    for each in (query, *query.subqueries()):
        for items in each.select_lists:
            if any(token.key == "over" for item in items for token in item):
                for expression, _ in map(split_alias, items):
                    if all(token.name or token.text == "." for token in expression):
                        yield each.text(expression)
