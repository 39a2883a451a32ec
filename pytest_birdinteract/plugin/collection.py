"""Puts the set's items in place of whatever pytest would have collected."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_birdinteract.plugin.fixtures import OVERRIDABLE
from pytest_birdinteract.runs.controller import Catalogue
from pytest_birdinteract.values.manifest import Item

MARKERS = {
    "query": "the first request asks for rows",
    "management": "the first request changes the database",
    "follow_up": "the task has a second phase",
    **dict.fromkeys(("simple", "moderate", "challenging", "easy", "medium", "hard"), "a difficulty tier"),
    **dict.fromkeys(("amb", "loc", "una"), "a dimension of the guard suite"),
    **dict.fromkeys(("normal", "concise", "verbose"), "a style of guard question"),
}


def function_name(catalogue: Catalogue) -> str:
    return "test_question" if catalogue.is_guard else "test_task"


def item_id_of(node: pytest.Item) -> str | None:
    """The id of the item that a node plays, or None for a node that another plugin added."""
    if isinstance(node, pytest.Function) and isinstance(node.parent, SetModule):
        return str(node.callspec.params["_birdi_item"])
    return None


class SetModule(pytest.Module):
    """The packaged test module, under the node id `birdi/<set>`."""

    catalogue: Catalogue

    def _getobj(self) -> ModuleType:
        return importlib.import_module("pytest_birdinteract.plugin.items")

    def funcnamefilter(self, name: str) -> bool:
        # The project's own `python_functions` must not decide this.
        return name == function_name(self.catalogue)


class CollectionPlugin:
    def __init__(self, config: pytest.Config, catalogue: Catalogue) -> None:
        self._config = config
        self._catalogue = catalogue
        self.overridden: tuple[str, ...] = ()
        self._databases = {item.database for item in catalogue.items if item.database.isidentifier()}
        self._databases -= {
            "skip",
            "skipif",
            "xfail",
            "parametrize",
            "usefixtures",
            "filterwarnings",
            "timeout",
        }
        for name, meaning in (dict.fromkeys(sorted(self._databases), "a database") | MARKERS).items():
            config.addinivalue_line("markers", f"{name}: BIRD-Interact: {meaning}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.Session):
            return None
        name = f"birdi/{self._catalogue.name}"
        module = SetModule.from_parent(collector, path=self._config.rootpath, name=name, nodeid=name)
        module.catalogue = self._catalogue
        self._adopt_conftest_fixtures(module)
        return pytest.CollectReport(collector.nodeid, "passed", None, [module])

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if isinstance(metafunc.definition.parent, SetModule):
            metafunc.fixturenames.append("_birdi_item")
            params = [pytest.param(i.id, id=i.id, marks=list(self._marks(i))) for i in self._catalogue.items]
            metafunc.parametrize("_birdi_item", params)

    def _marks(self, item: Item) -> Iterator[pytest.MarkDecorator]:
        follow_up = "follow_up" if item.phase_count > 1 else None
        for label in (item.category, item.difficulty, item.dimension, item.style, follow_up):
            if label and label.lower() in MARKERS:
                yield getattr(pytest.mark, label.lower())
        if item.database in self._databases and not item.database.startswith("_"):
            yield getattr(pytest.mark, item.database)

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
        ours = "pytest_birdinteract.plugin.fixtures"
        self.overridden = tuple(
            n for n in OVERRIDABLE if manager.getfixturedefs(n, module)[-1].func.__module__ != ours
        )
