"""The summary of a run of tasks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.records import AskedTerm
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.reports.caveats import (
    changed_code,
    follow_up_notice,
    highest_phase_2,
    lower_bound,
    model_name,
    other_user,
    role_label,
    unenforced_budget,
    unusual_grading,
    unusual_play,
)
from pytest_birdinteract.reports.charts import (
    CauseGrid,
    Chart,
    Tile,
    cause_charts,
    cause_grid,
    cause_label,
    reward_charts,
)
from pytest_birdinteract.reports.figures.asking import AskingFigures, asking_group, episode_json, type_of
from pytest_birdinteract.reports.figures.facts import (
    RunFacts,
    actions_of,
    cost_of,
    cost_per_item,
    total_usage,
)
from pytest_birdinteract.reports.figures.refusals import REFUSAL_METRICS, refusal_counts, refusal_note
from pytest_birdinteract.reports.figures.scores import (
    BREAKDOWNS,
    METRICS,
    breakdown,
    estimate,
    scores_of,
    shown_metrics,
)
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    completion_of,
    headline_patience,
    is_sweep,
    results_at,
    results_of,
    stop_label,
)
from pytest_birdinteract.reports.rechecked import SURVIVING, recheck_json, recheck_note
from pytest_birdinteract.reports.summaries.base import (
    ComparedFigure,
    Json,
    Summary,
    cost_json,
    figures_json,
    repeats_json,
)
from pytest_birdinteract.reports.tables import Note, Table, with_interval
from pytest_birdinteract.reports.text import dollars, rounded_down
from pytest_birdinteract.runs.players import Players
from pytest_birdinteract.runs.store.log import RunLog


class TaskSummary(Summary):
    """The summary of a run in which an agent played tasks, for a reward."""

    noun = "task"
    tested_role = "agent"
    score_keys = ("reward",)
    score_label = "Reward"
    list_title = "Episodes"

    @property
    def is_single_turn(self) -> bool:
        return self.ruleset.clear_request and not self.ruleset.asks_user

    def _benchmark(self) -> str:
        return self.ruleset.title + (" in Free mode" if self.manifest.settings.budget == "free" else "")

    @property
    def _user_is_asked(self) -> bool:
        provenance = self.manifest.provenance
        return Players(self.manifest.settings, provenance.agent, provenance.user).user_is_asked

    @cached_property
    def _asking(self) -> AskingFigures:
        """The figures for the text reports. They are empty if the agent cannot ask."""
        return AskingFigures(self.headline if self._user_is_asked else [])

    def _players(self) -> dict[str, str]:
        manifest = self.manifest
        return {
            "agent": role_label(manifest, "agent"),
            "simulator": role_label(manifest, "user") if self._user_is_asked else "none",
        }

    def _rules(self) -> dict[str, str]:
        settings = self.manifest.settings
        patience = (
            ", ".join(map(str, settings.patience)) if self.ruleset.unit and settings.budget != "free" else ""
        )
        return {"grading": settings.grading, "patience": patience}

    def _departures(self, patience: int) -> Iterator[str]:
        yield from unusual_play(self.manifest, patience)
        yield from unusual_grading(self.manifest)
        if late := sum(record.stop_reason == "deadline" for record in self.log.records.values()):
            yield f"{counted(late, 'episode')} failed at the deadline, which --birdi-timeout sets"
        yield from self._outside_the_budget()
        facts = self.facts
        # About 40 of Lite's 300 tasks are known to have a gold that fails, breaks or returns nothing.
        if facts.broken_phases > len(self.results) / 5:
            yield f"broken gold or tests in {counted(facts.broken_phases, 'episode')}"
        # The runners score a provider's refusal 0 too, but so many mean an outage.
        if facts.accepted_errors > len(self.results) / 50:
            yield f"{counted(facts.accepted_errors, 'ERROR')} scored 0, so a lower bound"

    def _peers(self) -> str:
        manifest, prompts = self.manifest, self.manifest.provenance.prompts.replace("-", " ")
        return (
            f"{manifest.official_set} scores for {self.ruleset.title} that used the simulator "
            f"{model_name(manifest, 'user')} and the {prompts} prompts, "
            f"under the {manifest.settings.protocol} protocol"
        )

    def leaderboard_caveats(self) -> list[str]:
        """Leaves out a simulated user that was never asked. `report.json` names it."""
        reasons = super().leaderboard_caveats()
        return [each for each in reasons if self._user_is_asked or each != other_user(self.manifest)]

    def score_caveats(self) -> Iterator[str]:
        yield from self._outside_the_budget()
        yield from unenforced_budget(self.manifest)
        yield from lower_bound(self.manifest)
        yield from changed_code(self.manifest)

    def _outside_the_budget(self) -> Iterator[str]:
        if around := sum(record.used_database_url for record in self.log.records.values()):
            yield f"{counted(around, 'episode')} read the database through database_url, outside the budget"

    def score_tables(self, baseline: RunLog | None = None) -> list[Table]:
        sweep = [_sweep_table(self.log, baseline)] if is_sweep(self.manifest) else []
        return [_paper_table(self.log), *sweep]

    def asking_tables(self) -> list[Table]:
        return self._asking.tables(self.scope)

    def notes(self, facts: RunFacts) -> list[Note]:
        notice = follow_up_notice(self.headline)
        asking = [
            refusal_note(refusal_counts(self.headline)),
            *self._asking.notes(self.ruleset.unit),
            _actions_note(self.headline),
        ]
        counts = [
            Note("Stop reasons", "" if set(facts.stop_reasons) == {"solved"} else _tally(facts.stop_reasons)),
            Note("Failures", _tally(facts.failure_causes)),
        ]
        if is_sweep(self.manifest):
            counts = _within("over the whole sweep", counts)
            asking = _within(f"at patience {headline_patience(self.manifest)}", asking)
        # The oracle submits the gold, so none of its passes was luck.
        recheck = self.log.recheck or self.manifest.provenance.agent != "oracle"
        return [
            Note("Phase 2", f"{notice}." if notice else ""),
            *counts,
            *asking,
            *([recheck_note(self.log)] if recheck else []),
        ]

    def json_scores(self) -> Json:
        scores = {**figures_json(scores_of(self.headline)), "patience": headline_patience(self.manifest)}
        scores["recheck"] = recheck_json(self.log)
        scores["asking"] = AskingFigures(self.headline).json()
        scores["actions"] = to_plain(actions_of(self.headline))
        scores["refusals"] = refusal_counts(self.headline)
        for facet in BREAKDOWNS:
            groups = breakdown(self.headline, facet)
            scores[f"by_{facet}"] = {name: self._group_json(group) for name, group in groups.items()}
        if is_sweep(self.manifest):
            points = {
                patience: results_at(self.log, patience) for patience in self.manifest.settings.patience
            }
            scores["by_patience"] = [
                {"patience": patience, **self._group_json(group), "repeats": repeats_json(group)}
                for patience, group in points.items()
            ]
        return scores

    def json_fields(self, result: ItemResult) -> Json:
        return episode_json(result)

    def _group_json(self, group: Sequence[ItemResult]) -> Json:
        completion = to_plain(completion_of(group))
        return {**completion, **figures_json(scores_of(group)), **cost_json(group, self.manifest)}

    def _missed_gates(self, settings: Settings) -> Iterator[str]:
        sweep, required = is_sweep(self.manifest), settings.fail_under
        for patience in self.manifest.settings.patience if sweep else [None]:
            if required is None or not (results := results_at(self.log, patience)):
                continue
            reward = 100 * Fraction(sum(result.reward for result in results), len(results))
            # Both sides are the float nearest to their exact value, so a reward passes the gate that is set
            # to its own figure in report.json.
            if float(reward) < required:
                where = f" at patience {patience}" if sweep else ""
                yield f"Reward {rounded_down(reward)}{where} is under the required {required:.15g}."
        if settings.guard_gate:
            yield "The guard-gate option is for guard runs. Use fail-under to gate on reward."

    def score(self, result: ItemResult) -> Fraction:
        return result.reward

    def compared_figures(self, shared: Sequence[ItemResult]) -> dict[str, ComparedFigure]:
        subjects = {result.subject for result in shared}
        metrics = {name: METRICS[name] for name in shown_metrics(shared)}
        if any(result.refusals for result in shared):
            metrics |= REFUSAL_METRICS
        return {
            name: ComparedFigure(metric.label, metric.measure, subjects, gated=name == "reward")
            for name, metric in metrics.items()
        }

    def tiles(self) -> list[Tile]:
        scores = scores_of(self.headline)
        names = [name for name in shown_metrics(self.headline) if not name.endswith("first_try")]
        remarks = {}
        if follow_up_notice(self.headline):
            most = highest_phase_2(self.headline)
            remarks["phase2"] = f"at most {most:.2f}: some tasks have none"
        tiles = [Tile(METRICS[name].label, scores[name], remarks.get(name, "")) for name in names]
        if self.log.recheck:
            tiles.insert(1, Tile(SURVIVING.label, estimate(self.headline, SURVIVING.measure)))
        return tiles

    def score_charts(self) -> list[Chart]:
        return [*reward_charts(self.headline, self.scope), *self._asking.charts(self.scope)]

    def missed_terms(self, result: ItemResult) -> list[AskedTerm]:
        return result.missed if self._user_is_asked else []

    def failure_charts(self) -> list[Chart]:
        return cause_charts(self.headline, self.scope)

    def cause_grid(self) -> CauseGrid | None:
        return cause_grid(self.headline, self.scope)

    def facets(self, result: ItemResult) -> dict[str, Iterable[object]]:
        return {
            **{facet: values(result.item) for facet, values in BREAKDOWNS.items()},
            "asking": [asking_group(result) if self._user_is_asked else None],
            "missed_type": dict.fromkeys(
                map(type_of, self.missed_terms(result) if asking_group(result) else ())
            ),
            "refusal": dict.fromkeys(result.refusals),
            "cause": [result.cause],
            "stop_reason": [result.record and result.record.stop_reason],
        }

    def option_label(self, facet: str, value: str) -> str:
        return cause_label(value) if facet in ("cause", "stop_reason") else super().option_label(facet, value)

    def request(self, result: ItemResult) -> str:
        return result.record.phases[0].request if result.record and result.record.phases else ""

    def description(self, result: ItemResult) -> Iterator[str]:
        yield ", ".join(filter(None, (result.item.category, result.item.difficulty)))
        if result.record:
            yield f"stopped: {stop_label(result.record.stop_reason)}"


def _paper_table(log: RunLog) -> Table:
    results, manifest = results_at(log), log.manifest
    groups = {"Overall": results, **breakdown(results, "category")}
    scores = [scores_of(group) for group in groups.values()]
    rows = [
        [METRICS[name].label, *(with_interval(column[name]) for column in scores)]
        for name in shown_metrics(results)
    ]
    if follow_up_notice(results):
        followed = (estimate(_with_follow_up(group), METRICS["phase2"].measure) for group in groups.values())
        rows.append(["Phase 2, if there is one", *map(with_interval, followed)])
    if log.recheck:
        surviving = (with_interval(estimate(group, SURVIVING.measure)) for group in groups.values())
        rows.insert(1, [SURVIVING.label, *surviving])
    if total_usage(results).calls:
        costs = (
            dollars(cost_per_item(group, manifest.provenance)) if any(each.record for each in group) else "-"
            for group in groups.values()
        )
        rows.append(["Cost a task", *costs])
    corner = f"Patience {headline_patience(manifest)}" if is_sweep(manifest) else "Score"
    return Table([f"{corner} [95% interval]", *(f"{name} ({len(g):,})" for name, g in groups.items())], rows)


def _sweep_table(log: RunLog, baseline: RunLog | None) -> Table:
    points = [(str(p), log, results_at(log, p)) for p in sorted(log.manifest.settings.patience)]
    if baseline:
        points.append(("single-turn", baseline, results_at(baseline)))
    names = [name for name in shown_metrics(results_of(log)) if not name.endswith("first_try")]
    rows = [
        [
            label,
            *(with_interval(estimate(group, METRICS[name].measure)) for name in names),
            dollars(cost_of(group, run.manifest.provenance)),
        ]
        for label, run, group in points
    ]
    return Table(["Patience", *(METRICS[name].label.split(",")[0] for name in names), "cost"], rows)


def _actions_note(results: Sequence[ItemResult]) -> Note:
    actions = actions_of(results).items()
    return Note("Actions", ", ".join(f"{each.count:,} {tool} ({each.share:.1f}%)" for tool, each in actions))


def _within(scope: str, notes: Iterable[Note]) -> list[Note]:
    return [Note(label, f"{scope}, {text}") for label, text in notes if text]


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items())


def _with_follow_up(results: Sequence[ItemResult]) -> list[ItemResult]:
    return [result for result in results if result.item.phase_count > 1]
