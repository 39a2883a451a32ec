"""The faults that providers send, as answers of a `ModelServer` on OpenAI's route, and what each leads to.

    fault = PROVIDER_FAULTS["deepseek-out-of-resources"]
    model_server.script = fault.striking(calm_script, times=1)
    Caller(model_server, args=fault.args).ask()

| outcome | if it strikes once | if it strikes always |
|---|---|---|
| `retried` | the calm run's verdict | an ERROR, `provider_error` |
| `error` | an ERROR, `provider_error` | the same |
| `stops` | an ERROR, `run_stopped` | the same |
| `overflow` | FAILED, `context_overflow`: the agent's own doing | the same |
| `played` | the model's own bad reply, which uses a turn | FAILED, `no_tool_call` |
"""

import threading
import time
from dataclasses import dataclass, field
from itertools import count

from tests.support.model_server import DRIP, DROP, Fault, Raw

_SOON = {"retry-after-ms": 5}
_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@dataclass(frozen=True)
class ProviderFault:
    """`named` is text that the error holds. `args` are model arguments that the case needs."""

    answer: object
    outcome: str
    named: str = ""
    args: dict = field(default_factory=dict)

    def striking(self, script, times=None):
        """A script that answers its first `times` requests, or all, with the fault."""
        numbers = count()
        return lambda request: self.answer if times is None or next(numbers) < times else script(request)


def ending(reason, content=None, *, usage=_USAGE, message=(), **choice):
    """A 200 that ends for this reason."""
    said = {"role": "assistant", "content": content, **dict(message)}
    choices = [{"index": 0, "message": said, "finish_reason": reason, **choice}]
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "m", "choices": choices}
    return Raw(body | ({"usage": usage} if usage else {}))


_QWEN = "You exceeded your current quota. See https://help.aliyun.com/zh/model-studio/error-code#token-limit"
_GROQ = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": "<f=look{"}

PROVIDER_FAULTS = {
    "tokens-a-minute": ProviderFault(Fault(429, "Tokens per min", headers=_SOON), "retried", "429"),
    "overloaded": ProviderFault(Fault(529, "Overloaded", headers=_SOON), "retried", "Overloaded"),
    "dropped": ProviderFault(DROP, "retried"),
    "endless-newlines": ProviderFault(DRIP, "retried", "timeout", {"timeout": 1}),
    "deepseek-out-of-resources": ProviderFault(
        ending("insufficient_system_resource", "Let me"), "retried", "insufficient_system_resource"
    ),
    "zai-network-error": ProviderFault(ending("network_error", ""), "retried", "network_error"),
    "vllm-abort": ProviderFault(ending("abort", "SELECT"), "retried", "abort"),
    "nothing-at-all": ProviderFault(ending(None, usage=None), "retried", "no text"),
    "unknown-reason": ProviderFault(ending("engine_fell_over"), "retried", "engine_fell_over"),
    "qwen-minute": ProviderFault(Fault(429, _QWEN, "insufficient_quota", _SOON), "retried", "429"),
    "azure-filter": ProviderFault(ending("content_filter", "Let me"), "error", "content_filter"),
    "azure-prompt-filter": ProviderFault(Fault(400, "Filtered.", "content_filter"), "error", "filter"),
    "routed-refusal": ProviderFault(ending("stop", native_finish_reason="refusal"), "error", "refusal"),
    "routed-prohibited": ProviderFault(ending("PROHIBITED_CONTENT"), "error", "PROHIBITED_CONTENT"),
    "unknown-refusal": ProviderFault(Fault(400, "Not this one."), "error", "Not this one"),
    "bad-key": ProviderFault(Fault(401, "Who are you?"), "stops", "refused the key"),
    "anthropic-spending-cap": ProviderFault(
        Fault(429, "This request would exceed your account's monthly spend limit. Please try again later."),
        "stops",
        "quota",
    ),
    "gemini-spent-credit": ProviderFault(
        Fault(429, "Your prepayment credits are depleted."), "stops", "quota"
    ),
    "gemini-spending-cap": ProviderFault(
        Fault(429, "Your project has exceeded its monthly spending cap."), "stops", "quota"
    ),
    "gemini-no-free-tier": ProviderFault(
        Fault(429, "Quota exceeded for metric: free_tier_requests, limit: 0. Please retry in 9s."),
        "stops",
        "quota",
    ),
    "gemini-region": ProviderFault(
        Fault(400, "User location is not supported for the API use."), "stops", "region"
    ),
    "gemini-no-tools": ProviderFault(
        Fault(400, "Function calling is not enabled for models/gemma-3"), "stops", "--birdi-agent=text"
    ),
    "bedrock-needs-profile": ProviderFault(
        Fault(400, "Invocation of model ID x with on-demand throughput isn\u2019t supported."),
        "stops",
        "on-demand",
    ),
    "bedrock-no-tools": ProviderFault(
        Fault(400, "This model doesn't support tool use."), "stops", "--birdi-agent=text"
    ),
    "openrouter-no-tools": ProviderFault(
        Fault(404, "No endpoints found that support tool use."), "stops", "--birdi-agent=text"
    ),
    "openrouter-must-reason": ProviderFault(
        Fault(400, "Reasoning is mandatory for this endpoint and cannot be disabled."), "stops", "-arg"
    ),
    "llama-cpp-no-jinja": ProviderFault(Fault(500, "tools param requires --jinja flag"), "stops", "--jinja"),
    "vllm-full-context": ProviderFault(Fault(400, "max_tokens must be at least 1, got -186."), "overflow"),
    "groq-bad-call": ProviderFault(Raw({"error": _GROQ}, 400), "played"),
    "ollama-bad-call": ProviderFault(Fault(500, "error parsing tool call: raw='{'"), "played"),
    "routed-bad-call": ProviderFault(
        ending("error", native_finish_reason="MALFORMED_FUNCTION_CALL"), "played"
    ),
}


class TokenLimit:
    """A script behind a limit of tokens a minute, which refills evenly and holds `burst` seconds' worth.

    A request costs a token for every four characters. `spent` adds up those that were let through.
    """

    def __init__(self, script, per_minute, burst=1.0):
        self.spent = self.refused = 0
        self.rate = per_minute / 60
        self.capacity = self._left = self.rate * burst
        self._script = script
        self._filled_at = time.monotonic()
        self._lock = threading.Lock()

    def __call__(self, request):
        cost = len(request.text) // 4
        with self._lock:
            now = time.monotonic()
            self._left = min(self.capacity, self._left + (now - self._filled_at) * self.rate)
            self._filled_at = now
            if cost > self._left:
                self.refused += 1
                wait = {"retry-after-ms": round((cost - self._left) / self.rate * 1000) + 1}
                return Fault(429, "Rate limit reached on tokens per min.", "rate_limit_exceeded", wait)
            self._left -= cost
            self.spent += cost
        return self._script(request)
