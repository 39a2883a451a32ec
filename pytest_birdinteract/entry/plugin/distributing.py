"""The controller's dealings with xdist, and with workers on other machines."""

import copy
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import pytest
from execnet import HostNotFound

from pytest_birdinteract.core.codec import to_json
from pytest_birdinteract.core.records import EpisodeRecord, GuardResult
from pytest_birdinteract.engines.registry import needs_private_server
from pytest_birdinteract.entry.plugin.channel import serve
from pytest_birdinteract.entry.plugin.command_line import without_secrets
from pytest_birdinteract.entry.plugin.fixtures import OVERRIDABLE
from pytest_birdinteract.entry.plugin.options import NODE_ID
from pytest_birdinteract.entry.plugin.unused_plugins import options_that_block_them
from pytest_birdinteract.reports.failure import case_properties, failure_text
from pytest_birdinteract.runs.run import Run

_PACKAGE = "pytest-birdinteract"
_SEND_VERSION = f"""
from importlib.metadata import distributions
channel.send(next((each.version for each in distributions(name={_PACKAGE!r})), None))
"""


class XdistPlugin:
    """The plugin that hands each xdist worker its channel, checks remote ones, and accounts for crashes."""

    def __init__(
        self, config: pytest.Config, run: Run, pasted: list[str] | None, start: Callable[[int], None]
    ) -> None:
        self._config = config
        self._run = run
        self._pasted = pasted
        self._start = start
        self._listing = to_json(run.listing())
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
        self._any_remote = any(map(_is_remote, specs))
        if self._any_remote:
            _require_shared_server(self._run)
            _require_one_worker_a_socket(specs)
            _handle_unreachable_machines(self._config.pluginmanager.get_plugin("dsession"))

    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if _is_remote(gateway.spec):
            _require_same_release(gateway)

    def pytest_configure_node(self, node: Any) -> None:
        channel = node.gateway.newchannel()
        serve(channel, self._run)
        self._channels.append(channel)
        node.workerinput["mainargv"] = without_secrets(node.workerinput["mainargv"])
        node.workerinput["birdi"] = {
            "channel": channel,
            "listing": self._listing,
            "pasted": self._pasted,
            "remote": _is_remote(node.gateway.spec),
            # They may come from an ini file or a variable that a remote worker does not have.
            "options": {name: self._config.getoption(name) for name in ("keyword", "markexpr")},
        }

    def pytest_xdist_node_collection_finished(self) -> None:
        if self._any_remote:
            _require_same_fixtures(self._config, self._run.overrides_seen.copy())
        self._start(self._workers)

    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """xdist would report one failure of no phase. Make it an error at setup, and then a teardown."""
        match = re.fullmatch(NODE_ID, crashitem)
        if not match or (item := self._run.plan.items.get(match["item"])) is None:
            return
        question = self._run.plan.questions.get(item.id)
        asked = GuardResult(question.text, "", "") if question else None
        crash = EpisodeRecord(item.id, "error", "worker_crash", error=f"The {report.longrepr}.", guard=asked)
        record = self._run.finish(crash)
        if record.status == "error" or record.accepted_error:
            error = copy.copy(report)
            error.when = "call" if record.accepted_error else "setup"
            error.longrepr = failure_text(item, record, show_gold=False)
            self._config.hook.pytest_runtest_logreport(report=error)
        report.when, report.outcome, report.longrepr = "teardown", "passed", None
        report.user_properties = list(case_properties(item, record))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """A closed channel ends a worker's episode, which xdist would otherwise wait for."""
        for channel in self._channels:
            with suppress(OSError):
                channel.close()


def _is_remote(spec: Any) -> bool:
    return bool(not spec.popen or spec.via)


def _require_shared_server(run: Run) -> None:
    if run.kind.runs_sql and needs_private_server(run.plan.task_set, run.settings):
        raise pytest.UsageError(
            "Remote workers cannot reach a private PostgreSQL server. Add --birdi-db=URL with a server "
            "that every machine can reach; `birdi setup SET --db URL` loads one."
        )


def _require_one_worker_a_socket(specs: Collection[Any]) -> None:
    addresses = [spec.socket for spec in specs if _is_socket_server(spec)]
    if shared := next((address for address in addresses if addresses.count(address) > 1), None):
        raise pytest.UsageError(
            f"--tx names {shared} more than once, but a socket server holds one worker, and the second "
            "would wait for ever. Start a server on its own port for each."
        )


def _require_same_release(gateway: Any) -> None:
    """Workers do the grading, and the run records only the controller's version."""
    ours, theirs = version(_PACKAGE), gateway.remote_exec(_SEND_VERSION).receive()
    if theirs != ours:
        found = f"has {_PACKAGE} {theirs}" if theirs else f"lacks {_PACKAGE}"
        raise pytest.UsageError(
            f"Worker {gateway.id} ({_machine(gateway.spec)}) {found}. "
            f"Install version {ours} there, or name another Python with //python=PATH in --tx."
        )


def _require_same_fixtures(config: pytest.Config, seen: Collection[tuple[str, ...]]) -> None:
    """`seen` has the workers' overrides. One without the conftest would score the built-in agent instead."""
    conftests = config.pluginmanager._conftest_plugins
    here = {name for name in OVERRIDABLE if any(hasattr(conftest, name) for conftest in conftests)}
    if uneven := here.union(*seen) - set(OVERRIDABLE).intersection(*seen):
        raise pytest.UsageError(
            f"A conftest.py overrides {', '.join(sorted(uneven))}, but not on every worker. Put the same "
            "conftest.py in each worker's folder, and name that folder with //chdir=PATH in --tx."
        )


def _handle_unreachable_machines(dsession: Any) -> None:
    """xdist has no hook for this, and would end the whole run with an internal error."""
    group = dsession.nodemanager.group
    make_gateway, clone_node = group.makegateway, dsession._clone_node

    def reach(spec: Any) -> Any:
        try:
            return make_gateway(spec)
        except (OSError, EOFError, HostNotFound) as error:
            raise pytest.UsageError(
                f"Cannot start a worker on {_machine(spec)}: {error}. Check the address in --tx, and that "
                "its ssh or socket server is running."
            ) from None

    def replace_if_possible(crashed: Any) -> None:
        # A socket server is its worker's process: gone, or still holding the old connection.
        if not _is_socket_server(crashed.gateway.spec):
            with suppress(pytest.UsageError):
                clone_node(crashed)
                return
        dsession.report_line(f"birdi: {crashed.gateway.id} cannot be replaced, so the run goes on without it")
        if dsession._active_nodes == {crashed}:
            dsession.shouldstop = "no worker is left"

    group.makegateway, dsession._clone_node = reach, replace_if_possible


def _is_socket_server(spec: Any) -> bool:
    return bool(spec.socket and not spec.installvia)


def _machine(spec: Any) -> str:
    return str(spec.ssh or spec.socket or spec.via or "this machine")
