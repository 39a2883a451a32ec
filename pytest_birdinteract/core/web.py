"""Serves an ASGI application to outside agents, from a thread, and decides who may call it."""

import ipaddress
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from pytest_birdinteract.core.errors import HarnessError

_BACKLOG = 1024
_STOPPING_SECONDS = 2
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
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="birdi-http", daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.005)
            if not thread.is_alive():
                raise HarnessError("The HTTP server did not start.")
        yield
    finally:
        server.should_exit = True
        thread.join(2 * _STOPPING_SECONDS)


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
