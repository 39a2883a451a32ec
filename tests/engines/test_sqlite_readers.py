"""Episodes share SQLite's connections and threads, and must not be able to tell."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.sqlite import ENGINE
from tests.engines.shop import counting

PROBES = [
    "SELECT * FROM items",
    "SELECT last_insert_rowid(), changes(), total_changes()",
    "SELECT 'a' LIKE 'A', (SELECT count(*) FROM sqlite_temp_master)",
    "SELECT * FROM json_each('[1, 2]')",
    "SELECT name FROM pragma_module_list ORDER BY 1",
    "PRAGMA table_list",
    "PRAGMA collation_list",
    "PRAGMA data_version",
    "EXPLAIN SELECT name FROM items",
    "SELECT nothing FROM items",
    "WITH t AS (SELECT 1) DELETE FROM items",
]


@pytest.fixture
def dialect():
    return "sqlite"


@pytest.fixture
def file(access, tmp_path):
    return shutil.copyfile(access.files["shop"], tmp_path / "shop.sqlite")


@pytest.fixture
def connect(access, file):
    return lambda **changes: closing(ENGINE.connect(replace(access, files={"shop": file}, **changes)))


def read(opener, sql):
    with closing(opener.open("shop")) as database:
        return database.read([sql])


def times_open(file):
    return [each.path for each in psutil.Process().open_files()].count(str(file))


def test_a_query_gives_the_same_after_any_other(connect):
    alone = {}
    for sql in PROBES:
        with connect() as opener:
            alone[sql] = read(opener, sql)
    with connect() as opener:
        for earlier in PROBES:
            for sql in PROBES:
                read(opener, earlier)
                assert read(opener, sql) == alone[sql], (earlier, sql)


def test_an_episodes_own_state_is_never_shared(connect):
    with connect() as opener, closing(opener.open("shop")) as changed:
        before = read(opener, "SELECT * FROM items")
        changed.advance(["DELETE FROM items"])
        assert changed.read(["SELECT * FROM items"]).rows == []
        assert before.rows
        assert read(opener, "SELECT * FROM items") == before


def test_a_query_that_timed_out_does_not_stop_the_next(connect):
    with connect(sql_timeout=0.3) as opener:
        assert read(opener, "SELECT 1").rows == [(1,)]
        assert read(opener, counting("sqlite", 10**12, "count(*)")).timed_out
        assert [read(opener, f"SELECT {n}").rows for n in range(20)] == [[(n,)] for n in range(20)]


def test_one_connection_serves_queries_in_turn_and_closes_with_the_run(connect, file):
    with connect() as opener:
        for _ in range(5):
            read(opener, "SELECT * FROM items")
        assert times_open(file) == 1
    assert times_open(file) == 0


def test_a_file_that_changes_or_goes_is_not_read_from_a_kept_connection(connect, file):
    with connect() as opener:
        assert read(opener, "SELECT * FROM items").rows
        with closing(sqlite3.connect(file)) as other:
            other.executescript("DELETE FROM items; CREATE TABLE grown (x)")
        assert read(opener, "SELECT * FROM items").rows == []
        file.unlink()
        with pytest.raises(DatabaseError, match="Cannot read"):
            read(opener, "SELECT * FROM items")
