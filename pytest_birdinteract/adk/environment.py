"""The routes of the database environment and the simulated user. Each is one call of the episode."""

import json
from typing import Any

from msgspec.structs import asdict

from pytest_birdinteract.adk import messages
from pytest_birdinteract.adk.messages import MODES, Refusal, Service
from pytest_birdinteract.adk.open_episodes import OpenEpisodes
from pytest_birdinteract.adk.remote_services import LOOK_UPS
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.tools import ASK, EXECUTE, SUBMIT, ToolResult
from pytest_birdinteract.reports.item_results import stop_label

Reply = dict[str, Any]


def init_task(service: Service, desk: OpenEpisodes, request: messages.InitTask) -> Reply:
    with desk.joining(request.task_id, service, MODES.get(request.task_data.mode)):
        return {"status": "ok", "task_id": request.task_id}


def cleanup_task(desk: OpenEpisodes, request: messages.ForTask) -> Reply:
    desk.clean_up(request.task_id)
    return {"status": "ok", "task_id": request.task_id}


def execute(desk: OpenEpisodes, request: messages.Sql) -> Reply:
    with desk.playing(request.task_id) as sitting:
        result = _call(sitting.episode, EXECUTE.name, request)
    text, error = (result.plain, None) if result.succeeded else ("", result.plain)
    return {"result": text, "success": result.succeeded, "error": error}


def submit(desk: OpenEpisodes, request: messages.Submit) -> Reply:
    with desk.playing(request.task_id) as sitting:
        phase = sitting.episode.progress.number
        result = _call(sitting.episode, SUBMIT.name, request)
    return {
        "passed": result.succeeded,
        "message": result.plain,
        "reward": result.paid,
        "phase_completed": phase if result.succeeded else None,
        "has_follow_up": result.follow_up is not None,
        "follow_up_query": result.follow_up,
    }


def look_up(tool: str, desk: OpenEpisodes, request: messages.ForTask) -> Reply:
    with desk.playing(request.task_id) as sitting:
        text = _call(sitting.episode, tool, request).plain
    _, name = LOOK_UPS[tool]
    return {name: json.loads(text) if name == "names" else text}


def knowledge(desk: OpenEpisodes, request: messages.Knowledge) -> Reply:
    tool = "get_knowledge_definition" if request.knowledge_name else "get_all_knowledge_definitions"
    return look_up(tool, desk, request)


def ask(desk: OpenEpisodes, request: messages.Ask) -> Reply:
    with desk.playing(request.task_id) as sitting:
        return {"answer": _call(sitting.episode, ASK.name, request).plain}


def phase_transition(desk: OpenEpisodes, request: messages.ForTask) -> Reply:
    with desk.playing(request.task_id) as sitting:
        episode = sitting.episode
        episode.move_user_to_follow_up()
        early = "the user was moved on to the follow-up before phase 1 had passed"
        if episode.progress.number < len(episode.task.phases) and early not in episode.warnings:
            episode.warnings.append(early)
    return {"status": "ok", "phase": 2}


def _call(episode: Episode, tool: str, request: messages.ForTask) -> ToolResult:
    """A call that was not played must not look like a wrong answer."""
    result = episode.call(tool, asdict(request), enforce=False)
    if episode.error is None and (result.refused or episode.time_left() <= 0):
        reason = "deadline" if episode.time_left() <= 0 else "tool_call_limit"
        raise Refusal(409, f"No more calls are taken: {stop_label(reason)}. /init_task starts a new episode.")
    return result
