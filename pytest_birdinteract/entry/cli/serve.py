"""`birdi serve SET`"""

import argparse
import os

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.extras import require_extra
from pytest_birdinteract.entry.cli.arguments import add_set_argument, settings_from, show_progress
from pytest_birdinteract.entry.services.messages import SERVICES, Service
from pytest_birdinteract.entry.services.remote_services import RemoteServices
from pytest_birdinteract.reports.formats.terminal import summary_lines

_HIGHEST_PORT = 65535


def configure(parser: argparse.ArgumentParser) -> None:
    add_set_argument(parser)
    add = parser.add_argument
    add(
        "--base-port", metavar="PORT", type=int, default=6000, help="the first of three ports (default: 6000)"
    )
    add("--host", default="127.0.0.1", help="the address to bind; any but loopback needs a token")
    add("--token", help="the bearer token that requests must carry (default: $BIRDI_SERVE_TOKEN)")
    add("--only", choices=SERVICES, action="append", help="serve this one, on its usual port; repeatable")
    add("--user-url", metavar="URL", help="another process's user service, for the agent to ask")
    add("--database-url", metavar="URL", help="another process's database service, for the agent to use")
    add(
        "--idle-timeout",
        metavar="SECONDS",
        type=float,
        default=900,
        help="drop an episode that gets no request for this long (default: 900)",
    )
    add("--mode", choices=("a", "c"), default="a", help="for a task whose requests name none (default: a)")
    add("--agent", choices=("tools", "text"), help="the built-in agent to serve (default: tools)")


def run(args: argparse.Namespace) -> int:
    require_extra("serve", "Serving")
    from pytest_birdinteract.entry.services.server import ServerOptions, serve

    settings = settings_from(args)
    if not args.idle_timeout > 0:
        raise UsageError(f"--idle-timeout={args.idle_timeout:g}: give a number above 0.")
    ports = _ports(args)
    token = (args.token or os.environ.get("BIRDI_SERVE_TOKEN", "")).strip() or None
    urls = _url(args.user_url, "user", ports), _url(args.database_url, "database", ports)
    options = ServerOptions(
        args.host, ports, args.idle_timeout, RemoteServices(*urls, settings.timeout, token)
    )
    logs = serve(settings, options, show_progress)
    for log in logs:
        print(*summary_lines(log), f"Run folder: {log.path}", sep="\n")
    if not logs:
        show_progress("No episode was recorded.")
    return 0


def _ports(args: argparse.Namespace) -> dict[Service, int]:
    if not 0 < args.base_port <= _HIGHEST_PORT - 2:
        raise UsageError(f"--base-port={args.base_port}: give a port from 1 to {_HIGHEST_PORT - 2}.")
    return {
        name: port for port, name in enumerate(SERVICES, args.base_port) if name in (args.only or SERVICES)
    }


def _url(url: str | None, service: Service, ports: dict[Service, int]) -> str | None:
    if url and (service in ports or "agent" not in ports):
        raise UsageError(f"--{service}-url is for an agent whose {service} is elsewhere. Use --only agent.")
    if url and not url.startswith(("http://", "https://")):
        raise UsageError(f"--{service}-url takes a URL, such as http://127.0.0.1:6001.")
    return url and url.rstrip("/")
