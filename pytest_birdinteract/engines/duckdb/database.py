"""Episodes on DuckDB. Queries read the hosted file, and SQL that writes gets a copy of it."""

import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.duckdb.catalog import read_schema
from pytest_birdinteract.engines.duckdb.hosting import stored_in
from pytest_birdinteract.engines.duckdb.journals import JOURNALS
from pytest_birdinteract.engines.duckdb.opening import Stored
from pytest_birdinteract.engines.duckdb.process import Failed, Pool
from pytest_birdinteract.engines.duckdb.schema_text import describe
from pytest_birdinteract.engines.duckdb.session import DuckdbSession, NeedsCopy
from pytest_birdinteract.engines.interface import Access, Relation, SqlResult
from pytest_birdinteract.engines.running import TimeLimit
from pytest_birdinteract.engines.scratch import THREADS, Scratch

_SECONDS_FOR_THE_CATALOG = 600.0


class DuckdbOpener:
    """The `Opener` for DuckDB."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.pool = Pool()
        self.scratch: Scratch | None = None
        self._lock = threading.Lock()
        self._numbers = count()

    def open(self, name: str, time_left: Callable[[], float] | None = None) -> "DuckdbDatabase":
        if name not in self.access.files:
            raise DatabaseError(f"This run has no database named {name}.")
        return DuckdbDatabase(name, self, TimeLimit(self.access.sql_timeout, time_left))

    def new_path(self) -> Path:
        with self._lock:
            self.scratch = self.scratch or Scratch()
            return self.scratch.path / f"copy-{next(self._numbers)}"

    def close(self) -> None:
        self.pool.close()
        if self.scratch:
            self.scratch.close()


class DuckdbDatabase:
    """The `TaskDatabase` for DuckDB: the hosted file, until SQL changes the state."""

    engine = dialect = "duckdb"

    def __init__(self, name: str, opener: DuckdbOpener, limit: TimeLimit) -> None:
        self.name = name
        self._opener = opener
        self._limit = limit
        self._hosted = self._state = stored_in(opener.access, name)
        self._published: Stored | None = None
        self._folder: Path | None = None
        self.reads_in_pairs = opener.access.lone_worker and THREADS > 1
        self.time_zone = self._hosted.time_zone

    def advance(self, sqls: Sequence[str]) -> SqlResult:
        with self._session(may_write=True, keeps=True) as session:
            result = session.run(sqls)
            if kept := session.keep():
                self._drop_own_state()
                self._state = kept
        return replace(result, rows=None, columns=(), cut=False)

    def fresh_copy(self, *, for_tests: Sequence[str] = ()) -> AbstractContextManager[DuckdbSession]:
        return self._session(may_write=True)

    def read(
        self, sqls: Sequence[str], *, every_row: bool = False, to_show: bool = False
    ) -> SqlResult | None:
        if not self._opener.access.fast_paths:
            return None
        with self._session(may_write=False) as session:
            try:
                return session.run(sqls, every_row=every_row)
            except NeedsCopy:
                return None

    def schema_text(self, *, sample_rows: bool = True) -> str:
        with self._catalog() as read:
            return describe(read_schema(read), read if sample_rows else None)

    def relations(self) -> list[Relation]:
        with self._catalog() as read:
            return [
                Relation(each.schema, each.name, each.schema == "main", each.comments)
                for each in read_schema(read, entries=False).relations
            ]

    def publish(self) -> str:
        """A connection that is open already goes on reading the file that this replaces."""
        folder = self._folder = self._folder or self._opener.new_path()
        file = folder / f"{self._state.catalog}.duckdb"
        if self._published != self._state:
            try:
                folder.mkdir(exist_ok=True)
                draft = shutil.copyfile(self._state.file, folder / ".draft")
                draft.chmod(0o444)
                draft.replace(file)
            except OSError as error:
                raise DatabaseError(f"Cannot copy the DuckDB database {self.name}: {error}") from None
            self._published = self._state
        return f"duckdb:///{file}"

    def without_generated_names(self, text: str) -> str:
        for file in (self._state.file, self._hosted.file):
            text = text.replace(str(file), f"{self._hosted.catalog}.duckdb")
        return text

    def close(self) -> None:
        self._drop_own_state()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _drop_own_state(self) -> None:
        if self._state != self._hosted:
            _remove(self._state)
        self._state = self._hosted

    @contextmanager
    def _session(self, *, may_write: bool, keeps: bool = False) -> Iterator[DuckdbSession]:
        new_file, clock = self._opener.new_path if may_write else None, self._opener.access.clock
        with self._opener.pool.process(self._state) as process:
            session = DuckdbSession(process, self._state, self._limit, clock, new_file, keeps=keeps)
            try:
                yield session
                session.close()
            finally:
                if session.copy and session.copy != self._state:
                    _remove(session.copy)

    @contextmanager
    def _catalog(self) -> Iterator[Callable[[str], SqlResult]]:
        with self._session(may_write=False) as session:
            try:
                yield lambda sql: session.execute_own(sql, _SECONDS_FOR_THE_CATALOG)
            except Failed as error:
                raise DatabaseError(f"Cannot read the catalog of {self.name}: {error}") from None


def _remove(copy: Stored) -> None:
    for ending in ("", *JOURNALS):
        Path(f"{copy.file}{ending}").unlink(missing_ok=True)
