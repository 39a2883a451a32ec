import shutil
import sqlite3
from contextlib import closing

import pytest

from pytest_birdinteract.core.task import Database
from tests.hosting.hosted import ONE_ROW, dumped, host, refusal


def saved(folder, name, script):
    path = folder / f"{name}.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return Database(name, "sqlite", file=path)


def rows(file, sql="SELECT * FROM t"):
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute(sql).fetchall()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_unusable_database_is_named_with_its_tasks(tmp_path):
    whole = saved(tmp_path, "whole", ONE_ROW + "INSERT INTO t VALUES (zeroblob(100000))")
    broken = {
        "pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
        "page": b"<html>Not found</html>",
        "blank": b"",
        "cut": whole.file.read_bytes()[:20_480],
        "clipped": whole.file.read_bytes()[:-100],
    }
    for name, content in broken.items():
        (tmp_path / name).write_bytes(content)
    message = refusal(
        whole,
        Database("absent", "sqlite"),
        saved(tmp_path, "bare", "PRAGMA user_version = 1"),
        saved(tmp_path, "rowless", "CREATE TABLE t (n)"),
        *(Database(name, "sqlite", file=tmp_path / name) for name in broken),
    )
    lines = {line.split(":")[0].strip(): line for line in message.splitlines() if line.startswith("  ")}
    expected = {
        "absent": "missing (2 tasks: absent_1, absent_2)",
        "bare": "no tables",
        "rowless": "none of its tables has a row",
        "pointer": "git lfs pull",
        "page": "not a SQLite database",
        "blank": "0 bytes",
        "cut": "malformed",
        "clipped": "cut off inside a page",
    }
    assert lines.keys() == expected.keys()
    for name, words in expected.items():
        assert words in lines[name]
    assert "-k 'not [absent_ and not [bare_ and " in message


def test_the_advice_leaves_in_a_database_with_a_longer_name(tmp_path):
    message = refusal(Database("solar", "sqlite"), saved(tmp_path, "solar_panel", ONE_ROW))
    assert "-k 'not solar_1 and not solar_2'" in message


@pytest.mark.parametrize(
    ("script", "endings", "expected"),
    [
        ("PRAGMA journal_mode = WAL; INSERT INTO t VALUES (2)", ["", "-wal", "-shm"], [(1,), (2,)]),
        ("PRAGMA journal_mode = WAL", [""], [(1,)]),
        (
            "PRAGMA cache_size = 1; BEGIN; UPDATE t SET n = 2; INSERT INTO t VALUES (zeroblob(900000))",
            ["", "-journal"],
            [(1,)],
        ),
    ],
    ids=["pending-wal", "wal-mode", "hot-journal"],
)
def test_journals_are_applied_to_a_copy(tmp_path, script, endings, expected):
    source = saved(tmp_path, "live", ONE_ROW).file
    folder = tmp_path / "mes données #1?"
    folder.mkdir()
    with closing(sqlite3.connect(source)) as connection:
        connection.executescript(script)
        for ending in endings:
            shutil.copy(f"{source}{ending}", folder)
    before = contents(folder)
    folder.chmod(0o555)
    with host(Database("live", "sqlite", file=folder / source.name)) as hosted:
        file = hosted.access.files["live"]
        assert rows(file) == expected
        assert list(file.parent.iterdir()) == [file]
    assert contents(folder) == before
    assert not file.parent.exists()


def test_a_checkpoint_during_the_copy_loses_no_row(tmp_path, monkeypatch):
    database = saved(tmp_path, "live", "CREATE TABLE t (n)")
    copy_file = shutil.copyfile
    with closing(sqlite3.connect(database.file)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; INSERT INTO t VALUES (1)")

        def copy_and_checkpoint(source, target):
            copy_file(source, target)
            monkeypatch.undo()
            writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

        monkeypatch.setattr(shutil, "copyfile", copy_and_checkpoint)
        with host(database) as hosted:
            assert rows(hosted.access.files["live"]) == [(1,)]


def test_a_file_is_built_from_dumps_in_any_order(tmp_path):
    data = "\ufeffBEGIN;\r\nINSERT INTO t VALUES ('a;\r\nb'); -- it's; fine\r\nCOMMIT;"
    schema = """PRAGMA journal_mode = WAL; CREATE TABLE t (n); CREATE TABLE [l;og] (n);
        CREATE TRIGGER noted AFTER INSERT ON t BEGIN INSERT INTO [l;og] VALUES (1); END; /* ; */"""
    with host(dumped(tmp_path, "shop", data, schema, dialect="sqlite")) as hosted:
        assert rows(hosted.access.files["shop"], "SELECT * FROM t, [l;og]") == [("a;\nb", 1)]


@pytest.mark.parametrize(
    "statement",
    ["INSERT INTO t VALUES (1, 2)", "INSERT INTO nowhere VALUES (1)", "SELECT 'cut", "BEGIN", "ROLLBACK"],
)
def test_a_failing_dump_names_file_line_and_statement(tmp_path, statement):
    message = refusal(dumped(tmp_path, "shop", f"{ONE_ROW}\n\n{statement};\n", dialect="sqlite"))
    assert "0.sql, line 3" in message
    assert statement in message


def test_the_hash_follows_the_data(tmp_path):
    databases = [saved(tmp_path, "a", ONE_ROW), saved(tmp_path, "b", ONE_ROW.replace("1", "2"))]
    databases.append(Database("c", "sqlite", file=shutil.copy(databases[0].file, tmp_path / "c.db")))
    with host(*databases) as hosted:
        assert hosted.hashes["a"] == hosted.hashes["c"] != hosted.hashes["b"]
