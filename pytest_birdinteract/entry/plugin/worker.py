"""A process that collects and plays: an xdist worker, or the only process of a plain run."""

import warnings
from collections.abc import Generator
from typing import Any

import pytest

from pytest_birdinteract.core.codec import from_json
from pytest_birdinteract.core.errors import FatalError
from pytest_birdinteract.entry.plugin.channel import RemoteController
from pytest_birdinteract.entry.plugin.collection import CollectionPlugin, SelectionPlugin, item_id_of
from pytest_birdinteract.entry.plugin.fixtures import ITEM_RUN
from pytest_birdinteract.entry.plugin.items import SHOW_GOLD, failure_text_of
from pytest_birdinteract.entry.plugin.other_options import show_warnings_as_warnings
from pytest_birdinteract.reports.failure import case_properties
from pytest_birdinteract.runs.controller import Controller, Listing
from pytest_birdinteract.runs.item_run import ItemRun
from pytest_birdinteract.runs.store.log import WITHHELD
from pytest_birdinteract.runs.worker import Worker


class WorkerPlugin:
    """The plugin that gives each node its `ItemRun`, and turns a fault in a fixture into an ERROR."""

    def __init__(self, worker: Worker, collection: CollectionPlugin, *, show_gold: bool) -> None:
        self._collection = collection
        self._show_gold = show_gold
        self._worker = worker
        self._item_run: ItemRun | None = None
        self._node: pytest.Item | None = None

    def abort(self, fault: FatalError) -> None:
        if item_run := self._item_run:
            item_run.abort(fault)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """An item that the run will not start is neither failed nor skipped: it is left to a resumed run."""
        if (item_id := item_id_of(item)) is None or item.config.getoption("setupplan", False):
            return None
        if self._node:
            # pytest keeps every node to the end, and an `ItemRun` holds a whole transcript. Its teardown
            # is too early to let go, since a plugin may run the node again, and must find the same record.
            del self._node.stash[ITEM_RUN]
            self._node = None
        try:
            self._item_run = item.stash[ITEM_RUN] = ItemRun(self._worker, item_id)
        except FatalError as reason:
            item.session.shouldstop = str(reason)
            return True
        self._node = item
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """pytest applies its warning filters anew for each node."""
        show_warnings_as_warnings()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        item_run = item.stash.get(ITEM_RUN, None)
        if item_run and call.when == "setup":
            self._settle(item, item_run, call)
        report = yield
        if item_run and not self._show_gold:
            report.sections = [(title, self._shared(item_run, text)) for title, text in report.sections]
        crash: Any = getattr(report.longrepr, "reprcrash", None)
        if item_run and crash:
            crash.message = crash.message.removeprefix("Failed: ").partition("\n")[0]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        """An agent may warn with what the simulator told it."""
        if when == "runtest" and self._item_run and not self._show_gold:
            text = str(warning_message.message)
            if (shown := self._shared(self._item_run, text)) != text:
                warning_message.message = shown

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._worker.close()

    def _shared(self, item_run: ItemRun, text: str) -> str:
        """Captured text, less the gold. A user's own simulator holds that, and may print any piece of it."""
        if ":" in self._worker.settings.user or "birdi_user" in self._collection.overridden:
            return WITHHELD
        return item_run.without_gold(text)

    def _settle(self, item: pytest.Item, item_run: ItemRun, call: pytest.CallInfo[None]) -> None:
        """After setup: record a fixture's fault, and show an ERROR without the harness's traceback."""
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, pytest.skip.Exception):
            return
        if item_run.record is None and error is not None:
            try:
                item_run.fail(error)
            except FatalError:
                return
        if item_run.record is None:
            return
        properties = case_properties(item_run.item, item_run.record)
        item.user_properties.extend(each for each in properties if each not in item.user_properties)
        if item_run.record.status == "error":
            try:
                pytest.fail(failure_text_of(item, item_run.record), pytrace=False)
            except pytest.fail.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()


def configure_worker(config: pytest.Config, handed: dict[str, Any]) -> None:
    vars(config.option).update(handed["options"])
    controller = RemoteController(handed["channel"])
    listing = from_json(handed["listing"], Listing)
    plugin = play_here(config, controller, listing, handed["pasted"], remote=handed["remote"])
    controller.on_lost = plugin.abort


def play_here(
    config: pytest.Config,
    controller: Controller,
    listing: Listing,
    pasted: list[str] | None,
    *,
    remote: bool = False,
) -> WorkerPlugin:
    config.stash[SHOW_GOLD] = listing.show_gold
    collection = CollectionPlugin(config, listing)
    worker = Worker(controller, listing.settings, remote=remote)
    plugin = WorkerPlugin(worker, collection, show_gold=listing.show_gold)
    config.pluginmanager.register(collection, "birdi-collection")
    config.pluginmanager.register(
        SelectionPlugin(config, listing, collection, controller, pasted), "birdi-selection"
    )
    config.pluginmanager.register(plugin, "birdi-worker")
    return plugin
