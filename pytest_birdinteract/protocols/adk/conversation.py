"""The ADK's agent, with the turns that its orchestrator opens.

The agent keeps to the budget and the tries itself, as in the ADK, and looks at them only between replies.
So every call of a reply is played, even one that follows the last submission.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from pytest_birdinteract.core.chat import Message, ModelReply
from pytest_birdinteract.episode.agents.conversation import Conversation
from pytest_birdinteract.episode.interaction import Interaction, episode_of
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import UNREADABLE
from pytest_birdinteract.episode.tools import ASK, EXECUTE, SUBMIT, Tool
from pytest_birdinteract.protocols.adk import library
from pytest_birdinteract.protocols.adk.limits import ONLY_COUNTED
from pytest_birdinteract.protocols.adk.replies import ParsedCall, read_reply
from pytest_birdinteract.protocols.adk.rules import ERROR_FLAG

_MOST_MODEL_TURNS = 60
_MOST_TOKENS = 4096
_ONE_ENTRY = "get_knowledge_definition"
# The words of each tool when its service refuses an argument that is not text.
_REJECTED = {
    EXECUTE.name: "sql_rejected",
    ASK.name: "question_rejected",
    "get_column_meaning": "column_rejected",
    _ONE_ENTRY: "knowledge_rejected",
}


class _AdkConversation(Conversation):
    """What both modes share. A turn starts with a message of the orchestrator."""

    def __init__(self, interaction: Interaction, prompts: Prompts) -> None:
        super().__init__(interaction)
        self._say = prompts.say
        self._tools = {tool.name: tool for tool in episode_of(interaction).ruleset.model_tools}
        self._model_turns = 0
        self._submitted = False
        self._last_verdict = ""

    @abstractmethod
    def _after_submission(self) -> bool:
        """Follow a reply that called `submit_sql`, and say whether the turn goes on."""

    @abstractmethod
    def _next_turn(self, why: str) -> None:
        """Open another turn, or stop the episode. `why` is the reason to give if the model did not act."""

    def tool_instructions(self) -> str:
        mode = self.interaction.mode
        name = self._say("agent_name", name=self._say(f"{mode}_name"))
        description = self._say("agent_description", description=self._say(f"{mode}_description"))
        return f"\n\n{name}{description}"

    def specs(self) -> list[dict[str, Any]]:
        ruleset = episode_of(self.interaction).ruleset
        return [(ruleset.spec if tool.own else library.tool_spec)(tool) for tool in self._tools.values()]

    def arguments(self) -> dict[str, Any]:
        # The last is never sent, but journals and caches keep replies under a hash that includes it.
        return {"temperature": 0.0, "max_tokens": _MOST_TOKENS, "cache_control_injection_points": None}

    def tell_request(self) -> None:
        interaction, total = self.interaction, episode_of(self.interaction).balance.total
        budget = f"{total:.1f}" if interaction.mode == "a" else int(total) if ASK.name in self._tools else 0
        values = {"database": interaction.database, "task": interaction.instance_id, "budget": budget}
        self.tell(self._say(f"{interaction.mode}_opening", request=interaction.request, **values))

    def add(self, text: str, role: str = "user") -> None:
        self.messages.append({"role": role, "content": text})

    def step(self, reply: ModelReply) -> None:
        if not self._play_reply(reply) and not self.interaction.done:
            self._next_turn("reply_cut_off" if reply.cut_off else "no_tool_call")

    def turn_ended(self, start: tuple[int, int | None]) -> bool:
        return False

    def act(self, reply: ModelReply) -> bool:
        message, calls = read_reply(reply, len(self.messages))
        if message:
            self.messages.append(message)
        if len(calls) < len(reply.tool_calls):
            episode_of(self.interaction).note(UNREADABLE, "", refused=True)
        for call in calls:
            if not self.interaction.done:
                self.messages.append(self._answer(call))
        return bool(calls)

    def _play_reply(self, reply: ModelReply) -> bool:
        """False means that the turn has ended."""
        self._model_turns += 1
        self._submitted = False
        goes_on = self.act(reply)
        if self._submitted and not self.interaction.done:
            goes_on = self._after_submission()
        if self._model_turns >= _MOST_MODEL_TURNS:
            self.interaction.stop("model_call_limit")
        return goes_on

    def _answer(self, call: ParsedCall) -> Message:
        if tool := self._tools.get(call.name):
            self._submitted |= tool.name == SUBMIT.name
            result = self._run(tool, call.arguments)
        else:
            result = {"error": self._say("unknown_tool", tool=call.name, known=", ".join(self._tools))}
            episode_of(self.interaction).note(UNREADABLE, result["error"], refused=True)
        return {"role": "tool", "tool_call_id": call.id, "content": library.envelope(result)}

    def _run(self, tool: Tool, given: Mapping[str, Any]) -> str | dict[str, str]:
        episode = episode_of(self.interaction)
        balance = episode.balance
        arguments = {name: given[name] for name in tool.arguments if name in given}
        if tool.name == _ONE_ENTRY:
            arguments = {name: "" if value is None else value for name, value in arguments.items()}
        if not balance.allows(tool.name):
            error = {"error": self._say("unaffordable", left=f"{balance.left:.1f}")}
            return self._not_run(tool, error, 0.0, None if tool.problem_with(arguments) else arguments)
        if tool.own:
            return episode.call(tool.name, arguments, ONLY_COUNTED).text
        if missing := [name for name in tool.arguments if name not in arguments]:
            error = {"error": self._say("missing_arguments", tool=tool.name, missing="\n".join(missing))}
            return self._not_run(tool, error, balance.charge(tool.name))
        if not_text := [name for name, value in arguments.items() if not isinstance(value, str)]:
            return self._rejected(tool, not_text[0], arguments[not_text[0]])
        result = episode.call(tool.name, arguments, ONLY_COUNTED)
        if tool.name == SUBMIT.name:
            self._last_verdict = result.message or ""
        return result.text

    def _not_run(
        self, tool: Tool, error: dict[str, str], cost: float, arguments: Mapping[str, str] | None = None
    ) -> str | dict[str, str]:
        """Where the ADK adds a note on the budget, it first turns the error into Python's text for it."""
        episode = episode_of(self.interaction)
        unit, budget = episode.ruleset.unit, episode.balance.record()
        note = episode.wording.footer(unit, budget, after_question=tool.name == ASK.name)
        shown = f"{error}{note}" if note else error["error"]
        name = UNREADABLE if arguments is None else tool.name
        episode.note(name, shown, note, args=arguments or {}, cost=cost, refused=True)
        return shown if note else error

    def _rejected(self, tool: Tool, argument: str, value: object) -> str:
        episode = episode_of(self.interaction)
        cost = episode.balance.charge(tool.name)
        if tool.name == SUBMIT.name:
            text = self._last_verdict = ""
        else:
            text = self._say(_REJECTED[tool.name], status=422, body=library.rejection(argument, value))
        footer = episode.balance.footer(tool.name)
        episode.note(UNREADABLE, text + footer, footer, cost=cost, refused=True)
        return text + footer


class AgenticConversation(_AdkConversation):
    """a-Interact: one turn, which lasts until the model calls no tool or a submission spends the coins."""

    def _after_submission(self) -> bool:
        episode = episode_of(self.interaction)
        if episode.ruleset.ends_with_budget and episode.balance.left <= 0:
            episode.stop("out_of_budget")
        return True

    def _next_turn(self, why: str) -> None:
        self.interaction.stop(why)


class TurnByTurnConversation(_AdkConversation):
    """c-Interact: two turns for each phase. A turn ends with a submission, or when no tool is called."""

    _turn_phase = 1
    _retried = False

    def _after_submission(self) -> bool:
        # This stands in for a model call, and counts as one.
        self._model_turns += 1
        self.tell(self._say("after_submission"), role="assistant")
        return False

    def _next_turn(self, why: str) -> None:
        phase = self.interaction.phase
        if phase != self._turn_phase:
            self._turn_phase, self._retried = phase, False
            self.tell(self._say("c_follow_up", request=self.interaction.request))
        elif self._retried:
            self.interaction.stop("out_of_submissions" if self._submitted else why)
        else:
            self._retried = True
            _, flag, error = self._last_verdict.rpartition(ERROR_FLAG)
            self.tell(self._say(f"retry_after_error_{phase}" if flag else f"retry_{phase}", error=error))
