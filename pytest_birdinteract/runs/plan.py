"""Everything that a run reads before it starts: the set, the prompts, and saved SQL or dialogue."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from pytest_birdinteract.datasets.loading import load_task_set
from pytest_birdinteract.datasets.predictions import load_predictions
from pytest_birdinteract.guard.loading import is_guard_set, load_guard_set
from pytest_birdinteract.prompts.library import Prompts
from pytest_birdinteract.prompts.loading import load_prompts
from pytest_birdinteract.runs.graft import Graft, load_graft
from pytest_birdinteract.support.codec import fingerprint
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.manifest import Item
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import GuardQuestion, Task, TaskSet


@dataclass(frozen=True)
class Plan:
    """`items` holds all that could be selected, in the set's order. `questions` is by item id."""

    name: str
    size: int
    official: str | None
    task_set: TaskSet
    tasks: Mapping[str, Task]
    items: Mapping[str, Item]
    prompts: Prompts
    hashes: Mapping[str, str]
    questions: Mapping[str, GuardQuestion] = field(default_factory=dict)
    predictions: Mapping[str, tuple[tuple[str, ...], ...]] | None = None
    graft: Graft | None = None

    @property
    def is_guard(self) -> bool:
        return bool(self.questions)

    def task_of(self, item_id: str) -> Task:
        """A guard question's row may bring gold of its own."""
        question = self.questions.get(item_id)
        return (question and question.own_task) or self.tasks[self.items[item_id].instance_id]


def load_plan(settings: Settings, prefix: str = "--birdi-") -> Plan:
    guard = is_guard_set(settings.set)
    _refuse_misplaced_options(settings, prefix, guard=guard)
    prompts = load_prompts(settings.prompts, settings.prompts_version, guard=guard)
    suite = _guard_suite(settings, prompts) if guard else _task_suite(settings, prompts, prefix)
    return replace(suite, hashes={**suite.hashes, "prompts": fingerprint(prompts.templates)})


def task_item(task: Task, patience: int) -> Item:
    return Item(
        id=task.instance_id,
        instance_id=task.instance_id,
        database=task.database,
        patience=patience,
        category=task.phases[0].category,
        phase_count=len(task.phases),
        difficulty=task.difficulty,
        ambiguity_types=tuple(dict.fromkeys(each.type for each in task.ambiguities if each.type)),
    )


def _task_suite(settings: Settings, prompts: Prompts, prefix: str) -> Plan:
    task_set = load_task_set(settings.set, settings.gold)
    if settings.mode == "single" and not any(task.clear_request for task in task_set.tasks):
        raise UsageError(
            f"{prefix}mode=single needs each task's clear request, and {task_set.name} has none. "
            "Of the official sets only lite has them. Choose mode c or a."
        )
    hashes = {"data": task_set.fingerprint}
    predictions = graft = None
    if settings.predictions:
        predictions = load_predictions(settings.predictions, task_set)
        hashes["predictions"] = fingerprint(predictions)
    if settings.graft:
        graft = load_graft(settings.graft, task_set)
        hashes["graft"] = graft.fingerprint
    items = [item for task in task_set.tasks for item in _task_items(task, settings)]
    return Plan(
        name=task_set.name,
        size=len(task_set.tasks),
        official=task_set.official,
        task_set=task_set,
        tasks={task.instance_id: task for task in task_set.tasks},
        items=_by_id(items),
        prompts=prompts,
        hashes=hashes,
        predictions=predictions,
        graft=graft,
    )


def _guard_suite(settings: Settings, prompts: Prompts) -> Plan:
    guard = load_guard_set(settings)
    tasks = {task.instance_id: task for task in guard.task_set.tasks}
    asked = [
        (item, question)
        for question in guard.questions
        for item in _repeated(_question_item(question, tasks[question.instance_id]), settings.repeats)
    ]
    return Plan(
        name=guard.name,
        size=len(guard.questions),
        official="guard" if guard.official else None,
        task_set=guard.task_set,
        tasks=tasks,
        items=_by_id([item for item, _ in asked]),
        prompts=prompts,
        hashes={"data": guard.fingerprint},
        questions={item.id: question for item, question in asked},
    )


def _task_items(task: Task, settings: Settings) -> Iterator[Item]:
    for patience in settings.patience:
        item = task_item(task, patience)
        if len(settings.patience) > 1:
            item = replace(item, id=f"{item.id}-p{patience}")
        yield from _repeated(item, settings.repeats)


def _question_item(question: GuardQuestion, task: Task) -> Item:
    return Item(
        id=question.id,
        instance_id=task.instance_id,
        database=task.database,
        category=task.phases[0].category,
        dimension=question.dimension,
        style=question.style,
        question_id=question.question_id,
    )


def _repeated(item: Item, repeats: int) -> list[Item]:
    if repeats == 1:
        return [item]
    return [replace(item, id=f"{item.id}-r{repeat}", repeat=repeat) for repeat in range(repeats)]


def _by_id(items: list[Item]) -> dict[str, Item]:
    return {item.id: item for item in items}


def _refuse_misplaced_options(settings: Settings, prefix: str, *, guard: bool) -> None:
    """An option that did nothing would let a gate pass, or a score look like another experiment's."""
    sweep = len(settings.patience) > 1
    if guard:
        misplaced = {
            "fail-under": settings.fail_under is not None,
            "predictions": settings.predictions,
            "graft": settings.graft,
            "agent-cmd": settings.agent_cmd,
            "patience": sweep,
        }
        reason = f"does not apply to a guard set, whose gate is {prefix}guard-gate"
    else:
        misplaced = {
            "guard-gate": settings.guard_gate,
            "guard-tasks": settings.guard_tasks,
            "guard-responses": settings.guard_responses,
        }
        reason = f"applies only to a guard set, and {settings.set} is not one"
    if not any(misplaced.values()) and settings.mode == "single":
        misplaced, reason = {"graft": settings.graft, "patience": sweep}, "does not apply to mode single"
    for option, given in misplaced.items():
        if given:
            raise UsageError(f"{prefix}{option} {reason}. Leave it out.")
