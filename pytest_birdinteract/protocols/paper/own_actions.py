"""Tools of one's own as further actions of the paper's a-Interact. The words are ours."""

import ast
import json
from typing import Any

from pytest_birdinteract.core.threads import warnings_ignored
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.tools import Tool


def own_actions_text(ruleset: Ruleset) -> str:
    """What the prompt must add about them, if there are any."""
    lines = [
        f"- {tool.name}({', '.join(f'{name}=...' for name in tool.arguments)}): {ruleset.description(tool)} "
        f"Arguments: {json.dumps(tool.parameters(), ensure_ascii=False)}"
        for tool in ruleset.tools
        if tool.own
    ]
    heading = "The Environment also takes these actions. Write their arguments as Python literals."
    return "\n".join(["", heading, *lines, ""]) if lines else ""


def own_arguments(tool: Tool, action: str) -> dict[str, Any] | None:
    """None unless the action is a call with literal arguments."""
    try:
        with warnings_ignored():
            call = ast.parse(action.strip(), mode="eval").body
        if not isinstance(call, ast.Call) or len(call.args) > len(tool.arguments):
            return None
        written = dict(zip(tool.arguments, call.args, strict=False))
        written |= {each.arg or "": each.value for each in call.keywords}
        return {name: ast.literal_eval(value) for name, value in written.items()}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
