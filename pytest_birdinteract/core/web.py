"""Serves an ASGI application to outside agents, from a thread, and decides who may call it."""

import asyncio
import ipaddress
import secrets
import socket
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.core.threads import in_daemon_thread

_BACKLOG = 1024
_STOPPING_SECONDS = 2
# The event loop needs about five to accept a connection and read what has already arrived on it.
_TURNS_TO_TAKE_A_REQUEST = 20
# Longer than clients keep an idle connection, so that none sends on one that is just being closed.
_KEEP_ALIVE_SECONDS = 620


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def listen(host: str, port: int) -> socket.socket:
    """Raises `OSError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    # Connections inherit this. Without it each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(app: ASGIApp, listener: socket.socket, token: str | None) -> Iterator[None]:
    """On leaving, requests that have already arrived get a little time to be answered."""
    config = uvicorn.Config(
        _Gate(app, token),
        loop="asyncio",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_STOPPING_SECONDS,
    )
    server = _Server(config)
    # uvicorn closes its socket, and may do so after the caller has closed the listener.
    ended = in_daemon_thread(server.run, [listener.dup()], name="birdi-http")
    try:
        wait([server.listening, ended], return_when=FIRST_COMPLETED)
        if ended.done():
            raise HarnessError("The HTTP server did not start.") from ended.exception()
        yield
    finally:
        server.told_to_stop.set_result(None)
        wait([server.closed_while_idle, ended], 2 * _STOPPING_SECONDS, FIRST_COMPLETED)


class _Server(uvicorn.Server):
    """uvicorn's server, which says when it listens and when it has closed. Its timers would cost 0.2 s."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.listening: Future[None] = Future()
        self.told_to_stop: Future[None] = Future()
        self.closed_while_idle: Future[None] = Future()

    async def main_loop(self) -> None:
        ticking = asyncio.create_task(super().main_loop())
        self.listening.set_result(None)
        await asyncio.wrap_future(self.told_to_stop)
        ticking.cancel()
        for _ in range(_TURNS_TO_TAKE_A_REQUEST):
            await asyncio.sleep(0)
        if not self.server_state.tasks:
            # This runs once the shutdown that follows has closed the sockets, and begins to sleep.
            asyncio.get_running_loop().call_soon(self.closed_while_idle.set_result, None)


class _Gate:
    """An ASGI wrapper that refuses web pages, and callers without the token.

    A web page can reach loopback too: directly, which sets Origin, or by rebinding its own Host.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if "origin" in headers and not _is_local_url(headers["origin"]):
            return JSONResponse({"detail": "Requests from web pages are refused."}, 403)
        if self._token is None:
            if _is_local_url(f"//{headers.get('host', '')}"):
                return None
            return JSONResponse({"detail": "Without a token, the Host must be localhost or loopback."}, 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scope["path"] == "/health" or (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.strip().encode(), self._token.encode())
        ):
            return None
        detail = "Send the token in the header Authorization: Bearer TOKEN."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def _is_local_url(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
