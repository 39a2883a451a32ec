"""The `adk` protocol: BIRD-Interact-ADK, the harness that the benchmark's authors recommend."""

from pytest_birdinteract.protocols.base import Protocol


class _Adk(Protocol):
    name = "adk"
    modes = ("c", "a")
    dialects = ("postgresql",)


PROTOCOL = _Adk()
