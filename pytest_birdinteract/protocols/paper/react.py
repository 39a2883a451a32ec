"""The agent of the paper's a-Interact, which reads one action a turn from ReAct text."""

from dataclasses import replace

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.episode.interaction import Interaction
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import UNREADABLE
from pytest_birdinteract.episode.tools import ASK, DOCUMENTATION_TOOLS, EXECUTE, SUBMIT
from pytest_birdinteract.protocols.paper.actions import (
    ENVIRONMENT,
    TOOL_NAMES,
    Arguments,
    MiniArguments,
    ReactAction,
    read_action,
    thought_before_question,
)
from pytest_birdinteract.protocols.paper.calls import react_text
from pytest_birdinteract.protocols.paper.graders import ReactGrader
from pytest_birdinteract.protocols.paper.observations import Observations
from pytest_birdinteract.protocols.paper.own_actions import own_actions_text, own_arguments
from pytest_birdinteract.protocols.paper.prompt import GrowingPrompt
from pytest_birdinteract.protocols.paper.rules import Explored, Overdraft

_MOST_TURNS = 60
_LISTINGS = {f"{tool.name}()" for tool in DOCUMENTATION_TOOLS if not tool.arguments}


class React(GrowingPrompt):
    """The conversation of a-Interact. Each turn adds the action as it was read, and its observation."""

    def __init__(self, interaction: Interaction, settings: Settings, prompts: Prompts) -> None:
        super().__init__(interaction, settings, prompts)
        balance, grader = self.episode.balance, self.episode.ruleset.grader
        assert isinstance(balance, Overdraft)
        assert isinstance(grader, ReactGrader)
        self._balance, self._grader = balance, grader
        self._show = Observations(self.say, self.episode.database, self.episode.documentation)
        self._arguments = MiniArguments() if interaction.dialect == "sqlite" else Arguments()
        self._turns = 0

    def start(self) -> None:
        self.extend(self.say("opening", request=self.interaction.request, total=f"{self._balance.total:.1f}"))
        if more := own_actions_text(self.episode.ruleset):
            self.extend(more)
        self._graft()

    def act(self, reply: ModelReply) -> bool:
        text, phase = react_text(reply), self.interaction.phase
        action = read_action(text)
        if self._balance.spent and not action.calls("submit"):
            self.episode.stop("out_of_budget")
            return False
        if action.target == ENVIRONMENT:
            observation = self._explore(action)
        elif action.calls("ask"):
            action, observation = self._ask(action, text)
        elif action.calls("submit"):
            observation = self._submit(action)
        else:
            observation = self._reject(action, self.say("unknown_target"), noted=False)
        self._turns += 1
        if self._turns >= _MOST_TURNS:
            self.episode.stop("model_call_limit")
        if not self.interaction.done:
            thought, target, written = action
            self.prompt += self.say(
                "turn", thought=thought, target=target, action=written, observation=observation
            )
            if phase != self.interaction.phase:
                self._graft()
        return True

    def _graft(self) -> None:
        if self.interaction.grafted:
            self.extend(f"\n\n{self.interaction.prompt('agent_graft').strip()}\n\n")

    def _explore(self, action: ReactAction) -> str:
        if (tool := self.episode.ruleset.tool(action.name)) and tool.own:
            if (arguments := own_arguments(tool, action.text)) is None:
                return self._reject(action, f"Write the arguments of {tool.name} as Python literals.")
            return self._shown(self.episode.call(tool.name, arguments).plain)
        if action.calls("execute"):
            result = self.episode.call(EXECUTE.name, {"sql": self._arguments.sql(action)})
            if not isinstance(result, Explored):
                return result.text
            return self._shown(
                self.episode.task_database.without_generated_names(self._show.result(result.raw))
            )
        if action.text in _LISTINGS:
            self.episode.call(action.name, {})
            return self._shown(self._show.listing(action.name))
        if action.calls("get_column_meaning"):
            return self._column_meaning(action)
        if not action.calls("get_knowledge_definition"):
            return self._reject(action, self.say("unknown_action", action=action.text))
        if (name := self._arguments.knowledge_name(action)) is None:
            return self._reject(action, self.say("unreadable_knowledge"))
        self.episode.call(action.name, {"knowledge_name": name})
        return self._shown(self._show.knowledge(name))

    def _column_meaning(self, action: ReactAction) -> str:
        match self._arguments.names(action):
            case None:
                return self._reject(action, self.say("unreadable_column"))
            case [str(table), str(column)]:
                self.episode.call(action.name, {"table_name": table, "column_name": column})
                return self._shown(self._show.meaning(table, column))
            case [table, column]:
                kind = type(column if isinstance(table, str) else table).__name__
                error = f"'{kind}' object has no attribute 'lower'"
                return self._reject(action, self.say("names_not_text", error=error))
        return self._reject(action, self.say("not_two_names"))

    def _ask(self, action: ReactAction, reply: str) -> tuple[ReactAction, str]:
        """Ask the user. Return the action as the runner repeats it in the prompt, and the observation."""
        if (question := self._arguments.text(action)) is None:
            observation = self._reject(action, self.say("unreadable_ask"), noted=False)
            return action._replace(thought=action.target), observation
        answer = self.episode.call(ASK.name, {"question": question}).plain
        return action._replace(thought=thought_before_question(reply)), self._shown(answer)

    def _submit(self, action: ReactAction) -> str:
        if (sql := self._arguments.text(action)) is None:
            return self._reject(action, self.say("unreadable_submit"), noted=False)
        result = self.episode.call(SUBMIT.name, {"sql": sql})
        if self.interaction.done:
            return result.text
        if result.follow_up is not None:
            follow_up = self.say("follow_up", request=result.follow_up)
            return self._shown(self.say("passed", reward=result.paid) + follow_up)
        verdict, raised = self.episode.progress.current.attempts[-1].verdict, self._grader.raised
        observation = self._show.failure(self.interaction.phase, verdict, raised)
        # What a test raises may quote the gold, so shared files must not have it.
        return self._shown(observation, leaks=("gold_fragment",) if raised and raised.number else ())

    def _shown(self, observation: str, leaks: tuple[str, ...] = ()) -> str:
        """Put the runner's words for the last call in the transcript, in place of its plain result."""
        note, steps = self._note(), self.episode.steps
        if not self.interaction.done:
            steps[-1] = replace(
                steps[-1], result=observation + note, footer=note, leaks=steps[-1].leaks + leaks
            )
        return observation + note

    def _reject(self, action: ReactAction, observation: str, *, noted: bool = True) -> str:
        """An action that cannot be played costs as much as the one that it names."""
        name = TOOL_NAMES.get(action.name, UNREADABLE)
        cost = self._balance.charge(name) if action.text else self._balance.charge_for_silence()
        note = self._note() if noted else ""
        self.episode.note(UNREADABLE, observation + note, footer=note, cost=cost, refused=True)
        return observation + note

    def _note(self) -> str:
        balance = self._balance
        note = self.say("budget", left=f"{balance.coins:.1f}", total=f"{balance.total:.1f}")
        return note + self.say("must_submit") * balance.spent
