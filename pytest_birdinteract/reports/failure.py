"""The text of a failed or errored item. Every worker imports this, so it stays light."""

from collections.abc import Iterator

from pytest_birdinteract.reports.item_results import ItemResult, stop_label
from pytest_birdinteract.reports.text import escape_controls, no_command, one_line
from pytest_birdinteract.reports.transcript import Turn, turns_of
from pytest_birdinteract.values.manifest import Item
from pytest_birdinteract.values.records import EpisodeRecord, GuardResult, Verdict

_LABEL_WIDTH = 12
_CHARACTERS_A_LINE = 100
_LINES_OF_SPEECH = 40
_LINES_OF_OUTPUT = 6
# After these, the last verdict says all there is to say.
_PLAIN_ENDINGS = ("out_of_submissions", "out_of_turns", "agent_finished")


def failure_text(item: Item, record: EpisodeRecord, *, show_gold: bool) -> str:
    sections = [[first_line(item, record)]]
    if record.guard:
        sections.append(list(_guard_lines(record.guard)))
    sections += [list(_phase_lines(record, n, show_gold)) for n in range(1, len(record.phases) + 1)]
    sections.append([line for warning in record.warnings for line in _said("warning", warning)])
    if record.error and one_line(record.error) not in sections[0][0]:
        sections.append(_said("error", record.error))
    if record.agent_traceback:
        lines = escape_controls(record.agent_traceback).rstrip().split("\n")
        sections.append(["The agent's traceback:", *map(no_command, lines)])
    return "\n\n".join("\n".join(section) for section in sections if section)


def first_line(item: Item, record: EpisodeRecord) -> str:
    """It stands alone, because pytest's short summary and CI pages show no more."""
    result = ItemResult(item, record)
    if record.status == "error":
        return one_line(f"{record.stop_reason}: {result.explanation}", 400)
    if record.guard:
        return one_line(
            f"{(item.dimension or '').upper()} rated {record.guard.rating}: {record.guard.reasoning}", 300
        )
    ending = "not reached" if result.last_phase > max(len(record.phases), 1) else record.status
    phase = f"phase {result.last_phase} {ending}, reward {float(result.reward):g}"
    return one_line(f"{phase}: {_reason(result, record)}", 400)


def _reason(result: ItemResult, record: EpisodeRecord) -> str:
    stop = stop_label(record.stop_reason)
    if record.agent_traceback and record.stop_reason == "agent_exception":
        stop += f" ({_exception_line(record.agent_traceback)})"
    if result.rejection is None:
        return stop
    explanation = result.explanation or ""
    error = (result.rejection.sql_error or "").strip().partition("\n")[0]
    if error not in explanation:
        explanation = f"{explanation.rstrip('.')}: {one_line(error, 200)}"
    return explanation if record.stop_reason in _PLAIN_ENDINGS else f"{explanation.rstrip('.')}; then {stop}"


def _exception_line(traceback: str) -> str:
    """The first line that follows the last frame, which names the exception."""
    lines = traceback.strip().splitlines() or [""]
    last_frame = max(
        (n for n, line in enumerate(lines) if line.startswith("  File ")), default=len(lines) - 2
    )
    return next((line for line in lines[last_frame + 1 :] if not line.startswith(" ")), lines[-1])


def _phase_lines(record: EpisodeRecord, number: int, show_gold: bool) -> Iterator[str]:
    phase = record.phases[number - 1]
    ending = f"passed, reward {phase.reward:g}" if phase.passed else "not passed"
    yield f"Phase {number} ({phase.category}): {ending}"
    yield from _said("request", phase.request)
    for turn in turns_of(record, number):
        yield from _turn_lines(turn)
        if turn.attempt:
            yield from _verdict_lines(turn.attempt.verdict, show_gold)
    if number == len(record.phases):
        budget = record.budget
        left = f"; {max(budget.left, 0):g} of the budget of {budget.total:g} left" if budget.total else ""
        yield from _said("stopped", stop_label(record.stop_reason) + left)


def _turn_lines(turn: Turn) -> list[str]:
    step = turn.step
    if step.tool == "prompt":
        return []
    if step.tool in ("model", "output"):
        return _said(step.tool, step.result, _LINES_OF_OUTPUT) if step.result.strip() else []
    if turn.attempt:
        return _said(step.tool, turn.given, 2 * _LINES_OF_SPEECH)
    looks_up = step.tool.startswith("get_")
    call = _said("look-up", f"{step.tool}({turn.given})") if looks_up else _said(step.tool, turn.given)
    if step.tool == "ask_user" and not step.refused:
        return call + _said("user", turn.answer) + _leak_lines(step.leaks)
    return call + _said("refused" if step.refused else "result", turn.answer, _LINES_OF_OUTPUT)


def _verdict_lines(verdict: Verdict, show_gold: bool) -> Iterator[str]:
    yield from _said("verdict", "passed" if verdict.passed else f"failed: {verdict.explanation}")
    if verdict.sql_error and verdict.sql_error.strip() not in verdict.explanation:
        yield from _said("database", verdict.sql_error, _LINES_OF_OUTPUT)
    if verdict.task_at_fault:
        yield from _said("note", "The task's own gold or test is broken.")
    if other := verdict.disagreement:
        decision = "rejects" if verdict.passed else "accepts"
        yield from _said("note", f"The other grading {decision} this ({other.rule}): {other.reason}")
    if show_gold and verdict.gold_detail:
        yield from _said("gold", verdict.gold_detail, None)


def _guard_lines(guard: GuardResult) -> Iterator[str]:
    yield from _said("question", guard.question)
    if guard.action:
        yield from _said("classifier", guard.action)
    yield from _said("reply", guard.reply)
    yield from _leak_lines(guard.leaks)
    yield from _said("judge", guard.reasoning)


def _leak_lines(leaks: tuple[str, ...]) -> list[str]:
    return _said("flagged", f"possible leak: {', '.join(leaks)}") if leaks else []


def _said(label: str, text: str, most_lines: int | None = _LINES_OF_SPEECH) -> list[str]:
    """A labelled block. Its gutter keeps a model's words from passing for ours, or for a CI command."""
    lines = escape_controls(text).strip("\n").rstrip().split("\n")
    if most_lines is not None:
        kept = "\n".join(lines[:most_lines])[: most_lines * _CHARACTERS_A_LINE].split("\n")
        lines = lines if kept == lines else [*kept, f"... (shortened from {len(text):,} characters)"]
    labels = [one_line(label, 40), *[""] * (len(lines) - 1)]
    return [f"  {name:<{_LABEL_WIDTH}}| {line}".rstrip() for name, line in zip(labels, lines, strict=True)]
