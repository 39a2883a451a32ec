"""Each service as an ASGI application: JSON in, JSON out."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from pytest_birdinteract.core.pool import Pool
from pytest_birdinteract.core.threads import in_spare_thread
from pytest_birdinteract.entry.services import handlers, messages
from pytest_birdinteract.entry.services.messages import ForTask, Refusal, Service
from pytest_birdinteract.entry.services.open_episodes import OpenEpisodes
from pytest_birdinteract.entry.services.remote_services import LOOK_UPS

Handler = Callable[[OpenEpisodes, Any], dict[str, Any]]

_MOST_BYTES = 1 << 20
# A client that is cut off while it sends sees a reset, and never the 413.
_MOST_DISCARDED_BYTES = 128 << 20
# It has no limit, since a request may wait for a model.
_POOL = Pool(in_spare_thread)

_NAMES = {"agent": "system_agent", "user": "user_simulator", "database": "db_environment"}
_ROUTES: dict[Service, dict[str, tuple[type[ForTask], Handler]]] = {
    "agent": {
        "/init_session": (messages.InitSession, handlers.init_session),
        "/run_session": (messages.RunSession, handlers.run_session),
    },
    "user": {
        "/init_task": (messages.InitTask, partial(handlers.init_task, "user")),
        "/ask": (messages.Ask, handlers.ask),
        "/phase_transition": (ForTask, handlers.phase_transition),
    },
    "database": {
        **{route: (ForTask, partial(handlers.look_up, tool)) for tool, (route, _) in LOOK_UPS.items()},
        "/column_meaning": (messages.ColumnBody, partial(handlers.look_up, "get_column_meaning")),
        "/knowledge": (messages.KnowledgeBody, handlers.knowledge),
        "/init_task": (messages.InitTask, partial(handlers.init_task, "database")),
        "/execute": (messages.Sql, handlers.execute),
        "/submit": (messages.Submit, handlers.submit),
        "/cleanup_task": (ForTask, handlers.cleanup_task),
    },
}


def service_app(service: Service, episodes: OpenEpisodes) -> Starlette:
    async def health(_request: Request) -> Response:
        return _json({"status": "healthy", "service": _NAMES[service]})

    routes = [
        Route(path, partial(_answer, episodes, kind, handler), methods=["POST"])
        for path, (kind, handler) in _ROUTES[service].items()
    ]
    return Starlette(
        routes=[Route("/health", health), *routes], exception_handlers={HTTPException: _no_route}
    )


async def _answer(
    episodes: OpenEpisodes, kind: type[ForTask], handler: Handler, request: Request
) -> Response:
    try:
        message = _parse(await _body(request), kind)
        return _json(await asyncio.wrap_future(_POOL.submit(partial(handler, episodes, message))))
    except Refusal as refusal:
        return _json({"detail": str(refusal)}, refusal.status)


async def _body(request: Request) -> bytes:
    body, size = bytearray(), 0
    try:
        async for part in request.stream():
            size += len(part)
            if size <= _MOST_BYTES:
                body += part
            elif size > _MOST_DISCARDED_BYTES:
                break
    except ClientDisconnect:
        raise Refusal(400, "The request ended early.") from None
    if size > _MOST_BYTES:
        raise Refusal(413, f"The request is larger than {_MOST_BYTES:,} bytes.")
    return bytes(body)


def _parse(body: bytes, kind: type[ForTask]) -> ForTask:
    try:
        plain = json.loads(body)
    except (ValueError, RecursionError):
        raise Refusal(400, "The request is not valid JSON.") from None
    try:
        return msgspec.convert(plain, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(422, str(error)[:300]) from None


async def _no_route(_request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _json({"detail": error.detail}, error.status_code)


def _json(plain: dict[str, Any], status: int = 200) -> Response:
    # ASCII, because a model's text may hold a lone surrogate.
    return Response(json.dumps(plain), status, media_type="application/json")
