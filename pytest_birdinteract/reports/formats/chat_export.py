"""A run's episodes as conversations in the OpenAI shape, for fine-tuning."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_birdinteract.core.chat import Message
from pytest_birdinteract.core.manifest import Item, Manifest
from pytest_birdinteract.core.records import Chat, EpisodeRecord
from pytest_birdinteract.protocols.finding import find_protocol


def chat_line(item: Item, record: EpisodeRecord, manifest: Manifest) -> str | None:
    """None if the agent did nothing."""
    chat = record.chat or Chat(tuple(_from_steps(record)), _tools_of(manifest))
    if not any(message.get("role") == "assistant" for message in chat.messages):
        return None
    line = {
        "instance_id": item.instance_id,
        "repeat": item.repeat,
        "database": item.database,
        "reward": record.reward,
        "messages": chat.messages,
        "tools": chat.tools,
    }
    return f"{json.dumps(line)}\n"


def _tools_of(manifest: Manifest) -> Sequence[dict[str, Any]]:
    ruleset = find_protocol(manifest.settings.protocol).rules(manifest.settings.mode, manifest.dialect)
    own = [
        {"name": name, "description": terms["description"], "parameters": terms["parameters"]}
        for name, terms in manifest.provenance.tools.items()
    ]
    return [*map(ruleset.spec, ruleset.tools), *({"type": "function", "function": each} for each in own)]


def _from_steps(record: EpisodeRecord) -> Iterator[Message]:
    """For an agent that recorded no conversation: its calls, written as a model's function calls."""
    prompts = [step for step in record.steps if step.kind == "prompt"]
    if not prompts:
        yield from ({"role": "user", "content": phase.request} for phase in record.phases[:1])
    words: str | None = None
    for number, step in enumerate(record.steps):
        if words and step.kind in ("model", "prompt", "invalid"):
            yield {"role": "assistant", "content": words}
            words = None
        if step.kind == "model":
            words = step.result
        elif step.kind in ("prompt", "invalid"):
            instructs = number == 0 and len(prompts) > 1 and record.steps[1] is prompts[1]
            yield {"role": "system" if instructs else "user", "content": step.result}
        elif step.kind != "output":
            call_id = f"call{number:05}"
            function = {"name": step.tool, "arguments": json.dumps(dict(step.args), ensure_ascii=False)}
            call = {"id": call_id, "type": "function", "function": function}
            yield {"role": "assistant", "content": words or None, "tool_calls": [call]}
            yield {"role": "tool", "tool_call_id": call_id, "content": step.result}
            words = None
    if words:
        yield {"role": "assistant", "content": words}
