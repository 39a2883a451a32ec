"""A task set as trainers play it, with the rules that all the adapters share."""

import asyncio
import json
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.errors import ContextOverflow, FatalError, HarnessError, UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.core.releases import TASK_RELEASES, is_test_data
from pytest_birdinteract.entry.benchmark import Benchmark
from pytest_birdinteract.entry.open_episode import OpenEpisode
from pytest_birdinteract.sets.loading import read_task_set
from pytest_birdinteract.sets.problems import Problems

NAME = "birdi"
"""The name of the agent loop in verl, and of the environment in SkyRL."""
TASKS_IN_A_ROW_TO_STOP = 10

_shared: dict[str, "TrainingSet"] = {}
_opening = threading.Lock()


class TrainingSet(Benchmark):
    """A `Benchmark` with a trainer's defaults: the `text` agent, the `native` protocol and strict grading.

    A set that names its own grading keeps it. A set with official tasks, or with tasks that were made from
    them, is refused unless `train_on_official` is true.
    """

    def __init__(
        self, task_set: str | os.PathLike[str], *, train_on_official: bool = False, **options: Any
    ) -> None:
        if not isinstance(train_on_official, bool):
            raise UsageError(f"train_on_official is True or False, not {train_on_official!r}.")
        if task_set in TASK_RELEASES and not train_on_official:
            raise _refusal(f"{task_set} is")
        found, _ = read_task_set(os.fspath(task_set), None, Problems())
        official = [task.instance_id for task in found.tasks if is_test_data(task)]
        if official and not train_on_official:
            raise _refusal(f"{task_set} has tasks ({some_of(official)}) that come from")
        options = {"agent": "text", "protocol": "native", "grading": found.grading or "strict", **options}
        self.acts_in_text = (options["agent"], options["protocol"]) == ("text", "native")
        super().__init__(task_set, **options)
        self._given_up: set[str] = set()
        self._source = str(Path(task_set).absolute() if Path(task_set).exists() else task_set)

    def write_rows(self, path: str | os.PathLike[str]) -> None:
        """Write the dataset for verl or SkyRL, as JSON Lines. A row only names its set and task."""
        names = {"data_source": NAME, "agent_name": NAME, "env_class": NAME, "task_set": self._source}
        with Path(path).open("w", encoding="utf-8") as file:
            for task_id in self.task_ids:
                # Trainers want a prompt in each row. The episode writes the real one.
                row = {"prompt": [{"role": "user", "content": task_id}], "task_id": task_id, **names}
                print(json.dumps(row), file=file)

    async def score(self, task_id: str, policy: Callable[[OpenEpisode], Awaitable[None]]) -> EpisodeRecord:
        """Let the policy step one episode. An ERROR has no reward, so it raises `HarnessError`.

        A policy that raises `ContextOverflow` keeps what it has earned, as the built-in agent would.
        """
        with suppress(ContextOverflow):
            async with self.aepisode(task_id) as episode:
                await policy(episode)
        record = episode.close()
        if record.status == "error":
            raise HarnessError(record.error)
        self._given_up.clear()
        return record

    def give_up(self, task_id: str, error: str) -> None:
        """Note a rollout that stays an ERROR. Raises `FatalError` once the fault cannot be the tasks' own."""
        self._given_up.add(task_id)
        if len(self._given_up) >= TASKS_IN_A_ROW_TO_STOP:
            raise FatalError(
                f"{len(self._given_up)} tasks in a row stayed an ERROR, so nothing is being learnt. "
                f"The last was {task_id}: {error}"
            )


async def shared_set(task_set: str, options: dict[str, Any]) -> TrainingSet:
    """The process's one `TrainingSet` with these options, which all its rollouts share."""
    key = repr((task_set, options))

    def open_once() -> TrainingSet:
        with _opening:
            if key not in _shared:
                _shared[key] = TrainingSet(task_set, **options)
            return _shared[key]

    return _shared.get(key) or await asyncio.to_thread(open_once)


def _refusal(subject: str) -> UsageError:
    return UsageError(
        f"{subject} official test data, and a model that is trained on it cannot be scored on it. "
        "Make tasks from other data with `birdi generate`, or pass train_on_official=True if you mean it."
    )
