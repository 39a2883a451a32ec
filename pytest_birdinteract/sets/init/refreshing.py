"""`birdi init --refresh`: gives a set a new copy of its database.

The old copy stays until the new one has loaded, and one rename then replaces it.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_birdinteract.core.errors import BirdiError, UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.registry import engine_for_header, read_catalog
from pytest_birdinteract.engines.snapshot import NoSuchTable, Snapshot, Source
from pytest_birdinteract.engines.sources import open_source
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.init.comparing import Copy, differ, differences, opened, query_golds
from pytest_birdinteract.sets.init.drafts import draft_in
from pytest_birdinteract.sets.init.exclusions import KEY, Exclusions, definition_at
from pytest_birdinteract.sets.init.folders import database_files
from pytest_birdinteract.sets.init.making import InitOptions
from pytest_birdinteract.sets.loading import read_task_set
from pytest_birdinteract.sets.problems import Place, Problems


@dataclass
class Refreshed:
    """What a refresh did. `changed` and `broken` name tasks by what became of their golds."""

    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)


def refresh_set(options: InitOptions, progress: ShowProgress) -> Refreshed:
    if not options.folder.exists():
        raise UsageError(f"{options.folder} does not exist. To make a new set, leave out --refresh.")
    return _Refresh(options, progress).run()


class _Refresh:
    """One refresh of a set. `_moves` has each draft with the file that it replaces."""

    def __init__(self, options: InitOptions, progress: ShowProgress) -> None:
        self._options, self._settings, self._progress = options, options.settings, progress
        self._folder = options.folder if options.folder.is_dir() else options.folder.parent
        # A missing copy or a faulty task must not keep the set from getting its data.
        problems = Problems()
        self._set, draft = read_task_set(str(options.folder.absolute()), None, problems)
        self._places = draft.database_places
        if not self._places:
            problems.raise_any()
            raise UsageError(f"{options.folder} defines no database in YAML, so it has no copy to refresh.")
        self._moves: list[tuple[Path, Path]] = []
        self._unmatched = set(options.excluded)
        self._done = Refreshed()

    def run(self) -> Refreshed:
        options = self._options
        sources = [options.db]
        if options.has_many_databases:
            paths = database_files(options.db_path)
            if not (sources := [str(path) for name, path in paths.items() if name in self._places]):
                raise UsageError(
                    f"{options.db_path} has none of the set's databases: {some_of(self._places)}."
                )
            if lacking := [name for name in self._places if name not in paths]:
                self._done.notes.append(f"Not in {options.db_path}, so not refreshed: {some_of(lacking)}.")
        with draft_in(self._folder) as drafts:
            for number, db in enumerate(sources):
                (drafts / str(number)).mkdir()
                with closing(open_source(db)) as source:
                    self._copy(source, Path(db).expanduser(), drafts / str(number))
            if self._unmatched:
                raise UsageError(f"--exclude-table {min(self._unmatched)}: no database has such a table.")
            for draft, file in self._moves:
                _replace(draft, file)
        return self._done

    def _copy(self, source: Source, source_path: Path, drafts: Path) -> None:
        old = self._database_for(source)
        file = self._copy_of(old, source)
        if os.path.realpath(source_path) == str(file.resolve()):
            raise UsageError(f"{file} is the set's own copy. Give --db the database that it was made from.")
        self._progress(f"Copying {source.name}")
        draft = drafts / f"new-{file.name}"
        exclusions = Exclusions(place := self._places[old.name])
        snapshot, more = self._snapshot(source, draft, exclusions.patterns or [], place)
        if more:
            (drafts / "tasks").write_bytes(exclusions.file_with(more))
            self._moves.append((drafts / "tasks", place.path))
        self._check(
            source, snapshot, old, (file, draft), has_record=exclusions.patterns is not None or bool(more)
        )
        self._done.notes += [
            f"{old.name}: {note}" if len(self._places) > 1 else note for note in snapshot.notes
        ]
        if (zone := snapshot.keys.get("timezone", old.timezone)) != old.timezone:
            self._done.notes.append(f"The source's time zone is {zone}. The set's `timezone` stays as it is.")
        self._moves.append((draft, file))
        self._done.files.append(file)

    def _snapshot(
        self, source: Source, draft: Path, stored: list[str], place: Place
    ) -> tuple[Snapshot, list[str]]:
        """Also gives the new patterns that it used. In a folder of databases, one need not match in each."""
        more = [each for each in dict.fromkeys(self._options.excluded) if each not in stored]
        while True:
            try:
                snapshot = source.snapshot(draft, [*stored, *more])
            except NoSuchTable as error:
                if error.pattern in stored:
                    raise UsageError(
                        f"{place}: `{KEY}` lists {error.pattern}, and the source has no such table. "
                        "If it was renamed, list its new name. Otherwise remove it."
                    ) from None
                if not self._options.has_many_databases:
                    raise
                more.remove(error.pattern)
            else:
                self._unmatched -= {*stored, *more}
                return snapshot, more

    def _check(
        self, source: Source, snapshot: Snapshot, old: Database, files: tuple[Path, Path], *, has_record: bool
    ) -> None:
        """Compare the new copy with its source, and with the old copy."""
        file, draft = files
        dumps = tuple(draft if each == file else each for each in old.dumps)
        dumps = dumps or (draft,) * _is_dump(source)
        new = replace(old, dumps=dumps) if dumps else replace(old, file=draft)
        golds = query_golds(self._set, old)
        with ExitStack() as stack:
            try:
                after = stack.enter_context(opened(self._set, new, self._settings, self._progress))
            except BirdiError as error:
                raise UsageError(f"The new copy cannot be opened, so the old one stays.\n{error}") from None
            # What the user's own dumps and loaders add is not in the source.
            if len(dumps) <= 1 and not old.loaders:
                self._done.findings += differences(
                    source, snapshot, after.read, golds, after.access.sql_timeout
                )
            before = self._opened_if_possible(old, stack)
            if before and set(_tables(before)).isdisjoint(_tables(after)):
                raise UsageError(f"--db has none of the tables of {old.name}, so it is another database.")
            if before or not has_record:
                self._name_new_tables(old.name, _new_tables(snapshot, before, after), has_record=has_record)
            if before:
                for gold, tasks in golds.items():
                    self._compare(gold, tasks, old, before, after)

    def _database_for(self, source: Source) -> Database:
        name = next(iter(self._places)) if len(self._places) == 1 else source.name
        if name not in self._places:
            raise UsageError(
                f"The set has no database called {name}, only {some_of(self._places)}. Name its folder."
            )
        if (database := self._set.databases[name]).dialect != source.dialect:
            raise UsageError(
                f"The set's database {name} is {database.dialect}, and --db is {source.dialect}."
            )
        return database

    def _copy_of(self, database: Database, source: Source) -> Path:
        """Only a file in the set's folder is replaced: one elsewhere may be somebody's database."""
        files = [database.file] if database.file else list(database.dumps)
        place, key = self._places[database.name], "sql" if _is_dump(source) else "file"
        named = definition_at(place).get(key)
        if named and isinstance(named.value, str) and not files:
            files = [place.path.parent / named.value]  # As in a clone of a repository that ignores it.
        if len(files) > 1:
            files = [each for each in files if each.stem == database.name]
        is_own = len(files) == 1 and files[0].resolve().is_relative_to(self._folder.resolve())
        if is_own and source.file_name and not (database.file if key == "sql" else database.dumps):
            return files[0]
        raise UsageError(
            f"{place}: this database has no copy in {self._folder} that `birdi init` "
            "could replace. Check its `file` or `sql`."
        )

    def _opened_if_possible(self, old: Database, stack: ExitStack) -> Copy | None:
        try:
            return stack.enter_context(opened(self._set, old, self._settings, lambda _message: None))
        except BirdiError:
            self._done.notes.append(f"The old copy of {old.name} cannot be opened, so changes are not named.")
            return None

    def _name_new_tables(self, name: str, new: list[str], *, has_record: bool) -> None:
        """With no record of what was left out, a table that the old copy lacks may have been."""
        if new and has_record:
            self._done.notes.append(
                f"New in {name}, and open to agents: {some_of(new, 30)}. "
                "To leave one out, refresh again with --exclude-table."
            )
        elif new:
            raise UsageError(
                f"The old copy lacks {some_of(new, 30)}, perhaps on purpose.\n"
                f"Name the tables to leave out with --exclude-table or, to copy all, write `{KEY}: []` "
                f"at {self._places[name]}."
            )

    def _compare(
        self, gold: Sequence[str], tasks: list[str], old: Database, before: Copy, after: Copy
    ) -> None:
        was, now = before.read(gold), after.read(gold)
        if now.error:
            self._done.broken += [] if was.error else tasks
        elif was.error or differ(gold, old.dialect, (before.read, was), (after.read, now)):
            self._done.changed += tasks


def _is_dump(source: Source) -> bool:
    return (source.file_name or "").endswith(".sql")


def _new_tables(snapshot: Snapshot, before: Copy | None, after: Copy) -> list[str]:
    new = set(_tables(after)).difference(_tables(before) if before else ())
    # The catalog lists neither partitions nor materialized views.
    new |= {table for table, count in snapshot.counts.items() if before and before.read([count]).error}
    return sorted(new)


def _tables(copy: Copy) -> Iterator[str]:
    for tables in read_catalog(copy.access).values():
        for table in tables:
            yield table.name if table.schema in ("main", "public") else f"{table.schema}.{table.name}"


def _replace(draft: Path, file: Path) -> None:
    file, engine = file.resolve(), engine_for_header(draft)
    with draft.open("rb") as stream:
        os.fsync(stream.fileno())
    if file.exists():
        shutil.copymode(file, draft)
    # A journal of the old file would damage the new one.
    for ending in (*engine.journals, *engine.journal_indexes) if engine else ():
        Path(f"{file}{ending}").unlink(missing_ok=True)
    draft.replace(file)
