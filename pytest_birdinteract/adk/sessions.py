"""The agent service: the built-in agent, one turn for each message of the orchestrator."""

import uuid
from typing import Any

from pytest_birdinteract.adk.messages import MODES, InitSession, Refusal, RunSession
from pytest_birdinteract.adk.open_episodes import OpenEpisodes, ServedTask
from pytest_birdinteract.agents.driver import supervise
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.interaction import Interaction
from pytest_birdinteract.episode.tools import ASK, SUBMIT, TOOLS
from pytest_birdinteract.runs.chosen import chosen_conversation
from pytest_birdinteract.runs.sitting import Sitting
from pytest_birdinteract.values.errors import HarnessError

_MOST_BUDGET = 1e6


class AgentSession:
    """The built-in agent's conversation about one task.

    `given` is the orchestrator's state. It comes back in every reply, and may set the budget.
    """

    def __init__(self, sitting: Sitting, given: dict[str, Any]) -> None:
        self.id = str(uuid.uuid4())
        self._episode = sitting.episode
        self._given = given
        self._conversation = chosen_conversation(sitting.seat, Interaction(sitting.episode))
        _adopt_budget(sitting.episode, given)

    def header(self) -> dict[str, Any]:
        episode = self._episode
        mode = f"{episode.ruleset.name}-interact"
        return {"task_id": episode.task.instance_id, "mode": mode, "session_id": self.id}

    def take_turn(self, message: str) -> str:
        """Return the model's last words. In the ADK the agent keeps the budget, so it binds in a turn."""
        episode, start = self._episode, len(self._episode.steps)
        if not episode.done:
            supervise(lambda _: self._converse(message), episode)
        said = [step.result for step in episode.steps[start:] if step.tool == "model" and step.result]
        return said[-1] if said else ""

    def state(self) -> dict[str, Any]:
        episode, progress = self._episode, self._episode.progress
        calls = [step for step in episode.steps if step.tool in TOOLS]
        played = [(step, step.plain) for step in calls if not step.refused]
        passed = [phase.passed for phase in progress.opened]
        return self._given | {
            "current_phase": progress.number,
            "task_done": episode.done,
            "phase1_completed": passed[0],
            "phase2_completed": passed[1:] == [True],
            "total_reward": progress.reward,
            "budget_remaining": episode.balance.left,
            "dialogue_history": [
                {"role": role, "content": content}
                for step, answer in played
                if step.tool == ASK.name
                for role, content in (("agent", step.args["question"]), ("user", answer))
            ],
            "tool_trajectory": [{"tool": s.tool, "args": s.args, "result": s.result} for s in calls],
            "_last_submit_raw": next((text for s, text in reversed(played) if s.tool == SUBMIT.name), ""),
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


def init_session(desk: OpenEpisodes, request: InitSession) -> dict[str, Any]:
    _require_model(desk, request.task_id)
    if request.task_id not in desk.run.task_ids:
        # The protocol has this port accept any id. Running such a session is what fails.
        return {"task_id": request.task_id, "mode": request.mode, "session_id": str(uuid.uuid4())}
    with desk.joining(request.task_id, "agent", MODES.get(request.mode), anew=request.reset) as play:
        return _session_of(play, request.state or {}, anew=request.reset).header()


def run_session(desk: OpenEpisodes, request: RunSession) -> dict[str, Any]:
    _require_model(desk, request.task_id)
    with desk.joining(request.task_id, "agent", MODES.get(request.mode), anew=False) as play:
        with desk.playing(request.task_id) as sitting:
            session = _session_of(play, {}, anew=False)
            response = session.take_turn(request.message)
        if sitting.episode.done and "database" not in desk.services:
            # Only the database service has a route that ends an episode.
            desk.store(play)
        return session.header() | {"response": response, "state": session.state()}


def _session_of(play: ServedTask, given: dict[str, Any], *, anew: bool) -> AgentSession:
    assert play.sitting
    if play.session is None or anew:
        play.session = AgentSession(play.sitting, given)
    return play.session


def _require_model(desk: OpenEpisodes, task_id: str) -> None:
    if "agent" not in desk.run.settings.models:
        cause = "The agent service needs a model. Start birdi serve with --model NAME."
        # The orchestrator goes on to clean up, which would score the unplayed task as a failure.
        desk.fail(task_id, HarnessError(cause))
        raise Refusal(503, cause)


def _adopt_budget(episode: Episode, given: dict[str, Any]) -> None:
    """The orchestrator has a patience option of its own, and passes on the budget that it gives."""
    budget, balance = (
        given.get("budget_remaining" if episode.ruleset.unit == "coins" else "max_turn"),
        episode.balance,
    )
    if isinstance(budget, int | float) and 0 <= budget <= _MOST_BUDGET and budget != balance.total:
        episode.warnings.append(
            f"the orchestrator set a budget of {budget}; the run's patience gives {balance.total}"
        )
        balance.reset(float(budget))
