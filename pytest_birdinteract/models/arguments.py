"""A model's arguments for litellm: the checks of the user's own, and our defaults."""

from collections.abc import Mapping
from typing import Any

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import ModelSpec, Role
from pytest_birdinteract.models.cache import ADDRESS_ARGS
from pytest_birdinteract.models.library import is_ollama, listed_facts, missing_keys, provider_of
from pytest_birdinteract.models.prompt_cache import CACHE_POINTS, POINTS_ARG

Arguments = Mapping[str, Any]

CALL_TIMEOUT = 600
# Ollama's own default is about 4,000 tokens, and it cuts a longer prompt without a word.
_OLLAMA_CONTEXT = 32_768
_RESERVED_ARGS = ("model", "messages", "tools", "stream")
TOKEN_CAPS = ("max_tokens", "max_completion_tokens")
_ARG_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(
        ("timeout", "request_timeout", "temperature", "top_p", *TOKEN_CAPS), (int | float, "a number")
    ),
    **dict.fromkeys(("headers", "extra_headers", "extra_body"), (Mapping, "a JSON object, in shell quotes")),
    **dict.fromkeys(ADDRESS_ARGS, (str, "a URL")),
}


def model_option(prefix: str, role: Role | None) -> str:
    return f"{prefix}model" if role in (None, "agent") else f"{prefix}{role}-model"


def require_callable(spec: ModelSpec, title: str, option: str) -> None:
    """Raises `UsageError`. `option` is the one that named the model."""
    if reserved := [arg for arg in _RESERVED_ARGS if spec.args.get(arg)]:
        raise UsageError(f"{option}-arg cannot set {reserved[0]}, which the plugin decides. Remove it.")
    for arg, (kind, wanted) in _ARG_TYPES.items():
        # litellm would report a wrong type as a failed connection, which every episode retries.
        if not isinstance(spec.args.get(arg), kind | None):
            raise UsageError(f"{option}-arg={arg} must be {wanted}.")
    if provider_of(spec) is None:
        raise UsageError(
            f"{option}={spec.name}: litellm does not know this model. Check the spelling, or put its "
            f"provider first: for an OpenAI-compatible server, openai/{spec.name} with "
            f"{option}-arg=api_base=URL."
        )
    if missing := missing_keys(spec):
        raise UsageError(
            f"There is no key for {title}. Set {' and '.join(missing)}, or give "
            f"{option}-arg=api_key=KEY (any text, if the server needs no key)."
        )


def default_arguments(spec: ModelSpec, role: Role | None) -> dict[str, Any]:
    """Our defaults, with the user's arguments over them. litellm never retries, because `Model` does."""
    ours = {"temperature": 0, "timeout": CALL_TIMEOUT, **_claude_arguments(spec, role)}
    if is_ollama(spec):
        ours["num_ctx"] = _OLLAMA_CONTEXT
    return {**ours, **spec.args, "max_retries": 0, "num_retries": 0}


def token_cap(arguments: Arguments) -> float:
    """0 if there is none."""
    return next((arguments[cap] for cap in reversed(TOKEN_CAPS) if arguments.get(cap)), 0)


def has_own_cap(spec: ModelSpec) -> bool:
    return any(cap in spec.args for cap in TOKEN_CAPS)


def _claude_arguments(spec: ModelSpec, role: Role | None) -> dict[str, Any]:
    """Claude must be asked to cache prompts, and must be given a token cap."""
    provider, facts = provider_of(spec), listed_facts(spec)
    if provider != "anthropic" and "claude" not in spec.name.lower():
        return {}
    arguments: dict[str, Any] = {}
    # Left alone, litellm allows as little as 4,096 tokens beyond the thinking budget.
    if facts.get("max_output_tokens") and not has_own_cap(spec):
        arguments["max_tokens"] = facts["max_output_tokens"]
    # Writing to the cache costs extra, and only the agent sends its messages again.
    if role == "agent" and (provider == "anthropic" or facts.get("supports_prompt_caching")):
        arguments[POINTS_ARG] = CACHE_POINTS
    return arguments
