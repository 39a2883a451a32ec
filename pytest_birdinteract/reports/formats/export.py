"""A run in the benchmark's own formats: the leaderboard file and the ADK's result JSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.records import Budget, EpisodeRecord, Step
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.reports.caveats import model_name
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.output import json_text


def leaderboard_file(results: Sequence[ItemResult], manifest: Manifest) -> str:
    """SQL is written exactly as it was submitted. JSON's escapes keep it harmless."""
    players = {
        "model": model_name(manifest, "agent") or manifest.provenance.agent,
        "user_simulator": model_name(manifest, "user") or manifest.provenance.user,
    }
    lines = (
        {
            "instance_id": result.item.instance_id,
            **_answers(result),
            "prompt_flow": [players | step for step in _prompt_flow(result.record)] if result.record else [],
        }
        for result in results
    )
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def _answers(result: ItemResult) -> dict[str, object]:
    """The leaderboard's two keys, and for a conversation the others that `--birdi-predictions` reads."""
    numbers = range(1, max(result.item.phase_count, 2) + 1)
    answers: dict[str, object] = {f"subtask_{n}_predicted_sql": final_sql(result, n) for n in numbers}
    for number, phase in enumerate(result.scored_phases, start=1):
        if phase.attempts and (reason := phase.attempts[-1].declined) is not None:
            answers[f"subtask_{number}_declined"] = reason.strip() or "No reason was given."
    return answers


def final_sql(result: ItemResult, phase: int) -> list[str]:
    """The submission that decided the phase. An errored episode scored nothing, so it has none."""
    attempts = [attempt for opened in result.scored_phases[phase - 1 : phase] for attempt in opened.attempts]
    return list(attempts[-1].sql) if attempts else []


def _prompt_flow(record: EpisodeRecord) -> list[dict[str, Any]]:
    """One entry an action, and a last one for what the agent was told after its last action.

    `prompt` is what was new to the agent. A model sees results only at its next call, so the later
    actions of one reply have none.
    """
    has_model = any(step.kind == "model" for step in record.steps)
    flow: list[dict[str, Any]] = []
    unseen = (
        [] if any(step.kind == "prompt" for step in record.steps) else [p.request for p in record.phases[:1]]
    )
    left = record.budget.total
    for step in record.steps:
        if step.kind == "prompt":
            unseen.append(step.result)
        if step.kind in ("prompt", "output"):
            continue
        if step.kind == "model" or not has_model:
            flow.append(_flow_entry("\n\n".join(unseen), step, left))
            unseen = []
        elif not flow or flow[-1]["action"]:
            flow.append(_flow_entry("", step, left))
        if step.kind != "model":
            left = max(step.budget_left, 0)
            action = f"{step.tool}({json.dumps(dict(step.args), ensure_ascii=False)})"
            flow[-1] |= {"action": action, "action_cost": step.cost, "remaining_budget": left}
            unseen.append(step.result)
    if flow and any(unseen):
        flow.append(_flow_entry("\n\n".join(unseen), Step(len(record.phases), "prompt"), left))
    return flow


def _flow_entry(prompt: str, step: Step, left: float) -> dict[str, Any]:
    return {
        "prompt": prompt,
        "response": step.result if step.kind == "model" else "",
        "action": "",
        "remaining_budget": left,
        "action_input_tokens": step.input_tokens,
        "action_output_tokens": step.output_tokens,
        "action_cost": 0,
    }


def adk_result(results: Sequence[ItemResult], manifest: Manifest) -> str:
    total, reward = len(results), sum(result.reward for result in results)
    first, second = (sum(result.passed_phase(phase) for result in results) for phase in (1, 2))
    metrics = {
        "total_tasks": total,
        "total_reward": float(reward),
        "average_reward": float(reward / total),
        "phase1_rate": first / total,
        "phase2_rate": second / total,
        "phase1_count": first,
        "phase2_count": second,
    }
    ruleset = find_ruleset(manifest.settings.mode)
    tasks = [_adk_task(result, in_coins=ruleset.unit == "coins") for result in results]
    mode = ruleset.title.lower() if ruleset.on_leaderboard else ruleset.name
    return json_text({"mode": mode, "metrics": metrics, "results": tasks})


def _adk_task(result: ItemResult, *, in_coins: bool) -> dict[str, Any]:
    item, record = result.item, result.record
    steps, budget = (record.steps, record.budget) if record else ((), Budget())
    left = max(budget.left, 0)
    return {
        "task_id": item.instance_id,
        "instance_id": item.instance_id,
        "database": item.database,
        "phase1_passed": result.passed_phase(1),
        "phase2_passed": result.passed_phase(2),
        "has_follow_up": item.phase_count > 1,
        "total_reward": float(result.reward),
        "dialogue_history": list(dialogue_history(steps)),
        "tool_trajectory": list(tool_trajectory(steps, budget.total)),
        "elapsed_seconds": record.seconds if record else 0.0,
        **({"budget_used": budget.total - left, "budget_remaining": left} if in_coins else {}),
        **({} if result.played_out else {"error": result.explanation or "not played"}),
    }


def tool_trajectory(steps: Sequence[Step], total: float) -> Iterator[dict[str, Any]]:
    """The tool calls in the ADK's form. `total` is the budget at the start."""
    before = total
    for step in steps:
        if step.kind == "call":
            call = {"type": "tool", "tool": step.tool, "args": dict(step.args), "result": step.result}
            yield call | {"cost": step.cost, "budget_before": before, "budget_after": step.budget_left}
        before = step.budget_left


def dialogue_history(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    for step in steps:
        if step.tool == "ask_user" and not step.refused:
            yield {"role": "agent", "content": step.args.get("question", "")}
            yield {"role": "user", "content": step.plain}
