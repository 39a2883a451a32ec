"""Imports litellm once, in the background, and keeps it quiet."""

import atexit
import functools
import gc
import logging
import os
import threading
from concurrent.futures import Future
from typing import Any

from pytest_birdinteract.support.collector import collector_paused
from pytest_birdinteract.support.threads import in_daemon_thread
from pytest_birdinteract.values.errors import UsageError

_starting = threading.Lock()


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
