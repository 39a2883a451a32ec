"""Episodes as an environment of Prime Intellect's verifiers.

verifiers finds plugins by a top-level module's name, so a module of yours exports the names in `__all__`.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import verifiers.v1 as vf
from openai import APIStatusError, AsyncOpenAI
from verifiers.v1.harnesses.utils.compaction import is_context_overflow
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig

from pytest_birdinteract.core.errors import AgentOutage, ContextOverflow, HarnessError
from pytest_birdinteract.entry.open_episode import OpenEpisode
from pytest_birdinteract.training.training_set import NAME, TrainingSet, shared_set

__all__ = ["EpisodeEnv", "EpisodeHarness", "EpisodeTaskset"]

# A harness is handed only a task's data, which is stored with each trace. Options may hold a key.
_playing: ContextVar[TrainingSet] = ContextVar("playing")


class EpisodeTask(vf.Task[vf.TaskData]):
    """A task's id. Its gold stays in the `TrainingSet`."""

    async def finalize(self, trace: Any, runtime: Any) -> None:
        """verifiers would score a rollout that it timed out as 0."""
        if NAME not in trace.rewards:
            raise HarnessError("The episode was interrupted, and has no reward.")


class EpisodeTasksetConfig(vf.TasksetConfig):
    """`task_set` and `options` go to `TrainingSet`."""

    task_set: str = "demo"
    options: dict[str, Any] = {}  # noqa: RUF012


class EpisodeTaskset(vf.Taskset[EpisodeTask, EpisodeTasksetConfig]):
    def load(self) -> Iterator[EpisodeTask]:
        options: dict[str, Any] = {**self.config.options, "run_dir": None}
        with TrainingSet(self.config.task_set, **options) as tasks:
            task_ids = tasks.task_ids
        for task_id in task_ids:
            yield EpisodeTask(vf.TaskData(id=task_id, name=task_id, prompt=task_id), self.config.task)


class EpisodeHarness(vf.Harness[vf.HarnessConfig]):
    """The built-in agent's loop, in this process. An ERROR is raised, which fails the trace."""

    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any
    ) -> Any:
        async def policy(episode: OpenEpisode) -> None:
            while not episode.done:
                tools = {"tools": episode.step_tools} if episode.step_tools else {}
                try:
                    reply = await client.chat.completions.create(
                        model=ctx.model, messages=episode.messages, **tools
                    )
                except Exception as error:
                    if trace.stop_condition:
                        # One of verifiers' own limits, such as `max_turns`.
                        return
                    if isinstance(error, APIStatusError) and is_context_overflow(error):
                        raise ContextOverflow from error
                    raise AgentOutage(f"The policy's server failed: {error!r}") from error
                [choice] = reply.choices
                await episode.astep(choice.message, cut_off=choice.finish_reason == "length")

        async with AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            record = await _playing.get().score(data.id, policy)
        trace.record_reward(NAME, record.reward)
        return ProgramResult(exit_code=0, stdout="", stderr="")


class EpisodeEnvConfig(vf.EnvConfig):
    """The agent runs no program, so it needs none of the hosted sandboxes that are verifiers' default."""

    agent: vf.AgentConfig = vf.AgentConfig(runtime=SubprocessConfig())


class EpisodeEnv(vf.Env[EpisodeEnvConfig]):
    async def run(self, task: Any, agents: Any) -> None:
        config = self.taskset.config
        _playing.set(await shared_set(config.task_set, config.options))
        await agents.agent.run(task)
