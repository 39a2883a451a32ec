"""Our requests and rewards against those that the real runners gave for the same scripts."""

import json
from pathlib import Path

import pytest

from tests.protocols.paper.paper_scripts import BATCHES
from tests.protocols.paper.paper_set import play
from tests.support.environment import CHECKOUT, needs_checkout

RECORDED = Path(__file__).with_name("recorded.json")


@needs_checkout
@pytest.mark.parametrize("name", BATCHES)
def test_every_request_and_reward_is_the_official_runners(name, run_pytest, model_server, tmp_path):
    batch = BATCHES[name]
    version = [f"--birdi-prompts-version={batch.version}"] if batch.version else []
    finished, models = play(
        run_pytest,
        model_server,
        tmp_path,
        batch.scripts,
        f"--birdi-prompts={CHECKOUT}",
        f"--birdi-mode={batch.mode}",
        f"--birdi-patience={batch.patience}",
        *version,
        dialect=batch.dialect,
        model=batch.model,
    )
    played = {
        script: f"{task['reward']:g} {' '.join(models.hashes(script))}"
        for script, task in finished.tasks.items()
    }
    assert played == json.loads(RECORDED.read_text())[name]
