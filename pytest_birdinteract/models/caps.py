"""Finds a cap on a reply's tokens that a server may take, from its refusal of a higher one."""

import re

from pytest_birdinteract.models.faults import CallFault, FaultKind

_ABOVE_MAXIMUM = re.compile(
    r"(?:max_tokens: \d+ >|tokens you requested exceeds the model limit of|model supports at most) (\d+)"
)
_ABOVE_ROOM = re.compile(r"exceed context limit: (?P<prompt>\d+) \+ \d+ > (?P<context>\d+)")
_ABOVE_ROOM_ON_VLLM = re.compile(r"\(\d+ > (?P<context>\d+) - (?P<prompt>\d+)\)")
_TOTAL_ABOVE_CONTEXT = re.compile(
    r"context length is (\d+) tokens.{0,40}?(\d+) tokens \(.{0,120}?(\d+) in the (?:output|completion)"
)
_SMALLEST_GUESS = 128


def models_maximum(fault: CallFault) -> int | None:
    """The most that the model ever writes, if the refusal names that."""
    return int(found[1]) if (found := _ABOVE_MAXIMUM.search(str(fault))) else None


def room_left(fault: CallFault, cap: int | None) -> int | None:
    """What the prompt leaves of the context, or a guess. `cap` is the one that was refused."""
    said = str(fault)
    if room := _ABOVE_ROOM.search(said) or _ABOVE_ROOM_ON_VLLM.search(said):
        return int(room["context"]) - int(room["prompt"])
    if total := _TOTAL_ABOVE_CONTEXT.search(said):
        context, requested, output = map(int, total.groups())
        return context - (requested - output)
    # A server that names the cap has counted it in. vLLM then gives only a lower bound for the prompt.
    if cap and fault.kind is FaultKind.OVERFLOW and re.search(rf"\b{cap}\b", said):
        return cap // 2 if cap // 2 >= _SMALLEST_GUESS else None
    return None
