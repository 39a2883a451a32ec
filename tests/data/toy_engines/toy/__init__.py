"""An engine with a dialect and a type of file of its own: SQL text, which is loaded into memory."""

import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Access, HostedTable, SqlResult
from pytest_birdinteract.engines.running import TIMED_OUT, TimeLimit, failure, run_each
from pytest_birdinteract.engines.snapshot import Snapshot
from pytest_birdinteract.engines.sources import source_file
from pytest_birdinteract.engines.survey import Survey, SurveyedRelation, read_rows

_TABLES = "SELECT name, sql FROM sqlite_master WHERE type = 'table'"


def nothing():
    pass


class ToySession:
    def __init__(self, script, limit):
        self.connection = sqlite3.connect(":memory:", check_same_thread=False)
        self.connection.executescript(script)
        self._limit = limit

    def run(self, sqls, *, every_row=False):
        return run_each(sqls, self._limit, self._run_one)

    def _run_one(self, sql, seconds):
        end = time.monotonic() + seconds
        self.connection.set_progress_handler(lambda: time.monotonic() > end, 1000)
        try:
            cursor = self.connection.execute(sql)
            columns = tuple(column[0] for column in cursor.description or ())
            return SqlResult(cursor.fetchall() if columns else None, columns)
        except sqlite3.Error as error:
            return TIMED_OUT if str(error) == "interrupted" else failure(str(error))


class ToyDatabase:
    time_zone = OFFICIAL_TIME_ZONE
    reads_in_pairs = False
    relations = list
    without_generated_names = str
    close = staticmethod(nothing)

    def __init__(self, engine, access, name, time_left=None):
        self.engine, self.dialect, self.name = engine.name, access.dialect, name
        self._script = engine.script_of(access, name)
        self._limit = TimeLimit(access.sql_timeout, time_left)

    @contextmanager
    def fresh_copy(self, *, for_tests=()):
        session = ToySession(self._script, self._limit)
        with closing(session.connection):
            yield session

    def advance(self, sqls):
        with self.fresh_copy() as session:
            result = session.run(sqls)
            self._script = "\n".join(session.connection.iterdump())
        return SqlResult(error=result.error)

    def read(self, sqls, *, every_row=False, to_show=False):
        with self.fresh_copy() as session:
            session.connection.execute("PRAGMA query_only = ON")
            result = session.run(sqls)
        return None if "readonly" in (result.error or "") else result

    def schema_text(self, *, sample_rows=True):
        return "\n".join(sql for _, sql in self.read([_TABLES]).rows)


class ToyEngine(Engine):
    name = "toy"
    title = "Toy"
    yaml_keys = ("file",)
    file_header = b"-- toy\n"
    file_suffixes = (".toy",)
    source_forms = "a toy file"
    lacks = {"clock": "A toy tells no time.", "recheck": "A toy has no workspace."}  # noqa: RUF012

    def script_of(self, access, name):
        return access.files[name].read_text()

    def access_for(self, request):
        return request.access(files={each.name: each.file for each in request.databases})

    def host(self, request):
        access = self.access_for(request)
        return SimpleNamespace(
            access=access, facts={"version": "1"}, hashes={}, warnings=[], ensure_alive=nothing, close=nothing
        )

    def connect(self, access):
        return SimpleNamespace(open=lambda *args: ToyDatabase(self, access, *args), close=nothing)

    def read_catalog(self, access):
        def tables(read):
            found = {name: read([f"SELECT * FROM {name}"]) for name, _ in read([_TABLES]).rows}
            return [HostedTable(name, each.columns, not each.rows) for name, each in found.items()]

        return {name: tables(ToyDatabase(self, access, name).read) for name in access.files or access.details}

    def survey(self, session):
        queries = {name: f"SELECT * FROM {name}" for name, _ in read_rows(session, _TABLES)}
        relations = {
            name: SurveyedRelation("table", query, repr(read_rows(session, query)))
            for name, query in queries.items()
        }
        return Survey(relations, frozenset())

    def open_source(self, db):
        file = source_file(db, self)

        def snapshot(target, excluded):
            shutil.copyfile(file, target)
            return Snapshot("jars", [], {"file": target.name})

        def read(queries, seconds):
            access = Access(self.name, "toy", {file.stem: file}, sql_timeout=seconds)
            return ToyDatabase(self, access, file.stem).read(queries)

        return SimpleNamespace(
            dialect="toy", name=file.stem, file_name=file.name, snapshot=snapshot, read=read, close=nothing
        )


ENGINE = ToyEngine()
