"""The side of a run that plays: one `Worker` a process."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.settings import Mode, Settings
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.interface import Opener, TaskDatabase
from pytest_birdinteract.engines.registry import connect
from pytest_birdinteract.episode.documentation import documented_by_itself
from pytest_birdinteract.episode.own_tools.tool import OwnTool, load_tools, with_own_tools
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.protocols.finding import NATIVE
from pytest_birdinteract.runs.controller import Controller, SharedInputs
from pytest_birdinteract.runs.players import Players


class Worker:
    """A process's means to play items: its players, its connections and the databases' documentation.

    It fetches each from the controller at first use. A `remote` worker cannot see the controller's files.
    """

    def __init__(
        self,
        controller: Controller,
        settings: Settings,
        *,
        remote: bool = False,
        tools: Sequence[object] = (),
    ) -> None:
        self.controller = controller
        self.settings = settings
        self.players = Players.named_by(settings)
        self._remote = remote
        self._given_tools = tools
        self._documentation: dict[str, Database] = {}
        self._rulesets: dict[tuple[Mode, DialectName], Ruleset] = {}
        self._local_files: dict[str, Path] = {}
        self._preparing = threading.RLock()
        self._resources = ExitStack()

    @cached_property
    def inputs(self) -> SharedInputs:
        return self.controller.shared_inputs()

    @cached_property
    def tools(self) -> tuple[OwnTool, ...]:
        """The user's own tools."""
        return load_tools([*self.settings.tools, *self._given_tools])

    def open_database(self, name: str, time_left: Callable[[], float] | None = None) -> TaskDatabase:
        with self._preparing:
            opener = self._opener
            if name in self._local_files and not self._local_files[name].exists():
                self._download(name, self._local_files[name])
        return opener.open(name, time_left)

    def documentation(self, name: str) -> Database:
        with self._preparing:
            if name not in self._documentation:
                database = self.controller.documentation(name)
                if database.schema is None and self.inputs.access:
                    with closing(self.open_database(name)) as pristine:
                        database = documented_by_itself(database, pristine)
                self._documentation[name] = replace(database, schema=database.schema or "")
            return self._documentation[name]

    def ruleset(self, mode: Mode, dialect: DialectName) -> Ruleset:
        """The mode's rules under the run's protocol and options."""
        if (mode, dialect) not in self._rulesets:
            self._rulesets[mode, dialect] = self._make_ruleset(mode, dialect)
        return self._rulesets[mode, dialect]

    def close(self) -> None:
        self._resources.close()

    def _make_ruleset(self, mode: Mode, dialect: DialectName) -> Ruleset:
        protocol = self.players.protocol
        ruleset = protocol.ruleset(replace(self.settings, mode=mode), dialect, self.inputs.prompts)
        if self.settings.budget == "free":
            ruleset = ruleset.free()
        ruleset = with_own_tools(ruleset, self.tools)
        if self.inputs.has_refusals:
            ruleset = ruleset.with_decline()
        return ruleset if protocol is NATIVE else replace(ruleset, takes_rows=False)

    @cached_property
    def _opener(self) -> Opener:
        access = self.inputs.access
        assert access, "the run has no databases"
        if self._remote and access.files:
            folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="birdi-worker-")))
            self._local_files = {name: folder / f"{name}{file.suffix}" for name, file in access.files.items()}
            access = replace(access, files=self._local_files)
        return self._resources.enter_context(closing(connect(access)))

    def _download(self, name: str, file: Path) -> None:
        draft = file.with_suffix(".part")
        with draft.open("wb") as stream:
            while part := self.controller.file_bytes(name, stream.tell()):
                stream.write(part)
        draft.rename(file)
