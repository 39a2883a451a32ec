"""The loop that the `tools` and `text` agents share: one conversation across both phases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_birdinteract.agents.briefing import grafted_dialogue, instructions, opening_request
from pytest_birdinteract.episode.interaction import Interaction, episode_of
from pytest_birdinteract.episode.tools import ASK, SUBMIT
from pytest_birdinteract.prompts.library import Prompts
from pytest_birdinteract.values.chat import Message, ModelReply, ModelRequest

_MOST_MODEL_CALLS = 60


class Conversation(ABC):
    """A subclass says how tools are offered to the model, and how its replies are read."""

    def __init__(self, interaction: Interaction, prompts: Prompts) -> None:
        self.interaction = interaction
        self.episode = episode_of(interaction)
        self.prompts = prompts
        self.messages: list[Message] = []
        self._phase = self._idle_turns = self._model_calls = 0
        # Outside a-Interact the documentation is in the instructions.
        self.offered = [t for t in self.episode.rules.tools if interaction.mode == "a" or t in (ASK, SUBMIT)]

    @abstractmethod
    def protocol(self) -> str:
        """What the instructions must add."""

    @abstractmethod
    def specs(self) -> Sequence[Mapping[str, Any]]: ...

    @abstractmethod
    def act(self, reply: ModelReply) -> bool:
        """Play the reply and add its results to the messages. False means that it called no tool."""

    def play(self) -> None:
        self.instruct()
        self.tell(opening_request(self.interaction, self.prompts))
        while not self.interaction.done:
            if not self.take_turn() and not self.interaction.done:
                self.tell(self.prompts.render("agent_next_turn").strip())

    def instruct(self) -> None:
        self.tell(instructions(self.episode, self.prompts) + self.protocol(), role="system")

    def take_turn(self) -> bool:
        """Play until a reply calls no tool, which gives False, or outside a-Interact until a submission."""
        submitted = self.submissions()
        while acted := self._reply():
            if self.interaction.done or (self.interaction.mode != "a" and self.submissions() > submitted):
                break
        return acted

    def submissions(self) -> int:
        return sum(len(phase.attempts) for phase in self.episode.progress.opened)

    def tell(self, text: str, role: str = "user") -> None:
        self.episode.note("prompt", text)
        self.send(text, role)

    def send(self, text: str, role: str = "user") -> None:
        # Many chat templates refuse two user messages in a row.
        if self.messages and self.messages[-1]["role"] == role:
            text = f"{self.messages.pop()['content']}\n\n{text}"
        self.messages.append({"role": role, "content": text})

    def _reply(self) -> bool:
        if self._phase != self.interaction.phase:
            self._phase, self._idle_turns = self.interaction.phase, 0
            if self.episode.rules.grafted is not None:
                self.tell(grafted_dialogue(self.interaction, self.prompts))
        reply = self.episode.complete(
            ModelRequest("agent", list(self.messages), self.specs(), in_sequence=True)
        )
        self._model_calls += 1
        self.messages.append(reply.message)
        acted = self.act(reply)
        self._idle_turns += not acted
        if self._phase == self.interaction.phase and self._out_of_turns(self._idle_turns):
            self.episode.stop(
                "reply_cut_off" if reply.cut_off else "out_of_turns" if acted else "no_tool_call"
            )
        if self._model_calls >= _MOST_MODEL_CALLS:
            self.episode.stop("model_call_limit")
        return acted

    def _out_of_turns(self, idle_turns: int) -> bool:
        """A submission or a reply with no tool call uses a turn. a-Interact allows no idle reply."""
        turns = self.episode.rules.submissions_per_phase
        if turns is None:
            return idle_turns > 0
        return idle_turns + len(self.episode.progress.current.attempts) >= turns
