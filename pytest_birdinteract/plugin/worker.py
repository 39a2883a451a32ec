"""A process that collects and plays: an xdist worker, or the only process of a plain run."""

import gc
from collections.abc import Generator
from typing import Any

import pytest

from pytest_birdinteract.plugin.channel import RemoteController
from pytest_birdinteract.plugin.collection import CollectionPlugin, SetModule, item_id_of
from pytest_birdinteract.plugin.fixtures import SEAT
from pytest_birdinteract.plugin.selecting import SelectionPlugin
from pytest_birdinteract.reports.failure import failure_text
from pytest_birdinteract.reports.junit import case_properties
from pytest_birdinteract.runs.controller import Catalogue, Controller
from pytest_birdinteract.runs.item_run import ItemRun
from pytest_birdinteract.runs.worker import Worker
from pytest_birdinteract.support.codec import from_json
from pytest_birdinteract.values.errors import FatalError
from pytest_birdinteract.values.records import EpisodeRecord


def failure_text_of(node: pytest.Item, record: EpisodeRecord) -> str:
    assert isinstance(node.parent, SetModule)
    return failure_text(node.stash[SEAT].item, record, show_gold=node.parent.catalogue.show_gold)


class WorkerPlugin:
    def __init__(self, player: Worker) -> None:
        self._player = player
        self._seat: ItemRun | None = None

    def abort(self, fault: FatalError) -> None:
        if seat := self._seat:
            seat.abort(fault)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """An item that the run will not start is neither failed nor skipped: it is left to a resumed run."""
        if (item_id := item_id_of(item)) is None:
            return None
        try:
            self._seat = item.stash[SEAT] = ItemRun(self._player, item_id)
        except FatalError as reason:
            item.session.shouldstop = str(reason)
            return True
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        seat = item.stash.get(SEAT, None)
        if seat and call.when == "teardown":
            # pytest keeps every item to the end, and a seat holds a whole transcript.
            del item.stash[SEAT]
        elif seat and call.when == "setup":
            self._settle(item, seat, call)
        report = yield
        crash: Any = getattr(report.longrepr, "reprcrash", None)
        if seat and crash:
            crash.message = crash.message.removeprefix("Failed: ").partition("\n")[0]
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._player.close()

    def _settle(self, item: pytest.Item, seat: ItemRun, call: pytest.CallInfo[None]) -> None:
        """After setup: record a fixture's fault, and show an ERROR without the harness's traceback."""
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, pytest.skip.Exception):
            return
        if seat.record is None and error is not None:
            try:
                seat.fail(error)
            except FatalError:
                return
        if seat.record is None:
            return
        item.user_properties.extend(case_properties(seat.item, seat.record))
        if seat.record.status == "error":
            try:
                pytest.fail(failure_text_of(item, seat.record), pytrace=False)
            except pytest.fail.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()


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
) -> WorkerPlugin:
    collection = CollectionPlugin(config, catalogue)
    playing = WorkerPlugin(Worker(controller, catalogue.settings, remote=remote))
    config.pluginmanager.register(collection, "birdi-collection")
    config.pluginmanager.register(
        SelectionPlugin(config, catalogue, collection, controller, pasted), "birdi-selecting"
    )
    config.pluginmanager.register(playing, "birdi-playing")
    return playing
