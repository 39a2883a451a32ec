"""Episodes as an agent loop of verl."""

import asyncio
from collections.abc import Mapping
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.training.rollouts import Sample, TokenPlayer
from pytest_birdinteract.training.training_set import shared_set

_ABORTED = ("aborted", "abort")
# The rollouts of one group share a `uid`, and start together on one worker.
_groups: WeakValueDictionary[object, set[asyncio.Task[Any]]] = WeakValueDictionary()


class EpisodeLoop(AgentLoopBase):
    """Plays a row of `TrainingSet.write_rows`. `options`, in its agent loop config, go to `TrainingSet`.

    An ERROR that lasts is raised: verl's default trainer then leaves that rollout out of its group. So is a
    rollout that ERRORs leave alone, because verl would take its whole reward for its advantage.
    """

    def __init__(self, *arguments: Any, options: Mapping[str, Any] | None = None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._options = OmegaConf.to_container(OmegaConf.create(options or {}), resolve=True)

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> Any:
        group = _groups.setdefault(row.get("uid", self), set())
        group.add(playing := asyncio.create_task(self._play(sampling_params, row)))
        output = await playing
        await asyncio.wait(group)
        others = group - {playing}
        if others and all(each.cancelled() or each.exception() for each in others):
            raise HarnessError(f"A rollout of {row['task_id']} is left out, as all the others are ERRORs.")
        return output

    async def _play(self, sampling_params: dict[str, Any], row: Mapping[str, Any]) -> Any:
        # One id keeps the whole rollout on one server, which has its prefix cached.
        request_id = uuid4().hex
        fields: dict[str, Any] = {}

        async def generate(ids: list[int], room: int) -> Sample:
            output = await self.server_manager.generate(
                request_id=request_id, prompt_ids=ids, sampling_params={**sampling_params, "max_tokens": room}
            )
            # The trainer wants the first and the last version of the weights that took part.
            first = {key: fields[key] for key in fields.keys() & {"min_global_steps"}}
            fields.update(output.extra_fields | first)
            sampled = [] if output.stop_reason in _ABORTED else list(output.token_ids)
            cut_off = len(sampled) >= room and sampled[-1] != self.tokenizer.eos_token_id
            return Sample(sampled, output.log_probs, cut_off)

        player = TokenPlayer(
            self.tokenizer,
            self.apply_chat_template_kwargs,
            max_prompt=self.rollout_config.prompt_length,
            limit_name="data.max_prompt_length",
            max_response=lambda _prompt: self.rollout_config.response_length,
        )
        tasks = await shared_set(str(row["task_set"]), self._options)
        rollout = await player.play(tasks, str(row["task_id"]), generate)
        if rollout.reward is None:
            raise HarnessError(f"{row['task_id']} is an ERROR, and has no reward: {rollout.error}")
        return AgentLoopOutput(
            prompt_ids=rollout.prompt,
            response_ids=rollout.response,
            response_mask=rollout.mask,
            response_logprobs=rollout.logprobs if rollout.has_logprobs else None,
            reward_score=rollout.reward,
            num_turns=2 * rollout.replies,
            metrics={},
            extra_fields={**fields, "reward_extra_info": {"score": rollout.reward}},
        )
