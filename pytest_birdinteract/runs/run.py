"""The one object that owns a run: its writer, its model calls and its databases."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.core.codec import from_plain, to_plain
from pytest_birdinteract.core.errors import FatalError, UsageError
from pytest_birdinteract.core.manifest import Item, Manifest
from pytest_birdinteract.core.records import EpisodeRecord, Usage
from pytest_birdinteract.core.secrets import Scrubber
from pytest_birdinteract.core.settings import Mode, Role, Settings
from pytest_birdinteract.core.task import Database, Task
from pytest_birdinteract.engines.file_stamps import FileStamps
from pytest_birdinteract.engines.interface import Catalog, Host
from pytest_birdinteract.engines.registry import host_databases, read_catalog, require_connections
from pytest_birdinteract.episode.own_tools.tool import load_tools
from pytest_birdinteract.runs.accepted_errors import accepted, came_back
from pytest_birdinteract.runs.controller import Assignment, Listing, SharedInputs
from pytest_birdinteract.runs.kinds import kind_of_set
from pytest_birdinteract.runs.model_calls import ModelCalls
from pytest_birdinteract.runs.options.reading import refuse_misplaced_options
from pytest_birdinteract.runs.players import Players
from pytest_birdinteract.runs.provenance import continued, describe_run, without_secrets
from pytest_birdinteract.runs.selection import Selection
from pytest_birdinteract.runs.store.destination import choose_folder, require_expendable, require_writable
from pytest_birdinteract.runs.store.log import RunLog, read_run
from pytest_birdinteract.runs.store.withholding import with_missed_gold, withhold_gold
from pytest_birdinteract.runs.store.writer import RunWriter, is_unused, new_run_id
from pytest_birdinteract.sets.checks.contents import quick_checks

_FILE_PART_BYTES = 4 << 20
_FATAL_FAULT = "a fault that every episode would meet stopped the run; the first ERROR gives its cause"


@dataclass(frozen=True)
class Caller:
    """The part of the package that starts a run: the plugin, `Benchmark`, `birdi play` or `birdi serve`.

    `prefix` is how it spells options. `agent` and `user` name the players that it brings itself.
    `tools` are those that it brings, besides any that the options name. Without `shows_gold`, it gets
    only the shared form of each record.
    """

    prefix: str
    agent: str | None = None
    user: str | None = None
    budget_enforced: bool = True
    tools: Sequence[object] = ()
    shows_gold: bool = True


class Run:
    """A run in progress: the `Controller` of its workers, for any number of threads.

    `writer` is a kind of `RunWriter`, and decides how the run is kept. Nothing is written until `start`.
    """

    manifest: Manifest
    _calls: ModelCalls

    def __init__(self, settings: Settings, caller: Caller, writer: Callable[[Path], RunWriter]) -> None:
        self.caller = caller
        self.kind = kind_of_set(settings.set)
        refuse_misplaced_options(settings, self.kind.name, caller.prefix)
        self.plan = plan = self.kind.load(settings, caller.prefix)
        self.id = new_run_id()
        self.path = choose_folder(settings, plan.name, self.id, caller.prefix)
        self.writer = writer(self.path)
        chosen = plan.settings.show_gold
        wanted = plan.task_set.written_in_yaml if chosen is None else chosen
        self.show_gold = wanted and caller.shows_gold
        self.selection = Selection(tuple(plan.items))
        self.overrides_seen: set[tuple[str, ...]] = set()
        self.started = False
        self.halted: str | None = None
        self.records: dict[str, EpisodeRecord] = {}
        self.total_reward = 0.0
        self.returned_errors: list[str] = []
        self._scrubber = Scrubber([spec.args for spec in settings.models.values()] + [{"db": settings.db}])
        self._host: Host | None = None
        self._catalog: Catalog = {}
        self._files = FileStamps({})
        self._workers = 1
        self._storing = threading.Lock()
        self._resources = ExitStack()
        self._resources.callback(self.writer.close)
        self._earlier: RunLog | None = None
        self._first_to_meet_fatal_fault: str | None = None
        if settings.report:
            require_writable(settings.report)
            require_expendable(settings.report, settings)
        if settings.resume and not is_unused(self.path):
            self._earlier = read_run(self.path, with_gold=self.show_gold)
            self._keep_rules(settings, self._earlier.manifest)

    @property
    def settings(self) -> Settings:
        """The settings, with the protocol that was chosen for the set."""
        return self.plan.settings

    @property
    def players(self) -> Players:
        """Who plays. Until the items are collected, this knows nothing of a conftest's overrides."""
        players = self.kind.players(self.settings, self.selection.overridden)
        return players.with_own(agent=self.caller.agent, user=self.caller.user)

    def listing(self) -> Listing:
        earlier = self._earlier
        # `--lf` would choose other items by now, so a resumed run keeps the items that it planned.
        replans = earlier is not None and "--lf" in earlier.manifest.subset
        records = earlier.records if earlier else {}
        return Listing(
            self.plan.name,
            self.kind.name,
            tuple(self.plan.items.values()),
            without_secrets(self.settings),
            self.show_gold,
            resumed=tuple(item.id for item in earlier.manifest.planned) if earlier and replans else None,
            finished=tuple(item_id for item_id, record in records.items() if record.status != "error"),
        )

    def select(self, selection: Selection) -> None:
        self.selection = selection
        self.overrides_seen.add(selection.overridden)

    def start(
        self,
        *,
        workers: int = 1,
        progress: Callable[[str], None] = lambda _: None,
        warnings: Sequence[str] = (),
    ) -> None:
        """Check everything, bring the databases up, and start the writer. Raises `UsageError`."""
        plan, selection, players = self.plan, self.selection, self.players
        players.require_ready(self.caller.prefix)
        tools = load_tools([*self.settings.tools, *self.caller.tools])
        protocol, prefix = players.protocol, self.caller.prefix
        its_own = (
            players.agent in (protocol.agent, self.caller.agent) and self.settings.agent == protocol.agent
        )
        if tools and its_own and not protocol.offers_own_tools(self.settings.mode):
            raise UsageError(
                f"The {protocol.agent} agent calls no tools in this mode, so it cannot use yours. "
                f"Add {prefix}mode=a, {prefix}agent=tools or {prefix}agent=text."
            )
        found = [*plan.check(selection.planned), *self.kind.check_gold(plan, selection.planned)]
        found += players.fixture_warnings()
        if self._earlier:
            self.writer.lock()
        if self.kind.runs_sql:
            found += self._start_databases(workers, progress)
        manifest = replace(
            describe_run(self.id, self.kind.name, plan, selection, players, self._host, self._catalog, tools),
            budget_enforced=self.caller.budget_enforced,
            warnings=tuple(dict.fromkeys([*found, *warnings])),
        )
        self.manifest = continued(self._earlier.manifest, manifest, self.path) if self._earlier else manifest
        self._calls = ModelCalls(replace(self.settings, models=players.models), self.writer.journal)
        self._resources.callback(self._calls.account.close)
        self._calls.check()
        warnings = tuple(dict.fromkeys([*self.manifest.warnings, *self._calls.warnings]))
        self.manifest = replace(self.manifest, warnings=warnings)
        if self._earlier:
            # Read again under the lock, in case another run was writing until now.
            self.records = dict(read_run(self.path, with_gold=self.show_gold).records)
            self.total_reward = sum(record.reward for record in self.records.values())
        self.writer.start(self.manifest)
        self.started = True

    def shared_inputs(self) -> SharedInputs:
        workers = max(self._workers, 1)
        access = replace(self._host.access, lone_worker=workers == 1, workers=workers) if self._host else None
        task_set = self.plan.task_set
        most = max((task.ambiguity_count for task in task_set.tasks), default=0)
        return SharedInputs(
            self.plan.prompts, access, task_set.has_refusals, task_set.clock is not None, most
        )

    def assign(self, item_id: str) -> Assignment:
        plan = self.plan
        item = plan.items[item_id]
        task = plan.tasks[item.instance_id]
        if scored := self._scored(item_id):
            return Assignment(item, self.kind.name, task, finished=scored)
        self._require_open_for_episodes()
        self._calls.begin(item_id)
        return Assignment(
            item,
            self.kind.name,
            task,
            question=plan.questions.get(item_id),
            predictions=plan.predictions.get(item.instance_id, ()),
            grafted=plan.graft.dialogue_for(item) if plan.graft else None,
            heard=plan.graft.withheld_replies(item.instance_id) if plan.graft else (),
        )

    def documentation(self, database: str) -> Database:
        return self.plan.task_set.databases[database]

    def file_bytes(self, database: str, offset: int) -> bytes:
        assert self._host
        with self._host.access.files[database].open("rb") as stream:
            stream.seek(offset)
            return stream.read(_FILE_PART_BYTES)

    def complete(self, item_id: str, request: ModelRequest, on_wait: Callable[[float], None]) -> ModelReply:
        return self._calls.complete(item_id, self.plan.items[item_id].repeat, request, on_wait)

    def finish(self, record: EpisodeRecord, *, interrupted: bool = False) -> EpisodeRecord:
        self._calls.finish(record.item_id)
        with self._storing:
            if scored := self._scored(record.item_id):
                return scored
            task = self.plan.task_of(record.item_id)
            whole, shared = self.forms_of(self._settled(record, interrupted), task)
            earlier = self._earlier.records.get(record.item_id) if self._earlier else None
            if came_back(earlier, whole if self.show_gold else shared):
                self.returned_errors.append(record.item_id)
                if self.settings.accept_errors:
                    shared, whole = accepted(shared), accepted(whole)
            try:
                self.writer.append(shared, whole)
            except OSError as error:
                cause = (
                    f"Cannot write to {self.path}: {error.strerror}. Free some space, then resume the run."
                )
                self.halt(cause)
                return EpisodeRecord(record.item_id, "error", FatalError.stop_reason, error=cause)
            self._store_model_notes()
            replaced = self.records.get(record.item_id)
            self.total_reward += shared.reward - (replaced.reward if replaced else 0)
            # The transcript is on disk, and would make memory grow with the size of the set.
            self.records[record.item_id] = replace(shared, steps=(), chat=None)
        return whole if self.show_gold else shared

    def finish_unstored(self, record: EpisodeRecord, *, interrupted: bool = False) -> EpisodeRecord:
        """`finish`, in a run that keeps nothing. Only `forms_of` makes the record fit to be shown."""
        self._calls.finish(record.item_id)
        with self._storing:
            return self._settled(record, interrupted)

    def forms_of(self, record: EpisodeRecord, task: Task) -> tuple[EpisodeRecord, EpisodeRecord]:
        """The whole record and the shared one, which has no gold. Neither has a key or a password."""
        record = with_missed_gold(record, task)
        whole = from_plain(self._scrubber.scrub_plain(to_plain(record)), EpisodeRecord)
        hidden = self.manifest.gold_is_hidden or self.settings.show_gold is False
        return whole, withhold_gold(whole, task, oracle=self.settings.agent == "oracle", hidden=hidden)

    def add_item(self, item: Item, mode: Mode) -> None:
        """Plan one more item in a started run. Raises `FatalError` if that cannot be written down."""
        with self._storing:
            try:
                self.writer.add_item(item, mode)
            except (OSError, UsageError) as error:
                self.halt(f"The run cannot be kept in {self.path}: {error}")
                raise FatalError(self.halted) from None
            self.plan.items[item.id] = item

    def forget(self, item_id: str) -> None:
        """Free what is held of an added item, so that memory stays flat however much is played."""
        self._calls.forget(item_id)
        with self._storing:
            self.plan.items.pop(item_id, None)
            self.records.pop(item_id, None)
            self.writer.forget(item_id)

    def usage(self) -> Mapping[Role, Usage]:
        return self._calls.total_usage()

    def halt(self, reason: str) -> None:
        """Start no more episodes."""
        self.halted = self.halted or reason

    def close(self) -> None:
        self.halt("the run has ended")
        self._resources.close()

    def _keep_rules(self, settings: Settings, earlier: Manifest) -> None:
        """A resumed run keeps its protocol and grading, though defaults and rules may have changed."""
        kept = {
            name: getattr(earlier.settings, name)
            for name in ("protocol", "grading")
            if name not in settings.given and getattr(earlier.settings, name) != getattr(self.settings, name)
        }
        revision = earlier.provenance.grading_revision
        if kept or revision != settings.grading_revision:
            named = replace(settings, **kept, grading_revision=revision, given=(*settings.given, *kept))
            self.plan = self.kind.load(named, self.caller.prefix)

    def _start_databases(self, workers: int, progress: Callable[[str], None]) -> list[str]:
        """Returns warnings."""
        task_set, tasks = self.plan.task_set, self.plan.tasks_for(self.selection.planned)
        self._host = host = host_databases(task_set, tasks, self.settings, self.id, progress)
        self._resources.callback(host.close)
        self._files = FileStamps(host.access.files)
        require_connections(host, workers)
        self._workers = workers
        self._catalog = read_catalog(host.access)
        return [*host.warnings, *quick_checks(task_set, tasks, host, self._catalog)]

    def _scored(self, item_id: str) -> EpisodeRecord | None:
        stored = self.records.get(item_id)
        return stored if stored and stored.status != "error" else None

    def _require_open_for_episodes(self) -> None:
        limit = self.settings.max_cost
        if (
            limit is not None
            and (spent := sum(usage.cost_usd or 0 for usage in self.usage().values())) >= limit
        ):
            self.halt(f"the run has cost ${spent:.4g}, and {self.caller.prefix}max-cost is ${limit:g}")
        if self._calls.account.fatal:
            self.halt(_FATAL_FAULT)
        if self._host and not self.halted:
            try:
                self._host.ensure_alive()
            except FatalError as error:
                self.halt(str(error))
        if self.halted:
            raise FatalError(self.halted)

    def _settled(self, record: EpisodeRecord, interrupted: bool) -> EpisodeRecord:
        """The record with its final score and usage. A fault that every episode would meet halts the run."""
        task = self.plan.task_of(record.item_id)
        if self.plan.graft:
            record = self.plan.graft.with_leaks_flagged(record, task.instance_id)
        try:
            self._files.require_unchanged(task.database)
        except FatalError as error:
            self.halt(str(error))
            record = replace(
                record, status="error", stop_reason=error.stop_reason, reward=0.0, error=str(error)
            )
        if record.stop_reason == FatalError.stop_reason and not interrupted:
            record = self._halt_for(record)
        if own := record.usage.get("agent"):
            self._calls.add_usage(record.item_id, own)
        return replace(record, usage=self._calls.usage(record.item_id))

    def _halt_for(self, record: EpisodeRecord) -> EpisodeRecord:
        """Halt for the record's fault. Only the first episode to meet it spells out the cause."""
        self.halt(_FATAL_FAULT)
        if first := self._first_to_meet_fatal_fault:
            return replace(record, error=f"The run stopped, for the cause that {first} gives.")
        self._first_to_meet_fatal_fault = record.item_id
        return record

    def _store_model_notes(self) -> None:
        provenance = self.manifest.provenance
        notes = tuple(dict.fromkeys([*provenance.model_notes, *self._calls.notes]))
        warnings = tuple(dict.fromkeys([*self.manifest.warnings, *self._calls.warnings]))
        if (notes, warnings) != (provenance.model_notes, self.manifest.warnings):
            provenance = replace(provenance, model_notes=notes)
            self.manifest = replace(self.manifest, provenance=provenance, warnings=warnings)
            # A full disk is reported where it costs an episode.
            with suppress(OSError):
                self.writer.update(self.manifest)
