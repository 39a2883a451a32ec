"""The episodes as data for the page's script: short rows to list, and details to parse on demand."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_birdinteract.reports.charts import cause_label
from pytest_birdinteract.reports.facts import cost_of, total_usage
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.recheck import FLAGS
from pytest_birdinteract.reports.scores import repeats_of
from pytest_birdinteract.reports.summaries.base import Json, Summary
from pytest_birdinteract.reports.text import dollars, escape_controls, escape_controls_in, one_line
from pytest_birdinteract.reports.transcript import Turn, turns_of
from pytest_birdinteract.support.phrases import counted
from pytest_birdinteract.values.records import EpisodeRecord, Verdict

# A line, or an entry of one-line JSON.
_PIECE = re.compile(r'.*?(?:\n|["}], (?=["{])|$)')
_SHORT_TEXT = 400
_PIECES_A_CHUNK = 12


class TextPool:
    """The page's texts, with each chunk stored once. It joins `chunks[n]` over the numbers from `add`."""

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
    """A menu that narrows the list of episodes. `options` maps a value to its label."""

    name: str
    options: Mapping[str, str]


def episode_rows(summary: Summary) -> list[Json]:
    repeats = repeats_of(summary.headline)
    flips = set(repeats.flips if repeats else ())
    rows = [_row(result, summary, result.subject in flips) for result in summary.results]
    return list(escape_controls_in(rows))


def filters_of(rows: Sequence[Json], summary: Summary) -> list[Filter]:
    """Only those that tell episodes apart."""
    counts: dict[str, Counter[str]] = {}
    for row in rows:
        for name, values in row["facets"].items():
            counts.setdefault(name, Counter()).update(values)
    return [
        Filter(
            name,
            {value: f"{summary.option_label(name, value)} ({n:,})" for value, n in sorted(found.items())},
        )
        for name, found in counts.items()
        if any(n < len(rows) for n in found.values())
    ]


def _row(result: ItemResult, summary: Summary, flips: bool) -> Json:
    item = result.item
    facets: dict[str, Iterable[object]] = {
        "status": [result.status],
        **summary.facets(result),
        "patience": [item.patience],
        "flag": [*_flags(result), "flips" if flips else None],
    }
    return {
        "id": item.id,
        "task": item.instance_id,
        "status": result.status,
        "request": one_line(summary.request(result), 200),
        "cause": cause_label(result.cause) if result.cause and summary.shows_cause(result) else "",
        "score": summary.score_text(result) if result.scored else "",
        "facets": {name: [str(v) for v in values if v is not None] for name, values in facets.items()},
    }


def _flags(result: ItemResult) -> list[str]:
    record = result.record
    if record is None:
        return []
    verdicts = [attempt.verdict for phase in record.phases for attempt in phase.attempts]
    flags = {
        "possible leak": any(result.reply_flags),
        "gradings disagree": any(verdict.disagreement for verdict in verdicts),
        **{flag: any(each.finding == name for each in result.findings) for name, flag in FLAGS.items()},
        "broken task": result.rejection and result.rejection.task_at_fault,
        "warning": record.warnings,
    }
    return [flag for flag, raised in flags.items() if raised]


class EpisodeDetails:
    """What an opened episode shows. Its text goes into one pool, and is referred to by numbers."""

    def __init__(self, summary: Summary, *, show_gold: bool) -> None:
        self._summary = summary
        self._manifest = summary.manifest
        self._show_gold = show_gold
        self._pool = TextPool()

    def of(self, results: Sequence[ItemResult]) -> Json:
        episodes = [result.record and self._episode(result, result.record) for result in results]
        unit = self._summary.ruleset.unit or "questions"
        return {"unit": unit, "episodes": escape_controls_in(episodes), "chunks": self._pool.chunks}

    def _episode(self, result: ItemResult, record: EpisodeRecord) -> Json:
        text = self._pool.add
        return {
            "explanation": text((result.explanation or "") if self._summary.shows_cause(result) else ""),
            "facts": list(self._description(result, record)),
            "budget": record.budget.total,
            "warnings": [text(warning) for warning in record.warnings],
            "traceback": text(record.agent_traceback or ""),
            "phases": [
                {
                    "category": phase.category,
                    "request": text(phase.request),
                    "passed": phase.passed,
                    "reward": phase.reward,
                    "turns": list(self._turns(result, record, number)),
                }
                for number, phase in enumerate(record.phases, start=1)
            ],
            **self._summary.details(result, text),
        }

    def _description(self, result: ItemResult, record: EpisodeRecord) -> Iterator[str]:
        usage = total_usage([result])
        yield result.item.database
        yield from self._summary.description(result)
        if usage.calls:
            tokens = counted(usage.input_tokens + usage.output_tokens, "token")
            cost = dollars(cost_of([result], self._manifest.provenance))
            yield f"{counted(usage.calls, 'model call')}, {tokens}, cost {cost}"
        yield f"{record.seconds:.1f} s"

    def _turns(self, result: ItemResult, record: EpisodeRecord, phase: int) -> Iterator[Json]:
        attempts = 0
        for turn in turns_of(record, phase):
            attempts += turn.attempt is not None
            data, found = self._turn(turn), result.finding_on(phase, attempts)
            if turn.attempt and found:
                label = FLAGS.get(found.finding, found.finding.replace("_", " "))
                sentence = f"Recheck: {label} ({found.kind}). {found.sentence}"
                data["verdict"] |= {"recheck": self._pool.add(sentence), "disputed": found.finding in FLAGS}
            yield data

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
