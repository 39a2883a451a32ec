"""Where a request is marked for Claude's prompt cache.

The cache is read only where a content block ends and an earlier request had a mark. Writing costs extra.
"""

import re
from typing import Any

POINTS_ARG = "cache_control_injection_points"
# The first message is shared by a database's tasks, and the last by the conversation's next call.
CACHE_POINTS = ({"location": "message", "index": 0}, {"location": "message", "index": -1})

# The provider looks for an earlier mark only 20 blocks back, so blocks must not be small.
_SHORTEST_BLOCK = 4000
_BLOCK_END = re.compile(r"\n\n(?=\S)")


def with_growing_message_marked(call: dict[str, Any]) -> dict[str, Any]:
    """litellm's arguments, changed if the whole conversation is one message.

    Such a message grows, so a mark at its end would be paid for and never read. Its text is sent as blocks
    that the next call will have too, and the unfinished last block stays behind the mark.
    """
    if call.get(POINTS_ARG) is not CACHE_POINTS or len(call["messages"]) != 1 or call["tools"]:
        return call
    (first,) = call["messages"]
    if not isinstance(first.get("content"), str):
        return call
    blocks: list[dict[str, Any]] = [{"type": "text", "text": text} for text in _in_blocks(first["content"])]
    if len(blocks) > 1:
        blocks[-2]["cache_control"] = {"type": "ephemeral"}
        first = {**first, "content": blocks}
    return {**call, POINTS_ARG: None, "messages": [first]}


def _in_blocks(text: str) -> list[str]:
    """Cut between paragraphs, so that no word is split. Adding to the text moves no cut."""
    blocks, start = [], 0
    while end := _BLOCK_END.search(text, start + _SHORTEST_BLOCK):
        blocks.append(text[start : end.end()])
        start = end.end()
    return [*blocks, text[start:]]
