"""The controller's dealings with xdist: it hands each worker its channel, and accounts for crashes."""

import copy
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from pytest_birdinteract.plugin import remote_workers
from pytest_birdinteract.plugin.channel import serve
from pytest_birdinteract.plugin.command_line import without_secrets
from pytest_birdinteract.plugin.options import NODE_ID
from pytest_birdinteract.plugin.unused_plugins import options_that_block_them
from pytest_birdinteract.reports.failure import failure_text
from pytest_birdinteract.reports.junit import case_properties
from pytest_birdinteract.runs.run import Run
from pytest_birdinteract.support.codec import to_json
from pytest_birdinteract.values.records import EpisodeRecord


class XdistPlugin:
    def __init__(
        self, config: pytest.Config, run: Run, pasted: list[str] | None, start: Callable[[int], None]
    ) -> None:
        self._config = config
        self._run = run
        self._pasted = pasted
        self._start = start
        self._catalogue = to_json(run.catalogue())
        self._channels: list[Any] = []
        self._workers = 0
        self._any_remote = False
        # xdist sends the command line to every worker, and a worker has no use for keys.
        words = tuple(without_secrets(config.invocation_params.args))
        blocking = options_that_block_them(config)
        config.invocation_params = replace(config.invocation_params, args=(*blocking, *words))
        if config.getoption("maxschedchunk", None) is None and run.settings.models:
            # Episodes take minutes and vary widely, so a worker must not hoard them.
            config.option.maxschedchunk = 1

    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._workers = len(specs)
        self._any_remote = any(map(remote_workers.is_remote, specs))
        if self._any_remote:
            remote_workers.require_shared_server(self._run)
            remote_workers.require_one_worker_a_socket(specs)
            remote_workers.handle_unreachable_machines(self._config.pluginmanager.get_plugin("dsession"))

    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if remote_workers.is_remote(gateway.spec):
            remote_workers.require_same_release(gateway)

    def pytest_configure_node(self, node: Any) -> None:
        channel = node.gateway.newchannel()
        serve(channel, self._run)
        self._channels.append(channel)
        node.workerinput["mainargv"] = without_secrets(node.workerinput["mainargv"])
        node.workerinput["birdi"] = {
            "channel": channel,
            "catalogue": self._catalogue,
            "pasted": self._pasted,
            "remote": remote_workers.is_remote(node.gateway.spec),
            # They may come from an ini file or a variable that a remote worker does not have.
            "options": {name: self._config.getoption(name) for name in ("keyword", "markexpr")},
        }

    def pytest_xdist_node_collection_finished(self) -> None:
        if self._any_remote:
            remote_workers.require_same_fixtures(self._config, self._run.overrides_seen.copy())
        self._start(self._workers)

    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """xdist would report one failure of no phase. Make it an error at setup, and then a teardown."""
        match = re.fullmatch(NODE_ID, crashitem)
        if not match or (item := self._run.suite.items.get(match["item"])) is None:
            return
        crash = EpisodeRecord(item.id, "error", "worker_crash", error=f"The {report.longrepr}.")
        record = self._run.finish(crash)
        if record.status == "error":
            error = copy.copy(report)
            error.when, error.longrepr = "setup", failure_text(item, record, show_gold=False)
            self._config.hook.pytest_runtest_logreport(report=error)
        report.when, report.outcome, report.longrepr = "teardown", "passed", None
        report.user_properties = list(case_properties(item, record))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """A closed channel ends a worker's episode, which xdist would otherwise wait for."""
        for channel in self._channels:
            with suppress(OSError):
                channel.close()
