"""What the paper's agents share: the whole dialogue is one user message, which grows with each turn."""

import json
from abc import abstractmethod
from dataclasses import asdict
from typing import Any

from pytest_birdinteract.core.chat import Message, ModelReply
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.episode.agents.conversation import Conversation
from pytest_birdinteract.episode.interaction import Interaction, episode_of
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.protocols.paper.calls import model_arguments


def written_knowledge(database: Database) -> dict[int, dict[str, Any]]:
    """The entries by id, as their file has them. c-Interact shows fields that other protocols hide."""
    written = list(map(json.loads, database.written_knowledge)) or list(map(asdict, database.knowledge))
    return {entry.id: fields for entry, fields in zip(database.knowledge, written, strict=True)}


class GrowingPrompt(Conversation):
    """A conversation of one message, with no tools. A subclass writes `prompt` in `start` and `act`."""

    def __init__(self, interaction: Interaction, settings: Settings, prompts: Prompts) -> None:
        super().__init__(interaction)
        self.episode = episode_of(interaction)
        self.settings = settings
        self.say = prompts.say

    @property
    def prompt(self) -> str:
        return str(self.messages[0]["content"]) if self.messages else ""

    @prompt.setter
    def prompt(self, text: str) -> None:
        self.messages[:] = [{"role": "user", "content": text}]

    @abstractmethod
    def start(self) -> None: ...

    def tool_instructions(self) -> str:
        return ""

    def specs(self) -> list[dict[str, Any]]:
        return []

    def arguments(self) -> dict[str, Any]:
        return model_arguments(self.settings, "agent")

    def next_messages(self) -> list[Message]:
        return list(self.messages)

    def step(self, reply: ModelReply) -> None:
        self.act(reply)

    def extend(self, text: str) -> None:
        """Add the runner's own text to the prompt, and record it in the transcript."""
        self.interaction.record_prompt(text)
        self.prompt += text
