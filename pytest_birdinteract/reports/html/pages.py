"""Fills the templates. A page holds its own style and script, and its policy allows nothing else."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from pytest_birdinteract.reports.charts import action_chart, spending_charts, sweep_plot
from pytest_birdinteract.reports.comparison import views
from pytest_birdinteract.reports.comparison.baseline_file import BaselineFile
from pytest_birdinteract.reports.comparison.overview import overview_of
from pytest_birdinteract.reports.comparison.pairing import Comparison, run_names, runs_of
from pytest_birdinteract.reports.figures.facts import cost_of, cost_per_item
from pytest_birdinteract.reports.html.comparison_data import comparison_data
from pytest_birdinteract.reports.html.episode_data import EpisodeDetails, episode_rows, filters_of
from pytest_birdinteract.reports.item_results import is_sweep
from pytest_birdinteract.reports.notes import alerts_of, fact_notes
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.tables import usage_tables
from pytest_birdinteract.reports.text import dollars, escape_controls
from pytest_birdinteract.runs.store.log import RunLog

_SCRIPTS = ("dom.js", "sql.js", "episode.js", "search.js", "address.js", "list.js")
_STYLES = ("page.css", "charts.css", "episodes.css")
# The page has charts for these.
_CHARTED_NOTES = ("Stop reasons", "Failures", "Actions")
_COMMAND = re.compile(r"`((?:birdi|pytest|pip) [^`]*)`")


def run_page(log: RunLog, baseline: RunLog | None = None, *, show_gold: bool = False) -> str:
    summary = summary_of(log)
    manifest, everything, rows = log.manifest, summary.results, episode_rows(summary)
    at_patience = f" at patience {summary.scope['patience']}" if summary.scope else ""
    actions = action_chart(summary.headline, f"Actions{at_patience}")
    return _render(
        "run.html",
        scripts=_SCRIPTS,
        title=summary.title,
        manifest=manifest,
        summary=summary,
        scope=summary.scope,
        at_patience=at_patience,
        show_gold=show_gold,
        alerts=alerts_of(log, baseline),
        completion=summary.completion,
        cost=dollars(cost_of(everything, manifest.provenance)),
        cost_per_item=dollars(cost_per_item(everything, manifest.provenance)),
        tables=summary.score_tables(baseline),
        plot=sweep_plot(log, baseline) if summary.scope else None,
        notes=[note for note in fact_notes(log) if note.label not in _CHARTED_NOTES],
        setup=summary.setup(),
        spending_charts=[actions, *spending_charts(everything, summary.ruleset)],
        usage_tables=usage_tables(everything),
        rows=rows,
        filters=filters_of(rows, summary),
        details=EpisodeDetails(summary, show_gold=show_gold).of(everything),
    )


def comparison_page(comparisons: Sequence[Comparison]) -> str:
    logs = runs_of(comparisons)
    single = next(
        (log for log in logs if summary_of(log).is_single_turn and not isinstance(log, BaselineFile)), None
    )
    names = run_names(logs)
    moves, details = comparison_data(comparisons)
    return _render(
        "comparison.html",
        scripts=("dom.js", "sql.js", "episode.js", "comparison.js"),
        styles=(*_STYLES, "comparison.css"),
        overview=overview_of(comparisons),
        names=names,
        moves=moves,
        details=details,
        dollars=dollars,
        title=f"{logs[0].manifest.set_name}, {len(logs)} runs compared",
        comparisons=comparisons,
        views=views,
        runs=[(log, views.description(log), views.setup_notes(log)) for log in logs],
        sweeps=[
            (name, sweep_plot(log, single), summary_of(log).score_tables(single)[-1], alerts_of(log, single))
            for name, log in zip(names, logs, strict=True)
            if is_sweep(log.manifest) and not isinstance(log, BaselineFile)
        ],
    )


def _render(template: str, scripts: Sequence[str], styles: Sequence[str] = _STYLES, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape_controls(str(value)),
    )
    environment.filters["around_commands"] = lambda text: _COMMAND.split(str(text))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = _joined(styles), _joined(("theme.js", *scripts))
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
