"""Compares one submission with a phase's golds: as written on the real data, and then on altered copies."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.engines.survey import Unreadable
from pytest_birdinteract.engines.workspace import SqlFailed, Workspace
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.comparer.cells import exact_cell
from pytest_birdinteract.grading.comparer.difference import RESULT, Difference
from pytest_birdinteract.grading.comparer.leeway import order_counts, tolerance_for
from pytest_birdinteract.grading.comparer.numbers import SHORT_FLOAT_NOISE
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.grading.comparer.sides import Sides, sides_of
from pytest_birdinteract.grading.comparer.state import StateComparer
from pytest_birdinteract.grading.recheck.altering import Alterer
from pytest_birdinteract.grading.recheck.edges import only_drops_repeats
from pytest_birdinteract.grading.recheck.likeness import Likeness
from pytest_birdinteract.grading.recheck.prepared import prepared_once
from pytest_birdinteract.grading.recheck.results import (
    Agreement,
    differing,
    from_counterexample,
    from_difference,
    needing,
    row_lines,
)
from pytest_birdinteract.grading.recheck.sample import Sample
from pytest_birdinteract.grading.recheck.search import Search
from pytest_birdinteract.grading.recheck.ties import without_idle_distinct
from pytest_birdinteract.grading.recheck.trial import Outcome, Trial
from pytest_birdinteract.grading.recheck.uses import UseMaker
from pytest_birdinteract.sql.rewrites import unwrap_round_calls
from pytest_birdinteract.sql.text import SqlText, keys_of, texts_of, with_one_clock, words_of

_SECONDS_ON_A_COPY = 5.0
_FEWEST_COPIES = 3
_MORE_COPIES_FOR_CODE = 14
_ROUNDS_OF_CALLS = 60

_SAME_TEXT = Agreement("agrees", "same_as_gold", "The SQL is the gold's, word for word.")
_GOLD_FAILS = Agreement(
    "unknown", "gold_does_not_run", "The gold does not run, so there is nothing to compare with."
)
_TOO_LARGE = Agreement("unknown", "too_large", "A result or a table is too large or too slow to compare.")


def _only_here(reason: str) -> Agreement:
    sentence = f"The SQL shows no difference from the gold on this data, and {reason}."
    return Agreement("unknown", "no_altered_copy", sentence)


@dataclass(frozen=True)
class Checker:
    """The checker of submissions to one phase, on a database in that phase's starting state.

    `earlier` is the SQL that made that state from phase 1's. `seconds` is the limit on SQL for the real data.
    With `examples`, an altered copy that shows a difference is cut down to the few rows that matter.
    Without `alters`, only the real data is tried. Without `seeks_edges`, no copy is made that could only
    show an edge.
    """

    phase: Phase
    database: TaskDatabase
    seconds: float
    earlier: Sequence[str] = ()
    seed: int = 0
    examples: bool = False
    alters: bool = True
    seeks_edges: bool = True

    def check(self, submission: Sequence[str], *, views_in_order: bool = False) -> Agreement:
        """It agrees if it agrees with any of the golds. The starting state stays as it is."""
        texts = self._texts(submission)
        golds = [self._texts(gold) for gold in self.phase.golds]
        if any(keys_of(gold) == keys_of(texts) for gold in golds):
            return _SAME_TEXT
        found = []
        for gold in golds:
            found.append(self._against(gold, texts, views_in_order) if gold else _GOLD_FAILS)
            if found[-1] is _GOLD_FAILS and any(text.rounding for text in gold):
                # PostgreSQL cannot round a float to some places. Such a gold runs only with ROUND removed.
                unrounded = self._texts([unwrap_round_calls(text.sql, text.dialect) for text in gold])
                found[-1] = self._against(unrounded, texts, views_in_order)
            if found[-1].answer == "agrees":
                return found[-1]
        # The gold that it comes closest to.
        return max(found, key=lambda each: (each.answer == "unknown", "other_data" in each.kind))

    def _texts(self, sqls: Sequence[str]) -> list[SqlText]:
        return [text for text in texts_of(sqls, self.database.dialect) if text.tokens]

    def _against(self, gold: list[SqlText], submission: list[SqlText], views_in_order: bool) -> Agreement:
        gold, submission = (
            [without_idle_distinct(with_one_clock(text)) for text in texts] for texts in (gold, submission)
        )
        try:
            sqls = [text.sql for text in (*gold, *submission)]
            with engine_of(self.database).workspace_for(self.database, sqls, self.seconds) as workspace:
                return self._in_workspace(workspace, gold, submission, views_in_order)
        except SqlFailed as error:
            if error.timed_out:
                return _TOO_LARGE
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
            # One odd value must not cost the user the other findings. Its text could quote the gold.
            sentence = f"The recheck cannot handle this SQL or its data ({type(error).__name__})."
            return Agreement("unknown", "unsupported", sentence)
        try:
            return self._committed([text.sql for text in gold], [text.sql for text in submission])
        except Unreadable:
            return _TOO_LARGE

    def _in_workspace(
        self, workspace: Workspace, gold: list[SqlText], submission: list[SqlText], views_in_order: bool
    ) -> Agreement:
        before = workspace.objects()
        sample = Sample(workspace, gold, submission, before)
        names = [table.name for table in sample.tables]
        sides = sides_of(workspace, gold, submission, before, names, managing=kind_of(self.phase).may_write)
        if sides.mismatch:
            return differing(sides.mismatch, [f"Only one of the two leaves {sides.mismatch.name}."])
        alterer = Alterer(sample, Random(self.seed))
        use_maker = UseMaker(alterer, gold, sides.routines)
        uses = use_maker.uses(sample.records)
        if not (uses.calls or uses.writes or sample.uses_code):
            sides = _without_tables(sides, sample.only_read)
        trial = self._trial(workspace, sample, sides, gold, submission, views_in_order=views_in_order)
        found = trial.compare(None, uses)
        at_an_edge = None
        if isinstance(found, Difference):
            here = from_difference(found, uses, None, sample)
            if not (self.alters and sample.tables and only_drops_repeats(found, gold)):
                return here
            # An altered copy may still show a difference that counts.
            found, at_an_edge = "same", needing("repeats", here)
        if found == "undecided":
            # Raises `SqlFailed` if that is because one of them cannot run here.
            for side in (sides.gold, sides.submission):
                with workspace.undone():
                    workspace.run(side.sqls)
        if not sample.tables:
            # Only the arguments can vary.
            for _ in range(_ROUNDS_OF_CALLS if sides.routines and self.alters else 0):
                uses = use_maker.uses({})
                if isinstance(other := trial.compare(None, uses), Difference):
                    return from_difference(other, uses, None, sample)
            sentence = "As written, the SQL agrees with the gold, and neither reads a table."
            return _by_chance() if found == "undecided" else _agreeing(sentence, sides)
        if found in ("same", "empty") and _compile_alike(workspace, gold, submission):
            return _agreeing("The database runs the SQL by the very same steps as the gold.", sides)
        if not self.alters:
            return _only_here("no other was tried")
        if self._only_one_uses_phase_one(gold, submission):
            return at_an_edge or _only_here(
                "only one of them uses what phase 1 made, which an altered copy would leave stale"
            )
        workspace.empty(sample.tables, min(self.seconds, _SECONDS_ON_A_COPY))
        is_empty = found in ("empty", "idle")
        # An earlier phase may have changed the constraints, and left the rows as they were.
        schema = (before, sorted(map(repr, workspace.outline() if self.earlier else ())))
        prepared = prepared_once(trial, sample, sides, self.seed, schema, gold_has_rows=not is_empty)
        workspace.forget_copies()
        # A routine is there for later rows too, so it must cope with every NULL and namesake that can come.
        likeness = Likeness(alterer, gold_is_empty=is_empty, plain=not sides.routines)
        copies = workspace.copies + _MORE_COPIES_FOR_CODE * bool(uses.calls or uses.writes)
        search = Search(trial, alterer, use_maker, likeness, copies)
        if (example := search.run(prepared, seeks_edges=self.seeks_edges)) and not (
            example.edge and at_an_edge
        ):
            return from_counterexample(search.shrunk(example) if self.examples else example, sample)
        return at_an_edge or _after_no_difference(found, search.decided, sides)

    def _trial(
        self,
        workspace: Workspace,
        sample: Sample,
        sides: Sides,
        gold: list[SqlText],
        submission: list[SqlText],
        *,
        views_in_order: bool,
    ) -> Trial:
        types = {field.column.type for field in sample.fields} | words_of([*gold, *submission])
        cell = partial(
            exact_cell,
            zone=self.database.time_zone,
            any_padding=any(name.startswith("character(") for name in types),
        )
        gold_sqls, dialect = [text.sql for text in gold], workspace.dialect
        tolerance = tolerance_for(self.phase, gold_sqls, dialect)
        if workspace.short_float in types:
            tolerance = replace(tolerance, noise=SHORT_FLOAT_NOISE, most_noise=None)
        conditions = replace(self.phase.conditions, order=order_counts(self.phase, gold_sqls, dialect))
        phase = replace(self.phase, conditions=conditions)
        return Trial(
            workspace,
            sides,
            phase,
            cell,
            tolerance,
            views_in_order=views_in_order,
            uses_code=sample.uses_code,
        )

    def _only_one_uses_phase_one(self, gold: list[SqlText], submission: list[SqlText]) -> bool:
        """A right answer may work out afresh what phase 1 stored in a table or a column."""
        made = {
            text.words[index]
            for text in self._texts(self.earlier)
            for index in range(len(text.keys))
            if text.key(index - 1) in ("column", "add", "into", "exists")
            or (text.key(index - 1) == "table" and text.key(index - 2) != "alter")
        }
        return bool(made & (words_of(gold) ^ words_of(submission)) - {"column", "constraint", "if"})

    def _committed(self, gold: Sequence[str], submission: Sequence[str]) -> Agreement:
        """For SQL that cannot run inside a transaction, such as SQL that uses an enum value which it adds."""
        cell = partial(exact_cell, zone=self.database.time_zone)
        comparer = Comparer(
            cell=cell,
            tolerance=tolerance_for(self.phase, gold, self.database.dialect),
            columns=self.phase.conditions.columns,
        )
        states = StateComparer(self.database, comparer)
        expected = states.after(gold)
        if expected.result.error is not None:
            return _GOLD_FAILS
        submitted = states.after(submission, expected.contents)
        if submitted.result.error is not None:
            return Agreement("unknown", "does_not_run_now", "The SQL ran when it was graded, and fails now.")
        if kind_of(self.phase).may_write:
            for each in states.differences(submitted, expected):
                return differing(each.output, [each.sentence, *row_lines(each)])
        elif expected.result.rows is not None and not comparer.same(expected.result, submitted.result):
            again = states.after(gold).result
            if again.rows == expected.result.rows and "limit" not in keys_of(self._texts(gold)):
                return differing(RESULT, row_lines(comparer.difference(expected.result, submitted.result)))
            return _by_chance()
        return _only_here("one of them cannot run inside a transaction, as an altered copy needs")


def _compile_alike(workspace: Workspace, gold: Sequence[SqlText], submission: Sequence[SqlText]) -> bool:
    texts = [*gold, *submission]
    are_queries = len(gold) == len(submission) == 1 and all(text.only_reads for text in texts)
    return are_queries and workspace.compiles_alike(*(text.sql for text in texts))


def _without_tables(sides: Sides, names: Collection[str]) -> Sides:
    gold, submission = (
        replace(side, reads={each: name for each, name in side.reads.items() if each.name not in names})
        for side in (sides.gold, sides.submission)
    )
    return replace(sides, gold=gold, submission=submission)


def _after_no_difference(on_real_data: Outcome, copies: int, sides: Sides) -> Agreement:
    """Agreement on altered copies does not excuse a difference on the real data that nothing explains."""
    if on_real_data == "undecided" or (on_real_data == "tied" and copies < _FEWEST_COPIES):
        return _by_chance()
    if copies < _FEWEST_COPIES:
        return _only_here("no altered copy gave the gold any rows")
    here = "where the gold leaves nothing to chance" if on_real_data == "tied" else "on this data"
    others = counted(copies, "altered copy", "altered copies")
    return _agreeing(f"As written, the SQL agrees with the gold {here}, and on {others}.", sides)


def _agreeing(sentence: str, sides: Sides) -> Agreement:
    return Agreement("agrees", "agrees", sentence, same_schema=sides.same_outline, has_code=sides.has_code)


def _by_chance() -> Agreement:
    return Agreement(
        "unknown", "gold_undetermined", "The gold's own result changes with chance or with ties."
    )
