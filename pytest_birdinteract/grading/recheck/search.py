"""Looks for an altered copy on which a gold and a submission differ, and makes it small."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, replace
from itertools import count

from pytest_birdinteract.engines.workspace import Data
from pytest_birdinteract.grading.comparer.difference import Difference
from pytest_birdinteract.grading.comparer.effects import Uses
from pytest_birdinteract.grading.recheck.aiming import aimed_copies
from pytest_birdinteract.grading.recheck.altering import MOST_ROWS, Alterer
from pytest_birdinteract.grading.recheck.asking import group_differently
from pytest_birdinteract.grading.recheck.formulas import formula_of
from pytest_birdinteract.grading.recheck.keys import size_of
from pytest_birdinteract.grading.recheck.likeness import Likeness
from pytest_birdinteract.grading.recheck.prepared import Prepared
from pytest_birdinteract.grading.recheck.results import Counterexample
from pytest_birdinteract.grading.recheck.solving import solved
from pytest_birdinteract.grading.recheck.thresholds import Threshold, Watched, WatchedSql, land_on
from pytest_birdinteract.grading.recheck.trial import Trial
from pytest_birdinteract.grading.recheck.uses import UseMaker
from pytest_birdinteract.grading.recheck.witnesses import one_group

# Work is counted and not timed, so that the same seed gives the same findings on any machine.
_ROWS_AS_ONE_COPY = 100
_USES_AS_ONE_COPY = 8
_ROWS_VARIED = (20, 40, 90)
_MOST_ROWS_FOR_A_LIMIT = 4 * MOST_ROWS
_FEW_ROWS = 12
_FEWEST_ALIKE = 26
_MOST_TIMEOUTS = 2
_TRIES_TO_SHRINK = 80

_Thresholds = list[tuple[WatchedSql, Threshold]]


class Search:
    """One seeded search. `decided` counts the copies on which the gold had values and the two agreed.

    Copies are free to be unlike the real data until one shows a difference. If that is only at an edge, the
    search starts again, with copies that are all like it.
    """

    def __init__(
        self, trial: Trial, alterer: Alterer, use_maker: UseMaker, likeness: Likeness, copies: int
    ) -> None:
        self.decided = 0
        self._trial = trial
        self._alterer = alterer
        self._rng = alterer.rng
        self._use_maker = use_maker
        self._likeness = likeness
        self._work = copies
        self._work_left = 0.0
        self._timeouts = 0
        self._keeps_alike = False
        # The copies on which the gold returned something, from which later ones are made.
        self._promising: list[Data] = []
        self._fewest: Data | None = None
        self._tried: list[tuple[Data, Uses]] = []

    def run(self, prepared: Prepared, *, seeks_edges: bool) -> Counterexample | None:
        self._promising = list(prepared.copies)
        self._fewest = prepared.copies[-1] if prepared.witness else None
        first = next(self._differences(prepared), None)
        if first is None or first.edge is None:
            return first or (self._at_an_edge() if seeks_edges else None)
        self._keeps_alike, self._promising, self._fewest = True, [], None
        return next((each for each in self._differences(prepared) if each.edge is None), first)

    def shrunk(self, example: Counterexample) -> Counterexample:
        """Drop calls, writes and ever smaller runs of rows, while the same kind of difference stays."""
        for sql in (*example.uses.calls, *example.uses.writes):
            uses = Uses(*([other for other in each if other != sql] for each in astuple(example.uses)))
            found = self._trial.compare(example.data, uses)
            if isinstance(found, Difference) and found.output.part == example.difference.output.part:
                example = replace(example, difference=found, uses=uses)
        tries, share = 0, 2
        while tries < _TRIES_TO_SHRINK and share < 4 * max(map(len, example.data.values())):
            for table in reversed(list(example.data)):
                start, step = 0, max(len(example.data[table]) // share, 1)
                while start < len(records := example.data[table]) and tries < _TRIES_TO_SHRINK:
                    fewer = {**example.data, table: [*records[:start], *records[start + step :]]}
                    tries += 1
                    if smaller := self._still_shown(example, self._alterer.repaired(fewer, dropping=True)):
                        example = smaller
                    else:
                        start += step
            share *= 2
        return example

    def _still_shown(self, example: Counterexample, data: Data) -> Counterexample | None:
        found = self._trial.compare(data, example.uses)
        if not isinstance(found, Difference) or found.way != example.difference.way:
            return None
        if example.edge is None and (
            self._likeness.alike(data) is not data or self._trial.edge_of(found, data, example.uses)
        ):
            return None
        return replace(example, difference=found, data=data)

    def _at_an_edge(self) -> Counterexample | None:
        """These copies are unlike the data by design, so a difference on one is always an edge."""
        if not self._timeouts:
            bases = self._promising or [self._base(small=True)]
            for data in self._alterer.edges(min(bases, key=lambda each: abs(size_of(each) - _FEW_ROWS))):
                uses = self._use_maker.uses(data)
                if isinstance(found := self._trial.compare(data, uses), Difference):
                    return Counterexample(found, data, uses, "unlike")
        return None

    def _differences(self, prepared: Prepared) -> Iterator[Counterexample]:
        self._work_left = max(0.6 * self._work, _FEWEST_ALIKE) if self._keeps_alike else self._work
        for made in self._copies(prepared):
            data = self._likeness.alike(made) if self._keeps_alike else made
            if data is None:
                self._work_left -= 1
            elif found := self._try(data):
                yield self._weighed(found)
            if self._work_left <= 0 or self._timeouts >= _MOST_TIMEOUTS:
                return

    def _try(self, data: Data) -> Counterexample | None:
        uses = self._use_maker.uses(data)
        if (data, uses) in self._tried:
            self._work_left -= 0.3
            return None
        found = self._trial.compare(data, uses)
        self._work_left -= 0.6 + size_of(data) / _ROWS_AS_ONE_COPY
        self._work_left -= (len(uses.calls) + len(uses.writes)) / _USES_AS_ONE_COPY
        if isinstance(found, Difference):
            self._work_left -= 1
            return Counterexample(found, data, uses)
        self._tried.append((data, uses))
        self.decided += found in ("same", "idle")
        self._timeouts += found == "timed_out"
        self._work_left -= 0.5 * (found in ("tied", "undecided"))
        if found == "same":
            self._promising.append(data)
        return None

    def _weighed(self, example: Counterexample) -> Counterexample:
        """The example on data like the real, if it shows there, and with the edge that it needs."""
        data = self._likeness.alike(example.data)
        alike = example if data is example.data else data and self._try(data)
        shown = alike or example
        edge = self._trial.edge_of(shown.difference, shown.data, shown.uses)
        return replace(shown, edge=edge if alike else edge or "unlike")

    def _copies(self, prepared: Prepared) -> Iterator[Data]:
        alterer = self._alterer
        whole = alterer.whole()
        yield from prepared.copies
        self._fewest = self._fewest or min(self._promising, key=size_of, default=None)
        own, shared = self._thresholds()
        if prepared.witness:
            yield from aimed_copies(prepared.witness, [threshold for _, threshold in own], alterer)
        yield alterer.altered(whole or alterer.drawn(30))
        for limit in alterer.sample.own_limits[:2] * 2:
            # These are large, and would leave no work for the rest.
            work_left = self._work_left
            yield alterer.multiplied(self._smallest(), 2 * limit + 2, _MOST_ROWS_FOR_A_LIMIT)
            self._work_left = work_left
        # If the sides have the same, any may be what the rows must pass.
        thresholds = own or shared * (len(self._promising) < 5)
        for turn in count():
            if thresholds and (turn < 4 * len(thresholds) or turn % 2):
                yield from self._landed(*thresholds[turn % len(thresholds)], turn // len(thresholds))
            if self._promising:
                yield alterer.varied(self._base(small=turn % 3 < 2), self._rng.choice(_ROWS_VARIED))
                yield alterer.altered_where_they_differ(self._base(small=True))
            yield self._next_copy(whole)
            if turn < 4 and self._promising and group_differently(alterer.sample):
                yield alterer.in_uneven_groups(self._base(small=False))
            if turn in (1, 4, 7) and (largest := max(alterer.sample.counts, default=0)) > 1:
                yield alterer.multiplied(self._base(small=True), largest + 2, MOST_ROWS // 2)

    def _smallest(self) -> Data:
        return self._fewest or self._base(small=True)

    def _next_copy(self, whole: Data | None) -> Data:
        alterer, chance = self._alterer, self._rng.random()
        if self._promising and chance < 0.2:
            return alterer.altered_where_they_differ(self._base(small=True))
        if self._promising and chance < 0.6:
            return alterer.altered(self._base(small=chance < 0.4))
        if whole and chance > 0.93:
            return alterer.altered(whole)
        data = alterer.drawn(self._rng.choice((1, 2, 3, 5, 8, 15)))
        wants_constants = self._rng.random() < (0.5 if self._promising else 0.85)
        return alterer.altered(alterer.with_constants(data) if wants_constants else data)

    def _base(self, *, small: bool) -> Data:
        if small and self._fewest and self._rng.random() < 0.5:
            return self._fewest
        if not self._promising:
            return self._alterer.with_constants(self._alterer.drawn(3))
        return min(self._rng.choices(self._promising, k=4 if small else 1), key=size_of)

    def _thresholds(self) -> tuple[_Thresholds, _Thresholds]:
        """Those that one side has more often than the other, and the gold's."""
        sides = (self._trial.watched_gold, self._trial.watched_submission)
        every = [(sql, threshold) for sql in sides for threshold in sql.thresholds]
        gold, ours = (Counter(threshold.spelling for threshold in sql.thresholds) for sql in sides)
        own = [pair for pair in every if gold[pair[1].spelling] != ours[pair[1].spelling]]
        return list({pair[1].spelling: pair for pair in own}.values()), every[: len(sides[0].thresholds)]

    def _landed(self, sql: WatchedSql, threshold: Threshold, tried: int) -> Iterator[Data]:
        """Solving a formula costs no query. The database is asked if there is none, or it did not help."""
        alterer, sides = self._alterer, threshold.comparison
        formula = formula_of(threshold.text, sides.left, sides.right, alterer.sample)
        if formula and tried % 4 < 3:
            base = self._base(small=True) if tried % 2 == 0 else alterer.varied(self._base(small=False), 50)
            yield from filter(None, [solved(formula, base, alterer)])
            return
        data = self._base(small=True)
        if threshold.counts_rows and tried % 4 < 3:
            rows = round(threshold.constant)
            yield one_group(data, rows, alterer, last_only=self._rng.random() < 0.5).grown(alterer)
            return
        if not threshold.is_watched:
            return
        if self._rng.random() < 0.3:
            data = alterer.with_constants(alterer.drawn(self._rng.choice((1, 1, 2))))
        if self._rng.random() < 0.55:
            data = alterer.simplified(data, alterer.sample.named(threshold.names), within=self._keeps_alike)
        if self._keeps_alike:
            data = self._likeness.alike(data) or data
        uses = self._use_maker.uses(data)

        def watch(tried: Data) -> Watched:
            self._work_left -= 0.4 + size_of(tried) / _ROWS_AS_ONE_COPY / 2
            return self._trial.watch(sql, tried, uses)

        if self._work_left > self._work / 8:
            yield from land_on(threshold, data, alterer, watch)
