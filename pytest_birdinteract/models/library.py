"""litellm: imports it once in the background, and asks it for a model's provider, keys and prices."""

import atexit
import functools
import gc
import logging
import os
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from pytest_birdinteract.core.collector import collector_paused
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import ModelSpec, Price
from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.core.waiting import can_pause, pause_for

_starting = threading.Lock()

# These also sign in by roles, profiles and tokens, so only a call can tell.
_OTHER_SIGN_INS = ("azure", "bedrock", "sagemaker", "vertex_ai", "watsonx", "databricks")
_ASYNC_ROUTES = ("openai", "azure", "anthropic", "gemini", "vertex_ai", "bedrock", "openrouter", "mistral")

_MILLION = 1_000_000


def start_import() -> Future[Any]:
    """The import takes seconds, so callers start it early and wait for it late."""
    with _starting:
        return _import_once()


def load_litellm() -> Any:
    return start_import().result()


@functools.cache
def _import_once() -> Future[Any]:
    def load() -> Any:
        try:
            return _import_quietly()
        except Exception as error:
            fix = "Reinstall it with: pip install --force-reinstall litellm"
            raise UsageError(f"litellm cannot be imported ({error!r}). {fix}") from None

    return in_daemon_thread(load, name="birdi-litellm-import")


def _import_quietly() -> Any:
    # The first Anthropic call would otherwise wait for a download from GitHub.
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    # An async call would otherwise queue behind 500 others, while its episode's clock runs.
    for name in ("AIOHTTP_CONNECTOR_LIMIT", "AIOHTTP_CONNECTOR_LIMIT_PER_HOST"):
        os.environ.setdefault(name, "100000")
    # These log whole prompts, which hold gold, and pytest would copy them into its reports.
    for name in ("LiteLLM", "openai._base_client"):
        logging.getLogger(name).disabled = True

    with collector_paused():
        import litellm

        # The client imports this on first use, which can deadlock when many threads do it at once.
        import openai.resources.chat  # noqa: F401

        # All that was made lives to the end, and each full pass over it would take a quarter of a second.
        gc.freeze()

    litellm.suppress_debug_info = True
    litellm.telemetry = False
    atexit.register(_close_connections, litellm)
    return litellm


def _close_connections(litellm: Any) -> None:
    """litellm closes only its async clients at exit, and Python warns of each socket that is left."""
    import openai

    clients = getattr(litellm.in_memory_llm_clients_cache, "cache_dict", {})
    for client in list(clients.values()):
        if isinstance(client, openai.OpenAI):
            client.close()


def provider_of(spec: ModelSpec) -> str | None:
    """None for a name that litellm cannot route."""
    litellm = load_litellm()
    hints = {name: spec.args.get(name) for name in ("custom_llm_provider", "api_base")}
    try:
        return str(litellm.get_llm_provider(spec.name, **hints)[1])
    except Exception:
        return None


def responses_route(spec: ModelSpec) -> str:
    """The name under which litellm calls the model through the Responses API."""
    provider = provider_of(spec)
    name = spec.name.removeprefix(f"{provider}/").removeprefix("responses/")
    return f"{provider if provider in ('azure', 'azure_ai') else 'openai'}/responses/{name}"


def is_ollama(spec: ModelSpec) -> bool:
    return provider_of(spec) in ("ollama", "ollama_chat")


def has_async_route(spec: ModelSpec) -> bool:
    """Whether litellm awaits this provider. For some it blocks one of a few threads, so calls would queue."""
    return provider_of(spec) in (*_ASYNC_ROUTES, *load_litellm().openai_compatible_providers)


def completion(**arguments: Any) -> Any:
    """litellm's. Code that can pause holds no thread while it waits."""
    litellm = load_litellm()
    return pause_for(litellm.acompletion(**arguments)) if can_pause() else litellm.completion(**arguments)


def count_tokens(text: str) -> int:
    """By the tokenizer that comes with litellm, whatever the model. 0 if that fails."""
    try:
        return int(load_litellm().token_counter(model="", text=text))
    except Exception:
        return 0


def missing_keys(spec: ModelSpec) -> list[str]:
    """The environment variables that must be set before the model can be called."""
    provider = provider_of(spec)
    if provider is None or provider.startswith(_OTHER_SIGN_INS) or spec.args.get("api_key"):
        return []
    prefix = f"{provider.upper()}_"
    # A CI system passes a secret that it does not have as an empty variable.
    if os.environ.get(f"{prefix}API_KEY") == "" and not os.environ.get(f"{prefix}AUTH_TOKEN"):
        return [f"{prefix}API_KEY"]
    routed = f"{provider}/{spec.name.removeprefix(f'{provider}/')}"
    missing = load_litellm().validate_environment(routed)["missing_keys"]
    return [name for name in missing if name.endswith("_KEY")]


def listed_facts(spec: ModelSpec) -> Mapping[str, Any]:
    """litellm's entry for the model, or nothing."""
    litellm = load_litellm()
    if is_ollama(spec):
        # litellm would ask a server at the default address, wherever the model is.
        return {}
    try:
        return dict(litellm.get_model_info(_listed_name(spec), spec.args.get("custom_llm_provider")))
    except Exception:
        return {}


class Pricing:
    """The price of one model's calls.

    A price that the user gave comes before litellm's. One that is not known is None, never 0.
    """

    def __init__(self, spec: ModelSpec, prices: Mapping[str, Price]) -> None:
        self._spec = spec
        self._given = prices.get(spec.name) or prices.get(spec.name.partition("/")[2]) or _in_args(spec)
        # litellm lists 0 for models that it only recognises by their family.
        self._listed = bool(listed_facts(spec).get("input_cost_per_token"))

    @property
    def known(self) -> bool:
        return self._given is not None or self._listed

    def cost(self, usage: Usage, reported: float | None) -> float | None:
        """`reported` is litellm's own figure, which knows of cache writes and price tiers."""
        if not (usage.input_tokens or usage.output_tokens):
            return 0.0 if self._given == Price(0, 0) else None
        if self._given is not None:
            dollars = usage.input_tokens * self._given.input + usage.output_tokens * self._given.output
            return dollars / _MILLION
        if reported or not self._listed:
            return reported or None
        parts = load_litellm().cost_per_token(
            _listed_name(self._spec),
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cached_input_tokens,
            custom_llm_provider=self._spec.args.get("custom_llm_provider"),
        )
        return float(sum(parts)) or None


def _listed_name(spec: ModelSpec) -> str:
    """An Azure deployment has a name of the user's choice, and `base_model` says what it runs."""
    return str(spec.args.get("base_model") or spec.name)


def _in_args(spec: ModelSpec) -> Price | None:
    match spec.args.get("input_cost_per_token"), spec.args.get("output_cost_per_token"):
        case (int() | float() as dollars_in, int() | float() as dollars_out):
            return Price(dollars_in * _MILLION, dollars_out * _MILLION)
    return None
