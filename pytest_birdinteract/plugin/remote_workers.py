"""Workers on other machines: one that is out of reach, or would not play as a local one does."""

from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import pytest
from execnet import HostNotFound

from pytest_birdinteract.plugin.fixtures import OVERRIDABLE
from pytest_birdinteract.runs.run import Run

_PACKAGE = "pytest-birdinteract"
_SEND_VERSION = f"""
from importlib.metadata import distributions
channel.send(next((each.version for each in distributions(name={_PACKAGE!r})), None))
"""


def is_remote(spec: Any) -> bool:
    return bool(not spec.popen or spec.via)


def require_shared_server(run: Run) -> None:
    task_set = run.suite.task_set
    if task_set.dialect == "postgresql" and not (run.suite.is_guard or run.settings.db or task_set.db_url):
        raise pytest.UsageError(
            "Remote workers cannot reach a private PostgreSQL server. Add --birdi-db=URL with a server "
            "that every machine can reach; `birdi setup SET --db URL` loads one."
        )


def require_one_worker_a_socket(specs: Collection[Any]) -> None:
    addresses = [spec.socket for spec in specs if _is_socket_server(spec)]
    if shared := next((address for address in addresses if addresses.count(address) > 1), None):
        raise pytest.UsageError(
            f"--tx names {shared} more than once, but a socket server holds one worker, and the second "
            "would wait for ever. Start a server on its own port for each."
        )


def require_same_release(gateway: Any) -> None:
    """Workers do the grading, and the run records only the controller's version."""
    ours, theirs = version(_PACKAGE), gateway.remote_exec(_SEND_VERSION).receive()
    if theirs != ours:
        found = f"has {_PACKAGE} {theirs}" if theirs else f"lacks {_PACKAGE}"
        raise pytest.UsageError(
            f"Worker {gateway.id} ({_machine(gateway.spec)}) {found}. "
            f"Install version {ours} there, or name another Python with //python=PATH in --tx."
        )


def require_same_fixtures(config: pytest.Config, seen: Collection[tuple[str, ...]]) -> None:
    """`seen` has the workers' overrides. One without the conftest would score the built-in agent instead."""
    conftests = config.pluginmanager._conftest_plugins
    here = {name for name in OVERRIDABLE if any(hasattr(conftest, name) for conftest in conftests)}
    if uneven := here.union(*seen) - set(OVERRIDABLE).intersection(*seen):
        raise pytest.UsageError(
            f"A conftest.py overrides {', '.join(sorted(uneven))}, but not on every worker. Put the same "
            "conftest.py in each worker's folder, and name that folder with //chdir=PATH in --tx."
        )


def handle_unreachable_machines(dsession: Any) -> None:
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
