"""Where each of the ADK's sentences stands, in the official copy or in google-adk, and our name for it."""

from typing import NamedTuple

from pytest_birdinteract.episode.tools import TOOLS
from pytest_birdinteract.protocols.words import google_adk
from pytest_birdinteract.protocols.words.official_copy import OfficialCopy, UnreadableCopy, templates

_PROJECT = "BIRD-Interact-ADK"
_TOOLS_FILE = "system_agent/tools.py"


class WordSource(NamedTuple):
    """The strings that a function gives to one name, as `Function.literals` finds them.

    `names` has an entry for each, in order: our name and then those of its fields, or None to skip it.
    """

    function: str
    given_to: str | None
    names: tuple[str | None, ...]


PLACES = {
    "system_agent/agent.py": (
        WordSource("build_agent", "name", ("a_name", "c_name")),
        WordSource("build_agent", "description", ("a_description", "c_description")),
    ),
    "orchestrator/ainteract.py": (
        WordSource("run_single_task", "initial_message", ("a_opening database task request budget",)),
    ),
    "orchestrator/cinteract.py": (
        WordSource("run_single_task", "phase1_msg", ("c_opening request budget",)),
        WordSource("run_single_task", "debug_msg", ("retry_after_error_1 error", "retry_1")),
        WordSource("run_single_task", "fu_msg", ("c_follow_up request",)),
        WordSource("run_single_task", "p2_debug_msg", ("retry_after_error_2 error", "retry_2")),
    ),
    "system_agent/callbacks.py": (
        WordSource("before_tool_callback", "error", ("unaffordable left",)),
        WordSource("after_tool_callback", "budget_note", ("coins_note left total",)),
    ),
    "system_agent/callbacks_cinteract.py": (
        WordSource("before_model_callback", "text", (None, None, "after_submission")),
        WordSource("after_tool_callback", "return", ("questions_note left total",)),
    ),
    _TOOLS_FILE: (
        WordSource(
            "execute_sql",
            "return",
            ("sql_rejected status body", None, None, "sql_failure error", None),
        ),
        WordSource("get_column_meaning", "return", (None, "column_rejected", None)),
        WordSource("get_knowledge_definition", "return", (None, "knowledge_rejected", None)),
        WordSource("ask_user", "answer", (None, "question_rejected")),
        WordSource("submit_sql", "parts.append", ("reward reward", "follow_up request", "coins_left left")),
    ),
    "db_environment/server.py": (
        WordSource("_format_result", "return", ("no_result", "no_rows")),
        WordSource("_execute_sql_sync", "error", ("query_error error", "query_timed_out")),
        WordSource("execute_sql_endpoint", "error", ("not_a_query",)),
        WordSource(
            "_submit_sql_sync",
            "message",
            (
                *(None, "did_not_run error", "timed_out", None, "wrong", None, None, None, None),
                *("passed_with_follow_up reward", "passed_1 reward", "passed_2 reward"),
                *("failed phase message", None),
            ),
        ),
        WordSource("get_column_meaning", "meaning", ("no_column_meaning",)),
        WordSource("get_knowledge", "knowledge", ("no_knowledge",)),
    ),
    "user_simulator/server.py": (
        WordSource("_generate_response", "return", (None, None, None, None, "no_answer")),
    ),
}

_LIBRARY_PLACES = {
    google_adk.IDENTITY: (
        WordSource(
            "_IdentityLlmRequestProcessor.run_async",
            "si",
            ("agent_name name", "agent_description description"),
        ),
    ),
    google_adk.ERROR_HANDLER: (
        WordSource("build_tool_not_found_response", "error", ("unknown_tool tool known",)),
    ),
    google_adk.FUNCTION_TOOL: (
        WordSource("FunctionTool.run_async", "error_str", ("missing_arguments tool missing",)),
    ),
}


def read_words(copy: OfficialCopy) -> dict[str, str]:
    """Raises `UnreadableCopy`. A tool's description goes under the tool's name."""
    tools = copy.file(f"{_PROJECT}/{_TOOLS_FILE}")
    words = {name: tools.function(name).docstring for name in TOOLS}
    library = _library()
    files = [(copy.file(f"{_PROJECT}/{path}"), places) for path, places in PLACES.items()]
    files += [(library.file(path), places) for path, places in _LIBRARY_PLACES.items()]
    for file, places in files:
        for function, given_to, names in places:
            literals = file.function(function).literals(given_to, count=len(names))
            words |= templates(literals, {position: name for position, name in enumerate(names) if name})
    return words


def _library() -> OfficialCopy:
    if folder := google_adk.find_files():
        return OfficialCopy(folder)
    raise UnreadableCopy(
        f"The adk protocol reads some files of google-adk {google_adk.VERSION}, which are missing or changed",
        "Run `birdi setup official` to fetch them.",
    )
