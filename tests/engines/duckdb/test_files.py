"""DuckDB files as people have them, for `birdi init` and for a run."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.registry import connect
from tests.engines.duckdb.warehouse import make_warehouse
from tests.engines.samples.duckdb import MARKS, connected
from tests.engines.shop import opened, rows
from tests.hosting.hosted import dumped, host, refusal

pytestmark = MARKS


def test_init_copies_all_but_what_is_deleted_or_left_out(tmp_path, run_birdi):
    (tmp_path / "seed.csv").write_text("n\n1\n")
    source = make_warehouse(tmp_path / "dev.duckdb", f"CREATE VIEW seeds AS FROM '{tmp_path}/seed.csv'")
    before = source.read_bytes()
    assert b"erased-words" in before and b"hunter2" in before
    done = run_birdi("init", tmp_path / "set", "--db", source, "--exclude-table", "logins")
    assert done.code == 0, done.err
    assert "need those: tokens" in done.out + done.err and "database: seeds" in done.out + done.err
    assert sorted(path.name for path in (tmp_path / "set").glob("dev*")) == ["dev.duckdb"]
    copied = (tmp_path / "set/dev.duckdb").read_bytes()
    assert b"erased-words" not in copied and b"hunter2" not in copied
    assert source.read_bytes() == before
    with connected(tmp_path / "set/dev.duckdb") as copy:
        assert copy.execute(
            """SELECT (SELECT count(*) FROM staff), (SELECT count(*) FROM orders),
                (SELECT count(*) FROM changes),
                (SELECT customer FROM marts.best), nextval('ids'), (SELECT count(*) FROM duckdb_triggers()),
                (SELECT list(index_name) FROM duckdb_indexes()),
                (SELECT list(DISTINCT referenced_table ORDER BY referenced_table) FROM duckdb_constraints()),
                (SELECT count(comment) FROM duckdb_columns() WHERE NOT internal)"""
        ).fetchone() == (3, 3, 0, 2, 4, 1, ["by_name"], ["customers", "staff", None], 2)


def test_a_refresh_removes_every_journal_of_the_old_copy(tmp_path, run_birdi):
    source = make_warehouse(tmp_path / "dev.duckdb")
    assert run_birdi("init", tmp_path / "set", "--db", source).code == 0
    for ending in (".wal", ".wal.checkpoint", ".wal.recovery"):
        (tmp_path / f"set/dev.duckdb{ending}").touch()
    assert run_birdi("init", tmp_path / "set", "--db", source, "--refresh").code == 0
    assert [path.name for path in (tmp_path / "set").glob("dev*")] == ["dev.duckdb"]


@pytest.mark.parametrize("last", ["SELECT 1", "CHECKPOINT"], ids=["with a log", "only locked"])
def test_a_file_that_a_program_has_open_is_read_whole(tmp_path, last):
    file = tmp_path / "memory.duckdb"
    with connected(file) as writer:
        writer.execute(f"CREATE TABLE t AS SELECT 1 AS n; CHECKPOINT; INSERT INTO t VALUES (2); {last}")
        before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        with host(Database("shop", "duckdb", file=file)) as hosted, opened(hosted.access) as database:
            assert rows(database, "FROM memory.main.t") == [(1,), (2,)]
        assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


def test_a_remote_workers_file_may_have_any_name(access, warehouse, tmp_path):
    sent = replace(access, files={"shop": shutil.copyfile(warehouse, tmp_path / "0.duckdb")})
    with closing(connect(sent)) as opener, closing(opener.open("shop")) as database:
        assert rows(database, "SELECT customer FROM dev.marts.best") == [(2,)]


def test_dumps_load_in_any_order(tmp_path):
    texts = "BEGIN; INSERT INTO t VALUES ($$a;b$$), (E'\\';'); COMMIT;", "-- it's\nCREATE TABLE t (v TEXT);"
    with (
        host(dumped(tmp_path, "shop", *texts, dialect="duckdb")) as hosted,
        opened(hosted.access) as database,
    ):
        assert rows(database, "FROM shop.t") == [("a;b",), ("';",)]


def test_files_that_cannot_be_used_are_named(warehouse, tmp_path):
    contents = {"cut": warehouse.read_bytes()[:20_000], "text": b"hello", "blank": b""}
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    message = refusal(*(Database(name, "duckdb", file=tmp_path / name) for name in (*contents, "gone")))
    for reason in (
        "cut cannot be read",
        "text is not a DuckDB database",
        "blank is empty",
        "gone is missing",
    ):
        assert reason in message
