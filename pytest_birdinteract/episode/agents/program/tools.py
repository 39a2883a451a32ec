"""One episode's tools as an MCP server."""

import asyncio
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from starlette.types import ASGIApp

from pytest_birdinteract.core.errors import EpisodeOver, HarnessError
from pytest_birdinteract.core.threads import in_spare_thread
from pytest_birdinteract.episode.interaction import Interaction, episode_of
from pytest_birdinteract.episode.tools import ASK, DECLINE, SUBMIT, TOOLS

SERVER_NAME = "birdi"
PATH = "/mcp"


class McpTools:
    """The MCP server of one episode.

    `called` says that the program called a tool, and `overstayed` that it went on calling after the end.
    """

    def __init__(self, interaction: Interaction) -> None:
        self.overstayed = False
        self.called = False
        self._interaction = interaction

    def app(self) -> ASGIApp:
        server: Server[Any] = Server(SERVER_NAME, on_list_tools=self._list, on_call_tool=self._call)
        return server.streamable_http_app(streamable_http_path=PATH, json_response=True, stateless_http=True)

    async def _list(self, context: ServerRequestContext[Any, Any], _params: object) -> types.ListToolsResult:
        functions = [spec["function"] for spec in self._interaction.tools]
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=_prefix(context) + each["name"],
                    description=each["description"],
                    input_schema=each["parameters"],
                    annotations=_annotations(each["name"]),
                )
                for each in functions
            ]
        )

    async def _call(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        self.called = True
        params.name = params.name.removeprefix(_prefix(context))
        try:
            return await asyncio.wrap_future(in_spare_thread(self._play, params))
        except EpisodeOver:
            self.overstayed = True
            return _reply("The episode is over.", is_error=True)
        except HarnessError:
            # The cause is in the record. It may quote a simulator's prompt, which holds the gold.
            return _reply("The harness failed, and the episode is over.", is_error=True)

    def _play(self, params: types.CallToolRequestParams) -> types.CallToolResult:
        episode = episode_of(self._interaction)
        result = episode.call(params.name, params.arguments or {})
        text = result.text
        if result.follow_up is not None and self._interaction.grafted:
            text += f"\n\n{self._interaction.prompt('agent_graft').strip()}"
        reply = _reply(text, is_error=result.refused)
        if episode.ruleset.tool(params.name) in (episode.ruleset.tool(SUBMIT.name), DECLINE):
            reply.structured_content = {
                "passed": result.succeeded,
                "message": _encodable(text),
                "follow_up": result.follow_up and _encodable(result.follow_up),
                "done": episode.done,
            }
        return reply


def _prefix(context: ServerRequestContext[Any, Any]) -> str:
    """What `?prefix=` in the URL puts before each tool's name. Gemini CLI hides any tool named ask_user."""
    return str(context.request.query_params.get("prefix", "")) if context.request else ""


def _annotations(name: str) -> types.ToolAnnotations:
    """Without these a tool counts as destructive, and a client with nobody to ask cancels its calls."""
    reads = name in TOOLS and name not in (ASK.name, SUBMIT.name)
    return types.ToolAnnotations(read_only_hint=reads, destructive_hint=False, open_world_hint=False)


def _reply(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=_encodable(text))], is_error=is_error)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
