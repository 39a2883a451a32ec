"""Plays an episode in token ids, so that a trainer learns from exactly the tokens that were sampled."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pytest_birdinteract.core.chat import Message
from pytest_birdinteract.core.errors import AgentOutage, ContextOverflow, FatalError, HarnessError, UsageError
from pytest_birdinteract.entry.open_episode import OpenEpisode
from pytest_birdinteract.training.training_set import TrainingSet

TRIES = 3
_STAND_IN = "birdi-reply"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    """One reply of the policy. `cut_off` says that it ended at the token limit."""

    ids: list[int]
    logprobs: list[float] | None
    cut_off: bool


Generate = Callable[[list[int], int], Awaitable[Sample]]
"""Samples a reply to these tokens, given how many more the rollout has room for."""


@dataclass
class Rollout:
    """An episode's tokens. `mask` is 1 where the policy wrote the response. An ERROR's `reward` is None."""

    prompt: list[int] = field(default_factory=list)
    response: list[int] = field(default_factory=list)
    mask: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    has_logprobs: bool = True
    replies: int = 0
    cut_off: bool = False
    reward: float | None = None
    error: str | None = None

    def add_reply(self, sample: Sample) -> None:
        self.response += sample.ids
        self.mask += [1] * len(sample.ids)
        self.logprobs += sample.logprobs or [0.0] * len(sample.ids)
        self.has_logprobs &= sample.logprobs is not None
        self.replies += 1
        self.cut_off = sample.cut_off

    def add_context(self, ids: list[int]) -> None:
        self.response += ids
        self.mask += [0] * len(ids)
        self.logprobs += [0.0] * len(ids)


@dataclass(frozen=True)
class TokenPlayer:
    """Plays episodes with a Hugging Face tokenizer and its chat template.

    `max_prompt` limits the opening messages, and `limit_name` is the trainer's setting for it.
    `max_response` gives the room for all that follows them, from their length.
    """

    tokenizer: Any
    template_arguments: Mapping[str, Any]
    max_prompt: int
    limit_name: str
    max_response: Callable[[int], int]

    async def play(self, tasks: TrainingSet, task_id: str, generate: Generate) -> Rollout:
        """An ERROR is played anew. If it lasts, the rollout has no reward, and no token to learn from."""
        if not tasks.acts_in_text:
            raise UsageError("This trainer's policy acts in text. Leave out the options agent and protocol.")
        for number in range(1, TRIES + 1):
            rollout = Rollout()
            try:
                record = await tasks.score(task_id, partial(self._converse, rollout, generate))
            except FatalError:
                raise
            except HarnessError as fault:
                error = str(fault)
                _log.warning("%s was an ERROR, on try %d of %d: %r", task_id, number, TRIES, error)
            else:
                rollout.reward = record.reward
                return rollout
        tasks.give_up(task_id, error)
        # Trainers cannot pad an empty sequence.
        blank = Rollout(prompt=[self.tokenizer.eos_token_id], error=error)
        blank.add_context([self.tokenizer.eos_token_id])
        return blank

    async def _converse(self, rollout: Rollout, generate: Generate, episode: OpenEpisode) -> None:
        rollout.prompt = self._encode(self._render(episode.messages))
        if len(rollout.prompt) > self.max_prompt:
            raise UsageError(
                f"The opening messages of {episode.instance_id} take {len(rollout.prompt)} tokens, and "
                f"there is room for {self.max_prompt}. Raise {self.limit_name}."
            )
        room = self.max_response(len(rollout.prompt))
        while True:
            sample = await _sample(generate, rollout.prompt + rollout.response, room - len(rollout.response))
            rollout.add_reply(sample)
            # Some tokenizers' clean-up would turn the SQL `|| ' ' ||` into `||'' ||`.
            text = self.tokenizer.decode(
                sample.ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            added = await episode.astep(text, cut_off=sample.cut_off)
            if episode.done:
                return
            context = self._after_reply(sample, added)
            if len(rollout.response) + len(context) >= room:
                rollout.cut_off = True
                raise ContextOverflow
            rollout.add_context(context)

    def _after_reply(self, sample: Sample, messages: Sequence[Message]) -> list[int]:
        """The tokens that end the reply's turn, show the messages, and open the next reply."""
        before = [{"role": "user", "content": "-"}, {"role": "assistant", "content": _STAND_IN}]
        ids = self._encode(self._render([*before, *messages]).partition(_STAND_IN)[2])
        return ids[1:] if ids[0] == sample.ids[-1] and not sample.cut_off else ids

    def _render(self, messages: Sequence[Message]) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                list(messages), tokenize=False, add_generation_prompt=True, **self.template_arguments
            )
        )

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))


async def _sample(generate: Generate, ids: list[int], room: int) -> Sample:
    """A policy's server that fails is not a policy that fails."""
    try:
        sample = await generate(ids, room)
    except Exception as error:
        raise AgentOutage(f"The policy's server failed: {error!r}") from error
    if not sample.ids:
        raise AgentOutage("The policy's server sent no tokens.")
    return sample
