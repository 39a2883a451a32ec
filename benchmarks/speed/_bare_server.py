"""The least that answers the services' or the MCP requests: `_bare_server.py http|mcp DATABASE_FOLDER`.

It prints its port. It runs each request's SQL on one connection, with no limits, grading or record.
"""

import socket
import sqlite3
import sys
from pathlib import Path
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route


def main(kind: str, folder: Path) -> None:
    database, schema = sqlite3.connect(folder / "shop.sqlite"), (folder / "shop_schema.txt").read_text()

    def answer(name: str, arguments: dict[str, Any]) -> str:
        if "sql" in arguments:
            return "\n".join(" | ".join(map(str, row)) for row in database.execute(arguments["sql"]))
        return schema if "schema" in name else "Yes."

    async def post(request: Request) -> JSONResponse:
        return JSONResponse({"result": answer(request.url.path, await request.json()), "passed": True})

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[])

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(text=answer(params.name, params.arguments))])

    if kind == "mcp":
        tools = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
        app = tools.streamable_http_app(json_response=True, stateless_http=True)
    else:
        app = Starlette(routes=[Route("/{route}", post, methods=["POST"])])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_keep_alive=600)).run(
        [listener]
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
