"""The public fixtures. A conftest may override any of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_birdinteract.episode.interaction import Agent
    from pytest_birdinteract.episode.states import TaskState
    from pytest_birdinteract.runs.item_run import ItemRun
    from pytest_birdinteract.simulator.question import User
    from pytest_birdinteract.values.records import EpisodeRecord
    from pytest_birdinteract.values.task import Task

SEAT: pytest.StashKey[ItemRun] = pytest.StashKey()
OVERRIDABLE = ("birdi_task", "birdi_database", "birdi_user", "birdi_agent", "birdi_episode")


def seat_of(request: pytest.FixtureRequest) -> ItemRun:
    if SEAT not in request.node.stash:
        pytest.fail(f"{request.fixturename} is only for the items that --birdi-set collects.", pytrace=False)
    seat: ItemRun = request.node.stash[SEAT]
    return seat


@pytest.fixture
def birdi_task(request: pytest.FixtureRequest) -> Task:
    """The item's task. It holds the gold, so keep it away from the agent."""
    return seat_of(request).assignment.task


@pytest.fixture
def birdi_database(request: pytest.FixtureRequest, birdi_task: Task) -> Iterator[TaskState]:
    """The task's own database after `preprocess_sql`. The clean-up SQL has run by teardown."""
    with seat_of(request).database(birdi_task) as state:
        yield state


@pytest.fixture
def birdi_user(request: pytest.FixtureRequest) -> User:
    """The simulated user: a callable that takes a `Question` and returns the reply."""
    from pytest_birdinteract.runs.chosen import chosen_user

    return chosen_user(seat_of(request))


@pytest.fixture
def birdi_agent(request: pytest.FixtureRequest) -> Agent:
    """The agent: a callable, sync or async, that takes an `Interaction`."""
    from pytest_birdinteract.runs.chosen import chosen_agent

    return chosen_agent(seat_of(request))


@pytest.fixture
def birdi_episode(request: pytest.FixtureRequest, birdi_task: Task) -> EpisodeRecord:
    """The record of the played interaction."""
    seat = seat_of(request)
    record = seat.record
    if record is None:
        # Requested only here, so that an episode which a resumed run has already scored costs nothing.
        user = request.getfixturevalue("birdi_user")
        if seat.assignment.question:
            record = seat.rate(birdi_task, user)
        else:
            state = request.getfixturevalue("birdi_database")
            record = seat.play(birdi_task, state, user, request.getfixturevalue("birdi_agent"))
    if record.status == "error":
        pytest.fail(str(record.error), pytrace=False)
    return record
