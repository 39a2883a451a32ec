"""The built-in agent as it is served: one turn for each message of the orchestrator."""

import uuid
from typing import Any

from pytest_birdinteract.episode.agents.driver import supervise
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.interaction import Interaction
from pytest_birdinteract.reports.formats.export import dialogue_history, tool_trajectory
from pytest_birdinteract.runs.item_run import ItemRun

_MOST_BUDGET = 1e6


class AgentSession:
    """The built-in agent's conversation about one task.

    `given` is the orchestrator's state. It comes back in every reply, and may set the budget.
    """

    def __init__(self, item_run: ItemRun, given: dict[str, Any]) -> None:
        self.id = str(uuid.uuid4())
        self._episode = item_run.episode
        self._given = given
        worker = item_run.worker
        self._conversation = worker.players.make_conversation(
            Interaction(item_run.episode), worker.inputs.prompts
        )
        _adopt_budget(item_run.episode, given)

    def header(self) -> dict[str, Any]:
        episode = self._episode
        mode = f"{episode.ruleset.name}-interact"
        return {"task_id": episode.task.instance_id, "mode": mode, "session_id": self.id}

    def take_turn(self, message: str) -> str:
        """Return the model's last text. The budget is enforced here, as the ADK's agent does."""
        episode, start = self._episode, len(self._episode.steps)
        if not episode.done:
            supervise(lambda _: self._converse(message), episode)
        said = [step.result for step in episode.steps[start:] if step.tool == "model" and step.result]
        return said[-1] if said else ""

    def state(self) -> dict[str, Any]:
        episode, progress = self._episode, self._episode.progress
        passed = [phase.passed for phase in progress.opened]
        return self._given | {
            "current_phase": progress.number,
            "task_done": episode.done,
            "phase1_completed": passed[0],
            "phase2_completed": passed[1:] == [True],
            "total_reward": progress.reward,
            "budget_remaining": episode.balance.left,
            "dialogue_history": list(dialogue_history(episode.steps)),
            "tool_trajectory": list(tool_trajectory(episode.steps, episode.balance.total)),
            "_last_submit_raw": _last_verdict(episode),
        }

    def _converse(self, message: str) -> None:
        conversation = self._conversation
        if not conversation.messages:
            conversation.instruct()
            if conversation.interaction.request.strip() not in message:
                conversation.tell_request()
        if message.strip():
            conversation.tell(message)
        conversation.take_turn()


def _adopt_budget(episode: Episode, given: dict[str, Any]) -> None:
    """The orchestrator has a patience option of its own, and passes on the budget that it gives."""
    budget = given.get("budget_remaining" if episode.ruleset.unit == "coins" else "max_turn")
    balance = episode.balance
    if isinstance(budget, int | float) and 0 <= budget <= _MOST_BUDGET and budget != balance.total:
        episode.warnings.append(
            f"the orchestrator set a budget of {budget}; the run's patience gives {balance.total}"
        )
        balance.reset(float(budget))


def _last_verdict(episode: Episode) -> str:
    """The last verdict, in the database service's words. The orchestrator looks for the error flag in it."""
    for number, phase in reversed(list(enumerate(episode.progress.opened, 1))):
        if phase.attempts:
            opens = number < len(episode.progress.opened)
            return episode.wording.verdict(
                number, phase.attempts[-1].verdict, phase.reward, opens_follow_up=opens
            )
    return ""
