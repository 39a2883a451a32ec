"""The tasks won and lost as data for the comparison page's script, with both runs' episodes."""

from collections.abc import Sequence

from pytest_birdinteract.reports.charts import cause_label
from pytest_birdinteract.reports.comparison.baseline_file import is_from_file
from pytest_birdinteract.reports.comparison.moves import Move
from pytest_birdinteract.reports.comparison.pairing import Comparison, Pair, run_names, runs_of
from pytest_birdinteract.reports.comparison.views import at_patience, loss_notes, sql_notes
from pytest_birdinteract.reports.html.episode_data import EpisodeDetails, TextPool
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.summaries.base import Json
from pytest_birdinteract.reports.text import escape_controls_in, one_line
from pytest_birdinteract.runs.store.log import RunLog


def comparison_data(comparisons: Sequence[Comparison]) -> tuple[list[Json], Json]:
    """Each comparison's rows, and the details of the episodes that they refer to by position."""
    logs = runs_of(comparisons)
    pool, episodes = TextPool(), list[Json]()
    baseline, *others = (
        _Side(log, name, pool, episodes) for log, name in zip(logs, run_names(logs), strict=True)
    )
    rows = [_rows(each, baseline, side) for each, side in zip(comparisons, others, strict=True)]
    return escape_controls_in(rows), {"episodes": episodes, "chunks": pool.chunks}


class _Side:
    """One run's part of the page. An episode is added to `episodes` once, however many rows show it."""

    def __init__(self, log: RunLog, name: str, pool: TextPool, episodes: list[Json]) -> None:
        self.name = name
        self.summary = summary_of(log)
        self._details = EpisodeDetails(self.summary, show_gold=False, pool=pool)
        self._episodes = episodes
        self._positions: dict[str, int] = {}

    def add(self, results: Sequence[ItemResult]) -> None:
        missing = [result for result in results if result.item.id not in self._positions]
        for result, episode in zip(missing, self._details.of(missing)["episodes"], strict=True):
            self._positions[result.item.id] = len(self._episodes)
            if is_from_file(result):
                said = "A baseline file keeps the reward, and not the episode."
                episode = {
                    "status": result.status,
                    "facts": [],
                    "conclusion": said,
                    "warnings": [],
                    "phases": [],
                }
            self._episodes.append(episode)

    def tries(self, results: Sequence[ItemResult], shown: ItemResult) -> list[Json]:
        return [
            {
                "position": self._positions[result.item.id],
                "label": f"{result.item.id}: {self._outcome(result)}",
                "shown": result is shown,
            }
            for result in results
        ]

    def _outcome(self, result: ItemResult) -> str:
        return self.summary.score_text(result) if result.scored else result.status.replace("_", " ")


def _rows(comparison: Comparison, baseline: _Side, run: _Side) -> Json:
    moved = {move.name for move in (*comparison.lost, *comparison.won)}
    pairs = {pair.name: pair for pair in comparison.all_pairs if pair.name in moved}
    baseline.add([result for pair in pairs.values() for result in pair.baseline])
    run.add([result for pair in pairs.values() for result in pair.candidate])
    return {
        "names": [
            # Where the rows are of several patiences, their names say which.
            side.name + ("" if comparison.other_pairs else at_patience(comparison, side.summary.log))
            for side in (baseline, run)
        ],
        "lost": [_row(comparison, move, pairs[move.name], baseline, run) for move in comparison.lost],
        "won": [_row(comparison, move, pairs[move.name], baseline, run) for move in comparison.won],
    }


def _row(comparison: Comparison, move: Move, pair: Pair, baseline: _Side, run: _Side) -> Json:
    better, worse = move.better_and_worse
    shows_cause = worse.cause and not is_from_file(worse) and run.summary.shows_cause(worse)
    return {
        "name": move.name,
        "mark": move.mark,
        "request": one_line(run.summary.request(worse if is_from_file(better) else better), 200),
        "cause": cause_label(worse.cause or "") if shows_cause else "",
        "scores": f"{move.baseline:.2f} → {move.candidate:.2f}",
        "notes": loss_notes(comparison, move),
        "sql": sql_notes(move),
        "tries": [baseline.tries(pair.baseline, move.before), run.tries(pair.candidate, move.after)],
    }
