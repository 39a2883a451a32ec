"""The rules of a mode, and the budget that an episode keeps under them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.records import Budget
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.episode.phase_grader import PhaseGrader
from pytest_birdinteract.episode.rewards import RewardFunction, RewardTable, look_up_reward
from pytest_birdinteract.episode.tools import ASK, DECLINE, DOCUMENTATION_TOOLS, SUBMIT, Tool
from pytest_birdinteract.episode.wording import Wording

# Prompts state the budget as a number. No episode has calls enough to spend this one.
FREE_BUDGET = 99_999

UNREADABLE = "invalid"
"""The name, among the costs and in the transcript, of an action that cannot be read."""


@dataclass(frozen=True, kw_only=True)
class Ruleset:
    """Everything that differs between modes: tools, costs, budget, tries, rewards and words."""

    name: str
    """The value of `--birdi-mode`."""
    title: str
    """The name in reports."""
    on_leaderboard: bool = False
    """Whether the benchmark's leaderboard has this mode. Reports call any other not comparable."""

    tools: tuple[Tool, ...]
    costs: Mapping[str, float]
    """What a call takes from the budget, by the tool's name. A tool that is left out is free."""
    unit: Literal["coins", "questions"] | None
    """What the budget counts. Coins are stated in each tool's description, and after each call."""
    budget: Callable[[int, int], float]
    """The budget for a task's number of ambiguities, and the user's patience."""
    may_overdraw: frozenset[str] = frozenset({SUBMIT.name})
    """The tools that run even when they cost more than is left."""
    ends_with_budget: bool = False
    """Whether a submission that leaves nothing ends the episode."""
    ends_when_refused: bool = False
    """Whether a call that the budget does not allow ends the episode."""
    balance: Callable[["Ruleset", float], "Balance"] = field(default_factory=lambda: Balance)
    """What keeps one episode's budget."""
    asks_after_submitting: bool = True
    """Whether the user still takes questions once SQL has been submitted."""

    grader: PhaseGrader = field(default_factory=PhaseGrader)
    takes_rows: bool = True
    """Whether an agent may answer with `submit_rows`. The official runners take only SQL."""
    submissions: int | None
    """The tries at each phase, or None for no limit."""
    rewards: RewardTable | RewardFunction
    """What a pass pays."""

    clear_request: bool = False
    """Whether the agent gets the clear request in place of the ambiguous one."""
    hides_knowledge: bool = True
    """Whether the knowledge entries that a task deletes are kept from the agent."""
    documentation_in_prompt: bool = True
    """Whether a model is given the documentation at the start, in place of the tools that read it."""

    instructions: str
    """The name of the template that tells a model these rules."""
    templates: Mapping[str, str] = field(default_factory=dict)
    """Templates that the mode brings itself, by name. Their names begin with `agent_`."""
    wording: Wording = field(default_factory=Wording)

    @property
    def asks_user(self) -> bool:
        return self.tool(ASK.name) is not None

    @cached_property
    def model_tools(self) -> tuple[Tool, ...]:
        """The tools that a built-in agent offers its model."""
        in_prompt = {tool.name for tool in DOCUMENTATION_TOOLS if self.documentation_in_prompt}
        return tuple(tool for tool in self.tools if tool.name not in in_prompt)

    def tool(self, name: str) -> Tool | None:
        return self._tools_by_name.get(name)

    def without(self, name: str) -> Self:
        """These rules with one tool fewer."""
        return replace(self, tools=tuple(tool for tool in self.tools if tool.name != name))

    def with_decline(self) -> Self:
        """These rules for a set that has a refusal. To decline costs what a submission does."""
        if self.tool(DECLINE.name):
            raise UsageError(
                "This set has a refusal, so no tool of your own can be named decline. Rename it."
            )
        return replace(
            self,
            tools=(*self.tools, DECLINE),
            costs={**self.costs, DECLINE.name: self.costs.get(SUBMIT.name, 0)},
            may_overdraw=self.may_overdraw | {DECLINE.name},
        )

    def budget_for(self, task: Task, patience: int) -> float:
        """`budget` is for up to two phases. Each further one adds that of a clear task with no patience."""
        total = self.budget(task.ambiguity_count, patience)
        if len(task.phases) <= 2 or total == FREE_BUDGET:
            return total
        return total + (len(task.phases) - 2) * self.budget(0, 0)

    def free(self) -> Self:
        """These rules in the leaderboard's Free mode, where coins are counted and never run out."""
        return replace(self, budget=lambda ambiguities, patience: FREE_BUDGET)

    def cost(self, name: str) -> Decimal:
        """A Decimal, so that a cost of 0.2 adds up exactly."""
        return Decimal(str(self.costs.get(name, 0)))

    def reward(self, phase: int, phase_count: int, attempt: int) -> float:
        """What a phase pays when it passes at that try. This is a `RewardFunction`."""
        if callable(self.rewards):
            return self.rewards(phase, phase_count, attempt)
        return look_up_reward(self.rewards, phase, phase_count, attempt)

    def description(self, tool: Tool) -> str:
        coins = self.cost(tool.name) if self.unit == "coins" else None
        return self.wording.description(tool.description, coins)

    def spec(self, tool: Tool) -> dict[str, Any]:
        """The tool as an OpenAI function-calling spec."""
        function = {"name": tool.name, "description": self.description(tool), "parameters": tool.parameters()}
        return {"type": "function", "function": function}

    def specs(self, tools: tuple[Tool, ...]) -> list[dict[str, Any]]:
        """New copies of the specs of some of its tools."""
        copies: list[dict[str, Any]] = to_plain([self._specs_by_name[tool.name] for tool in tools])
        return copies

    @cached_property
    def _tools_by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in reversed(self.tools)}

    @cached_property
    def _specs_by_name(self) -> dict[str, dict[str, Any]]:
        return {name: self.spec(tool) for name, tool in self._tools_by_name.items()}


class Balance:
    """What is left of one episode's budget."""

    def __init__(self, ruleset: Ruleset, total: float) -> None:
        self._ruleset = ruleset
        self.reset(total)

    def reset(self, total: float) -> None:
        self.total = total
        self._left = Decimal(str(total))

    @property
    def left(self) -> float:
        return float(self._left)

    @property
    def exhausted(self) -> bool:
        return self._left == 0

    def allows(self, name: str) -> bool:
        return name in self._ruleset.may_overdraw or self._ruleset.cost(name) <= self._left

    def charge(self, name: str) -> float:
        """Return the cost, which is charged in full even if less is left."""
        cost = self._ruleset.cost(name)
        self._left = max(self._left - cost, Decimal(0))
        return float(cost)

    def footer(self, name: str | None) -> str:
        """What follows the result of the named tool."""
        if name == SUBMIT.name:
            return self._ruleset.wording.submission_footer(self._ruleset.unit, self.record())
        return self._ruleset.wording.footer(
            self._ruleset.unit, self.record(), after_question=name == ASK.name
        )

    def record(self) -> Budget:
        return Budget(self.total, self.left)
