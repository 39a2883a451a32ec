"""The public fixtures. A conftest may override any of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_birdinteract.core.records import EpisodeRecord
    from pytest_birdinteract.core.task import Task
    from pytest_birdinteract.episode.interaction import Agent
    from pytest_birdinteract.episode.simulator.question import User
    from pytest_birdinteract.episode.state import TaskState
    from pytest_birdinteract.runs.item_run import ItemRun

ITEM_RUN: pytest.StashKey[ItemRun] = pytest.StashKey()
OVERRIDABLE = ("birdi_task", "birdi_database", "birdi_user", "birdi_agent", "birdi_episode")


@pytest.fixture
def _birdi_item(request: pytest.FixtureRequest) -> ItemRun:
    if ITEM_RUN not in request.node.stash:
        name = next((name for name in request.fixturenames if name in OVERRIDABLE), "A birdi fixture")
        pytest.fail(f"{name} is only for the items that --birdi-set collects.", pytrace=False)
    item_run: ItemRun = request.node.stash[ITEM_RUN]
    return item_run


@pytest.fixture
def birdi_task(_birdi_item: ItemRun) -> Task:
    """The item's task. It holds the gold, so keep it away from the agent."""
    return _birdi_item.assignment.task


@pytest.fixture
def birdi_database(_birdi_item: ItemRun, birdi_task: Task) -> Iterator[TaskState]:
    """The task's own database after `preprocess_sql`. The clean-up SQL has run by teardown."""
    with _birdi_item.database(birdi_task) as state:
        yield state


@pytest.fixture
def birdi_user(_birdi_item: ItemRun) -> User:
    """The simulated user: a callable that takes a `Question` and returns the reply."""
    return _birdi_item.make_user()


@pytest.fixture
def birdi_agent(_birdi_item: ItemRun) -> Agent:
    """The agent: a callable, sync or async, that takes an `Interaction`."""
    return _birdi_item.make_agent()


@pytest.fixture
def birdi_episode(request: pytest.FixtureRequest, _birdi_item: ItemRun, birdi_task: Task) -> EpisodeRecord:
    """The record of the played interaction."""
    from pytest_birdinteract.runs.kinds import find_kind

    item_run = _birdi_item
    record = item_run.record
    if record is None:
        # Requested only here, so that an episode which a resumed run has already scored costs nothing.
        kind = find_kind(item_run.assignment.kind)
        try:
            record = kind.play(item_run, birdi_task, lambda part: request.getfixturevalue(f"birdi_{part}"))
        except Exception as error:
            # Stored here, so that an accepted error goes on to the test, and is a failure there.
            if item_run.record or not (record := item_run.fail(error)).accepted_error:
                raise
    if record.status == "error":
        pytest.fail(str(record.error), pytrace=False)
    return record
