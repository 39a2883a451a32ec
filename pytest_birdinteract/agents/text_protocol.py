"""The `text` agent, for models without function calling. An action is written in tags."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_birdinteract.agents.conversation import Conversation
from pytest_birdinteract.episode.tools import Tool
from pytest_birdinteract.values.chat import ModelReply

_TOOL = re.compile(r"<tool>\s*(\w+)\s*</tool>", re.IGNORECASE)
_FENCED = re.compile(r"```(?:\w*\n)?(.*)```", re.DOTALL)


class TextProtocol(Conversation):
    def protocol(self) -> str:
        text = self.prompts.render(
            "agent_text_protocol", tools="\n\n".join(map(self._describe, self.offered))
        )
        if self.interaction.mode != "a":
            meanings = self.episode.documentation.get_all_column_meanings()
            text = f"{self.prompts.render('agent_column_meanings', column_meanings=meanings)}\n{text}"
        return f"\n{text}"

    def specs(self) -> Sequence[Mapping[str, Any]]:
        return ()

    def act(self, reply: ModelReply) -> bool:
        if action := self._read(reply):
            self.send(self.interaction.call(*action))
            return True
        self.send(self.episode.reject(self.prompts.render("agent_unreadable").strip(), charged=True).text)
        # In a-Interact the charge is the penalty. Elsewhere this is a reply with no tool call.
        return self.interaction.mode == "a"

    def _describe(self, tool: Tool) -> str:
        description = tool.spec(priced=self.interaction.mode == "a")["function"]["description"]
        tags = [f"<{name}>{text}</{name}>" for name, text in tool.arguments.items()]
        return "\n".join([description, f"<tool>{tool.name}</tool>", *tags])

    def _read(self, reply: ModelReply) -> tuple[str, dict[str, str]] | None:
        """The first action counts, because a model may go on to imagine the rest of the dialogue."""
        spoken = reply.content.rpartition("</think>")[2].partition("<think>")[0]
        _, *named = _TOOL.split(spoken, maxsplit=2)
        tool = next((tool for tool in self.offered if named and tool.name == named[0].lower()), None)
        if tool is None:
            return None
        arguments = {}
        for name in tool.arguments:
            # A missing closing tag is forgiven, unless the rest of the argument may be missing too.
            end = f"</{name}>" if reply.cut_off else rf"(?:</{name}>|\Z)"
            found = re.search(f"<{name}>(.*?){end}", named[1], re.DOTALL | re.IGNORECASE)
            if not found:
                return None
            fenced = _FENCED.fullmatch(found[1].strip())
            arguments[name] = (fenced or found)[1].strip()
        return tool.name, arguments
