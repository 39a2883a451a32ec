"""Finds a result that differs from the gold's only in what the gold leaves to chance.

Each test looks for another result that the gold could as well have given. A match needs none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.engines.workspace import literal
from pytest_birdinteract.grading.comparer.clock import REPEAT_SECONDS, at_one_moment
from pytest_birdinteract.grading.comparer.numbers import ALL_PLACES, Tolerance
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.rows.ties import rows_up_to_limit, tie_ranks, tie_runs
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql import tie_breaks
from pytest_birdinteract.sql.expressions import expressions_at
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rewrites import unwrap_round_calls, with_exact_sums
from pytest_birdinteract.sql.sort_keys import shown_keys
from pytest_birdinteract.sql.text import SqlText, texts_of, words_of

# A sum of a million single-precision numbers can be this far off.
_WORST_SHORT_SUM = 0.05
# A Julian day number is good to 40 microseconds, and so is a difference of two in any unit.
_JULIAN_NOISE, _MOST_JULIAN_NOISE = 1e-5, 1e-4
# Each costs one more run of the gold, for every wrong answer.
_MOST_WINNERS = 50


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
            or any(self._matches(sqls) for sqls in self._with_other_winners())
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
        roughly = replace(self._tolerance, noise=_WORST_SHORT_SUM, most_noise=None)
        if not (DIALECTS[self._dialect].short_floats_query and self._is_within(roughly)):
            return False
        if not (names := self._short_floats()):
            return False
        rules = replace(self.rules, tolerance=self.rules.with_short_floats(names))
        if self._same(self.gold, self.expected, self.submitted, rules):
            return True
        gold, submission = (
            [with_exact_sums(sql, self._dialect, names) for sql in sqls]
            for sqls in (self.gold, self.submission)
        )
        return self._both_rewritten(gold, submission, rules)

    def _short_floats(self) -> set[str]:
        """The names in either SQL that stand for single precision."""
        query = DIALECTS[self._dialect].short_floats_query
        rows = self.runner.alone("gold", [query], every_row=True).rows if query else None
        return words_of(texts_of([*self.gold, *self.submission], self._dialect)) & {n for (n,) in rows or ()}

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
        leeway = (self.rules.with_short_floats(self._short_floats()) or loose).leeway
        exact = Tolerance(ALL_PLACES, leeway=leeway and (lambda at: leeway(at)._replace(places=frozenset())))
        return self._both_rewritten(gold, submission, replace(self.rules, tolerance=exact))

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
                # Equal keys make a tie only where they are the gold's, rounded. Elsewhere they are wrong.
                rounded = [
                    own if own == gold or not self.rules.unmatched([gold], [own])[0] else at
                    for at, (gold, own) in enumerate(zip(golds, ours, strict=True))
                ]
                tie_runs(merged, golds, rounded)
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
        width = len(self.expected.columns)
        for submitted in self._with_golds_columns():
            for level in (query, *query.subqueries()):
                if term := _preferring(submitted, query, level):
                    way = tie_breaks.TieBreak(term, "ASC", width, by_columns=False)
                    yield [*self.gold[:-1], tie_breaks.with_ties_broken_in(text, level, way)]
        for direction in ("ASC", "DESC"):
            way = tie_breaks.TieBreak("0 + 0", direction, width, by_columns=True)
            yield [*self.gold[:-1], tie_breaks.with_ties_broken(text, way)]

    def _with_other_winners(self) -> Iterator[list[str]]:
        """The gold with each row in turn that is tied for a subquery's `LIMIT 1`, up to the last."""
        text = SqlText(self.gold[-1], self._dialect)
        for level in Query.last_of(text.sql, self._dialect).subqueries():
            golds = ([*self.gold[:-1], sql] for sql in tie_breaks.with_each_winner(text, level))
            last = None
            for gold in islice(golds, _MOST_WINNERS):
                result = self.runner.alone("gold", gold, every_row=True)
                if result.error is not None or result == last:
                    break
                last = last or result
                yield gold

    def _with_golds_columns(self) -> Iterator[SqlResult]:
        """The submitted columns as they stand, and then as the gold names them."""
        yield self.submitted
        names = [name.lower() for name in self.submitted.columns]
        wanted = [name.lower() for name in self.expected.columns]
        if self.rules.columns != "exact" and set(wanted) <= set(names):
            rows = [tuple(row[names.index(name)] for name in wanted) for row in self.submitted.rows or ()]
            yield replace(self.expected, rows=rows)

    def _is_the_clock(self) -> bool:
        """A right answer to a gold that reads the clock, or draws lots, changes from run to run too."""
        database = self.runner.database
        if self.rules.gold_is_steady or not any(self.submission):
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


def _preferring(submitted: SqlResult, outer: Query, level: Query) -> str | None:
    """A sort key for `level` that puts the submitted rows first. As a last key, it only breaks ties."""
    keys = [token.key for token in level.tokens]
    if not ("over" in keys or keys[1:3] == ["distinct", "on"] or (level is not outer and level.limit)):
        return None
    rows = submitted.rows or []
    expressions = {
        at: expression
        for at, expression in enumerate(expressions_at(level, outer)[: len(submitted.columns)])
        if expression and all(_is_plain(row[at]) for row in rows)
    }
    if not expressions:
        return None
    values = ([row[at] if isinstance(row[at], int) else str(row[at]) for at in expressions] for row in rows)
    listed = (", ".join(map(literal, each)) for each in values)
    return f"CASE WHEN ({', '.join(expressions.values())}) IN (({'), ('.join(listed)})) THEN 0 ELSE 1 END"


def _is_plain(value: object) -> bool:
    """Whether it reads the same as a constant in every dialect."""
    return isinstance(value, int | date) or (isinstance(value, str) and "\\" not in value)
