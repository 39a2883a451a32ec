"""The formats that google-adk 2.17.1 adds to the ADK's requests: schemas, envelopes and fixed lines."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_birdinteract.episode.tools import Tool

_LONGEST_REJECTION = 200


def identity(name: str, description: str) -> str:
    """What follows the system prompt."""
    return (
        f'\n\nYou are an agent. Your internal name is "{name}". The description about you is "{description}".'
    )


def tool_spec(tool: Tool) -> dict[str, Any]:
    """With the schema that pydantic makes of the tool's signature."""
    properties = {
        name: {"title": name.replace("_", " ").title(), "type": "string"} for name in tool.arguments
    }
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    if properties:
        title = f"{tool.name}Params"
        parameters = {
            "properties": properties,
            "required": list(properties),
            "title": title,
            "type": "object",
        }
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def envelope(result: str | Mapping[str, str]) -> str:
    """A tool message's content."""
    return json.dumps({"result": result} if isinstance(result, str) else result, ensure_ascii=False)


def unknown_tool(name: str, known: Iterable[str]) -> dict[str, str]:
    return {
        "error": f"Invoking `{name}()` failed as no tool with that name is available. The tools you can call "
        f"are: {', '.join(known)}. You could retry, but it is IMPORTANT that you only call a tool from that "
        "list."
    }


def missing_arguments(name: str, missing: Iterable[str]) -> dict[str, str]:
    lines = (
        f"Invoking `{name}()` failed as the following mandatory input parameters are not present:",
        *missing,
        "You could retry calling this tool, but it is IMPORTANT for you to provide all the mandatory "
        "parameters.",
    )
    return {"error": "\n".join(lines)}


def rejection(argument: str, value: object) -> str:
    """The start of the body with which FastAPI refuses an argument that is not text."""
    problem = {"type": "string_type", "loc": ["body", argument], "msg": "Input should be a valid string"}
    body = json.dumps({"detail": [problem | {"input": value}]}, ensure_ascii=False, separators=(",", ":"))
    return body[:_LONGEST_REJECTION]
