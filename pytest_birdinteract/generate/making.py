"""The steps of `birdi generate`, from a set of plain tasks to the new tasks of each database."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.generate.asking_a_model import Replies, ask_all, prompt_for, proposed, reworded
from pytest_birdinteract.generate.english import vocabulary_of
from pytest_birdinteract.generate.examining import Examined, Job, examine, is_plain, prove_proposal
from pytest_birdinteract.generate.glossary import Glossary, Wording, documentation_of
from pytest_birdinteract.generate.hiding import Reason
from pytest_birdinteract.reports.item_results import grouped
from pytest_birdinteract.review.database_pool import DatabasePool, open_pool

_CLEAR_SHARE = 0.2
_FEWEST_JOBS = 100
_MOST_GOLDS_A_JOB = 20


@dataclass
class NewTask:
    """A task made from a pair. With no `wording`, it stays clear."""

    pair: Examined
    wording: Wording | None = None
    reworded: bool = False


@dataclass
class Made:
    """The new tasks by database, and for each pair that gave no ambiguous task, the reason."""

    tasks: dict[str, list[NewTask]] = field(default_factory=dict)
    reasons: Counter[Reason] = field(default_factory=Counter)
    replies: Replies | None = None


def make_tasks(task_set: TaskSet, settings: Settings) -> Made:
    plain = [task for task in task_set.tasks if is_plain(task)]
    if not plain:
        raise UsageError(
            f"{task_set.name} has no plain task: a Query with one gold statement and no ambiguities. "
            "Make a set from your questions with `birdi init`."
        )
    made = Made(reasons=Counter([Reason.NOT_PLAIN] * (len(task_set.tasks) - len(plain))))
    with open_pool(task_set, plain, settings) as pool:
        results = pool.map_in_processes(examine, _jobs(task_set, plain, settings), "Proving golds")
        by_id = {pair.task.instance_id: pair for pairs in results for pair in pairs}
        pairs = [by_id[task.instance_id] for task in plain]
        drafts = _Drafts(task_set, pairs, pool, settings.seed)
        if "agent" in settings.models:
            made.replies = drafts.ask_a_model(settings)
    made.reasons.update(drafts.reasons.values())
    for task in _with_clear_ones(drafts.tasks, settings.seed):
        made.tasks.setdefault(task.pair.task.database, []).append(task)
    return made


def split(tasks: Mapping[str, Sequence[NewTask]], share: float, seed: int) -> dict[str, list[str]]:
    """The databases of `train` and of `test`, which gets about `share` of the tasks. Neither is empty."""
    names = sorted(tasks)
    random.Random(seed).shuffle(names)
    missing, test = share * sum(map(len, tasks.values())), list[str]()
    for name in names:
        if len(tasks[name]) < 2 * missing and len(test) < len(names) - 1:
            test.append(name)
            missing -= len(tasks[name])
    test = test or [min(names, key=lambda name: len(tasks[name]))]
    return {"train": sorted(set(names) - set(test)), "test": sorted(test)}


def _jobs(task_set: TaskSet, tasks: Sequence[Task], settings: Settings) -> list[Job]:
    requests = grouped(tasks, lambda task: task.database)
    known = {
        name: (
            vocabulary_of(" ".join(t.phases[0].request for t in own)),
            documentation_of(task_set.databases[name]),
        )
        for name, own in requests.items()
    }
    pinned = settings.clock is not None
    # Enough jobs are left to fill the cores.
    size, jobs = min(math.ceil(len(tasks) / _FEWEST_JOBS), _MOST_GOLDS_A_JOB), []
    for (name, _), own in grouped(tasks, lambda task: (task.database, task.preprocess_sql)).items():
        groups = list(grouped(own, lambda task: task.phases[0].gold).values())
        batches = (groups[start : start + size] for start in range(0, len(groups), size))
        jobs += [Job(batch, *known[name], settings.seed, pinned) for batch in batches]
    return jobs


class _Drafts:
    """A task for each pair whose gold is sound. `reasons` has, by id, why a pair has no ambiguous one."""

    def __init__(self, task_set: TaskSet, pairs: Sequence[Examined], pool: DatabasePool, seed: int) -> None:
        self._pool = pool
        self._schemas: dict[str, str] = {}
        self._glossaries: dict[str, Glossary] = {}
        for name, own in grouped(pairs, lambda pair: pair.task.database).items():
            database = task_set.databases[name]
            with pool.state_at(own[0].task) as state:
                self._schemas[name] = database.schema or state.database.schema_text(sample_rows=False)
            self._glossaries[name] = Glossary(database, self._schemas[name], own, seed)
        self.reasons = {pair.task.instance_id: pair.reason for pair in pairs}
        self.tasks = [NewTask(pair) for pair in pairs if pair.phase]
        # Values go first: the definition of a whole condition may quote one, which no task could then hide.
        hideable = [task for task in self.tasks if task.pair.hidings]
        for task in sorted(
            hideable, key=lambda task: task.pair.hidings[0].kind not in ("value", "threshold")
        ):
            self._settle(task, self._glossary(task).word(task.pair, task.pair.hidings))

    def ask_a_model(self, settings: Settings) -> Replies:
        prompts = [prompt_for(t.pair, t.wording, self._schemas[t.pair.task.database]) for t in self.tasks]
        replies, proposals = ask_all(prompts, settings), []
        for task, reply in zip(self.tasks, replies.texts, strict=True):
            if task.wording:
                self._reword(task, reworded(task.pair, task.wording, reply or ""))
            elif hiding := proposed(task.pair, reply or ""):
                proposals.append((task, hiding))
            elif reply is not None:
                self._settle(task, Reason.BAD_PROPOSAL)
        jobs = [(task.pair, hiding) for task, hiding in proposals]
        results = self._pool.map_in_processes(prove_proposal, jobs, "Proving") if jobs else []
        for (task, _), result in zip(proposals, results, strict=True):
            glossary = self._glossary(task)
            self._settle(task, result if isinstance(result, Reason) else glossary.word(task.pair, [result]))
        return replies

    def _reword(self, task: NewTask, wording: Wording | None) -> None:
        if wording and wording != task.wording and not self._glossary(task).flaw_of(wording):
            task.wording, task.reworded = wording, True

    def _settle(self, task: NewTask, outcome: Wording | Reason) -> None:
        if isinstance(outcome, Reason):
            self.reasons[task.pair.task.instance_id] = outcome
        else:
            task.wording = outcome
            del self.reasons[task.pair.task.instance_id]

    def _glossary(self, task: NewTask) -> Glossary:
        return self._glossaries[task.pair.task.database]


def _with_clear_ones(tasks: Sequence[NewTask], seed: int) -> list[NewTask]:
    """The ambiguous tasks, and a fifth of clear ones: first those in which nothing could be hidden."""
    shuffled = random.Random(seed).sample(tasks, len(tasks))
    clear, ambiguous = [t for t in shuffled if not t.wording], [t for t in shuffled if t.wording]
    clear = clear[: math.ceil(len(ambiguous) * _CLEAR_SHARE / (1 - _CLEAR_SHARE))]
    while len(ambiguous) > 1 and len(clear) < max(1, int((len(clear) + len(ambiguous)) * _CLEAR_SHARE)):
        clear.append(ambiguous.pop())
        clear[-1].wording, clear[-1].reworded = None, False
    kept = {task.pair.task.instance_id for task in [*clear, *ambiguous]}
    return [task for task in tasks if task.pair.task.instance_id in kept]
