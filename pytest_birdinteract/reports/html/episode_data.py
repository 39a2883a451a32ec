"""The episodes as data for the page's script: short rows to list, and details to parse on demand."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.records import EpisodeRecord, PhaseRecord, Verdict
from pytest_birdinteract.episode.ruleset import FREE_BUDGET
from pytest_birdinteract.episode.tools import DOCUMENTATION_TOOLS
from pytest_birdinteract.reports.charts import cause_label
from pytest_birdinteract.reports.figures.asking import question_remarks
from pytest_birdinteract.reports.figures.facts import cost_of, total_usage
from pytest_birdinteract.reports.figures.scores import repeats_of
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.rechecked import DISPUTES
from pytest_birdinteract.reports.summaries.base import Json, Summary
from pytest_birdinteract.reports.text import dollars, escape_controls, escape_controls_in, one_line
from pytest_birdinteract.reports.transcript import FINDING_LABELS, Turn, finding_text, phase_result, turns_of

# Of a line, or of an entry of one-line JSON.
_END_OF_PIECE = re.compile(r'[\n"}](?:(?<=\n)|, (?=["{]))')
_SHORT_TEXT = 400
_PIECES_A_CHUNK = 12
_LOOK_UPS = frozenset(tool.name for tool in DOCUMENTATION_TOOLS)


class TextPool:
    """The page's texts, cut into chunks that are stored once. `add` gives the numbers of a text's chunks."""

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
    ends = [0, *(found.end() for found in _END_OF_PIECE.finditer(text))]
    cuts = [
        end for start, end in pairwise(ends) if not zlib.crc32(text[start:end].encode()) % _PIECES_A_CHUNK
    ]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)]) if end > start]


def episode_rows(summary: Summary) -> list[Json]:
    repeats = repeats_of(summary.headline)
    flips = set(repeats.flips if repeats else ())
    rows = [_row(result, summary, result.subject in flips) for result in summary.results]
    return list(escape_controls_in(rows))


def filters_of(rows: Sequence[Json], summary: Summary) -> dict[str, dict[str, str]]:
    """The menus that narrow the list, each with its values' labels. Only those that tell episodes apart."""
    counts: dict[str, Counter[str]] = {}
    for row in rows:
        for name, values in row["facets"].items():
            counts.setdefault(name, Counter()).update(values)
    return {
        name: {value: summary.option_label(name, value) for value in sorted(found)}
        for name, found in counts.items()
        if any(n < len(rows) for n in found.values())
    }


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
        "cause": _cause_text(result) if summary.shows_cause(result) else "",
        "score": summary.score_text(result) if result.scored else "",
        "facets": {name: [str(v) for v in values if v is not None] for name, values in facets.items()},
    }


def _cause_text(result: ItemResult) -> str:
    if not result.cause or not result.record:
        return ""
    phase = result.last_phase if result.scored_phases else len(result.record.phases)
    return f"phase {phase}: " * bool(phase) + cause_label(result.cause)


def _flags(result: ItemResult) -> list[str]:
    record = result.record
    if record is None:
        return []
    verdicts = [attempt.verdict for phase in record.phases for attempt in phase.attempts]
    flags = {
        "possible leak": any(result.reply_flags),
        "gradings disagree": any(verdict.disagreement for verdict in verdicts),
        **{
            FINDING_LABELS[name]: any(each.finding == name for each in result.findings)
            for name in (*DISPUTES, "accepted_but_edge_differs")
        },
        "broken task": result.rejection and result.rejection.task_at_fault,
        "warning": record.warnings,
    }
    return [flag for flag, raised in flags.items() if raised]


class EpisodeDetails:
    """What an opened episode shows. Its texts are kept in a pool, which several runs may share."""

    def __init__(self, summary: Summary, *, show_gold: bool, pool: TextPool | None = None) -> None:
        self._summary = summary
        self._manifest = summary.manifest
        self._show_gold = show_gold
        self._pool = pool or TextPool()

    def of(self, results: Sequence[ItemResult]) -> Json:
        episodes = [self._episode(result) for result in results]
        return {"episodes": escape_controls_in(episodes), "chunks": self._pool.chunks}

    def _episode(self, result: ItemResult) -> Json:
        text, record = self._pool.add, result.record
        if record is None:
            facts = [result.item.database, *self._summary.description(result)]
            conclusion = "Not played yet." if self._summary.log.running else "Not played. It counts as 0."
            return {
                "status": result.status,
                "facts": facts,
                "conclusion": conclusion,
                "warnings": [],
                "phases": [],
            }
        conclusion, why = _conclusion(result, record) if self._summary.shows_cause(result) else ("", "")
        return {
            "status": result.status,
            "conclusion": conclusion,
            "explanation": text(why),
            "disputed": any(each.finding in DISPUTES for each in result.findings),
            "facts": list(self._description(result, record)),
            "budget": record.budget.total if record.budget.total < FREE_BUDGET else None,
            "unit": self._summary.ruleset.unit or "questions",
            "warnings": [text(warning) for warning in record.warnings],
            "traceback": text(record.agent_traceback or ""),
            "gold": self._gold(record.gold_detail),
            "phases": [
                {
                    "category": phase.category,
                    "request": text(phase.request),
                    "result": phase_result(result, phase),
                    "missed": text(self._missed(result, number)),
                    "tone": _phase_tone(result, phase),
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
        attempts, turns = 0, list(turns_of(record, phase))
        for turn, remark in zip(turns, question_remarks([each.step for each in turns]), strict=True):
            attempts += turn.attempt is not None
            data, found = self._turn(turn), result.finding_on(phase, attempts)
            if remark and (phase == 1 or _counts_follow_ups(result)):
                data["remark"] = self._pool.add(remark)
            if turn.attempt and found:
                data["verdict"] |= {
                    "recheck": self._pool.add(f"Recheck: {finding_text(found)}"),
                    "disputed": found.finding in DISPUTES,
                    "gold": self._gold(result.gold_behind(turn.attempt.verdict, found)),
                }
            yield data

    def _turn(self, turn: Turn) -> Json:
        step = turn.step
        fields = {
            "given": self._pool.add(turn.given),
            "result": self._pool.add(step.plain),
            "cost": step.cost,
            "left": max(step.budget_left, 0),
            "refused": step.refused,
            "look_up": step.tool in _LOOK_UPS,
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
            "cause": verdict.cause,
            "explanation": text(verdict.explanation),
            "error": text(verdict.sql_error or ""),
            "broken": verdict.task_at_fault,
            "other": text(
                f"{other_grading} grading {decision} this ({other.rule}). {other.reason}" if other else ""
            ),
            "gold": self._gold(verdict.gold_detail),
        }

    def _gold(self, detail: str | None) -> list[int]:
        return self._pool.add((self._show_gold and detail) or "")

    def _missed(self, result: ItemResult, phase: int) -> str:
        terms = (each for each in self._summary.missed_terms(result) if each.phase == phase)
        return ", ".join(f'"{each.term}"' + f" ({each.type})" * bool(each.type) for each in terms)


def _conclusion(result: ItemResult, record: EpisodeRecord) -> tuple[str, str]:
    """In which phase the episode ended and what it earned, and then why."""
    if not result.played_out:
        where = f" in phase {len(record.phases)}" if record.phases else ""
        outcome = "accepted and scored 0" if result.accepted_error else "so not scored"
        return f"ERROR{where} ({record.stop_reason}), {outcome}.", result.explanation or ""
    ending, _, reason = result.conclusion.partition(": ")
    ending = ending.replace("reward", "total reward")
    if result.surviving_reward != result.reward:
        ending += f", or {float(result.surviving_reward):.3g} after recheck"
    sentences = [] if result.passed else [reason[:1].upper() + reason[1:] + "." * (not reason.endswith("."))]
    disputed = (each for each in result.findings if each.finding in DISPUTES)
    sentences += dict.fromkeys(
        f"Recheck of phase {each.phase}: {FINDING_LABELS[each.finding]}." for each in disputed
    )
    return f"{ending.capitalize()}.", " ".join(sentences)


def _counts_follow_ups(result: ItemResult) -> bool:
    """Whether the task is a conversation, in which questions about follow-ups count too."""
    terms = result.scored_asking.ambiguities if result.scored_asking else ()
    return result.item.phase_count > 2 or any(term.phase > 1 for term in terms)


def _phase_tone(result: ItemResult, phase: PhaseRecord) -> str:
    if not result.scored_phases:
        return "plain"
    return "passed" if phase.passed else "failed"
