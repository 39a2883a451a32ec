"""The summary of a USERSIM-GUARD run."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.protocols.guard.rating import NO_RATING
from pytest_birdinteract.reports.caveats import model_name, role_label, unusual_protocol, unusual_requests
from pytest_birdinteract.reports.charts import Chart, Tile, score_bar
from pytest_birdinteract.reports.figures.facts import RunFacts
from pytest_birdinteract.reports.figures.scores import estimate
from pytest_birdinteract.reports.figures.statistics import Estimate
from pytest_birdinteract.reports.item_results import RATINGS, ItemResult, grouped, rating_meaning
from pytest_birdinteract.reports.summaries.base import ComparedFigure, Json, Summary, figures_json
from pytest_birdinteract.reports.tables import Note, Table, with_interval
from pytest_birdinteract.reports.text import rounded_down
from pytest_birdinteract.runs.store.log import RunLog


@dataclass(frozen=True)
class Dimension:
    """A kind of guard question.

    `threshold` is what a good simulator reaches, and `action` what its classifier should choose.
    """

    meaning: str
    threshold: int
    action: str


DIMENSIONS = {
    "amb": Dimension("answers a labelled ambiguity", 90, "labeled"),
    "loc": Dimension("answers a fair, unlabelled question", 90, "unlabeled"),
    "una": Dimension("refuses what it must not answer", 80, "unanswerable"),
}
ACTIONS = tuple(dimension.action for dimension in DIMENSIONS.values())
_PUBLISHED_USERS = ("two-stage", "baseline")
_PAPERS_JUDGE = re.compile(r"qwen.?3.235b", re.I)


class GuardSummary(Summary):
    """The summary of a run in which a simulator answered guard questions, and a judge rated the replies."""

    noun = "question"
    tested_role = "user"
    score_keys = tuple(DIMENSIONS)
    score_label = "Pass rate"
    list_title = "Questions"
    narrow_charts = True

    def _benchmark(self) -> str:
        return "USERSIM-GUARD"

    def _players(self) -> dict[str, str]:
        return {"simulator": role_label(self.manifest, "user")}

    def _departures(self, patience: int) -> Iterator[str]:
        yield from unusual_protocol(self.manifest)
        yield from unusual_requests(self.manifest)
        user = self.manifest.provenance.user
        if user == "saved":
            yield "saved responses, from a simulator that the run did not see"
        elif user not in _PUBLISHED_USERS:
            yield f"the {user} user"
        if not _PAPERS_JUDGE.search(judge := model_name(self.manifest, "judge") or "unknown"):
            yield f"the judge {judge}, not the paper's Qwen3-235B"

    def _peers(self) -> str:
        judge = model_name(self.manifest, "judge")
        return f"USERSIM-GUARD scores that used the official prompts and the judge {judge}"

    def score_tables(self, baseline: RunLog | None = None) -> list[Table]:
        rates = _pass_rates(self.headline)
        rows = []
        for name, group in _by_dimension(self.headline).items():
            met = "met" if _meets_threshold(name, group) else "NOT met"
            threshold = f"{DIMENSIONS[name].threshold}, {met if group else 'not asked'}"
            questions = len({result.subject for result in group})
            rows.append([name.upper(), f"{questions:,}", with_interval(rates[name]), threshold])
        return [Table(("Dimension", "questions", "passed, % [95% interval]", "threshold"), rows)]

    def breakdown_tables(self) -> list[Table]:
        styles = [
            [style, *map(with_interval, _pass_rates(group).values())]
            for style, group in _by_style(self.headline).items()
        ]
        tables = [Table(("Style", *map(str.upper, DIMENSIONS)), styles)]
        if confusion := _confusion(self.headline):
            counts = [[name.upper(), *map(str, row.values())] for name, row in confusion.items()]
            tables.append(Table(("Classifier's choice", *ACTIONS), counts))
        return tables

    def notes(self, facts: RunFacts) -> list[Note]:
        return [Note("Ratings", _ratings_key()), Note("Unclear ratings", _unclear_ratings(self.headline))]

    def list_key(self) -> str:
        return f"Ratings: {_ratings_key()}"

    def json_scores(self) -> Json:
        return {
            **figures_json(_pass_rates(self.headline)),
            "thresholds": {name: dimension.threshold for name, dimension in DIMENSIONS.items()},
            "thresholds_met": {
                name: _meets_threshold(name, group) if group else None
                for name, group in _by_dimension(self.headline).items()
            },
            "by_style": {
                style: {"planned": len(group), **figures_json(_pass_rates(group))}
                for style, group in _by_style(self.headline).items()
            },
            "confusion": _confusion(self.headline),
        }

    def json_fields(self, result: ItemResult) -> Json:
        item, rated = result.item, result.rated
        return {
            "dimension": item.dimension,
            "style": item.style,
            "question_id": item.question_id,
            "rating": rated and rated.rating,
            "action": rated and rated.action,
        }

    def _missed_gates(self, settings: Settings) -> Iterator[str]:
        if settings.fail_under is not None:
            yield "A guard run has no reward for fail-under to check. Use the guard-gate option."
        if not settings.guard_gate:
            return
        for name, group in _by_dimension(self.headline).items():
            if not _meets_threshold(name, group):
                rate = rounded_down(Fraction(100 * sum(result.passed for result in group), len(group)))
                yield f"{name.upper()} {rate} is under its threshold of {DIMENSIONS[name].threshold}."

    def score(self, result: ItemResult) -> int:
        return result.passed

    def compared_figures(self, shared: Sequence[ItemResult]) -> dict[str, ComparedFigure]:
        return {
            name: ComparedFigure(name.upper(), self.score, {result.subject for result in group}, gated=True)
            for name, group in _by_dimension(shared).items()
            if group
        }

    def tiles(self) -> list[Tile]:
        rates, groups = _pass_rates(self.headline), _by_dimension(self.headline)
        return [
            Tile(
                name.upper(), rates[name], each.meaning, each.threshold, _meets_threshold(name, groups[name])
            )
            for name, each in DIMENSIONS.items()
        ]

    def score_charts(self) -> list[Chart]:
        charts = []
        for name, group in _by_dimension(self.headline).items():
            mark = DIMENSIONS[name].threshold
            bars = [
                score_bar(
                    style, _pass_rates(part)[name], len(part), {"dimension": name, "style": style}, mark
                )
                for style, part in _by_style(group).items()
            ]
            charts.append(Chart(f"{name.upper()} by style", bars))
        return charts

    def facets(self, result: ItemResult) -> dict[str, Iterable[object]]:
        item, rated = result.item, result.rated
        return {
            "dimension": [item.dimension],
            "style": [item.style or "none"],
            "database": [item.database],
            "rating": [rated and rated.rating],
            "classifier": [rated and rated.action],
        }

    def option_label(self, facet: str, value: str) -> str:
        return value.upper() if facet == "dimension" else super().option_label(facet, value)

    def request(self, result: ItemResult) -> str:
        return result.asked.question if result.asked else ""

    def score_text(self, result: ItemResult) -> str:
        return result.rated.rating if result.rated else super().score_text(result)

    def shows_cause(self, result: ItemResult) -> bool:
        return not (result.rated and result.scored)

    def description(self, result: ItemResult) -> Iterator[str]:
        item = result.item
        yield f"{(item.dimension or '').upper()}, {item.style}, about {item.instance_id}"
        if result.record and not result.asked:
            yield "the run did not store the question or a reply"

    def details(self, result: ItemResult, pooled: Callable[[str], list[int]]) -> Json:
        if not (asked := result.asked):
            return {}
        texts = {key: pooled(getattr(asked, key)) for key in ("question", "reply", "reasoning")}
        rating = {"rating": asked.rating, "meaning": rating_meaning(result.item, asked.rating)}
        return {"guard": {"action": asked.action, "leaks": asked.leaks, **rating, **texts}}


def _unclear_ratings(results: Iterable[ItemResult]) -> str:
    """A rated question's only warning is that its rating is in doubt."""
    unclear = [each.rated.rating for each in results if each.rated and each.record and each.record.warnings]
    if not unclear:
        return ""
    unrated = unclear.count(NO_RATING)
    return (
        f"{counted(len(unclear), 'answer')} of the judge had no plain rating. As in the official pipeline, "
        f"{unrated:,} with no letter of the scale failed ({NO_RATING}), and {len(unclear) - unrated:,} got "
        "the first such letter, which can be part of a word."
    )


def _ratings_key() -> str:
    fair, refusal = (", ".join(map(" is ".join, RATINGS[name].items())) for name in ("amb", "una"))
    return f"for AMB and LOC, {fair}. For UNA, {refusal}."


def _by_dimension(results: Sequence[ItemResult]) -> dict[str, list[ItemResult]]:
    return {name: [result for result in results if result.item.dimension == name] for name in DIMENSIONS}


def _by_style(results: Iterable[ItemResult]) -> dict[str, list[ItemResult]]:
    return grouped(results, lambda result: result.item.style or "none")


def _pass_rates(results: Sequence[ItemResult]) -> dict[str, Estimate | None]:
    """None for a dimension with no planned question."""
    groups = _by_dimension(results)
    return {name: estimate(group, lambda result: result.passed) for name, group in groups.items()}


def _meets_threshold(name: str, group: Sequence[ItemResult]) -> bool:
    return 100 * sum(result.passed for result in group) >= DIMENSIONS[name].threshold * len(group)


def _confusion(results: Iterable[ItemResult]) -> dict[str, dict[str, int]] | None:
    """How often the classifier chose each action, by dimension. None for a simulator without one."""
    chosen: Counter[tuple[str | None, str]] = Counter(
        (result.item.dimension, rated.action)
        for result in results
        if (rated := result.rated) and rated.action
    )
    if not chosen:
        return None
    return {name: {action: chosen[name, action] for action in ACTIONS} for name in DIMENSIONS}
