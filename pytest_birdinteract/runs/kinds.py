"""The kinds of item that a run can play: tasks, and the guard suite's questions.

Whatever a run does differently for the two is here. Workers import this module and load nothing,
so the loaders are imported where they are used.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from pytest_birdinteract.protocols.finding import NATIVE, find_protocol
from pytest_birdinteract.runs.players import Players

if TYPE_CHECKING:
    from pytest_birdinteract.core.manifest import KindName
    from pytest_birdinteract.core.records import EpisodeRecord
    from pytest_birdinteract.core.settings import Settings
    from pytest_birdinteract.core.task import Task
    from pytest_birdinteract.runs.item_run import ItemRun
    from pytest_birdinteract.runs.plan import Plan

Provide = Callable[[Literal["user", "agent", "database"]], Any]
"""Makes a part of an item's play when it is asked for. Under pytest each part is a fixture."""


class ItemKind(ABC):
    """One kind of item: how its set is loaded, who plays it and how, and the words for it."""

    name: KindName
    """As a manifest stores it."""
    test_function: str
    """The function's name in a node id."""
    measure: str
    """The word for the mean of the records' rewards."""
    runs_sql: bool
    """Whether the databases must be up."""

    @abstractmethod
    def load(self, settings: Settings, prefix: str) -> Plan:
        """Read the set. Raises `UsageError`, whose message spells options with `prefix`."""

    @abstractmethod
    def players(self, settings: Settings, overridden: Sequence[str] = ()) -> Players:
        """Who plays. `overridden` names the fixtures that a conftest replaces."""

    @abstractmethod
    def check_gold(self, plan: Plan, item_ids: Sequence[str]) -> list[str]:
        """Raises `UsageError` unless these items can be scored. Returns warnings."""

    @abstractmethod
    def play(self, item_run: ItemRun, task: Task, provide: Provide) -> EpisodeRecord:
        """Play one item, and store its record."""

    @abstractmethod
    def describe_items(self, plan: Plan) -> str:
        """The header's words for what is played."""

    @abstractmethod
    def describe_players(self, players: Players) -> str:
        """The header's words for who plays."""


class _Tasks(ItemKind):
    """Tasks: an agent plays an episode, and its SQL is graded."""

    name = "tasks"
    test_function = "test_task"
    measure = "reward"
    runs_sql = True

    def load(self, settings: Settings, prefix: str) -> Plan:
        from pytest_birdinteract.runs.plan import plan_tasks

        return plan_tasks(settings, prefix)

    def players(self, settings: Settings, overridden: Sequence[str] = ()) -> Players:
        return Players.named_by(settings, overridden)

    def check_gold(self, plan: Plan, item_ids: Sequence[str]) -> list[str]:
        from pytest_birdinteract.sets.checks.gold import require_gold

        return require_gold(plan.task_set, plan.tasks_for(item_ids))

    def play(self, item_run: ItemRun, task: Task, provide: Provide) -> EpisodeRecord:
        return item_run.play(task, provide("user"), provide("database"), provide("agent"))

    def describe_items(self, plan: Plan) -> str:
        return f"{plan.size} tasks, mode {plan.settings.mode}, {plan.settings.grading} grading"

    def describe_players(self, players: Players) -> str:
        return f"agent {players.agent}" + f", user {players.user}" * players.user_is_asked


class _GuardQuestions(ItemKind):
    """The guard suite's questions: the simulated user answers one, and a judge rates the reply."""

    name = "guard"
    test_function = "test_question"
    measure = "passing"
    runs_sql = False

    def load(self, settings: Settings, prefix: str) -> Plan:
        from pytest_birdinteract.protocols.choosing import choose_guard_protocol
        from pytest_birdinteract.runs.plan import Plan, prompts_hash, repeated
        from pytest_birdinteract.sets.guard.questions import load_guard_set, question_item, with_guard_prompts

        settings, prompts = choose_guard_protocol(settings, prefix)
        guard_set = load_guard_set(settings, as_written=settings.protocol != NATIVE.name)
        tasks = {task.instance_id: task for task in guard_set.task_set.tasks}
        asked = [
            (item, question)
            for question in guard_set.questions
            for item in repeated(question_item(question, tasks[question.instance_id]), settings.repeats)
        ]
        return Plan(
            settings,
            name=guard_set.name,
            source=settings.set,
            size=len(guard_set.questions),
            official="guard" if guard_set.official else None,
            task_set=guard_set.task_set,
            items={item.id: item for item, _ in asked},
            prompts=with_guard_prompts(prompts),
            hashes={
                "data": guard_set.fingerprint,
                "prompts": prompts_hash(prompts, settings),
            },
            questions={item.id: question for item, question in asked},
        )

    def players(self, settings: Settings, overridden: Sequence[str] = ()) -> Players:
        players = replace(Players.named_by(settings, overridden), agent="none", has_judge=True)
        return replace(players, named_user="saved") if settings.guard_responses else players

    def check_gold(self, plan: Plan, item_ids: Sequence[str]) -> list[str]:
        from pytest_birdinteract.sets.guard.questions import require_answerable

        return require_answerable(plan.task_set, [plan.questions[each] for each in item_ids], plan.settings)

    def play(self, item_run: ItemRun, task: Task, provide: Provide) -> EpisodeRecord:
        from pytest_birdinteract.protocols.guard.rating import rate_in_time, rate_question

        user, worker, question = provide("user"), item_run.worker, item_run.assignment.question
        assert question
        database = worker.documentation(task.database)
        judge = find_protocol(worker.settings.protocol).judge(worker.inputs.prompts)
        rate = partial(
            rate_question,
            item_run.item.id,
            question,
            task,
            database,
            user,
            item_run.complete,
            judge,
            item_run.keep_exchange,
        )
        item_run.start_clock(worker.settings.timeout)
        return item_run.finish(rate_in_time(rate, item_run.time_left))

    def describe_items(self, plan: Plan) -> str:
        return f"{plan.size} questions"

    def describe_players(self, players: Players) -> str:
        return f"user {players.user}"


_KINDS = {kind.name: kind for kind in (_Tasks(), _GuardQuestions())}


def find_kind(name: KindName) -> ItemKind:
    return _KINDS[name]


def kind_of_set(name_or_path: str) -> ItemKind:
    from pytest_birdinteract.sets.guard.questions import is_guard_set

    return find_kind("guard" if is_guard_set(name_or_path) else "tasks")
