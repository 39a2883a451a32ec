"""Rechecks every graded submission of a run against its gold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from pytest_birdinteract.core.recheck_findings import RecheckFinding
from pytest_birdinteract.core.records import Attempt, EpisodeRecord
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.grading.causes import gold_detail, section
from pytest_birdinteract.grading.recheck.checking import Checker
from pytest_birdinteract.protocols.finding import find_protocol
from pytest_birdinteract.review.database_pool import TaskOpener
from pytest_birdinteract.review.judging import Judgement, judge
from pytest_birdinteract.review.recorded_runs import (
    open_recorded_pool,
    require_same_data,
    scored_records,
    tasks_by_item,
)
from pytest_birdinteract.runs.store.log import RunLog
from pytest_birdinteract.runs.store.recheck_file import shared_finding


@dataclass(frozen=True)
class Rechecked:
    """A run's findings in its order, and an example for each that is a difference.

    `gold` has the gold of each pass that differs, with the rows that differ. It and `examples` are private.
    """

    findings: Sequence[RecheckFinding]
    examples: Mapping[RecheckFinding, str] = field(repr=False)
    gold: Mapping[RecheckFinding, str] = field(repr=False)


@dataclass(frozen=True)
class _Submission:
    """An attempt at a task's phase. `accepted` has the SQL that each earlier phase carried over."""

    instance_id: str
    phase: int
    attempt: Attempt
    accepted: tuple[tuple[str, ...], ...]


def recheck(log: RunLog, task_set: TaskSet, settings: Settings, *, seed: int, examples: bool) -> Rechecked:
    """`settings` are the run's, with the data and the server where they now are."""
    engine_of(task_set).require("recheck")
    require_same_data(log, {"data": task_set.fingerprint})
    tasks = tasks_by_item(log, task_set)
    rules = find_protocol(settings.protocol).rules(settings.mode, task_set.dialect)
    played = {
        record.item_id: _submissions(record, tasks[record.item_id], rules) for record in scored_records(log)
    }
    by_id = {tasks[item_id].instance_id: tasks[item_id] for item_id in played}
    # Repeats often submit the same SQL, which is compared once.
    distinct = list(dict.fromkeys(each for submissions in played.values() for each in submissions.values()))
    with open_recorded_pool(log, task_set, settings) as pool:
        jobs = [(by_id[each.instance_id], each) for each in distinct]
        work = partial(_judge, seed=seed, examples=examples)
        judged = dict(zip(distinct, pool.map_in_processes(work, jobs, "Rechecking"), strict=True))
    findings, shown, gold = [], {}, {}
    for item in log.manifest.planned:
        for (phase, attempt), submission in played.get(item.id, {}).items():
            name, found = judged[submission]
            place = (item.id, item.instance_id, item.repeat, phase, attempt)
            finding = RecheckFinding(*place, name, found.kind, found.sentence)
            findings.append(finding if examples else shared_finding(finding, log.manifest))
            if examples and found.example:
                shown[findings[-1]] = found.example
            if submission.attempt.verdict.passed and found.answer == "differs":
                sql = tasks[item.id].phases[phase - 1].gold
                gold[findings[-1]] = gold_detail(sql, section("Where they differ", found.example))
    return Rechecked(findings, shown, gold)


def _submissions(record: EpisodeRecord, task: Task, rules: Ruleset) -> dict[tuple[int, int], _Submission]:
    """The episode's submissions, by phase and attempt."""
    carried = tuple(
        tuple(rules.grader.carried_over(phase, played.attempts[-1].sql))
        for phase, played in zip(task.phases, record.phases[:-1], strict=False)
    )
    return {
        (number, position): _Submission(task.instance_id, number, attempt, carried[: number - 1])
        for number, phase in enumerate(record.phases[: len(task.phases)], start=1)
        for position, attempt in enumerate(phase.attempts, start=1)
    }


def _judge(job: tuple[Task, _Submission], databases: TaskOpener, *, seed: int, examples: bool) -> Judgement:
    task, submission = job
    with databases.state_at(task, submission.accepted) as state:
        earlier = tuple(chain.from_iterable(submission.accepted))
        phase, seconds = task.phases[submission.phase - 1], databases.access.sql_timeout
        checker = Checker(phase, state.database, seconds, earlier, seed, examples)
        return judge(submission.attempt, checker)
