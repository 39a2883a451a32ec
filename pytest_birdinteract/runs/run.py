"""The one object that owns a run: its folder, its model gateway and its databases."""

import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.checks.contents import quick_checks
from pytest_birdinteract.databases.backends import host_databases, require_connections
from pytest_birdinteract.databases.interface import Host
from pytest_birdinteract.models.gateway import ModelGateway
from pytest_birdinteract.runs.controller import Assignment, Briefing, Catalogue
from pytest_birdinteract.runs.plan import load_plan
from pytest_birdinteract.runs.players import Players, cast_of, require_players
from pytest_birdinteract.runs.preflight import check_tasks, selected_tasks
from pytest_birdinteract.runs.provenance import continued, describe_run, new_run_id, without_secrets
from pytest_birdinteract.runs.selection import Selection
from pytest_birdinteract.store.destination import choose_folder, require_expendable, require_writable
from pytest_birdinteract.store.log import REPORT_FILE, RunLog, read_run
from pytest_birdinteract.store.withholding import withhold_gold
from pytest_birdinteract.store.writer import JOURNAL_FOLDER, RunWriter, is_unused
from pytest_birdinteract.support.codec import from_plain, to_plain
from pytest_birdinteract.support.secrets import Scrubber
from pytest_birdinteract.values.chat import ModelReply, ModelRequest
from pytest_birdinteract.values.errors import FatalError, UsageError
from pytest_birdinteract.values.manifest import Manifest
from pytest_birdinteract.values.records import EpisodeRecord, Usage
from pytest_birdinteract.values.settings import Role, Settings
from pytest_birdinteract.values.task import Database

_SQLITE_PART_BYTES = 4 << 20
_FATAL_FAULT = "a fault that every episode would meet stopped the run; the first ERROR gives its cause"


class Run:
    """Implements `Controller`, for any number of threads. Nothing is written until `start`."""

    manifest: Manifest
    _gateway: ModelGateway
    _folder: RunWriter

    def __init__(self, settings: Settings, prefix: str = "--birdi-") -> None:
        self.settings = settings
        self.suite = load_plan(settings, prefix)
        self.id = new_run_id()
        self.path = choose_folder(settings, self.suite.name, self.id, prefix)
        self.show_gold = (
            self.suite.task_set.written_in_yaml if settings.show_gold is None else settings.show_gold
        )
        self.selection = Selection(tuple(self.suite.items))
        self.overrides_seen: set[tuple[str, ...]] = set()
        self.started = False
        self.halted: str | None = None
        self.records: dict[str, EpisodeRecord] = {}
        self._prefix = prefix
        self._scrubber = Scrubber([spec.args for spec in settings.models.values()] + [{"db": settings.db}])
        self._host: Host | None = None
        self._storing = threading.Lock()
        self._resources = ExitStack()
        self._earlier: RunLog | None = None
        self._first_to_meet_fatal_fault: str | None = None
        if settings.report:
            require_writable(settings.report)
            require_expendable(settings.report, settings)
        if settings.resume and not is_unused(self.path):
            self._earlier = read_run(self.path, with_gold=self.show_gold)

    def catalogue(self) -> Catalogue:
        earlier = self._earlier
        # What `--lf` chose has changed since, so only the run's own plan can say what it was.
        replans = earlier is not None and "--lf" in earlier.manifest.subset
        return Catalogue(
            self.suite.name,
            self.suite.is_guard,
            tuple(self.suite.items.values()),
            without_secrets(self.settings),
            self.show_gold,
            resumed=tuple(item.id for item in earlier.manifest.planned) if earlier and replans else None,
            finished=tuple(key for key, r in earlier.records.items() if r.status != "error")
            if earlier
            else (),
        )

    def select(self, selection: Selection) -> None:
        self.selection = selection
        self.overrides_seen.add(selection.overridden)

    def start(self, *, workers: int = 1, progress: Callable[[str], None] = lambda _: None) -> None:
        """Check everything, bring the databases up, and open the run folder. Raises `UsageError`."""
        settings, suite, selection = self.settings, self.suite, self.selection
        cast = self._cast()
        require_players(cast, guard=suite.is_guard, prefix=self._prefix)
        warnings = check_tasks(settings, suite, selection)
        if self._earlier:
            self._folder = RunWriter(self.path)
            self._resources.callback(self._folder.close)
        if not suite.is_guard:
            tasks = selected_tasks(suite, selection)
            self._host = host = host_databases(suite.task_set, tasks, settings, self.id, progress)
            self._resources.callback(host.close)
            require_connections(host, workers)
            warnings += [*host.warnings, *quick_checks(suite.task_set, tasks, host)]
        manifest = describe_run(self.id, settings, suite, selection, cast, self._host)
        manifest = replace(manifest, warnings=tuple(dict.fromkeys(warnings)))
        self.manifest = continued(self._earlier.manifest, manifest, self.path) if self._earlier else manifest
        self._gateway = ModelGateway(replace(settings, models=cast.models), self._journal())
        self._resources.callback(self._gateway.close)
        self._gateway.check()
        self._open_folder()
        self.started = True

    def brief(self) -> Briefing:
        return Briefing(self.suite.prompts, self._host.access if self._host else None)

    def assign(self, item_id: str) -> Assignment:
        item = self.suite.items[item_id]
        task = self.suite.tasks[item.instance_id]
        if (stored := self.records.get(item_id)) and stored.status != "error":
            return Assignment(item, task, finished=stored)
        self._require_open_for_episodes()
        self._gateway.begin(item_id)
        return Assignment(
            item,
            task,
            question=self.suite.questions.get(item_id),
            predictions=(self.suite.predictions or {}).get(item.instance_id, ()),
            grafted=self.suite.graft.dialogue_for(item) if self.suite.graft else None,
        )

    def documentation(self, database: str) -> Database:
        return self.suite.task_set.databases[database]

    def sqlite_bytes(self, database: str, offset: int) -> bytes:
        assert self._host
        with self._host.access.sqlite_files[database].open("rb") as stream:
            stream.seek(offset)
            return stream.read(_SQLITE_PART_BYTES)

    def complete(self, item_id: str, request: ModelRequest, on_wait: Callable[[float], None]) -> ModelReply:
        return self._gateway.complete(item_id, self.suite.items[item_id].repeat, request, on_wait)

    def finish(self, record: EpisodeRecord) -> EpisodeRecord:
        self._gateway.finish(record.item_id)
        with self._storing:
            if (stored := self.records.get(record.item_id)) and stored.status != "error":
                return stored
            task = self.suite.task_of(record.item_id)
            if self.suite.graft:
                record = self.suite.graft.with_leaks_flagged(record, task.instance_id)
            whole = self._completed(record)
            shared = withhold_gold(whole, task, oracle=self.settings.agent == "oracle")
            try:
                self._append(shared, whole)
            except OSError as error:
                cause = (
                    f"Cannot write to {self.path}: {error.strerror}. Free some space, then resume the run."
                )
                self.halt(cause)
                return EpisodeRecord(record.item_id, "error", FatalError.stop_reason, error=cause)
            self._store_model_notes()
            # The transcript is on disk, and would make memory grow with the size of the set.
            self.records[record.item_id] = replace(shared, steps=())
        return whole if self.show_gold else shared

    def usage(self) -> Mapping[Role, Usage]:
        return self._gateway.total_usage()

    def halt(self, reason: str) -> None:
        """Start no more episodes."""
        self.halted = self.halted or reason

    def _store_model_notes(self) -> None:
        provenance = self.manifest.provenance
        notes = tuple(dict.fromkeys([*provenance.model_notes, *self._gateway.notes]))
        if notes != provenance.model_notes:
            self.manifest = replace(self.manifest, provenance=replace(provenance, model_notes=notes))
            # A full disk is reported where it costs an episode.
            with suppress(OSError):
                self._write_manifest()

    def close(self) -> None:
        self.halt("the run has ended")
        self._resources.close()

    def _cast(self) -> Players:
        return cast_of(self.settings, guard=self.suite.is_guard, overridden=self.selection.overridden)

    def _journal(self) -> Path | None:
        return self.path / JOURNAL_FOLDER

    def _append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        self._folder.append(shared, whole)

    def _write_manifest(self) -> None:
        self._folder.write_manifest(self.manifest)

    def _open_folder(self) -> None:
        if not self._earlier:
            self._folder = RunWriter.create(self.path, self.manifest)
            self._resources.callback(self._folder.close)
            return
        # Read again under the lock, in case another run was writing until now.
        self.records = dict(read_run(self.path, with_gold=self.show_gold).records)
        try:
            self._folder.write_manifest(self.manifest)
            (self.path / REPORT_FILE).unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(
                f"Cannot write to {self.path}: {error.strerror}. Fix that, then resume."
            ) from None

    def _require_open_for_episodes(self) -> None:
        limit = self.settings.max_cost
        if (
            limit is not None
            and (spent := sum(usage.cost_usd or 0 for usage in self.usage().values())) >= limit
        ):
            self.halt(f"the run has cost ${spent:.4g}, and {self._prefix}max-cost is ${limit:g}")
        if self._gateway.fatal:
            self.halt(_FATAL_FAULT)
        if self._host and not self.halted:
            try:
                self._host.ensure_alive()
            except FatalError as error:
                self.halt(str(error))
        if self.halted:
            raise FatalError(self.halted)

    def _completed(self, record: EpisodeRecord) -> EpisodeRecord:
        """Add the costs, remove keys, and let one episode alone spell out a fault that stops the run."""
        record = replace(record, usage=self._gateway.usage(record.item_id))
        if record.stop_reason == FatalError.stop_reason:
            self.halt(_FATAL_FAULT)
            if first := self._first_to_meet_fatal_fault:
                record = replace(record, error=f"The run stopped, for the cause that {first} gives.")
            self._first_to_meet_fatal_fault = first or record.item_id
        return from_plain(self._scrubber.scrub_plain(to_plain(record)), EpisodeRecord)
