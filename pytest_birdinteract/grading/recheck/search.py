"""Looks for an altered copy on which a gold and a submission differ, and makes it small."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from itertools import cycle, islice

from pytest_birdinteract.engines.workspace import Data
from pytest_birdinteract.grading.comparer.difference import Difference
from pytest_birdinteract.grading.comparer.effects import Uses
from pytest_birdinteract.grading.recheck.altering import MOST_ROWS, Alterer, size_of
from pytest_birdinteract.grading.recheck.thresholds import Threshold, Watched, WatchedSql, land_on
from pytest_birdinteract.grading.recheck.trial import Trial
from pytest_birdinteract.grading.recheck.uses import UseMaker

# Work is counted and not timed, so that the same seed gives the same findings on any machine.
_ROWS_AS_ONE_COPY = 120
_USES_AS_ONE_COPY = 8
_COPIES_FOR_A_LANDING = 7
_COPIES_AFTER_A_MILD_DIFFERENCE = 25
_MOST_TIMEOUTS = 2
_HALVINGS = 24
_WIDE_TRIES = 4
_TRIES_TO_SHRINK = 80


@dataclass(frozen=True)
class Counterexample:
    """A difference, and the rows on which it shows."""

    difference: Difference
    data: Data = field(repr=False)
    uses: Uses


class Search:
    """One seeded search. `decided` counts the copies on which the gold had values and the two agreed."""

    def __init__(self, trial: Trial, alterer: Alterer, use_maker: UseMaker, copies: int) -> None:
        self.decided = 0
        self._trial = trial
        self._alterer = alterer
        self._rng = alterer.rng
        self._use_maker = use_maker
        self._work = copies
        self._work_left = float(copies)
        self._timeouts = 0
        # The copies on which the gold returned something, from which later ones are made.
        self._promising: list[Data] = []
        self._fewest: Data | None = None

    def run(self, *, gold_has_rows: bool) -> Counterexample | None:
        """A difference in duplicates alone is kept only if no other turns up.

        `gold_has_rows` says that the gold returns or changes something on the real data.
        """
        mild = None
        for data in self._copies(gold_has_rows):
            uses = self._use_maker.uses(data)
            found = self._trial.compare(data, uses)
            self._work_left -= 0.6 + size_of(data) / _ROWS_AS_ONE_COPY
            self._work_left -= (len(uses.calls) + len(uses.writes)) / _USES_AS_ONE_COPY
            if isinstance(found, Difference):
                if found.way != "duplicates":
                    return Counterexample(found, data, uses)
                mild = mild or Counterexample(found, data, uses)
                self._work_left = min(self._work_left - 1, _COPIES_AFTER_A_MILD_DIFFERENCE)
            elif found == "same":
                self.decided += 1
                self._promising.append(data)
            elif found == "idle":
                self.decided += 1
            elif found == "timed_out":
                self._timeouts += 1
            elif found == "undecided":
                self._work_left -= 0.5
            if self._work_left <= 0 or self._timeouts >= _MOST_TIMEOUTS:
                break
        return mild

    def shrunk(self, example: Counterexample) -> Counterexample:
        """Drop calls, writes and ever smaller runs of rows, while the same kind of difference stays."""
        for sql in (*example.uses.calls, *example.uses.writes):
            uses = Uses(*([other for other in each if other != sql] for each in astuple(example.uses)))
            found = self._trial.compare(example.data, uses)
            if isinstance(found, Difference) and found.output.part == example.difference.output.part:
                example = Counterexample(found, example.data, uses)
        tries, share = 0, 2
        while tries < _TRIES_TO_SHRINK and share < 4 * max(map(len, example.data.values())):
            for table in reversed(list(example.data)):
                start, step = 0, max(len(example.data[table]) // share, 1)
                while start < len(records := example.data[table]) and tries < _TRIES_TO_SHRINK:
                    fewer = {**example.data, table: [*records[:start], *records[start + step :]]}
                    fewer_rows = self._alterer.repaired(fewer, dropping=True)
                    found, tries = self._trial.compare(fewer_rows, example.uses), tries + 1
                    if isinstance(found, Difference) and found.way == example.difference.way:
                        example = Counterexample(found, fewer_rows, example.uses)
                    else:
                        start += step
            share *= 2
        return example

    def _copies(self, gold_has_rows: bool) -> Iterator[Data]:
        alterer = self._alterer
        whole = alterer.whole()
        for _ in range(3):
            yield alterer.altered(whole or alterer.drawn(40))
        yield from (self._next_copy(whole) for _ in range(25))
        for _ in range(_WIDE_TRIES):
            if not self._promising:
                yield alterer.with_every_constant(
                    alterer.drawn(MOST_ROWS // (2 * len(alterer.sample.tables)))
                )
        if self._promising:
            self._fewest = self._halved(min(self._promising, key=size_of))
        elif gold_has_rows:
            self._fewest = self._halved(alterer.repaired(alterer.sample.all_records, dropping=True))
        if fewest := self._fewest:
            yield fewest
            yield from (alterer.altered_where_they_differ(fewest) for _ in range(self._work // 10))
        for times in self._limits():
            yield alterer.multiplied(self._base(small=False), times)
        for sql, threshold in islice(cycle(self._thresholds()), self._work // _COPIES_FOR_A_LANDING):
            yield from self._landed(sql, threshold)
        while True:
            yield self._next_copy(whole)

    def _halved(self, data: Data) -> Data | None:
        """Few of these rows that still meet the gold's conditions, so that a change to any of them shows."""
        settled: set[str] = set()
        for _ in range(_HALVINGS):
            # Halving a parent halves its children too, so parents go first.
            name = next((name for name in data if name not in settled and len(data[name]) > 1), None)
            if name is None:
                break
            middle = len(data[name]) // 2
            halves = (
                self._alterer.repaired({**data, name: half}, dropping=True)
                for half in (data[name][:middle], data[name][middle:])
            )
            if smaller := next(filter(self._meets_the_gold, halves), None):
                data = smaller
            else:
                settled.add(name)
        return data if size_of(data) <= MOST_ROWS and self._timeouts < _MOST_TIMEOUTS else None

    def _meets_the_gold(self, data: Data) -> bool:
        if self._timeouts >= _MOST_TIMEOUTS:
            return False
        found = self._trial.compare(data, self._use_maker.uses(data))
        self._timeouts += found == "timed_out"
        self._work_left -= 0.5
        return found == "same" or isinstance(found, Difference)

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

    def _limits(self) -> list[int]:
        largest = max(self._alterer.sample.counts, default=0)
        return [3, *[largest + 2] * (3 if self._promising else 6)] if largest else [3]

    def _thresholds(self) -> list[tuple[WatchedSql, Threshold]]:
        """Those that only one side has. If the sides have the same, any may be what the rows must pass."""
        sides = (self._trial.watched_gold, self._trial.watched_submission)
        every = [(sql, threshold) for sql in sides for threshold in sql.thresholds]
        gold, ours = ({threshold.spelling for threshold in sql.thresholds} for sql in sides)
        own = [pair for pair in every if pair[1].spelling not in gold & ours]
        return own or every[: len(every) // 2] * (len(self._promising) < 5)

    def _landed(self, sql: WatchedSql, threshold: Threshold) -> Iterator[Data]:
        alterer = self._alterer
        data = self._base(small=True)
        if self._rng.random() < 0.3:
            data = alterer.with_constants(alterer.drawn(self._rng.choice((1, 1, 2))))
        if self._rng.random() < 0.55:
            data = alterer.simplified(data, alterer.sample.named(threshold.names))
        uses = self._use_maker.uses(data)

        def watch(tried: Data) -> Watched:
            self._work_left -= 0.4 + size_of(tried) / _ROWS_AS_ONE_COPY / 2
            return self._trial.watch(sql, tried, uses)

        if self._work_left > self._work / 5:
            yield from land_on(threshold, data, alterer, watch)
