"""Sets up a process that collects and plays: an xdist worker, or the only process of a plain run."""

import gc
from typing import Any

import pytest

from pytest_birdinteract.plugin.channel import RemoteController
from pytest_birdinteract.plugin.collection import Collection
from pytest_birdinteract.plugin.playing import Playing
from pytest_birdinteract.plugin.selecting import Selecting
from pytest_birdinteract.runs.controller import Catalogue, Controller
from pytest_birdinteract.runs.player import Player
from pytest_birdinteract.support.codec import from_json


def configure_worker(config: pytest.Config, handed: dict[str, Any]) -> None:
    vars(config.option).update(handed["options"])
    controller = RemoteController(handed["channel"])
    catalogue = from_json(handed["catalogue"], Catalogue)
    playing = play_here(config, controller, catalogue, handed["pasted"], remote=handed["remote"])
    controller.on_lost = playing.abort
    # What is loaded by now lives to the end, so the collector need not pass over it again.
    gc.freeze()


def play_here(
    config: pytest.Config,
    controller: Controller,
    catalogue: Catalogue,
    pasted: list[str] | None,
    *,
    remote: bool = False,
) -> Playing:
    collection = Collection(config, catalogue)
    playing = Playing(Player(controller, catalogue.settings, remote=remote))
    config.pluginmanager.register(collection, "birdi-collection")
    config.pluginmanager.register(
        Selecting(config, catalogue, collection, controller, pasted), "birdi-selecting"
    )
    config.pluginmanager.register(playing, "birdi-playing")
    return playing
