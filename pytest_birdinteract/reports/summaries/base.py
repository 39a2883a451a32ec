"""The part of every report that depends on the kind of run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.records import AskedTerm
from pytest_birdinteract.core.settings import Role, Settings
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.reports.caveats import lacked_the_official_copy, model_name, role_label, unusual_data
from pytest_birdinteract.reports.charts import CauseGrid, Chart, Filters, Tile
from pytest_birdinteract.reports.figures.facts import RunFacts, cost_of, cost_per_item, facts_of
from pytest_birdinteract.reports.figures.scores import Measure, repeats_of
from pytest_birdinteract.reports.figures.statistics import Estimate
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    completion_of,
    headline_patience,
    is_sweep,
    results_at,
    results_of,
)
from pytest_birdinteract.reports.tables import Note, Table, usage_tables
from pytest_birdinteract.runs.store.log import RunLog

Json = dict[str, Any]

_UNOFFICIAL = "not an official set"


@dataclass(frozen=True)
class ComparedFigure:
    """A row of a comparison: the mean of `measure` over `subjects`. Only a `gated` one can fail CI."""

    label: str
    measure: Measure
    subjects: Collection[str]
    gated: bool


class Summary(ABC):
    """A run's figures and words, which the terminal, Markdown, JSON, JUnit and HTML reports lay out.

    `results` has every planned item. `headline` has those behind the score, which in a sweep are
    the items of one patience, and while the run is going those that have been played.
    """

    noun: ClassVar[str]  # What the set holds, in the singular.
    tested_role: ClassVar[Role]  # Whom the run measures.
    score_keys: ClassVar[tuple[str, ...]]  # The main figures among `json_scores`.
    score_label: ClassVar[str]  # What `score_charts` show.
    list_title: ClassVar[str]  # The heading of the page's list of items.
    narrow_charts: ClassVar[bool] = False

    def __init__(self, log: RunLog) -> None:
        self.log = log
        self.manifest = log.manifest
        self.ruleset = find_ruleset(log.manifest.settings.mode)
        self.results = results_of(log)
        self.headline = results_at(log)
        self.completion = completion_of(self.results)

    @cached_property
    def facts(self) -> RunFacts:
        return facts_of(self.results)

    # What the run is

    @property
    def title(self) -> str:
        label = self.manifest.settings.label
        return f"{label}: {self.subtitle}" if label else self.subtitle

    @property
    def subtitle(self) -> str:
        """What was played, and by whom."""
        return f"{self.manifest.set_name}, {self._benchmark()}, {role_label(self.manifest, self.tested_role)}"

    @property
    def is_single_turn(self) -> bool:
        """Whether the run can be the baseline of a patience sweep."""
        return False

    def setup(self) -> dict[str, str]:
        """Who played, under which prompts and settings."""
        settings, provenance = self.manifest.settings, self.manifest.provenance
        entries = {
            "protocol": settings.protocol,
            **self._players(),
            "judge": model_name(self.manifest, "judge"),
            "prompts": provenance.prompts,
            **self._rules(),
            "repeats": settings.repeats > 1 and settings.repeats,
            "clock": settings.clock,
            "SQL role": settings.superuser and "superuser",
            "model notes": "; ".join(provenance.model_notes),
            "commit": provenance.commit_text,
        }
        return {name: str(value) for name, value in entries.items() if value}

    def subset_notice(self) -> str | None:
        if not self.manifest.subset:
            return None
        chosen = len({result.subject for result in self.results})
        whole = counted(self.manifest.set_size, self.noun)
        return f"{chosen:,} of the set's {whole}, chosen by {', '.join(self.manifest.subset)}"

    def not_comparable(self) -> list[str]:
        """Why the score cannot stand beside the leaderboard's. Empty when it can."""
        gaps = {
            "an incomplete run": not self.completion.complete or self.log.running,
            "a subset of the set": self.manifest.subset,
        }
        return [*(gap for gap, found in gaps.items() if found), *self.unusual_settings()]

    def leaderboard_caveats(self) -> list[str]:
        """`not_comparable` as readers see it. For a set of one's own, one reason is enough."""
        return [_UNOFFICIAL] if self.manifest.written_in_yaml else self.not_comparable()

    def comparability(self, reasons: Sequence[str] | None = None) -> str:
        """One line: what the score can be compared with, or why it cannot, and what was not verified.

        `reasons` are by default those of the whole run.
        """
        if reasons := self.leaderboard_caveats() if reasons is None else reasons:
            line = f"not comparable with published scores: {'; '.join(reasons)}."
        else:
            line = f"comparable with published {self._peers()}."
        if lacked_the_official_copy(self.manifest):
            line += " For new runs to follow the official protocol, run `birdi setup official`."
        if check := self.manifest.provenance.data_check:
            line += (
                f" Not verified: {', '.join([f'the gold (fingerprint {check.gold})', *check.unverified])}."
            )
        return line

    def score_caveats(self) -> Iterator[str]:
        """What makes the score mean less than it seems to, on any set."""
        return iter(())

    def unusual_settings(self, patience: int | None = None) -> list[str]:
        """`patience` is that of the figures in question, by default the headline's."""
        reasons = [] if self.manifest.official_set else [_UNOFFICIAL]
        size, published = self.manifest.set_size, self.manifest.published_size
        if published and size != published:
            reasons.append(f"a set of {counted(size, self.noun)}, where the published one has {published}")
        return [
            *reasons,
            *unusual_data(self.manifest),
            *self._departures(headline_patience(self.manifest) if patience is None else patience),
        ]

    @abstractmethod
    def _benchmark(self) -> str:
        """The name of what was played, for the title."""

    @abstractmethod
    def _players(self) -> dict[str, str]:
        """The first entries of `setup`."""

    def _rules(self) -> dict[str, str]:
        """The entries of `setup` for settings that only this kind of run has."""
        return {}

    @abstractmethod
    def _peers(self) -> str:
        """The published scores that a run with no departure stands beside."""

    @abstractmethod
    def _departures(self, patience: int) -> Iterator[str]:
        """How the run's settings differ from those of the published scores."""

    # Tables and notes

    def tables(self, baseline: RunLog | None = None) -> list[Table]:
        return [
            *self.score_tables(baseline),
            *self.breakdown_tables(),
            *self.asking_tables(),
            *usage_tables(self.results),
        ]

    @abstractmethod
    def score_tables(self, baseline: RunLog | None = None) -> list[Table]:
        """The main table, and for a sweep a second one, which has a row for `baseline`."""

    def breakdown_tables(self) -> list[Table]:
        """The tables that the page shows beside `score_charts`."""
        return []

    def asking_tables(self) -> list[Table]:
        """The tables on how well the agent asked."""
        return []

    def notes(self, facts: RunFacts) -> list[Note]:
        """The notes that only this kind of run has. One with no text is left out."""
        return []

    # report.json

    @abstractmethod
    def json_scores(self) -> Json:
        """The scores in the report's `summary`."""

    def json_fields(self, result: ItemResult) -> Json:
        """What this kind of run adds to an entry of the report's `tasks`."""
        return {}

    # Gates and comparisons

    def gate_failures(self, settings: Settings) -> list[str]:
        """Why the gates of `settings` are not met, in sentences. Empty when they are, or there is none."""
        if settings.fail_under is None and not settings.guard_gate:
            return []
        notice = self.completion.notice
        failures = [f"The run is incomplete: {notice}."] if notice else []
        if not self.headline:
            return [*failures, "The run has no items to score."]
        return [*failures, *self._missed_gates(settings)]

    @abstractmethod
    def _missed_gates(self, settings: Settings) -> Iterator[str]:
        """A sentence for each gate of `settings` that is missed, or is for another kind of run."""

    @abstractmethod
    def score(self, result: ItemResult) -> Fraction | int:
        """An item's score from 0 to 1, by which a comparison calls it won or lost."""

    @abstractmethod
    def compared_figures(self, shared: Sequence[ItemResult]) -> dict[str, ComparedFigure]:
        """The rows of a comparison. `shared` has one result for each subject that both runs planned."""

    # The HTML page

    @property
    def scope(self) -> Filters:
        """The filters that select `headline` in the page's list."""
        return {"patience": headline_patience(self.manifest)} if is_sweep(self.manifest) else {}

    @abstractmethod
    def tiles(self) -> list[Tile]: ...

    @abstractmethod
    def score_charts(self) -> list[Chart]: ...

    def missed_terms(self, result: ItemResult) -> list[AskedTerm]:
        """The ambiguities that the agent could have asked about, and did not."""
        return []

    def failure_charts(self) -> list[Chart]:
        return []

    def cause_grid(self) -> CauseGrid | None:
        return None

    def list_key(self) -> str:
        """The sentences that explain `score_text`, if it needs that."""
        return ""

    @abstractmethod
    def facets(self, result: ItemResult) -> dict[str, Iterable[object]]:
        """The item's values under each filter of the list. A value of None is left out."""

    def option_label(self, facet: str, value: str) -> str:
        """How a filter's menu shows a value."""
        return value.replace("not_played", "not played")

    @abstractmethod
    def request(self, result: ItemResult) -> str:
        """What was asked, for the item's row."""

    def score_text(self, result: ItemResult) -> str:
        return f"{float(result.reward):.2f}".removesuffix("0")

    def shows_cause(self, result: ItemResult) -> bool:
        """Whether the page gives the item's cause and explanation."""
        return True

    @abstractmethod
    def description(self, result: ItemResult) -> Iterator[str]:
        """The phrases that head an opened item."""

    def details(self, result: ItemResult, pooled: Callable[[str], list[int]]) -> Json:
        """What an opened item shows besides its phases. `pooled` stores a text in the page."""
        return {}


def figures_json(estimates: Mapping[str, Estimate | None]) -> Json:
    values = {name: found and found.value for name, found in estimates.items()}
    return values | {
        "intervals": {name: found and [found.low, found.high] for name, found in estimates.items()}
    }


def cost_json(results: Sequence[ItemResult], manifest: Manifest) -> Json:
    return {
        "cost_usd": cost_of(results, manifest.provenance),
        "cost_per_task_usd": cost_per_item(results, manifest.provenance),
    }


def repeats_json(results: Sequence[ItemResult]) -> Json | None:
    repeats = repeats_of(results)
    if repeats is None:
        return None
    return {
        "pass_at_k": {str(k): value for k, value in repeats.pass_at_k.items()},
        "pass_all_k": {str(k): value for k, value in repeats.pass_all_k.items()},
        "flips": repeats.flips,
    }
