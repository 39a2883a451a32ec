"""Runs the chosen services until the process is told to stop."""

import errno
import signal
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from pytest_birdinteract.adk.app import service_app
from pytest_birdinteract.adk.messages import Service
from pytest_birdinteract.adk.open_episodes import OpenEpisodes
from pytest_birdinteract.adk.remote_services import RemoteServices
from pytest_birdinteract.reports.concluding import conclude
from pytest_birdinteract.runs.on_demand import ELSEWHERE, OnDemandRun, WayIn
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.support.phrases import counted
from pytest_birdinteract.support.web import is_loopback, listen, serving
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import Settings

_CONCURRENT_EPISODES = 32
_SWEEP_SECONDS = 0.25


@dataclass(frozen=True)
class ServerOptions:
    host: str
    ports: Mapping[Service, int]
    idle_timeout: float
    neighbours: RemoteServices


def serve(settings: Settings, plan: ServerOptions, say: Callable[[str], None]) -> list[RunLog]:
    """Return the runs that were recorded, after Ctrl-C or SIGTERM."""
    token = plan.neighbours.token
    if not is_loopback(plan.host) and not token:
        raise UsageError(
            f"Other machines can reach {plan.host}, so it needs a token. Set BIRDI_SERVE_TOKEN or add "
            "--token, or leave out --host."
        )
    with ExitStack() as stack:
        listeners = {name: stack.enter_context(_listen(plan.host, port)) for name, port in plan.ports.items()}
        run = OnDemandRun(settings, _way_in(settings, plan))
        stack.callback(run.close)
        run.start(workers=_CONCURRENT_EPISODES, progress=say)
        desk = OpenEpisodes(run, plan.ports.keys(), plan.neighbours, say)
        # Requests are answered from the next line on, so a signal must no longer skip the report.
        stop: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, lambda got, _: stop.append(got)))
        for name, listener in listeners.items():
            stack.enter_context(serving(service_app(name, desk), listener, token))
        _introduce(run, plan, say)
        while not stop:
            time.sleep(_SWEEP_SECONDS)
            desk.drop_idle(plan.idle_timeout)
        desk.close()
        return conclude(run)


def _way_in(settings: Settings, plan: ServerOptions) -> WayIn:
    """Only the process that grades records a run. Any other would report every task as failed."""
    kept = plan.neighbours.grades_here(plan.ports)
    if settings.run_dir and not kept:
        raise UsageError(
            "This process grades nothing, so it records no run. Give --run-dir to the database's."
        )
    asks_here = "user" in plan.ports or ("agent" in plan.ports and not plan.neighbours.user_url)
    return WayIn("served", kept, enforced=False, user=None if asks_here else ELSEWHERE)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return listen(host, port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UsageError(
                f"Port {port} on {host} is in use. Stop what is serving there, or choose another --base-port."
            ) from None
        raise UsageError(
            f"Cannot serve on {host}, port {port}: {error}. Check --host and --base-port."
        ) from None


def _introduce(run: OnDemandRun, plan: ServerOptions, say: Callable[[str], None]) -> None:
    for warning in run.manifest.warnings:
        say(f"Warning: {warning}")
    model = run.settings.models.get("agent")
    notes = {
        "agent": model.name if model else "refuses sessions without --model",
        "user": run.manifest.provenance.user,
        "database": f"{counted(len(run.task_ids), 'task')} of {run.suite.name}",
    }
    host = f"[{plan.host}]" if ":" in plan.host else plan.host
    for name, port in plan.ports.items():
        say(f"{name:<8} http://{host}:{port}  ({notes[name]})")
    say(f"Episodes are recorded in {run.path}" if run.way_in.kept else "This process records no run.")
    say("Ready. Ctrl-C stops the server.")
