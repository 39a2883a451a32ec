"""Sorts a failed call by what can be done about it.

litellm's exception classes do not tell: an exhausted quota is a RateLimitError, and a refused
connection an InternalServerError. So the status and the provider's own words decide.
"""

import json
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

from pytest_birdinteract.core.records import Usage


class FaultKind(Enum):
    """Why a call failed, in the terms that decide what is done next."""

    RATE_LIMIT = auto()
    TRANSIENT = auto()
    PERMANENT = auto()
    FILTERED = auto()
    BAD_CALL = auto()
    OVERFLOW = auto()
    UNAVAILABLE = auto()
    KEY = auto()
    PERMISSION = auto()
    QUOTA = auto()
    UNKNOWN_MODEL = auto()
    NO_TOOLS = auto()
    ARGUMENT = auto()
    NEEDS_RESPONSES = auto()
    NEEDS_STREAM = auto()
    NO_STREAM = auto()
    NO_TEXT_AT_CAP = auto()


class CallFault(Exception):
    """A failed model call.

    Its text is safe to show. `retry_after` is the wait, in seconds, that the provider asked for.
    `paid` is set if the provider billed the call all the same.
    """

    def __init__(self, kind: FaultKind, text: str, retry_after: float | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.retry_after = retry_after
        self.paid: Usage | None = None


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_QUOTA = _any_of(
    r"insufficient[_ ](balance|credits|funds)",
    r"credit balance is too low",
    r"billing[_ ](hard[_ ]limit|not[_ ]active|error)",
    r"reached your .{0,30}usage limits",
    r"spend(ing)?[_ ](limit|cap)",
    r"credits (are|have been) (depleted|exhausted)",
    r"free (allocated )?quota exceeded",
    r"\blimit: 0(?!\.?\d)",
    r"budget has been exceeded",
    r"RequestsPerDay",
)
# Gemini and Azure say this of a limit for the minute too, and then they name the minute or a wait.
# Alibaba's DashScope says it of nothing else, and links to its page on that limit.
_QUOTA_OR_RATE = _any_of(
    r"insufficient[_ ]quota", r"exceeded your current quota", r"quota (is |has been )?exhausted"
)
_PASSES_SOON = _any_of(
    *(r"per[_ ]?min", r"retry ?(in|after|delay)", r"try again in"),
    *(r"#token-limit", r"allocated quota exceeded", r"dashscope"),
)
# The server could not read the tool call that the model wrote: Groq, Ollama, llama.cpp, Bedrock.
_BAD_CALL = _any_of(
    r"tool_use_failed|output_parse_failed",
    r"error parsing tool call",
    r"failed to parse tool call arguments",
    r"invalid sequence as part of ToolUse",
    r"failed to parse input(?! \w)|failed to parse input at pos",
    r"model produced output that does not match the expected",
)
_NEEDS_RESPONSES = _any_of(r"(use|only (supported|available) \w+) (the )?/?(v1/responses|responses API)")
# Fireworks and Anthropic's gateways say so of a large cap, and DashScope of a model that thinks.
_NEEDS_STREAM = _any_of(
    r"must (have|set|use) .?stream",
    r"stream.? must be (set to )?.?true",
    r"streaming is (required|strongly recommended)",
    r"only supports? stream",
    r"for non-streaming calls",
    r"support(ed)? when .?stream=false",
)
NO_ROOM_FOR_A_REPLY = _any_of(r"max_tokens must be at least 1")
"""vLLM sets the cap to what is left of the context, and then refuses its own number."""
CAP_REACHED = _any_of(r"could not finish the message because max_tokens")
"""OpenAI may answer so, in place of an empty reply, when thinking has used up the cap."""
_OVERFLOW = _any_of(
    r"context[_ ](length|window|size|limit)[_ ]?(is |has been )?exceeded",
    r"maximum (context|prompt|input|model|sequence) length",
    r"(exceeds?|exceeded|longer than|greater than|larger than).{0,50}context (length|window|size|limit)",
    r"context length (is|of) only",
    r"(prompt|input) (is )?too long",
    r"input token count.{0,30}exceeds",
    r"exceeded model token limit",
    r"reduce the length of (the|your) (input )?(messages|prompt)",
    r"range of input length should be",
    NO_ROOM_FOR_A_REPLY.pattern,
    r"`inputs` (tokens \+|must have less than)",
)
_REFUSALS = {
    FaultKind.KEY: _any_of(
        r"api[_ ]key[_ ](not valid|invalid|expired)", r"(invalid|incorrect)[_ ](x-)?api[-_ ]key"
    ),
    FaultKind.UNKNOWN_MODEL: _any_of(
        r"model[_ ]not[_ ](found|exist)",
        r"(invalid|unknown|no such) model\b",
        r"not a valid model",
        r"model identifier is invalid",
        r"\bmodel\b.{0,80}(does not exist|decommissioned)",
    ),
    FaultKind.NO_TOOLS: _any_of(
        r"(not|n.t) support.{0,30}(tools|tool (use|call)|function call)",
        r"(tools|tool use|(tool|function) calling).{0,12}not (supported|enabled)",
        r"enable-auto-tool-choice",
    ),
    FaultKind.UNAVAILABLE: _any_of(
        r"on-demand throughput",
        r"(location|region|country|territory).{0,12}not supported",
        r"(not|n.t) (available|supported|allowed) (in|from) .{0,20}(location|region|countr)",
        r"unsupported[_ ]countr",
        r"use case details",
        r"(developer|system) instructions? (is|are) not enabled",
        r"n.t support system messages",
    ),
    FaultKind.ARGUMENT: _any_of(
        r"UnsupportedParamsError",
        r"(unsupported|unknown|unrecognized)[_ ](parameter|value|request argument)",
        r"temperature.{0,60}(support|allowed|deprecated|only|must be)",
        r"(support|invalid).{0,30}temperature",
        r"reasoning is mandatory",
        r"thinking[_ ](level|budget).{0,40}(not supported|invalid)",
        r"only works in thinking mode",
    ),
}
# These come with a status that says otherwise: 404 from OpenRouter, and 500 from llama.cpp.
_NO_TOOLS = _any_of(r"no endpoints found that support tool", r"--jinja", r"unsupported param: tool")
_FLAGGED = _any_of(
    r"moderation", r"flagged", r"content[_ ]?(management )?(policy|filter)", r"data_?inspection_?failed"
)
_BY_STATUS = {
    401: FaultKind.KEY,
    402: FaultKind.QUOTA,
    403: FaultKind.PERMISSION,
    404: FaultKind.UNKNOWN_MODEL,
}
_TRY_AGAIN = (408, 409, 425, 498, 499)
_LITELLM_PREFIXES = re.compile(r"^(litellm\.\w+: |\w+Error: |\w+Exception( \w+)? - )+")
_SHORTEST_QUOTE = 32
_LONGEST_READ = 2000
_LONGEST_SHOWN = 400


def diagnose(error: Exception, prompt: str, scrub: Callable[[str], str]) -> CallFault:
    """`prompt` is the text that was sent. Servers quote it in errors, and it may hold gold."""
    status = getattr(error, "status_code", None)
    status = status if isinstance(status, int) else 500
    said = _before_quote(scrub(str(error)).partition("Traceback (most recent")[0][:_LONGEST_READ], prompt)
    # litellm drops the OpenAI error code, which the client's own exception still has.
    causes = _chain(error)
    codes = " ".join(str(getattr(cause, name, "")) for cause in causes for name in ("code", "type"))
    codes += f" {_code_in_body(causes)} {getattr(error, 'llm_provider', '')}"
    kind = _kind(status, f"{type(error).__name__} {codes} {' '.join(said.split())}")
    headers = getattr(error, "litellm_response_headers", None) or {}
    return CallFault(kind, _describe(said, causes), _retry_after(headers, said))


def _code_in_body(causes: list[BaseException]) -> str:
    """On routes without OpenAI's client, only the HTTP response has it."""
    for cause in causes:
        with suppress(AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            error = json.loads(cause.response.text)["error"]  # type: ignore[attr-defined]
            if isinstance(error, Mapping):
                return str(error.get("code"))
    return ""


def _describe(said: str, causes: list[BaseException]) -> str:
    words = " ".join(_LITELLM_PREFIXES.sub("", said).partition(". Handle with `litellm")[0].split())
    words = words[:_LONGEST_SHOWN] or type(causes[0]).__name__
    root = causes[-1]
    # litellm makes up a status where there was no answer. Only the first cause has a real one.
    if status := getattr(getattr(root, "response", None), "status_code", None) if len(causes) > 1 else None:
        return f"HTTP {status}: {words}"
    if isinstance(root, OSError) and root.strerror and root.strerror not in words:
        return f"{words} {root.strerror}"
    return words


def _kind(status: int, text: str) -> FaultKind:
    if _BAD_CALL.search(text):
        return FaultKind.BAD_CALL
    if _QUOTA.search(text) or (_QUOTA_OR_RATE.search(text) and not _PASSES_SOON.search(text)):
        return FaultKind.QUOTA
    if status == 429:
        return FaultKind.RATE_LIMIT
    if status in (400, 403) and _FLAGGED.search(text):
        return FaultKind.FILTERED
    if _NEEDS_RESPONSES.search(text):
        return FaultKind.NEEDS_RESPONSES
    if _NEEDS_STREAM.search(text):
        return FaultKind.NEEDS_STREAM
    if _NO_TOOLS.search(text):
        return FaultKind.NO_TOOLS
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if text.startswith("ContextWindowExceededError") or _OVERFLOW.search(text):
        return FaultKind.OVERFLOW
    if status in _TRY_AGAIN or not 400 <= status < 500:
        return FaultKind.TRANSIENT
    return next((kind for kind, wording in _REFUSALS.items() if wording.search(text)), FaultKind.PERMANENT)


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def _before_quote(text: str, prompt: str) -> str:
    for start in range(len(text) - _SHORTEST_QUOTE + 1):
        if text[start : start + _SHORTEST_QUOTE] in prompt:
            return f"{text[:start]} [the prompt]"
    return text


def _retry_after(headers: Any, said: str) -> float | None:
    named = {str(name).lower(): str(value) for name, value in headers.items()}
    if (milliseconds := _seconds(named.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if date := parsedate_tz(named.get("retry-after", "")):
        return max(mktime_tz(date) - time.time(), 0)
    # Gemini sends no header.
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', said)
    return _seconds(named.get("retry-after") or (in_body[1] if in_body else ""))


def _seconds(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return max(value, 0) if math.isfinite(value) else None
