"""The test functions that a run collects. The fixtures do the work, and these only assert."""

import pytest

from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.entry.plugin.fixtures import ITEM_RUN
from pytest_birdinteract.reports.failure import failure_text

SHOW_GOLD = pytest.StashKey[bool]()


def test_task(request: pytest.FixtureRequest, _birdi_item: object, birdi_episode: EpisodeRecord) -> None:
    if birdi_episode.status != "passed":
        pytest.fail(failure_text_of(request.node, birdi_episode), pytrace=False)


# A guard question passes or fails alike, under its own name in the node id.
test_question = test_task


def failure_text_of(node: pytest.Item, record: EpisodeRecord) -> str:
    return failure_text(node.stash[ITEM_RUN].item, record, show_gold=node.config.stash[SHOW_GOLD])
