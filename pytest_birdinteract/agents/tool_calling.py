"""The `tools` agent, for models with function calling."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_birdinteract.agents.conversation import Conversation
from pytest_birdinteract.values.chat import ModelReply, ToolCall


class ToolCalling(Conversation):
    def protocol(self) -> str:
        return ""

    def specs(self) -> Sequence[Mapping[str, Any]]:
        return [tool.spec(priced=self.interaction.mode == "a") for tool in self.offered]

    def act(self, reply: ModelReply) -> bool:
        submitted = self.submissions()
        for call in reply.tool_calls:
            if self.interaction.done:
                break
            # Providers want an answer to every call, also to those that come after the turn's end.
            if self.interaction.mode != "a" and self.submissions() > submitted:
                text = "Not run: your submission ended the turn."
            else:
                text = self._play(call)
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return bool(reply.tool_calls)

    def _play(self, call: ToolCall) -> str:
        names = [tool.name for tool in self.offered]
        if call.name not in names:
            return self.episode.reject(f"There is no tool {call.name[:80]!r}. Use: {', '.join(names)}.").text
        return self.interaction.call(call.name, call.arguments)
