"""The formats that google-adk 2.17.1 adds to the ADK's requests: schemas and envelopes."""

import json
from collections.abc import Mapping
from typing import Any

from pytest_birdinteract.episode.tools import Tool

_LONGEST_REJECTION = 200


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


def rejection(argument: str, value: object) -> str:
    """The start of the body with which FastAPI refuses an argument that is not text."""
    problem = {"type": "string_type", "loc": ["body", argument], "msg": "Input should be a valid string"}
    body = json.dumps({"detail": [problem | {"input": value}]}, ensure_ascii=False, separators=(",", ":"))
    return body[:_LONGEST_REJECTION]
