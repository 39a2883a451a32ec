"""Episodes under TRL's GRPO."""

import asyncio
import math
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from accelerate.utils import gather_object
from datasets import Dataset
from trl import GRPOTrainer

from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.training.rollouts import Rollout, Sample, TokenPlayer
from pytest_birdinteract.training.training_set import TrainingSet

_Request = tuple[list[int], Future[Sample]]


def episode_reward(birdi_reward: list[float | None], **_others: object) -> list[float | None]:
    """TRL leaves a reward of None out of its group's mean, and gives it no advantage."""
    return birdi_reward


class EpisodeTrainer(GRPOTrainer):
    """A `GRPOTrainer` whose completions are whole episodes. A dataset's `prompt` is a task's id.

    `max_completion_length` limits each reply, and `max_length` the conversation: by default, the model's
    context. Any `reward_funcs` are added to the episode's reward. The other keywords are `GRPOTrainer`'s.
    """

    def __init__(
        self, model: Any, tasks: TrainingSet, *, max_length: int | None = None, **keywords: Any
    ) -> None:
        others = keywords.pop("reward_funcs", [])
        keywords.setdefault("train_dataset", Dataset.from_dict({"prompt": tasks.task_ids}))
        super().__init__(
            model,
            reward_funcs=[episode_reward, *(others if isinstance(others, list) else [others])],
            rollout_func=lambda task_ids, _trainer: self._completions(task_ids),
            **keywords,
        )
        self._tasks = tasks
        length = max_length or self.model.config.get_text_config().max_position_embeddings
        # TRL gives every reply of a batch the same limit, so the last one needs that much room too.
        last_start = length - self.max_completion_length
        self._player = TokenPlayer(
            self.processing_class,
            {"chat_template": self.chat_template, **self.chat_template_kwargs},
            max_prompt=last_start,
            limit_name="max_length, or lower max_completion_length",
            max_response=lambda prompt: last_start - prompt + 1,
        )

    def _completions(self, task_ids: list[str]) -> dict[str, Any]:
        rollouts = self._play_in_step(task_ids)
        self._log_metric("birdi/errors", sum(each.reward is None for each in rollouts) / len(rollouts))
        return {
            "prompt_ids": [each.prompt for each in rollouts],
            "completion_ids": [each.response for each in rollouts],
            "logprobs": [each.logprobs for each in rollouts] if self.use_vllm else None,
            "env_mask": [each.mask for each in rollouts],
            "birdi_reward": [each.reward for each in rollouts],
        }

    def _play_in_step(self, task_ids: list[str]) -> list[Rollout]:
        """Episodes run on a loop of their own. This thread samples once each wants a reply or is over."""
        requests: SimpleQueue[_Request | None] = SimpleQueue()

        async def generate(ids: list[int], _room: int) -> Sample:
            reply: Future[Sample] = Future()
            requests.put((ids, reply))
            return await asyncio.wrap_future(reply)

        async def play(task_id: str) -> Rollout:
            try:
                return await self._player.play(self._tasks, task_id, generate)
            finally:
                requests.put(None)

        async def play_all() -> list[Rollout | BaseException]:
            return await asyncio.gather(*map(play, task_ids), return_exceptions=True)

        playing = in_daemon_thread(asyncio.run, play_all())
        waiting = len(task_ids)
        while self._answer(batch := [each for _ in range(waiting) if (each := requests.get())]):
            waiting = len(batch)
        rollouts = []
        for outcome in playing.result():
            if isinstance(outcome, BaseException):
                raise outcome
            rollouts.append(outcome)
        return rollouts

    def _answer(self, batch: list[_Request]) -> bool:
        """False once no process has a request. Sampling may be collective, so an idle process joins in."""
        try:
            if not any(gather_object([bool(batch)])):
                return False
            prompts = [ids for ids, _ in batch] or [[self.eos_token_ids[0]]]
            replies, logprobs, _ = self._generate_single_turn(prompts, None, 1)
            for number, (_, reply) in enumerate(batch):
                ids = replies[number]
                cut_off = len(ids) >= self.max_completion_length and ids[-1] not in self.eos_token_ids
                reply.set_result(Sample(ids, logprobs and logprobs[number], cut_off))
            return True
        finally:
            for _, reply in batch:
                reply.cancel()

    def _calculate_rewards(self, *arguments: Any) -> Any:
        """An ERROR has no other reward either. If it had, TRL would count its missing one as 0."""
        rewards = super()._calculate_rewards(*arguments)
        rewards[rewards[:, 0].isnan()] = math.nan
        return rewards
