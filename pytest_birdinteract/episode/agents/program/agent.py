"""The agent that `--birdi-agent-cmd` makes: it serves the tools, runs the program and reads its exit."""

import json
import os
import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pytest_birdinteract.core.errors import AgentOutage, EpisodeOver, as_harness_error
from pytest_birdinteract.core.secrets import MASK
from pytest_birdinteract.core.threads import OutOfTime
from pytest_birdinteract.core.web import listen, serving
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.episode.agents.driver import SelfTimed, time_to_play
from pytest_birdinteract.episode.agents.program.process import Process, command_words, inherited_environment
from pytest_birdinteract.episode.agents.program.tools import PATH, SERVER_NAME, McpTools
from pytest_birdinteract.episode.interaction import Interaction, episode_of
from pytest_birdinteract.episode.shared import SharedEpisode

_POLL_SECONDS = 0.1
_LAST_LINES = 20
# Linux refuses to start a program with a variable of 128 KiB.
_MOST_VARIABLE_BYTES = 100_000


class ProgramAgent(SelfTimed):
    """An outside program as an agent. It is started for each episode, and plays over MCP."""

    def __init__(self, command: str, db_url: str | None) -> None:
        self._words = command_words(command)
        self._db_url = db_url

    def __call__(self, interaction: Interaction) -> None:
        try:
            self._play(interaction, episode_of(interaction))
        except Exception as error:
            # The program's own faults arrive as an exit status, so this one is ours.
            raise as_harness_error(error) from None

    def _play(self, interaction: Interaction, episode: SharedEpisode) -> None:
        tools, token = McpTools(interaction), secrets.token_urlsafe(32)
        with ExitStack() as stack:
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="birdi-agent-", ignore_cleanup_errors=True)
            )
            listener = stack.enter_context(listen("127.0.0.1", 0))
            server = stack.enter_context(ExitStack())
            server.enter_context(serving(tools.app(), listener, token))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}{PATH}"
            process = self._start(interaction, url, token, Path(scratch))
            try:
                _wait(process, tools, episode)
                # The server may only now take up a call that the program sent just before it exited.
                server.close()
                status = _wait(process, tools, episode)
            except BaseException:
                episode.expire()
                raise
            finally:
                if output := process.end().replace(token, MASK):
                    episode.note("output", output)
        if status == os.EX_TEMPFAIL:
            raise AgentOutage(f"The agent's program reported an outage.\n{_last_lines(output)}".strip())
        if not tools.called:
            episode.warnings.append(
                "the program called no tool: check that it may use the MCP server's tools"
            )
        if status:
            ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            said = f"{_last_lines(output)}\nThe program {ending}.".strip()
            episode.stop("agent_exception", agent_traceback=said)

    def _start(self, interaction: Interaction, url: str, token: str, scratch: Path) -> Process:
        config = scratch / "mcp.json"
        server = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}
        config.write_text(json.dumps({"mcpServers": {SERVER_NAME: server}}), encoding="utf-8")
        request = interaction.request.replace("\0", " ").encode(errors="replace")
        database = episode_of(interaction).task_database
        hidden = engine_of(database).secret_variables(database)
        inherited = inherited_environment(self._db_url)
        environment = {name: value for name, value in inherited.items() if name not in hidden} | {
            "BIRDI_MCP_URL": url,
            "BIRDI_MCP_TOKEN": token,
            "BIRDI_MCP_CONFIG": str(config),
            "BIRDI_REQUEST": os.fsdecode(request[:_MOST_VARIABLE_BYTES]),
            "BIRDI_INSTANCE_ID": interaction.instance_id,
            "BIRDI_MODE": interaction.mode,
            "BIRDI_DIALECT": interaction.dialect,
        }
        if interaction.today:
            environment["BIRDI_TODAY"] = interaction.today.isoformat()
        words = [word.replace("{mcp_config}", str(config)).replace("{mcp_url}", url) for word in self._words]
        return Process(words, environment, self._task_text(interaction), scratch)

    def _task_text(self, interaction: Interaction) -> str:
        parts = [interaction.instructions, interaction.prompt("agent_request")]
        if interaction.grafted:
            parts.append(interaction.prompt("agent_graft"))
        return "\n\n".join(part.strip() for part in parts) + "\n"


def _wait(process: Process, tools: McpTools, episode: SharedEpisode) -> int:
    """The exit status, once no call is in flight: a last submission counts even if nobody reads its reply."""
    time_left, status = time_to_play(episode), None
    while status is None or episode.busy(_POLL_SECONDS):
        if tools.overstayed:
            raise EpisodeOver
        if time_left() <= 0:
            raise OutOfTime
        if status is None:
            try:
                status = process.wait(_POLL_SECONDS)
            except Exception as error:
                episode.fail(as_harness_error(error))
                raise OutOfTime from None
    return status


def _last_lines(output: str) -> str:
    return "\n".join(line[:400] for line in output.strip().splitlines()[-_LAST_LINES:])
