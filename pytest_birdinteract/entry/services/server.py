"""Runs the chosen services until the process is told to stop."""

import errno
import signal
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.web import is_loopback, listen, serving
from pytest_birdinteract.entry.services.app import service_app
from pytest_birdinteract.entry.services.messages import Service
from pytest_birdinteract.entry.services.open_episodes import OpenEpisodes
from pytest_birdinteract.entry.services.remote_services import RemoteServices
from pytest_birdinteract.protocols.choosing import require_benchmark_tasks
from pytest_birdinteract.reports.concluding import conclude
from pytest_birdinteract.runs.on_demand import OnDemandTasks
from pytest_birdinteract.runs.players import EXTERNAL_USER
from pytest_birdinteract.runs.run import Caller
from pytest_birdinteract.runs.store.log import RunLog

_CONCURRENT_EPISODES = 32
_SERVED_PROTOCOLS = ("adk", "native")
_SWEEP_SECONDS = 0.25


@dataclass(frozen=True)
class ServerOptions:
    """Where `birdi serve` listens, and where it finds the services that it leaves to other processes."""

    host: str
    ports: Mapping[Service, int]
    idle_timeout: float
    remote: RemoteServices


def serve(settings: Settings, options: ServerOptions, say: Callable[[str], None]) -> list[RunLog]:
    """Return the runs that were recorded, after Ctrl-C or SIGTERM."""
    token = options.remote.token
    if not is_loopback(options.host) and not token:
        raise UsageError(
            f"Other machines can reach {options.host}, so it needs a token. Set BIRDI_SERVE_TOKEN or add "
            "--token, or leave out --host."
        )
    with ExitStack() as stack:
        listeners = {
            name: stack.enter_context(_listen(options.host, port)) for name, port in options.ports.items()
        }
        tasks = _served_tasks(settings, options, say)
        stack.callback(tasks.close)
        tasks.start(workers=_CONCURRENT_EPISODES, progress=say)
        episodes = OpenEpisodes(tasks, options.ports.keys(), options.remote, say)
        # Requests are answered from the next line on, so a signal must no longer skip the report.
        stop: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, lambda got, _: stop.append(got)))
        for name, listener in listeners.items():
            stack.enter_context(serving(service_app(name, episodes), listener, token))
        _introduce(tasks, options, say)
        while not stop:
            time.sleep(_SWEEP_SECONDS)
            episodes.drop_idle(options.idle_timeout)
        episodes.close()
        return conclude(tasks)


def _served_tasks(settings: Settings, options: ServerOptions, say: Callable[[str], None]) -> OnDemandTasks:
    """Only the process that grades records a run. Any other would report every task as failed."""
    kept = options.remote.grades_here(options.ports)
    if settings.run_dir and not kept:
        raise UsageError(
            "This process grades nothing, so it records no run. Give --run-dir to the database's."
        )
    asks_here = "user" in options.ports or ("agent" in options.ports and not options.remote.user_url)
    user = None if asks_here else EXTERNAL_USER
    caller = Caller("--", agent="served", user=user, budget_enforced=False, shows_gold=False)
    if settings.protocol not in _SERVED_PROTOCOLS:
        raise UsageError(
            f"The ADK's services cannot follow the {settings.protocol} protocol. "
            f"Choose --protocol={' or '.join(_SERVED_PROTOCOLS)}, or play it with pytest."
        )
    tasks_under = partial(OnDemandTasks, caller=caller, kept=kept, chooser="the server's clients")
    tasks = tasks_under(settings)
    try:
        require_benchmark_tasks(tasks.run.plan.task_set, "The ADK's interface", "Play the set with pytest.")
    except UsageError:
        tasks.close()
        raise
    if tasks.run.settings.protocol in _SERVED_PROTOCOLS:
        return tasks
    say(
        f"Warning: this set's official protocol is {tasks.run.settings.protocol}, which the ADK's services "
        "cannot follow. The server follows native, so its scores can differ from those of a pytest run."
    )
    tasks.close()
    return tasks_under(replace(settings, given=(*settings.given, "protocol")))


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


def _introduce(tasks: OnDemandTasks, options: ServerOptions, say: Callable[[str], None]) -> None:
    run = tasks.run
    for warning in run.manifest.warnings:
        say(f"Warning: {warning}")
    model = run.settings.models.get("agent")
    notes = {
        "agent": model.name if model else "refuses sessions without --model",
        "user": run.manifest.provenance.user,
        "database": f"{counted(len(tasks.task_ids), 'task')} of {run.plan.name}",
    }
    host = f"[{options.host}]" if ":" in options.host else options.host
    for name, port in options.ports.items():
        say(f"{name:<8} http://{host}:{port}  ({notes[name]})")
    say(f"Episodes are recorded in {run.path}" if tasks.kept else "This process records no run.")
    say("Ready. Ctrl-C stops the server.")
