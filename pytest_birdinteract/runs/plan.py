"""Everything that a run reads before it starts, and the checks that stop it before it has cost anything."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.fingerprints import predictions_fingerprint, prompts_fingerprint, task_hashes
from pytest_birdinteract.core.manifest import Item, TaskHashes
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import is_test_data
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import GuardQuestion, SavedAnswer, Task, TaskSet
from pytest_birdinteract.episode.modes import find_ruleset, single_turn
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.grading.gradings import with_chosen_grading
from pytest_birdinteract.protocols.choosing import choose_protocol
from pytest_birdinteract.runs.graft import Graft, load_graft
from pytest_birdinteract.sets.loading import load_task_set
from pytest_birdinteract.sets.predictions import load_predictions


@dataclass(frozen=True)
class Plan:
    """The items that a run can play, with the set, prompts and saved SQL or dialogue that they need.

    `items` holds all that could be selected, in the set's order. It and `questions` are by item id.
    `source` is the set's name or path, as the manifest stores it.
    """

    settings: Settings
    name: str
    source: str
    size: int
    official: str | None
    task_set: TaskSet
    items: dict[str, Item]
    prompts: Prompts
    hashes: Mapping[str, str]
    questions: Mapping[str, GuardQuestion] = field(default_factory=dict)
    predictions: Mapping[str, tuple[SavedAnswer, ...]] = field(default_factory=dict)
    graft: Graft | None = None

    @cached_property
    def tasks(self) -> Mapping[str, Task]:
        return {task.instance_id: task for task in self.task_set.tasks}

    def task_of(self, item_id: str) -> Task:
        """The item's task. A guard question may bring its own, with other gold."""
        question = self.questions.get(item_id)
        return (question and question.own_task) or self.tasks[self.items[item_id].instance_id]

    def tasks_for(self, item_ids: Sequence[str]) -> list[Task]:
        """The set's tasks that these items are about, each once."""
        names = dict.fromkeys(self.items[item_id].instance_id for item_id in item_ids)
        return [self.tasks[name] for name in names]

    def check(self, item_ids: Sequence[str]) -> list[str]:
        """Raises `UsageError` unless these items can be played. Returns warnings."""
        if find_ruleset(self.settings.mode).clear_request and (
            vague := [task.instance_id for task in self.tasks_for(item_ids) if not task.clear_request]
        ):
            raise UsageError(
                f"Mode {self.settings.mode} needs each task's clear request, and there is none for "
                f"{some_of(vague)}. Add them, or leave those tasks out."
            )
        if self.graft:
            self.graft.require(self.items[item_id] for item_id in item_ids)
        return [*self.task_set.warnings, *self.prompts.warnings]


def plan_tasks(settings: Settings, prefix: str) -> Plan:
    task_set = load_task_set(settings.set, settings.gold)
    if task_set.single_turn and "mode" not in settings.given:
        settings = replace(settings, mode=single_turn.RULESET.name)
    ruleset = find_ruleset(settings.mode)
    if not ruleset.asks_user:
        _refuse_options_for_asking(settings, prefix)
    if settings.budget == "free":
        _require_coins(ruleset, settings, prefix)
    task_set = with_chosen_grading(task_set, settings)
    settings = replace(settings, grading=task_set.grading or settings.grading)
    settings = replace(settings, clock=settings.clock or task_set.clock)
    if settings.show_gold is None and task_set.written_in_yaml and any(map(is_test_data, task_set.tasks)):
        settings = replace(settings, show_gold=False)
    settings, prompts = choose_protocol(settings, task_set, prefix)
    if ruleset.clear_request and not any(task.clear_request for task in task_set.tasks):
        raise UsageError(
            f"{prefix}mode={settings.mode} needs each task's clear request, and {task_set.name} has none. "
            "Of the official sets only lite has them. Choose mode c or a."
        )
    hashes = {"data": task_set.fingerprint}
    predictions = graft = None
    if settings.predictions:
        predictions = load_predictions(settings.predictions, task_set)
        hashes["predictions"] = predictions_fingerprint(predictions)
    if settings.graft:
        graft = load_graft(settings.graft, task_set)
        hashes["graft"] = graft.fingerprint
    named_by_path = Path(settings.set).expanduser().resolve() == task_set.path.resolve()
    return Plan(
        settings,
        name=task_set.name,
        # `birdi regrade` may be started in another folder.
        source=str(task_set.path.absolute()) if named_by_path else settings.set,
        size=len(task_set.tasks),
        official=task_set.official,
        task_set=task_set,
        items={item.id: item for task in task_set.tasks for item in _task_items(task, task_set, settings)},
        prompts=prompts,
        hashes={**hashes, "prompts": prompts_hash(prompts, settings)},
        predictions=predictions or {},
        graft=graft,
    )


def prompts_hash(prompts: Prompts, settings: Settings) -> str:
    brought = {**find_ruleset(settings.mode).templates, **prompts.words}
    return prompts_fingerprint(prompts.templates, settings, brought)


def task_item(task: Task, task_set: TaskSet, patience: int) -> Item:
    return Item(
        id=task.instance_id,
        instance_id=task.instance_id,
        database=task.database,
        patience=patience,
        category=task.phases[0].category,
        phase_count=len(task.phases),
        difficulty=task.difficulty,
        tags=task.tags,
        ambiguity_types=tuple(dict.fromkeys(each.type for each in task.ambiguities if each.type)),
        # The hash of one task would confirm a guess at gold that its authors withhold.
        hashes=TaskHashes() if task_set.official else task_hashes(task),
    )


def repeated(item: Item, repeats: int) -> list[Item]:
    if repeats == 1:
        return [item]
    return [replace(item, id=f"{item.id}-r{repeat}", repeat=repeat) for repeat in range(repeats)]


def _task_items(task: Task, task_set: TaskSet, settings: Settings) -> Iterator[Item]:
    planned = task_item(task, task_set, settings.patience[0])
    for patience in settings.patience:
        item = replace(planned, patience=patience)
        if len(settings.patience) > 1:
            item = replace(item, id=f"{item.id}-p{patience}")
        yield from repeated(item, settings.repeats)


def _require_coins(ruleset: Ruleset, settings: Settings, prefix: str) -> None:
    if ruleset.unit != "coins":
        raise UsageError(f"{prefix}budget=free lifts the limit on coins, so it needs {prefix}mode=a.")
    if len(settings.patience) > 1:
        raise UsageError(
            f"With {prefix}budget=free the patience changes nothing. Leave out {prefix}patience."
        )


def _refuse_options_for_asking(settings: Settings, prefix: str) -> None:
    """In a mode with no questions these do nothing, and the score would pass for another experiment's."""
    for option, given in (("graft", settings.graft), ("patience", len(settings.patience) > 1)):
        if given:
            raise UsageError(f"{prefix}{option} does not apply to mode {settings.mode}. Leave it out.")
