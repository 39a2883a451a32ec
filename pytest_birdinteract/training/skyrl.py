"""Episodes under SkyRL's generator."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any
from uuid import uuid4

import skyrl_gym
from skyrl.train.generators.skyrl_gym_generator import SkyRLGymGenerator, TrajectoryOutput
from skyrl_gym.envs.base_text_env import BaseTextEnv

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.training.rollouts import Sample, TokenPlayer
from pytest_birdinteract.training.training_set import NAME, shared_set

_ERRORS = "birdi_errors"


class EpisodeGenerator(SkyRLGymGenerator):
    """Plays the rows of `TrainingSet.write_rows`, and leaves other rows to SkyRL.

    `options` go to `TrainingSet`. An episode ends by its own rules, whatever `max_turns` is. It is no gym
    environment, because one cannot tell that a reply was cut off, or give a rollout no reward.
    """

    def __init__(self, *arguments: Any, options: Mapping[str, Any] | None = None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.batched or self.generator_cfg.step_wise_trajectories or self.custom_chat_template:
            raise UsageError(
                "Episodes need generator.batched, step_wise_trajectories and chat_template unset."
            )
        self._options = dict(options or {})
        if NAME not in skyrl_gym.registry:
            # SkyRL looks a row's class up to average its metrics.
            skyrl_gym.register(id=NAME, entry_point=BaseTextEnv)

    async def generate(self, input_batch: Any, disable_tqdm: bool = False) -> Any:
        """Nothing is learnt from a group with an ERROR, because SkyRL wants a reward for each rollout.

        Any number would change the group's mean or its spread, and so the others' advantages. The ERROR
        gets their mean, or 0 if there is none, which only SkyRL's logged averages see.
        """
        output = await super().generate(input_batch, disable_tqdm)
        rewards, masks = output["rewards"], output["loss_masks"]
        groups = defaultdict(list)
        for number, trajectory in enumerate(input_batch["trajectory_ids"]):
            groups[trajectory.instance_id].append(number)
        for group in groups.values():
            if errors := [number for number in group if output["env_metrics"][number].get(_ERRORS)]:
                mean = fmean([sum(rewards[number]) for number in group if number not in errors] or [0.0])
                for number in errors:
                    rewards[number] = [mean]
                for number in group:
                    masks[number] = [0] * len(masks[number])
        return output

    async def agent_loop(
        self,
        prompt: Any,
        env_class: str,
        env_extras: dict[str, Any],
        max_tokens: int,
        max_input_length: int,
        sampling_params: dict[str, Any] | None = None,
        trajectory_id: Any = None,
        cache_salt: str | None = None,
    ) -> Any:
        if env_class != NAME:
            return await super().agent_loop(
                prompt,
                env_class,
                env_extras,
                max_tokens,
                max_input_length,
                sampling_params,
                trajectory_id,
                cache_salt,
            )
        client, session = self.inference_engine_client, uuid4().hex

        async def generate(ids: list[int], _room: int) -> Sample:
            request = {"sampling_params": sampling_params, "cache_salt": cache_salt, "session_ids": [session]}
            output = await client.generate(
                {"prompt_token_ids": [ids], **request}, model=self.policy_model_name
            )
            [stop], [logprobs] = output["stop_reasons"], output.get("response_logprobs") or [None]
            return Sample([] if stop == "abort" else output["response_ids"][0], logprobs, stop == "length")

        player = TokenPlayer(
            self.tokenizer,
            self.generator_cfg.chat_template_kwargs,
            max_prompt=max_input_length,
            limit_name="generator.max_input_length",
            max_response=lambda prompt: max_input_length - prompt + 1,
        )
        tasks = await shared_set(env_extras["task_set"], self._options)
        try:
            rollout = await player.play(tasks, env_extras["task_id"], generate)
        finally:
            await client.finish_session(session)
        return TrajectoryOutput(
            response_ids=rollout.response,
            reward=[0.0] * (len(rollout.response) - 1) + [rollout.reward or 0.0],
            stop_reason="error" if rollout.reward is None else "length" if rollout.cut_off else "stop",
            loss_mask=rollout.mask,
            prompt_ids=rollout.prompt,
            rollout_logprobs=rollout.logprobs if rollout.has_logprobs else None,
            env_metrics={_ERRORS: rollout.reward is None},
        )
