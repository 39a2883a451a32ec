"""The test functions that a run collects. The fixtures do the work, and these only assert."""

import pytest

from pytest_birdinteract.plugin.worker import failure_text_of
from pytest_birdinteract.values.records import EpisodeRecord


def test_task(request: pytest.FixtureRequest, birdi_episode: EpisodeRecord) -> None:
    _assert_passed(request, birdi_episode)


def test_question(request: pytest.FixtureRequest, birdi_episode: EpisodeRecord) -> None:
    _assert_passed(request, birdi_episode)


def _assert_passed(request: pytest.FixtureRequest, record: EpisodeRecord) -> None:
    if record.status != "passed":
        pytest.fail(failure_text_of(request.node, record), pytrace=False)
