"""Runs SQL with its ties broken in different ways, to see what they leave open and what they do not."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.workspace import SqlFailed, Workspace
from pytest_birdinteract.grading.comparer.difference import RESULT, Difference
from pytest_birdinteract.grading.comparer.effects import Effects, Side, Uses, effects_of
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.sql import tie_breaks
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.text import SqlText, texts_of
from pytest_birdinteract.sql.tokens import outermost

_SCRAMBLING = (37, 59, 23, 71, 43)
# A row counts as fixed only if it outlasts these too.
_MORE_SCRAMBLING = range(3, 100, 5)

Explained = Literal["yes", "no", "perhaps"]


class Ties:
    """The ties of one side. `choices` counts its parts that pick rows by their position."""

    def __init__(self, workspace: Workspace, side: Side) -> None:
        self._workspace = workspace
        self._side = side
        self.texts = texts_of(side.sqls, workspace.dialect)
        self.choices = sum(map(tie_breaks.choices_in, self.texts))
        self.query = Query.last_of(side.sqls[-1] if side.sqls else "", workspace.dialect)

    def broken(self, uses: Uses, width: int, scrambling: Sequence[int] = _SCRAMBLING) -> Iterator[Effects]:
        """With the ties broken in one way and then the opposite, by the result's columns, and scrambled."""

        def run(term: str, direction: str, *, by_columns: bool = False) -> Effects:
            way = tie_breaks.TieBreak(term, direction, width or 1, by_columns)
            sqls = [tie_breaks.with_ties_broken(text, way) for text in self.texts]
            return effects_of(self._workspace, replace(self._side, sqls=sqls), uses)

        tick = self._workspace.tick_call
        for by_columns in (True, False):
            # Some types, such as json, cannot be sorted.
            with suppress(*[SqlFailed] * by_columns):
                yield from [run(tick, direction, by_columns=by_columns) for direction in ("ASC", "DESC")]
        for factor in scrambling:
            yield run(f"{tick} * {factor} % 101", "ASC")

    def explain(
        self,
        found: Difference,
        uses: Uses,
        width: int,
        comparer: Comparer,
        untouched: SqlResult | None,
        *,
        thoroughly: bool,
    ) -> Explained:
        """Whether ties, which do change this side's rows, could give the submitted ones.

        They decide which rows are kept or changed, and never how many. `untouched` is a table as it was
        before. Only `thoroughly` does it look for the rows that every way of breaking them keeps.
        """
        comparer, ours = replace(comparer, ordered=False), found.submitted

        def results(scrambling: Sequence[int]) -> list[SqlResult]:
            return [run.get(found.output, SqlResult()) for run in self.broken(uses, width, scrambling)]

        def size(result: SqlResult) -> tuple[int, int]:
            is_alike = untouched is not None and untouched.columns == result.columns
            return _count(result), len(
                unmatched(comparer, untouched, result).extra
            ) if untouched and is_alike else 0

        runs = [found.expected, *results(_SCRAMBLING * thoroughly)]
        if any(comparer.same(run, ours) for run in runs):
            return "yes"
        if {*map(size, runs)} == {size(found.expected)} != {size(ours)}:
            return "no"
        if cut := self.around_the_cut(found, comparer):
            must, may = (unmatched(comparer, rows, ours) for rows in cut)
            return "no" if must.missing or may.extra else "yes"
        if not thoroughly:
            return "perhaps"
        lacking = set(found.missing)
        runs += results(_MORE_SCRAMBLING)
        for run in runs:
            lacking -= set(unmatched(comparer, found.expected, run).missing)
        if lacking:
            # A LIMIT can keep nearly all of a large tie, and then no few runs drop each of its rows.
            return "perhaps" if any({"limit", "fetch", "ntile"} & {*t.keys} for t in self.texts) else "no"
        foreign = set.intersection(*({*unmatched(comparer, run, ours).extra} for run in runs))
        return "perhaps" if foreign else "yes"

    def around_the_cut(self, found: Difference, comparer: Comparer) -> tuple[SqlResult, SqlResult] | None:
        """The rows that the outer LIMIT must keep and those that it may, if no other tie changes rows."""
        unlimited = tie_breaks.without_outer_limit(self.texts[-1])
        gold = found.expected
        if found.output != RESULT or unlimited is None or len(found.submitted.columns) != len(gold.columns):
            return None
        whole = Ties(self._workspace, Side([*self._side.sqls[:-1], unlimited]))
        one, other = (run[RESULT] for run in islice(whole.broken(Uses(), len(gold.columns)), 2))
        if not comparer.same(one, other):
            return None
        if not self.query.sort_terms or (self.query.offset is None and "offset" in self.query.keywords):
            return replace(one, rows=[]), one
        ranks = comparer.ranks_between(one, other)
        start = int(self.query.offset.text) if self.query.offset else 0
        end = start + _count(gold)
        inside, outside = set(ranks[start:end]), {*ranks[:start], *ranks[end:]}
        must, may = (
            replace(one, rows=[row for row, rank in zip(one.rows or (), ranks, strict=True) if rank in kept])
            for kept in (inside - outside, inside)
        )
        return must, may


def without_idle_distinct(text: SqlText) -> SqlText:
    """DISTINCT means nothing beside LIMIT 1, yet SQLite then sorts a repeated row by any one of its keys."""
    query = Query.last_of(text.sql, text.dialect)
    keeps_one = [token.key for token in query.tokens[-2:]] == ["limit", "1"] and query.offset is None
    if text.dialect != "sqlite" or not (keeps_one and query.is_distinct) or query.is_compound:
        return text
    word = next(query.tokens[n] for n in outermost(query.tokens) if query.tokens[n].key == "distinct")
    return SqlText(text.with_edits([(word.start, word.end, " ")]), text.dialect)


def _count(result: SqlResult) -> int:
    return len(result.rows or ())


def unmatched(comparer: Comparer, gold: SqlResult, other: SqlResult) -> Difference:
    """The rows that only one of two results has, whatever their order. The two may be the same."""
    found = comparer.difference(gold, other)
    return replace(found, missing=(), extra=()) if found.way == "order" else found
