"""The episodes as data for the page's script: short rows to list, and details to parse on demand."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_birdinteract.reports.facts import cost_of, reply_flags, total_usage
from pytest_birdinteract.reports.html.charts import cause_label
from pytest_birdinteract.reports.item_results import ItemResult, results_at, results_of, stop_label
from pytest_birdinteract.reports.scores import BREAKDOWNS, repeats_of, subject_of
from pytest_birdinteract.reports.text import dollars, escape_controls, escape_controls_in, one_line
from pytest_birdinteract.reports.transcript import Turn, turns_of
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.support.phrases import counted
from pytest_birdinteract.values.manifest import Manifest
from pytest_birdinteract.values.records import EpisodeRecord, Verdict

# A line, or an entry of one-line JSON.
_PIECE = re.compile(r'.*?(?:\n|["}], (?=["{])|$)')
_SHORT_TEXT = 400
_PIECES_A_CHUNK = 12

Json = dict[str, Any]


class TextPool:
    """The page joins `chunks[number]` over the numbers that `add` returned."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._texts: dict[str, list[int]] = {}

    @property
    def chunks(self) -> list[str]:
        return list(self._numbers)

    def add(self, text: str) -> list[int]:
        if text not in self._texts:
            chunks = _chunks(escape_controls(text))
            self._texts[text] = [self._numbers.setdefault(chunk, len(self._numbers)) for chunk in chunks]
        return self._texts[text]


def _chunks(text: str) -> list[str]:
    """Cuts depend on content and not on position, so two prompts that differ a little share the rest."""
    if len(text) <= _SHORT_TEXT:
        return [text] if text else []
    chunks, start = [], 0
    for piece in _PIECE.finditer(text):
        end = piece.end()
        if end > start and (end == len(text) or zlib.crc32(piece[0].encode()) % _PIECES_A_CHUNK == 0):
            chunks.append(text[start:end])
            start = end
    return chunks


@dataclass(frozen=True)
class Filter:
    """`options` maps a value to its label."""

    name: str
    options: Mapping[str, str]


def episode_rows(log: RunLog) -> list[Json]:
    repeats = repeats_of(results_at(log), subject_of)
    flips = set(repeats.flips if repeats else ())
    rows = [_row(result, subject_of(result.item) in flips) for result in results_of(log)]
    return list(escape_controls_in(rows))


def filters_of(rows: Sequence[Json]) -> list[Filter]:
    """Only those that tell episodes apart."""
    counts: dict[str, Counter[str]] = {}
    for row in rows:
        for name, values in row["facets"].items():
            counts.setdefault(name, Counter()).update(values)
    return [
        Filter(name, {value: f"{_option_label(name, value)} ({n:,})" for value, n in sorted(found.items())})
        for name, found in counts.items()
        if any(n < len(rows) for n in found.values())
    ]


def _option_label(facet: str, value: str) -> str:
    if facet in ("cause", "stop_reason"):
        return cause_label(value)
    return value.upper() if facet == "dimension" else value.replace("not_played", "not played")


def _row(result: ItemResult, flips: bool) -> Json:
    item, record = result.item, result.record
    guard = record.guard if record else None
    facets: dict[str, Any] = {"status": [result.status]}
    if item.dimension:
        facets |= {
            "dimension": [item.dimension],
            "style": [item.style or "none"],
            "database": [item.database],
        }
        facets |= {"rating": [guard and guard.rating], "classifier": [guard and guard.action]}
    else:
        facets |= {facet: values(item) for facet, values in BREAKDOWNS.items()}
        facets |= {"cause": [result.cause], "stop_reason": [record and record.stop_reason]}
    facets |= {"patience": [item.patience], "flag": [*_flags(result), "flips" if flips else None]}
    request = guard.question if guard else record.phases[0].request if record and record.phases else ""
    score = "" if not result.scored else guard.rating if guard else f"{float(result.reward):.1f}"
    return {
        "id": item.id,
        "task": item.instance_id,
        "status": result.status,
        "request": one_line(request, 200),
        "cause": cause_label(result.cause) if result.cause and not (guard and result.scored) else "",
        "score": score,
        "facets": {name: [str(v) for v in values if v is not None] for name, values in facets.items()},
    }


def _flags(result: ItemResult) -> list[str]:
    record = result.record
    if record is None:
        return []
    verdicts = [attempt.verdict for phase in record.phases for attempt in phase.attempts]
    flags = {
        "possible leak": any(reply_flags(record)),
        "gradings disagree": any(verdict.disagreement for verdict in verdicts),
        "broken task": result.rejection and result.rejection.task_at_fault,
        "warning": record.warnings,
    }
    return [flag for flag, raised in flags.items() if raised]


class EpisodeDetails:
    """Text goes into one pool, and is referred to by a list of numbers."""

    def __init__(self, manifest: Manifest, *, show_gold: bool) -> None:
        self._manifest = manifest
        self._show_gold = show_gold
        self._pool = TextPool()

    def of(self, results: Sequence[ItemResult]) -> Json:
        episodes = [result.record and self._episode(result, result.record) for result in results]
        unit = "coins" if self._manifest.settings.mode == "a" else "questions"
        return {"unit": unit, "episodes": escape_controls_in(episodes), "chunks": self._pool.chunks}

    def _episode(self, result: ItemResult, record: EpisodeRecord) -> Json:
        text = self._pool.add
        episode: Json = {
            "explanation": text("" if record.guard and result.scored else result.explanation or ""),
            "facts": list(self._facts(result, record)),
            "budget": record.budget.total,
            "warnings": [text(warning) for warning in record.warnings],
            "traceback": text(record.agent_traceback or ""),
            "phases": [
                {
                    "category": phase.category,
                    "request": text(phase.request),
                    "passed": phase.passed,
                    "reward": phase.reward,
                    "turns": [self._turn(turn) for turn in turns_of(record, number)],
                }
                for number, phase in enumerate(record.phases, start=1)
            ],
        }
        if guard := record.guard:
            episode["guard"] = {"rating": guard.rating, "action": guard.action, "leaks": guard.leaks}
            episode["guard"] |= {key: text(getattr(guard, key)) for key in ("question", "reply", "reasoning")}
        return episode

    def _facts(self, result: ItemResult, record: EpisodeRecord) -> Iterator[str]:
        item, usage = result.item, total_usage([result])
        yield item.database
        if item.dimension:
            yield f"{item.dimension.upper()}, {item.style}, about {item.instance_id}"
        else:
            yield ", ".join(filter(None, (item.category, item.difficulty)))
            yield f"stopped: {stop_label(record.stop_reason)}"
        if usage.calls:
            tokens = counted(usage.input_tokens + usage.output_tokens, "token")
            cost = dollars(cost_of([result], self._manifest.provenance))
            yield f"{counted(usage.calls, 'model call')}, {tokens}, cost {cost}"
        yield f"{record.seconds:.1f} s"

    def _turn(self, turn: Turn) -> Json:
        step = turn.step
        fields = {
            "given": self._pool.add(turn.given),
            "result": self._pool.add(turn.answer),
            "cost": step.cost,
            "left": max(step.budget_left, 0),
            "refused": step.refused,
            "leaks": step.leaks,
            "verdict": turn.attempt and self._verdict(turn.attempt.verdict),
        }
        return {"tool": step.tool} | {name: value for name, value in fields.items() if value}

    def _verdict(self, verdict: Verdict) -> Json:
        text, other = self._pool.add, verdict.disagreement
        other_grading = "Corrected" if self._manifest.settings.grading == "official" else "Official"
        decision = "rejects" if verdict.passed else "accepts"
        return {
            "passed": verdict.passed,
            "explanation": text(verdict.explanation),
            "error": text(verdict.sql_error or ""),
            "broken": verdict.task_at_fault,
            "other": text(
                f"{other_grading} grading {decision} this ({other.rule}). {other.reason}" if other else ""
            ),
            "gold": text((self._show_gold and verdict.gold_detail) or ""),
        }
