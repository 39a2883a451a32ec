"""What each route does. The agent's routes play a turn, and the others make one call of the episode."""

import json
import uuid
from typing import Any

from msgspec.structs import asdict

from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.entry.services import messages
from pytest_birdinteract.entry.services.messages import MODES, PlayKey, Refusal, Service
from pytest_birdinteract.entry.services.open_episodes import OpenEpisodes, ServedTask
from pytest_birdinteract.entry.services.remote_services import LOOK_UPS
from pytest_birdinteract.entry.services.sessions import AgentSession
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.tools import ASK, EXECUTE, SUBMIT, ToolResult
from pytest_birdinteract.protocols.adk.limits import ONLY_COUNTED
from pytest_birdinteract.reports.item_results import stop_label

ReplyBody = dict[str, Any]


def init_session(episodes: OpenEpisodes, request: messages.InitSession) -> ReplyBody:
    _require_model(episodes, request.key)
    if request.task_id not in episodes.tasks.task_ids:
        # The protocol has this port accept any id. Running such a session is what fails.
        return {"task_id": request.task_id, "mode": request.mode, "session_id": str(uuid.uuid4())}
    with episodes.joining(request.key, "agent", MODES.get(request.mode), anew=request.reset) as served:
        return _session_of(served, request.state or {}, anew=request.reset).header()


def run_session(episodes: OpenEpisodes, request: messages.RunSession) -> ReplyBody:
    _require_model(episodes, request.key)
    with episodes.joining(request.key, "agent", MODES.get(request.mode), anew=False) as served:
        with episodes.playing(request.key) as item_run:
            session = _session_of(served, {}, anew=False)
            response = session.take_turn(request.message)
        if item_run.episode.done and "database" not in episodes.services:
            # Only the database service has a route that ends an episode.
            episodes.store(served)
        return session.header() | {"response": response, "state": session.state()}


def init_task(service: Service, episodes: OpenEpisodes, request: messages.InitTask) -> ReplyBody:
    with episodes.joining(request.key, service, MODES.get(request.task_data.mode)) as served:
        served.orchestrated |= service == "user" and not served.begun
        return {"status": "ok", "task_id": request.task_id}


def cleanup_task(episodes: OpenEpisodes, request: messages.ForTask) -> ReplyBody:
    episodes.clean_up(request.key)
    return {"status": "ok", "task_id": request.task_id}


def execute(episodes: OpenEpisodes, request: messages.Sql) -> ReplyBody:
    with episodes.playing(request.key) as item_run:
        result = _call(item_run.episode, EXECUTE.name, request)
    text, error = (result.plain, None) if result.succeeded else ("", result.message or result.plain)
    return {"result": text, "success": result.succeeded, "error": error}


def submit(episodes: OpenEpisodes, request: messages.Submit) -> ReplyBody:
    with episodes.playing(request.key) as item_run:
        phase = item_run.episode.progress.number
        result = _call(item_run.episode, SUBMIT.name, request)
    return {
        "passed": result.succeeded,
        "message": result.message or result.plain,
        "reward": result.paid,
        "phase_completed": phase if result.succeeded else None,
        "has_follow_up": result.follow_up is not None,
        "follow_up_query": result.follow_up,
    }


def look_up(tool: str, episodes: OpenEpisodes, request: messages.ForTask) -> ReplyBody:
    with episodes.playing(request.key) as item_run:
        text = _call(item_run.episode, tool, request).plain
    _, name = LOOK_UPS[tool]
    return {name: json.loads(text) if name == "names" else text}


def knowledge(episodes: OpenEpisodes, request: messages.KnowledgeBody) -> ReplyBody:
    tool = "get_knowledge_definition" if request.knowledge_name else "get_all_knowledge_definitions"
    return look_up(tool, episodes, request)


def ask(episodes: OpenEpisodes, request: messages.Ask) -> ReplyBody:
    with episodes.asking(request.key) as item_run:
        return {"answer": _call(item_run.episode, ASK.name, request).plain}


def phase_transition(episodes: OpenEpisodes, request: messages.ForTask) -> ReplyBody:
    with episodes.playing(request.key) as item_run:
        episode = item_run.episode
        episode.dialogue.move_to(min(2, len(episode.task.phases)))
        early = "the user was moved on to the follow-up before phase 1 had passed"
        if episode.progress.number == 1 < len(episode.task.phases) and early not in episode.warnings:
            episode.warnings.append(early)
    return {"status": "ok", "phase": 2}


def _session_of(served: ServedTask, given: dict[str, Any], *, anew: bool) -> AgentSession:
    assert served.item_run
    if served.session is None or anew:
        served.session = AgentSession(served.item_run, given)
    return served.session


def _require_model(episodes: OpenEpisodes, key: PlayKey) -> None:
    if "agent" not in episodes.tasks.run.settings.models:
        cause = "The agent service needs a model. Start birdi serve with --model NAME."
        # The orchestrator goes on to clean up, which would score the unplayed task as a failure.
        episodes.fail(key, HarnessError(cause))
        raise Refusal(503, cause)


def _call(episode: Episode, tool: str, request: messages.ForTask) -> ToolResult:
    """A call that was not played must not look like a wrong answer."""
    result = episode.call(tool, asdict(request), ONLY_COUNTED)
    if episode.error is None and (result.refused or episode.time_left() <= 0):
        reason = "deadline" if episode.time_left() <= 0 else "tool_call_limit"
        raise Refusal(409, f"No more calls are taken: {stop_label(reason)}. /init_task starts a new episode.")
    return result
