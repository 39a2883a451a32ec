"""Narrows the collected items: exact `-k`, pasted node ids, the sample, the shard and a resumed plan."""

import re
from collections.abc import Generator, Iterable

import pytest

from pytest_birdinteract.plugin.collection import CollectionPlugin, function_name, item_id_of
from pytest_birdinteract.plugin.options import NODE_ID
from pytest_birdinteract.runs.controller import Catalogue, Controller
from pytest_birdinteract.runs.selection import Selection, sample, shard
from pytest_birdinteract.values.manifest import Item


def pasted_item_ids(arguments: Iterable[str], catalogue: Catalogue) -> list[str] | None:
    """The items that node ids among the arguments name, or None if they name the whole set."""
    known = {item.id for item in catalogue.items}
    pasted: list[str | None] = []
    for match in filter(None, (re.fullmatch(NODE_ID, argument) for argument in arguments)):
        test, item_id = match["test"], match["item"]
        if (
            match["set"] != catalogue.name
            or test not in (None, function_name(catalogue))
            or item_id not in {None} | known
        ):
            example = f"birdi/{catalogue.name}::{function_name(catalogue)}[{catalogue.items[0].id}]"
            raise pytest.UsageError(
                f"{match[0]} is not in this set. Node ids look like {example}; --collect-only lists them."
            )
        pasted.append(item_id)
    return None if not pasted or None in pasted else list(filter(None, pasted))


def _ignore_last_failed(config: pytest.Config) -> None:
    """`--lf` knows nothing of the items that a run has yet to play, and would leave them out."""
    config.option.lf = False
    for name in ("lfplugin-collwrapper", "lfplugin-collskip"):
        config.pluginmanager.set_blocked(name)


class SelectionPlugin:
    def __init__(
        self,
        config: pytest.Config,
        catalogue: Catalogue,
        collection: CollectionPlugin,
        controller: Controller,
        pasted: list[str] | None,
    ) -> None:
        self._config = config
        self._catalogue = catalogue
        self._collection = collection
        self._controller = controller
        self._pasted = pasted
        self._items = {item.id: item for item in catalogue.items}
        self._other_shards: tuple[str, ...] = ()
        self._subset: list[str] = []
        # pytest looks each argument up on disk, and no path says anything about our items.
        config.args = [str(config.rootpath)]
        config.option.pyargs = False
        config.option.keyword = self._exact(config.option.keyword)
        if catalogue.settings.resume and config.getoption("lf", False):
            _ignore_last_failed(config)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        for node in items:
            if item_id := item_id_of(node):
                node.extra_keyword_matches.add(f"[{self._items[item_id].instance_id}]")
        if self._pasted is not None:
            self._keep(items, self._pasted, "node ids")
        before = len(items)
        yield
        if len(items) < before:
            options = self._config.option
            reasons = [flag for flag, given in (("-k", options.keyword), ("-m", options.markexpr)) if given]
            self._subset += reasons or ["deselection"]
        self._narrow(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        planned = tuple(item.id for item in self._chosen(session.items))
        if self._config.getoption("lf", False) and len(planned) + len(self._other_shards) < len(self._items):
            self._subset.append("--lf")
        if len(planned) < len(self._items) and not self._subset:
            self._subset.append("deselection")
        selection = Selection(planned, self._other_shards, tuple(self._subset), self._collection.overridden)
        self._controller.select(selection)

    def _narrow(self, nodes: list[pytest.Item]) -> None:
        catalogue, settings = self._catalogue, self._catalogue.settings
        if catalogue.resumed is not None:
            self._keep(nodes, catalogue.resumed, "--lf")
        else:
            if settings.sample:
                self._keep(
                    nodes,
                    [i.id for i in sample(self._chosen(nodes), settings.sample, settings.seed)],
                    "sample",
                )
            if settings.shard:
                chosen = self._chosen(nodes)
                ours = {item.id for item in shard(chosen, *settings.shard)}
                self._other_shards = tuple(item.id for item in chosen if item.id not in ours)
                self._keep(nodes, ours, "shard")
        if self._config.getoption("maxfail"):
            # Otherwise a failure from before would stop every resumed run before it played anything.
            finished = set(catalogue.finished)
            nodes.sort(key=lambda node: item_id_of(node) in finished)

    def _chosen(self, nodes: Iterable[pytest.Item]) -> list[Item]:
        """In the set's order, whatever other plugins did to the nodes'."""
        ids = set(map(item_id_of, nodes))
        return [item for item in self._catalogue.items if item.id in ids]

    def _keep(self, nodes: list[pytest.Item], ids: Iterable[str], reason: str) -> None:
        kept = set(ids)
        if dropped := [node for node in nodes if item_id_of(node) not in kept]:
            nodes[:] = [node for node in nodes if item_id_of(node) in kept]
            self._config.hook.pytest_deselected(items=dropped)
            self._subset.append(reason)

    def _exact(self, expression: str) -> str:
        """`-k` matches substrings, and with its brackets `[alien_1]` is no part of `[alien_10]`."""
        names = {name.lower() for item in self._catalogue.items for name in (item.instance_id, item.id)}
        return re.sub(
            r"[^\s()]+", lambda word: f"[{word[0]}]" if word[0].lower() in names else word[0], expression
        )
