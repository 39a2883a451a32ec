"""The built-in agents that call a model: `tools` and `text`.

They use only the public `Interaction`, so a copy of this file is a start for an agent of your own.
"""

import json
import re
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

from pytest_birdinteract.core.chat import Message, ModelReply
from pytest_birdinteract.episode.interaction import Interaction

# An episode starts with those of two phases, and each later phase brings its own.
_MODEL_CALLS_A_PHASE = 30
_TOOL = re.compile(r"<tool>\s*(\w+)\s*</tool>", re.IGNORECASE)
# A fence's language is a word like "sql", or any word alone on its line that cannot start a statement.
_STATEMENTS = "select|with|values|insert|update|delete|create|alter|drop|explain|begin|do"
_LANGUAGE = rf"[ \t]*(?:(?:\w*sql\w*|postgres)(?=[\s(])|(?!(?:{_STATEMENTS})\b)\w+[ \t]*(?=[\r\n]))"
_FENCED = re.compile(rf"`{{3,}}+(?:{_LANGUAGE})?(.*?)(?<!`)`{{3,}}+", re.DOTALL | re.IGNORECASE)


def tools_agent(interaction: Interaction) -> None:
    ToolCalling(interaction).play()


def text_agent(interaction: Interaction) -> None:
    TaggedText(interaction).play()


class Conversation(ABC):
    """The messages of one episode, across all its phases, and the rules for a model's turns.

    A subclass says how tools are offered to the model, and how its replies are read.
    """

    def __init__(self, interaction: Interaction) -> None:
        self.interaction = interaction
        self.messages: list[Message] = []
        self.tools = interaction.model_tools
        self.functions = {spec["function"]["name"]: spec["function"] for spec in self.tools}
        # Where tries are counted, a submission ends the turn.
        self.counts_turns = interaction.submissions_left is not None
        self._phase = self._idle_turns = self._model_calls = 0

    @abstractmethod
    def tool_instructions(self) -> str:
        """What the system prompt must add about tools."""

    @abstractmethod
    def specs(self) -> list[dict[str, Any]]:
        """The tools to send with each model call."""

    @abstractmethod
    def act(self, reply: ModelReply) -> bool:
        """Play the reply and add its results to the messages. False means that it called no tool."""

    def arguments(self) -> dict[str, Any]:
        """What to pass to litellm with the next model call, such as a token cap."""
        return {}

    def play(self) -> None:
        """The built-in agents' loop. `OpenEpisode.step` is its body, with the caller as the model."""
        self.start()
        while not self.interaction.done:
            sent = self.next_messages()
            reply = self._call_model()
            self.step(reply)
            if self.interaction.done:
                self.interaction.record_chat(self.chat(sent, reply), self.specs())

    def chat(self, sent: list[Message], reply: ModelReply) -> list[Message]:
        """The conversation after a step. If it is one growing prompt, the last reply is added to it."""
        messages = self.next_messages()
        return messages if any(each["role"] == "assistant" for each in messages) else [*sent, reply.message]

    def start(self) -> None:
        """Write the opening messages."""
        self.instruct()
        self.tell_request()

    def next_messages(self) -> list[Message]:
        """What to send to the model now."""
        if self._phase != self.interaction.phase:
            self._phase, self._idle_turns = self.interaction.phase, 0
            if self.interaction.grafted:
                self.tell(self.interaction.prompt("agent_graft").strip())
        return list(self.messages)

    def step(self, reply: ModelReply) -> None:
        """Play the model's reply to `next_messages`, and open the next turn if it called no tool."""
        if not self._play_reply(reply) and not self.interaction.done:
            self.tell(self.interaction.prompt("agent_next_turn").strip())

    def take_turn(self) -> None:
        """Play one turn, for a caller that opens each turn with a message of its own."""
        start = self.position()
        while self._play_reply(self._call_model()):
            if self.interaction.done or self.turn_ended(start):
                return

    def position(self) -> tuple[int, int | None]:
        return self.interaction.phase, self.interaction.submissions_left

    def turn_ended(self, start: tuple[int, int | None]) -> bool:
        """Whether a submission has ended the turn since `position` gave `start`."""
        return self.counts_turns and self.position() != start

    def instruct(self) -> None:
        self.tell(self.interaction.instructions + self.tool_instructions(), role="system")

    def tell_request(self) -> None:
        self.tell(self.interaction.prompt("agent_request").strip())

    def tell(self, text: str, role: str = "user") -> None:
        """Add a message that is no tool's result, and so is not yet in the transcript."""
        self.interaction.record_prompt(text)
        self.add(text, role)

    def add(self, text: str, role: str = "user") -> None:
        # Many chat templates refuse two user messages in a row.
        if self.messages and self.messages[-1]["role"] == role:
            text = f"{self.messages.pop()['content']}\n\n{text}"
        self.messages.append({"role": role, "content": text})

    def _call_model(self) -> ModelReply:
        return self.interaction.complete(
            self.next_messages(), self.specs(), in_sequence=True, arguments=self.arguments()
        )

    def _play_reply(self, reply: ModelReply) -> bool:
        self._model_calls += 1
        self.messages.append(reply.message)
        acted = self.act(reply)
        self._idle_turns += not acted
        if self._phase == self.interaction.phase and self._out_of_turns():
            self.interaction.stop(
                "reply_cut_off" if reply.cut_off else "out_of_turns" if acted else "no_tool_call"
            )
        if self._model_calls >= _MODEL_CALLS_A_PHASE * max(self.interaction.phase, 2):
            self.interaction.stop("model_call_limit")
        return acted

    def _out_of_turns(self) -> bool:
        """A reply with no tool call uses a try. Where tries are not counted, it ends the episode."""
        left = self.interaction.submissions_left
        return self._idle_turns >= (1 if left is None else left)


class ToolCalling(Conversation):
    """The conversation of the `tools` agent, for models with function calling."""

    def tool_instructions(self) -> str:
        return ""

    def specs(self) -> list[dict[str, Any]]:
        return self.tools

    def act(self, reply: ModelReply) -> bool:
        start = self.position()
        for call in reply.tool_calls:
            if self.interaction.done:
                break
            # Providers want an answer to every call, also to those that come after the turn's end.
            if self.turn_ended(start):
                text = "Not run: your submission ended the turn."
            elif call.name in self.functions:
                text = self.interaction.call(call.name, call.arguments)
            else:
                names = ", ".join(self.functions)
                text = self.interaction.reject(f"There is no tool {call.name[:80]!r}. Use: {names}.")
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return bool(reply.tool_calls)


class TaggedText(Conversation):
    """The conversation of the `text` agent, for models without function calling. Actions are in tags."""

    def tool_instructions(self) -> str:
        prompt = self.interaction.prompt
        text = prompt("agent_text_protocol", tools="\n\n".join(map(_describe, self.functions.values())))
        if self.tools != self.interaction.tools:
            # The model has no tool for the column meanings.
            text = f"{prompt('agent_column_meanings')}\n{text}"
        return f"\n{text}"

    def specs(self) -> list[dict[str, Any]]:
        return []

    def act(self, reply: ModelReply) -> bool:
        if action := self._read(reply):
            self.add(self.interaction.call(*action))
            return True
        self.add(self.interaction.reject(self.interaction.prompt("agent_unreadable").strip(), charged=True))
        # Where turns are not counted, the charge is the penalty.
        return not self.counts_turns

    def _read(self, reply: ModelReply) -> tuple[str, dict[str, str]] | None:
        """The first action counts, because a model may go on to imagine the rest of the dialogue."""
        spoken = reply.content.rpartition("</think>")[2].partition("<think>")[0]
        _, *named = _TOOL.split(spoken, maxsplit=2)
        by_name = {name.lower(): function for name, function in self.functions.items()}
        function = by_name.get(named[0].lower()) if named else None
        if function is None:
            return None
        arguments = {}
        for name in function["parameters"]["properties"]:
            # A missing closing tag is forgiven, unless the rest of the argument may be missing too.
            found = _argument(name, must_close=reply.cut_off).search(named[1])
            if not found:
                if name in function["parameters"]["required"] or f"<{name}>" in named[1]:
                    return None
                continue
            fenced = _FENCED.fullmatch(found[1].strip())
            arguments[name] = (fenced or found)[1].strip()
        return function["name"], arguments


@lru_cache
def _argument(name: str, *, must_close: bool) -> re.Pattern[str]:
    end = f"</{name}>" if must_close else rf"(?:</{name}>|\Z)"
    return re.compile(f"<{name}>(.*?){end}", re.DOTALL | re.IGNORECASE)


def _hint(name: str, parameters: dict[str, Any]) -> str:
    """An argument's description, and whatever else a function-calling model would read in its schema."""
    schema = dict(parameters["properties"][name])
    hint = str(schema.pop("description"))
    if schema != {"type": "string"}:
        hint += f" JSON Schema: {json.dumps(schema, ensure_ascii=False)}"
    return hint if name in parameters["required"] else f"{hint} Optional."


def _describe(function: dict[str, Any]) -> str:
    arguments = function["parameters"]["properties"]
    tags = [f"<{name}>{_hint(name, function['parameters'])}</{name}>" for name in arguments]
    return "\n".join([function["description"], f"<tool>{function['name']}</tool>", *tags])
