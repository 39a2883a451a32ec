"""Puts the set's items in place of whatever pytest would have collected, and chooses among them."""

import re
import sys
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_birdinteract.core.collector import kept_for_good
from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.entry.plugin import items as test_functions
from pytest_birdinteract.entry.plugin.fixtures import OVERRIDABLE
from pytest_birdinteract.entry.plugin.options import NODE_ID
from pytest_birdinteract.runs.controller import Controller, Listing
from pytest_birdinteract.runs.kinds import find_kind
from pytest_birdinteract.runs.player_code import modules_hash
from pytest_birdinteract.runs.selection import Selection, sample, shard

MARKERS = {
    "query": "the first request asks for rows",
    "management": "the first request changes the database",
    "follow_up": "the task has a second phase",
    **dict.fromkeys(("simple", "moderate", "challenging", "easy", "medium", "hard"), "a difficulty tier"),
    **dict.fromkeys(("amb", "loc", "una"), "a dimension of the guard suite"),
    **dict.fromkeys(("normal", "concise", "verbose"), "a style of guard question"),
}
_PYTESTS_MARKERS = {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout"}


def _function_name(listing: Listing) -> str:
    return find_kind(listing.kind).test_function


def item_id_of(node: pytest.Item) -> str | None:
    """The id of the item that a node plays, or None for a node that another plugin added."""
    if isinstance(node, pytest.Function) and isinstance(node.parent, SetModule):
        return str(node.callspec.params["_birdi_item"])
    return None


class SetModule(pytest.Module):
    """The packaged test module, under the node id `birdi/<set>`."""

    listing: Listing

    def _getobj(self) -> ModuleType:
        return test_functions

    def funcnamefilter(self, name: str) -> bool:
        # The project's own `python_functions` must not decide this.
        return name == _function_name(self.listing)


class CollectionPlugin:
    """The plugin that makes a node for each item, with its markers."""

    def __init__(self, config: pytest.Config, listing: Listing) -> None:
        self._config = config
        self._listing = listing
        self.overridden: tuple[str, ...] = ()
        self.fixture_code = ""
        self._databases = {item.database for item in listing.items if item.database.isidentifier()}
        self._databases -= _PYTESTS_MARKERS
        tags = dict.fromkeys(sorted({tag for item in listing.items for tag in item.tags}), "a tag of the set")
        for name, meaning in (tags | dict.fromkeys(sorted(self._databases), "a database") | MARKERS).items():
            config.addinivalue_line("markers", f"{name}: BIRD-Interact: {meaning}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.Session):
            return None
        name = f"birdi/{self._listing.name}"
        module = SetModule.from_parent(collector, path=self._config.rootpath, name=name, nodeid=name)
        module.listing = self._listing
        self._adopt_conftest_fixtures(module)
        return pytest.CollectReport(collector.nodeid, "passed", None, [module])

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        with kept_for_good("nodes"):
            return (yield)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if isinstance(metafunc.definition.parent, SetModule):
            params = [pytest.param(i.id, id=i.id, marks=list(self._marks(i))) for i in self._listing.items]
            metafunc.parametrize("_birdi_item", params, indirect=True)

    def _marks(self, item: Item) -> Iterator[pytest.MarkDecorator]:
        follow_up = "follow_up" if item.phase_count > 1 else None
        for label in (item.category, item.difficulty, item.dimension, item.style, follow_up):
            if label and label.lower() in MARKERS:
                yield getattr(pytest.mark, label.lower())
        if item.database in self._databases and not item.database.startswith("_"):
            yield getattr(pytest.mark, item.database)
        yield from (getattr(pytest.mark, tag) for tag in item.tags)

    def _adopt_conftest_fixtures(self, module: SetModule) -> None:
        """Our items lie in no folder, so they would not see the overrides of a `tests/conftest.py`."""
        manager: Any = module.session._fixturemanager
        conftests = self._config.pluginmanager._conftest_plugins
        for conftest in sorted(conftests, key=lambda plugin: str(plugin.__file__).count("/")):
            folder = Path(str(conftest.__file__)).parent
            if self._config.rootpath in folder.parents and any(hasattr(conftest, n) for n in OVERRIDABLE):
                if pytest.version_tuple >= (9, 1):
                    manager.parsefactories(holder=conftest, node=module)
                else:
                    manager.parsefactories(conftest, module.nodeid)
        ours = "pytest_birdinteract.entry.plugin.fixtures"
        homes = {name: manager.getfixturedefs(name, module)[-1].func.__module__ for name in OVERRIDABLE}
        self.overridden = tuple(name for name, home in homes.items() if home != ours)
        if self.overridden:
            # Of several conftests, `sys.modules` holds only the last.
            self.fixture_code = modules_hash(
                [*conftests, *(sys.modules.get(homes[n]) for n in self.overridden)]
            )


def pasted_item_ids(arguments: Iterable[str], listing: Listing) -> list[str] | None:
    """The items that node ids among the arguments name, or None if they name the whole set."""
    known = {item.id for item in listing.items}
    pasted: list[str | None] = []
    for match in filter(None, (re.fullmatch(NODE_ID, argument) for argument in arguments)):
        test, item_id = match["test"], match["item"]
        if (
            match["set"] != listing.name
            or test not in (None, _function_name(listing))
            or item_id not in {None} | known
        ):
            example = f"birdi/{listing.name}::{_function_name(listing)}[{listing.items[0].id}]"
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
    """The plugin that narrows the nodes by exact `-k`, node ids, the sample, the shard or a resumed plan."""

    def __init__(
        self,
        config: pytest.Config,
        listing: Listing,
        collection: CollectionPlugin,
        controller: Controller,
        pasted: list[str] | None,
    ) -> None:
        self._config = config
        self._listing = listing
        self._collection = collection
        self._controller = controller
        self._pasted = pasted
        self._items = {item.id: item for item in listing.items}
        self._other_shards: tuple[str, ...] = ()
        self._subset: list[str] = []
        # pytest looks each argument up on disk, and no path says anything about our items.
        config.args = [str(config.rootpath)]
        config.option.pyargs = False
        config.option.keyword = self._exact(config.option.keyword)
        if listing.settings.resume and config.getoption("lf", False):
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
        overridden, code = self._collection.overridden, self._collection.fixture_code
        self._controller.select(Selection(planned, self._other_shards, tuple(self._subset), overridden, code))

    def _narrow(self, nodes: list[pytest.Item]) -> None:
        listing, settings = self._listing, self._listing.settings
        if listing.resumed is not None:
            self._keep(nodes, listing.resumed, "--lf")
        else:
            if settings.sample:
                drawn = sample(self._chosen(nodes), settings.sample, settings.seed)
                self._keep(nodes, (item.id for item in drawn), "sample")
            if settings.shard:
                chosen = self._chosen(nodes)
                ours = {item.id for item in shard(chosen, *settings.shard)}
                self._other_shards = tuple(item.id for item in chosen if item.id not in ours)
                self._keep(nodes, ours, "shard")
        if self._config.getoption("maxfail"):
            # Otherwise a failure from before would stop every resumed run before it played anything.
            finished = set(listing.finished)
            nodes.sort(key=lambda node: item_id_of(node) in finished)

    def _chosen(self, nodes: Iterable[pytest.Item]) -> list[Item]:
        """The nodes' items in the set's order, even if another plugin has reordered the nodes."""
        ids = set(map(item_id_of, nodes))
        return [item for item in self._listing.items if item.id in ids]

    def _keep(self, nodes: list[pytest.Item], ids: Iterable[str], reason: str) -> None:
        kept = set(ids)
        if dropped := [node for node in nodes if item_id_of(node) not in kept]:
            nodes[:] = [node for node in nodes if item_id_of(node) in kept]
            self._config.hook.pytest_deselected(items=dropped)
            self._subset.append(reason)

    def _exact(self, expression: str) -> str:
        """Put brackets around each task's name, so that `-k alien_1` does not match `alien_10` too."""
        names = {name.lower() for item in self._listing.items for name in (item.instance_id, item.id)}
        return re.sub(
            r"[^\s()]+", lambda word: f"[{word[0]}]" if word[0].lower() in names else word[0], expression
        )
