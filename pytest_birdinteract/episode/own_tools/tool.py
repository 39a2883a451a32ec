"""`@tool`, which makes a typed function a tool, and the price of a call of one."""

import inspect
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from numbers import Real
from typing import Any, overload

import msgspec

from pytest_birdinteract.core.errors import AgentOutage, HarnessError, UsageError
from pytest_birdinteract.core.records import NOTE_KINDS
from pytest_birdinteract.core.user_code import call_sync_or_async, fault_of_another_loop, load_callable
from pytest_birdinteract.engines.registry import fault_of_our_limit
from pytest_birdinteract.episode.own_tools.context import OwnToolContext
from pytest_birdinteract.episode.own_tools.signature import Signature
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.shared import SharedEpisode
from pytest_birdinteract.episode.tools import TOOLS, Tool, ToolResult
from pytest_birdinteract.models.tokens import has_fewer_tokens

# The leaderboard's rule for a custom action: half a coin, and half a coin more unless it is short.
_HALF_A_COIN = 0.5
_LONG_CALL = "a long call"
_ARGUMENT_TOKENS = 250
_RESULT_TOKENS = 1000

# Providers refuse other names. The transcript has its own use for the reserved ones.
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_RESERVED = frozenset({*TOOLS, *NOTE_KINDS})
_LONGEST_ERROR = 2000


class OwnTool:
    """A function that `@tool` has made a tool. Calling it still calls the function.

    `cost` is None where the leaderboard's rule sets it.
    """

    def __init__(self, function: Callable[..., Any], cost: float | None, name: str | None) -> None:
        if not callable(function):
            raise UsageError("@tool takes a function. Give a cost by name, as in @tool(cost=1).")
        name = name or getattr(function, "__name__", "")
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise UsageError(f"A tool cannot be named {name!r}. Give @tool a name= of letters, digits and _.")
        if name.lower() in _RESERVED:
            raise UsageError(f"The name {name} is taken by the benchmark. Give the tool another.")
        is_number = isinstance(cost, Real) and not isinstance(cost, bool)
        if cost is not None and not (is_number and 0 <= cost < math.inf):
            raise UsageError(f"The tool {name} has the cost {cost!r}. Give a number of coins, at least 0.")
        update_wrapper(self, function, updated=())
        self.function = function
        self.name = name
        self.cost = None if cost is None else float(cost)
        self.signature = Signature(function, name)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    @property
    def terms(self) -> dict[str, Any]:
        """All that an agent is told of it."""
        signature = self.signature
        return {"description": signature.description, "parameters": signature.schema, "cost": self.cost}

    @property
    def source(self) -> str:
        """Its code, or nothing where Python cannot find that."""
        try:
            return inspect.getsource(self.function)
        except (OSError, TypeError):
            return ""


@overload
def tool(function: Callable[..., Any], /, *, cost: float | None = ..., name: str | None = ...) -> OwnTool: ...
@overload
def tool(*, cost: float | None = ..., name: str | None = ...) -> Callable[[Callable[..., Any]], OwnTool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, *, cost: float | None = None, name: str | None = None
) -> OwnTool | Callable[[Callable[..., Any]], OwnTool]:
    """Make `def name(context, ...) -> str` a tool, described by its annotations and its docstring.

    `cost` is in coins. Without it, a call costs 0.5, or 1 if its arguments or its result are long.
    """
    return partial(OwnTool, cost=cost, name=name) if function is None else OwnTool(function, cost, name)


def load_tools(given: Iterable[object]) -> tuple[OwnTool, ...]:
    """The tools, given as they are or as MODULE:NAME. Raises `UsageError`."""
    tools: dict[str, OwnTool] = {}
    for each in given:
        found = load_callable(each, "tool") if isinstance(each, str) else each
        if not isinstance(found, OwnTool):
            shown = each if isinstance(each, str) else getattr(each, "__name__", repr(each)[:80])
            raise UsageError(f"{shown} is not a tool. Put @tool, from pytest_birdinteract, above a function.")
        if tools.setdefault(found.name.lower(), found) is not found:
            raise UsageError(f"Two tools are named {found.name}. Give one of them another name.")
    # Sorted, so that the order of the options changes no prompt.
    return tuple(tools[name] for name in sorted(tools))


def with_own_tools(ruleset: Ruleset, tools: Iterable[OwnTool]) -> Ruleset:
    """The rules with these tools too. They are free in a mode that has no coins."""
    priced = ruleset.unit == "coins"
    for own in tools:
        by_length = priced and own.cost is None
        entry = _Entry(
            own.name,
            own.signature.description + (" A long call costs 0.5 coins more." if by_length else ""),
            partial(_run, own, by_length),
            {name: argument.description for name, argument in own.signature.arguments.items()},
            signature=own.signature,
        )
        costs = {own.name: _HALF_A_COIN, _LONG_CALL: _HALF_A_COIN} if by_length else {own.name: own.cost or 0}
        costs = {name: int(cost) if cost == int(cost) else cost for name, cost in costs.items() if priced}
        ruleset = replace(ruleset, tools=(*ruleset.tools, entry), costs={**ruleset.costs, **costs})
    return ruleset


@dataclass(frozen=True, kw_only=True)
class _Entry(Tool):
    """A tool of one's own as a ruleset holds it. Its arguments have types, and some may be left out."""

    signature: Signature
    own: bool = True

    def parameters(self) -> dict[str, Any]:
        schema: dict[str, Any] = msgspec.to_builtins(self.signature.schema)
        return schema

    def problem_with(self, arguments: Mapping[str, Any]) -> str | None:
        try:
            self.known(arguments)
        except (ValueError, TypeError) as problem:
            return str(problem)
        return None

    def known(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self.signature.convert(arguments), str_keys=True)
        return plain


def _run(own: OwnTool, by_length: bool, episode: SharedEpisode, /, **arguments: Any) -> ToolResult:
    call = partial(own.function, **own.signature.convert(arguments))
    context = OwnToolContext(episode)
    try:
        with episode.running_own_tool():
            result = ToolResult(_as_text(call_sync_or_async(call, context, episode.loop)))
    except (Exception, SystemExit) as error:
        if fault := _fault_in(error, own):
            raise fault from None
        said = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
        result = ToolResult(f"Error: {own.name} raised {said}", succeeded=False)
    episode.raise_if_failed()
    if by_length and not _is_short(arguments, result.plain):
        return replace(result, also_charged=_LONG_CALL)
    return result


def _fault_in(error: BaseException, own: OwnTool) -> HarnessError | None:
    """The fault that makes the episode an ERROR, if the error is one. Any other is told to the model."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (_fault_in(each, own) for each in error.exceptions)), None)
    if isinstance(error, AgentOutage):
        return error
    return fault_of_another_loop(error, f"The tool {own.name}") or fault_of_our_limit(error)


def _as_text(returned: object) -> str:
    if isinstance(returned, dict | list | tuple):
        return json.dumps(returned, ensure_ascii=False, default=str)
    return str(returned)


def _is_short(arguments: Mapping[str, Any], result: str) -> bool:
    written = " ".join(map(_as_text, arguments.values()))
    return has_fewer_tokens(written, _ARGUMENT_TOKENS) and has_fewer_tokens(result, _RESULT_TOKENS)
