"""One item as text, for pytest's failures and `birdi show`, and its JUnit properties.

Every worker imports this, so it stays light.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.recheck_findings import RecheckFinding
from pytest_birdinteract.core.records import EpisodeRecord, Verdict
from pytest_birdinteract.reports.item_results import ItemResult, leak_remarks, result_of, stop_label
from pytest_birdinteract.reports.text import escape_controls, no_command, one_line
from pytest_birdinteract.reports.transcript import Turn, finding_text, phase_result, turns_of

_LABEL_WIDTH = 12
_CHARACTERS_A_LINE = 100
_LINES_OF_DIALOGUE = 40
_LINES_OF_OUTPUT = 6


def failure_text(item: Item, record: EpisodeRecord, *, show_gold: bool) -> str:
    return str(EpisodeText(result_of(item, record), record, show_gold=show_gold))


def case_properties(item: Item, record: EpisodeRecord) -> list[tuple[str, str]]:
    properties = result_of(item, record).properties
    return [
        (name, one_line(value) if isinstance(value, str) else str(value))
        for name, value in properties.items()
        if value is not None
    ]


@dataclass(frozen=True)
class EpisodeText:
    """An episode as text, without its prompts. Long texts are shortened, unless it is to be `whole`."""

    result: ItemResult
    record: EpisodeRecord
    show_gold: bool
    whole: bool = False

    def __str__(self) -> str:
        """Its first line gives the reason, because pytest's short summary and CI pages show no more."""
        result, record = self.result, self.record
        sections = [[result.conclusion], self._blocks(result.exchange)]
        sections += [list(self._phase_lines(n)) for n in range(1, len(record.phases) + 1)]
        sections.append(self._gold_lines(record.gold_detail))
        sections.append(self._blocks(("warning", warning) for warning in record.warnings))
        if record.error and one_line(record.error) not in sections[0][0]:
            sections.append(self._block("error", record.error))
        if record.agent_traceback:
            lines = escape_controls(record.agent_traceback).rstrip().split("\n")
            sections.append(["The agent's traceback:", *map(no_command, lines)])
        return "\n\n".join("\n".join(section) for section in sections if section)

    def _phase_lines(self, number: int) -> Iterator[str]:
        result, record, attempts = self.result, self.record, 0
        phase = record.phases[number - 1]
        yield f"Phase {number} ({phase.category}): {phase_result(result, phase)}"
        yield from self._block("request", phase.request)
        for turn in turns_of(record, number):
            yield from self._turn_lines(turn)
            if turn.attempt:
                attempts += 1
                yield from self._verdict_lines(turn.attempt.verdict, result.finding_on(number, attempts))
        if not phase.passed and (not_asked := result.not_asked_in(number)):
            yield from self._block("not asked", not_asked)
        if number == len(record.phases):
            budget = record.budget
            left = f"; {max(budget.left, 0):g} of the budget of {budget.total:g} left" if budget.total else ""
            yield from self._block("stopped", stop_label(record.stop_reason) + left)

    def _turn_lines(self, turn: Turn) -> list[str]:
        step, block = turn.step, self._block
        if step.kind == "prompt":
            return []
        if step.kind in ("model", "output"):
            return block(step.tool, step.result, _LINES_OF_OUTPUT) if step.result.strip() else []
        if turn.attempt:
            return block(step.tool, turn.given, 2 * _LINES_OF_DIALOGUE)
        looks_up = step.tool.startswith("get_")
        call = block("look-up", f"{step.tool}({turn.given})") if looks_up else block(step.tool, turn.given)
        if step.tool == "ask_user" and not step.refused:
            return call + self._blocks([("user", step.plain), *leak_remarks(step.leaks)])
        return call + block("refused" if step.refused else "result", step.plain, _LINES_OF_OUTPUT)

    def _verdict_lines(self, verdict: Verdict, found: RecheckFinding | None) -> Iterator[str]:
        block, passed = self._block, f"passed. {verdict.explanation}".removesuffix(". ")
        yield from block("verdict", passed if verdict.passed else f"failed: {verdict.explanation}")
        if verdict.sql_error and verdict.sql_error.strip() not in verdict.explanation:
            yield from block("database", verdict.sql_error, _LINES_OF_OUTPUT)
        if verdict.task_at_fault:
            yield from block("note", "The task's own gold or test is broken.")
        if other := verdict.disagreement:
            decision = "rejects" if verdict.passed else "accepts"
            yield from block("note", f"The other grading {decision} this ({other.rule}): {other.reason}")
        if found and self.whole:
            yield from block("recheck", finding_text(found))
        yield from self._gold_lines(self.result.gold_behind(verdict, found))

    def _gold_lines(self, detail: str | None) -> list[str]:
        return self._block("gold", detail, None) if self.show_gold and detail else []

    def _blocks(self, remarks: Iterable[tuple[str, str]]) -> list[str]:
        return [line for label, text in remarks for line in self._block(label, text)]

    def _block(self, label: str, text: str, most_lines: int | None = _LINES_OF_DIALOGUE) -> list[str]:
        """A labelled block. Its gutter keeps a model's words from passing for ours, or for a CI command."""
        lines = escape_controls(text).strip("\n").rstrip().split("\n")
        if most_lines is not None and not self.whole:
            kept = "\n".join(lines[:most_lines])[: most_lines * _CHARACTERS_A_LINE].split("\n")
            lines = lines if kept == lines else [*kept, f"... (shortened from {len(text):,} characters)"]
        labels = [one_line(label, 40), *[""] * (len(lines) - 1)]
        return [
            f"  {name:<{_LABEL_WIDTH}}| {line}".rstrip() for name, line in zip(labels, lines, strict=True)
        ]
