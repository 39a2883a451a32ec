"""The pytest entry point. Every pytest run imports it, so all real work waits for `--birdi-set`."""

from __future__ import annotations

import pytest

from pytest_birdinteract.entry.plugin.fixtures import (
    _birdi_item,
    birdi_agent,
    birdi_database,
    birdi_episode,
    birdi_task,
    birdi_user,
)
from pytest_birdinteract.entry.plugin.options import add_options, is_wanted

__all__ = ["_birdi_item", "birdi_agent", "birdi_database", "birdi_episode", "birdi_task", "birdi_user"]


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    worker_input = getattr(config, "workerinput", None)
    if not (is_wanted(config) if worker_input is None else "birdi" in worker_input):
        return
    from pytest_birdinteract.core.collector import kept_for_good
    from pytest_birdinteract.core.errors import UsageError
    from pytest_birdinteract.core.system import require_supported_system
    from pytest_birdinteract.entry.plugin.importing import import_plainly

    try:
        require_supported_system()
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    import_plainly(config)
    with kept_for_good("modules and set"):
        if worker_input is None:
            from pytest_birdinteract.entry.plugin.controller import configure_controller

            configure_controller(config)
        else:
            from pytest_birdinteract.entry.plugin.worker import configure_worker

            configure_worker(config, worker_input["birdi"])
