"""Writes a run as a baseline file, and reads one as a run that has rewards but no episodes.

The file leaves out whatever changes from run to run while the results do not, such as the date, the agent's
name and its words. It has no SQL, because a right answer is as good as the gold.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import decoded
from pytest_birdinteract.core.formats.baseline import BASELINE_HEAD, BaselineHead, BaselineTask
from pytest_birdinteract.core.formats.run import RUN
from pytest_birdinteract.core.formats.versioned import NewerFormat
from pytest_birdinteract.core.manifest import Item, Manifest, TaskHashes
from pytest_birdinteract.core.phrases import natural_order
from pytest_birdinteract.core.records import EpisodeRecord, Usage
from pytest_birdinteract.episode.tools import ASK
from pytest_birdinteract.reports.comparison.matching import subjects_in
from pytest_birdinteract.reports.figures.facts import cost_per_item
from pytest_birdinteract.reports.item_results import ItemResult, grouped, is_sweep, results_of
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.text import escape_controls, one_line
from pytest_birdinteract.runs.options.table import OPTIONS
from pytest_birdinteract.runs.store.differences import answering_args
from pytest_birdinteract.runs.store.log import RunLog

# Runs are compared because their players differ, and pairing handles the rest.
EXPECTED_TO_DIFFER = ("agent", "agent-cmd", "model", "model-arg", "predictions", "repeats", "sample", "seed")

_LARGEST_FILE = 256 * 2**20
_NO_EPISODE = "baseline_file"
_SPACE = re.compile(r"\s*")


class Asked(NamedTuple):
    """How a task's tries asked: the mean number of questions, and the terms that any of them was about."""

    questions: float
    terms: Sequence[str]


@dataclass(frozen=True)
class BaselineFile(RunLog):
    """A run as a baseline file tells it. `asked` is by the name of the task."""

    asked: Mapping[str, Asked] = field(default_factory=dict)


def is_from_file(result: ItemResult) -> bool:
    return result.record is not None and result.record.stop_reason == _NO_EPISODE


def asked_in(log: RunLog) -> Mapping[str, Asked]:
    """By the name of each task that was scored."""
    if isinstance(log, BaselineFile):
        return log.asked
    found = {}
    for name, tries in grouped((r for r in results_of(log) if r.scored), lambda r: r.subject).items():
        steps = (step for result in tries if result.record for step in result.record.steps)
        questions = [step for step in steps if step.tool == ASK.name and not step.refused]
        found[name] = Asked(
            len(questions) / len(tries), sorted({t for step in questions for t in step.terms})
        )
    return found


def baseline_text(log: RunLog) -> str:
    """Raises `UsageError` unless the run is whole."""
    summary = summary_of(log)
    if notice := summary.completion.notice:
        raise UsageError(f"{log.path} is {log.why_unfinished}: {notice}. {log.how_to_finish}.")
    if log.manifest.other_shards:
        raise UsageError(f"{log.path} is one shard of a run. Join the shards with `birdi merge` first.")
    cost = cost_per_item(summary.headline, log.manifest.provenance)
    head = BaselineHead(_conditions(log.manifest), float(f"{cost:.2g}") if cost else None)
    lines = [{"format_version": BASELINE_HEAD.version} | to_plain(head), *map(to_plain, _tasks(log))]
    return "".join(f"{_printable(json.dumps(line, ensure_ascii=False))}\n" for line in lines)


def read_baseline(path: Path) -> BaselineFile:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it has over {_LARGEST_FILE >> 20} MB")
        return _parsed(path, decoded(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except NewerFormat as error:
        raise UsageError(f"{path} has baseline {error}. Upgrade pytest-birdinteract.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a baseline file, or is damaged: {error}. Name a run's folder, or write the file "
            "with `birdi baseline RUN --out FILE`."
        ) from None


def _conditions(manifest: Manifest) -> dict[str, Any]:
    """The part of `run.json` whose change earns a warning."""
    run = json.loads(RUN.write(manifest))
    options = [o.field for o in OPTIONS if o.compared == "value" and o.name not in EXPECTED_TO_DIFFER]
    models = {
        role: {"name": spec.name, "args": answering_args(spec)}
        for role, spec in manifest.settings.models.items()
        if role != "agent"
    }
    # The set's hash changes with any task, so it is kept only where the tasks have no hashes of their own.
    of_set = () if all(item.hashes.gold for item in manifest.planned) else ("data",)
    provenance = {name: run["provenance"][name] for name in ("user", "prompts", "grading_revision")}
    provenance["hashes"] = {
        name: digest[:12]
        for name, digest in sorted(manifest.provenance.hashes.items())
        if name.partition(":")[0] in ("prompts", "database", *of_set)
    }
    kept = ("format_version", "kind", "set_name", "dialect", "written_in_yaml", "subset", "budget_enforced")
    return {
        **{name: run[name] for name in kept},
        "settings": {name: run["settings"][name] for name in options} | {"models": models},
        "provenance": provenance,
    }


def _tasks(log: RunLog) -> Iterator[BaselineTask]:
    summary, subjects, asked = summary_of(log), subjects_in(log), asked_in(log)
    by_name = grouped(summary.results, lambda result: result.subject)
    for name in sorted(by_name, key=natural_order):
        item, tries = subjects[name], by_name[name]
        rewards = {
            patience: sorted((float(summary.score(result)) for result in group), reverse=True)
            for patience, group in sorted(grouped(tries, lambda result: result.item.patience or 0).items())
        }
        yield BaselineTask(
            name,
            rewards if is_sweep(log.manifest) else next(iter(rewards.values())),
            round(asked[name].questions, 2),
            list(asked[name].terms),
            one_line(summary.request(tries[0]), 100),
            item.database,
            item.hashes.request,
            item.hashes.wording,
            item.hashes.gold,
            item.instance_id if item.dimension else None,
            item.dimension,
        )


def _printable(line: str) -> str:
    """Letters of any script stay readable. What an editor or a terminal would act on is escaped."""
    return "".join(char if escape_controls(char) == char else json.dumps(char)[1:-1] for char in line)


def _parsed(path: Path, text: str) -> BaselineFile:
    values = _values(text)
    _, first = next(values, (1, None))
    if not isinstance(first, dict) or "id" in first:
        raise ValueError("it does not start with a baseline's head")
    if "summary" in first:
        raise ValueError("it is a report")
    head = BASELINE_HEAD.read(json.dumps(first), BaselineHead)
    manifest = _manifest(head)
    tasks: dict[str, BaselineTask] = {}
    played: list[tuple[Item, EpisodeRecord]] = []
    for line, value in values:
        try:
            task = msgspec.convert(value, BaselineTask, str_keys=True)
            if tasks.setdefault(task.id, task) is not task:
                raise ValueError(f"{task.id!r} is there twice")
            played += _tries(task, manifest, head.cost)
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"line {line}: {one_line(str(error), 200)}") from None
    if not tasks:
        raise ValueError("it has no task")
    return BaselineFile(
        path,
        replace(manifest, set_size=len(tasks), planned=tuple(item for item, _ in played)),
        {item.id: record for item, record in played},
        asked={name: Asked(task.questions, task.asked) for name, task in tasks.items()},
    )


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with the number of its first line, since a formatter may spread one over several."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        if text.startswith("<<<<<<<", start):
            raise ValueError(f"line {line} starts a merge conflict")
        value, end = decoder.raw_decode(text, start)
        yield line, value


def _manifest(head: BaselineHead) -> Manifest:
    run = {"id": "", "created": "", "set_size": 0, "planned": [], **head.run}
    for part, name in (("settings", "set"), ("provenance", "agent")):
        if isinstance(run.get(part), dict):
            run[part] = {name: "", **run[part]}
    manifest = RUN.read(json.dumps(run), Manifest)
    if not manifest.settings.patience:
        raise ValueError("its head has no patience")
    return manifest


def _tries(
    task: BaselineTask, manifest: Manifest, cost: float | None
) -> Iterator[tuple[Item, EpisodeRecord]]:
    patiences = manifest.settings.patience if is_sweep(manifest) else manifest.settings.patience[:1]
    by_patience = task.rewards if isinstance(task.rewards, dict) else {patiences[0]: task.rewards}
    if by_patience.keys() != set(patiences):
        raise ValueError("its rewards are not for the patiences of the head")
    hashes = TaskHashes(task.request_hash, task.wording_hash, task.gold_hash)
    item = Item(task.id, task.task or task.id, task.database, dimension=task.dimension, hashes=hashes)
    for patience, rewards in by_patience.items():
        for repeat, reward in enumerate(rewards):
            name = task.id + f"-p{patience}" * is_sweep(manifest) + f"-r{repeat}"
            usage = Usage(1, cost_usd=cost)
            record = EpisodeRecord(
                name, "passed" if reward == 1 else "failed", _NO_EPISODE, reward, usage={"agent": usage}
            )
            yield replace(item, id=name, repeat=repeat, patience=patience), record
