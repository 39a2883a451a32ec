"""Our requests and rewards against those that the real runners gave for the same scripts."""

import json
import os
from pathlib import Path

import pytest

from tests.protocols.paper.paper_scripts import BATCHES
from tests.protocols.paper.paper_set import play

CHECKOUT = os.environ.get("BIRDI_OFFICIAL_CHECKOUT")
RECORDED = Path(__file__).with_name("recorded.json")


@pytest.mark.skipif(not CHECKOUT, reason="BIRDI_OFFICIAL_CHECKOUT names no copy of the official repository")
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
