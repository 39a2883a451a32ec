"""Fills the templates. A page holds its own style and script, and its policy allows nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from pytest_birdinteract.reports import comparison_views, guard_scores
from pytest_birdinteract.reports.caveats import not_comparable, setup_of, title_of
from pytest_birdinteract.reports.comparison import Comparison
from pytest_birdinteract.reports.facts import cost_of, cost_per_item
from pytest_birdinteract.reports.html import charts
from pytest_birdinteract.reports.html.charts import sweep_plot
from pytest_birdinteract.reports.html.episode_data import EpisodeDetails, episode_rows, filters_of
from pytest_birdinteract.reports.item_results import (
    completion_of,
    headline_patience,
    is_sweep,
    results_at,
    results_of,
)
from pytest_birdinteract.reports.notes import alerts_of, fact_notes, is_single_turn, provenance_notes
from pytest_birdinteract.reports.scores import METRICS, scores_of
from pytest_birdinteract.reports.statistics import Estimate
from pytest_birdinteract.reports.tables import score_tables, shown_metrics, usage_tables
from pytest_birdinteract.reports.text import dollars, escape_controls
from pytest_birdinteract.store.log import RunLog

_SCRIPTS = ("dom.js", "sql.js", "episode.js", "list.js")
_STYLES = ("page.css", "charts.css", "episodes.css")
# The page has charts for these.
_CHARTED_NOTES = ("Stop reasons", "Failures")


@dataclass(frozen=True)
class Tile:
    label: str
    estimate: Estimate | None
    remark: str = ""
    threshold: int | None = None
    met: bool | None = None


def run_page(log: RunLog, baseline: RunLog | None = None, *, show_gold: bool = False) -> str:
    manifest, everything, headline = log.manifest, results_of(log), results_at(log)
    guard, rows = manifest.kind == "guard", episode_rows(log)
    scope = {"patience": headline_patience(manifest)} if is_sweep(manifest) else {}
    return _render(
        "run.html",
        scripts=_SCRIPTS,
        title=title_of(manifest),
        manifest=manifest,
        guard=guard,
        scope=scope,
        show_gold=show_gold,
        alerts=alerts_of(log, baseline),
        tiles=_guard_tiles(log) if guard else _task_tiles(log),
        completion=completion_of(everything),
        cost=dollars(cost_of(everything, manifest.provenance)),
        cost_per_item=dollars(cost_per_item(everything, manifest.provenance)),
        tables=score_tables(log, baseline),
        plot=sweep_plot(log, baseline) if scope else None,
        notes=[note for note in fact_notes(log) if note.label not in _CHARTED_NOTES],
        not_comparable=not_comparable(log),
        setup=setup_of(manifest),
        score_charts=charts.guard_charts(everything) if guard else charts.reward_charts(headline, scope),
        failure_charts=[] if guard else charts.failure_charts(headline, scope),
        spending_charts=charts.spending_charts(everything, manifest.settings.mode),
        usage_tables=usage_tables(log),
        rows=rows,
        filters=filters_of(rows),
        details=EpisodeDetails(manifest, show_gold=show_gold).of(everything),
    )


def comparison_page(comparisons: Sequence[Comparison]) -> str:
    logs = [comparisons[0].baseline, *(comparison.candidate for comparison in comparisons)]
    single = next(filter(is_single_turn, logs), None)
    return _render(
        "comparison.html",
        scripts=(),
        title=f"{logs[0].manifest.set_name}, {len(logs)} runs compared",
        comparisons=comparisons,
        views=comparison_views,
        runs=[(log, title_of(log.manifest), provenance_notes(log)) for log in logs],
        sweeps=[
            (log, sweep_plot(log, single), score_tables(log, single)[-1], alerts_of(log, single))
            for log in logs
            if is_sweep(log.manifest)
        ],
    )


def _task_tiles(log: RunLog) -> list[Tile]:
    results = results_at(log)
    scores = scores_of(results)
    names = [name for name in shown_metrics(results) if not name.endswith("first_try")]
    return [Tile(METRICS[name].label, scores[name]) for name in names]


def _guard_tiles(log: RunLog) -> list[Tile]:
    results = results_of(log)
    scores, groups = guard_scores.guard_scores_of(results), guard_scores.by_dimension(results)
    return [
        Tile(
            name.upper(),
            scores[name],
            d.meaning,
            d.threshold,
            guard_scores.meets_threshold(name, groups[name]),
        )
        for name, d in guard_scores.DIMENSIONS.items()
    ]


def _render(template: str, scripts: Sequence[str], **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape_controls(str(value)),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = _joined(_STYLES), _joined(("theme.js", *scripts))
    policy = (
        f"default-src 'none'; style-src {_source_hash(style)}; script-src {_source_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return environment.get_template(template).render(
        style=style, script=script, policy=Markup(policy), **values
    )


def _joined(names: Sequence[str]) -> Markup:
    folder = files(__package__) / "assets"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def _source_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
