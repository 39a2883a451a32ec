"""What is known of a SQLite state is reused for its copies, and must be what a new look would find."""

import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_birdinteract.engines.interface import Access
from pytest_birdinteract.engines.sqlite import ENGINE, survey

TABLES = """
    CREATE TABLE parent (id integer PRIMARY KEY AUTOINCREMENT, name text, is_a AS (name LIKE 'A'));
    CREATE TABLE Child (parent REFERENCES parent ON DELETE CASCADE);
    CREATE TABLE log (line);
    CREATE TABLE other (n);
    CREATE VIEW names AS SELECT name FROM parent;
    CREATE TRIGGER noted AFTER UPDATE ON parent BEGIN INSERT INTO log VALUES (new.name); END;
    CREATE TRIGGER passed INSTEAD OF DELETE ON names BEGIN DELETE FROM other; END;
    CREATE VIRTUAL TABLE words USING fts5(name, content=parent, content_rowid=id);
    INSERT INTO parent (name) VALUES ('a'), ('b'); INSERT INTO child VALUES (1);
    INSERT INTO other VALUES (1);"""
CHANGES = [
    ["SELECT 1"],
    ["UPDATE parent SET name = 'c'"],
    ["INSERT INTO PARENT (name) VALUES ('d')"],
    ["PRAGMA foreign_keys = ON", "DELETE FROM parent WHERE id = 1"],
    ["PRAGMA foreign_keys = ON", "DROP TABLE parent"],
    ["DELETE FROM names"],
    ["DELETE FROM child"],
    ["REPLACE INTO other VALUES (2)"],
    ["DROP TABLE other; CREATE TABLE other AS SELECT 5 AS n"],
    ["CREATE TABLE made AS SELECT 1 AS n"],
    ["CREATE TABLE made AS SELECT 2 AS n"],
    ["ALTER TABLE other RENAME TO made"],
    ["ALTER TABLE log RENAME TO made"],
    ["ALTER TABLE other ADD COLUMN more DEFAULT 3"],
    ["CREATE UNIQUE INDEX once ON other (n)"],
    ["DROP TRIGGER noted"],
    ["DROP VIEW names"],
    ["PRAGMA case_sensitive_like = ON"],
    ["PRAGMA user_version = 7"],
]


@pytest.fixture
def access(tmp_path):
    with closing(sqlite3.connect(tmp_path / "made.sqlite")) as connection:
        connection.executescript(TABLES)
    return Access("sqlite", "sqlite", {"made": tmp_path / "made.sqlite"})


def look(database, sqls):
    with database.fresh_copy() as session:
        assert session.run(sqls).error is None
        found = ENGINE.survey(session)
        return found, set(ENGINE.parts(session, found))


@pytest.mark.parametrize("changes", [CHANGES, CHANGES[::-1]])
def test_a_survey_is_the_same_after_any_others(access, changes):
    quick, plain = (ENGINE.connect(replace(access, fast_paths=on)).open("made") for on in (True, False))
    for step in ("UPDATE other SET n = 8", "CREATE INDEX lines ON log (line)", "SELECT 1"):
        for sqls in changes:
            assert look(quick, sqls) == look(plain, sqls), sqls
        assert quick.advance([step]) == plain.advance([step])


def test_only_tables_that_may_have_changed_are_read_again(access, monkeypatch):
    opener, read = ENGINE.connect(access), []
    look(opener.open("made"), [])
    monkeypatch.setattr(survey, "_digest", lambda _, query: read.append(query.split(".")[1]) or "")
    look(opener.open("made"), ["UPDATE parent SET name = 'c'"])
    assert sorted(read) == ['"log"', '"parent"', '"sqlite_sequence"', '"words"']


def test_a_published_file_is_read_only_follows_the_state_and_is_swept_up_after_a_kill(access):
    with closing(ENGINE.connect(access).open("made")) as database:
        file = Path(database.publish().removeprefix("sqlite:///"))
        records = [Path(folder, f"{file.parent.name}.lock") for folder in ("/tmp", tempfile.gettempdir())]
        assert any(record.exists() for record in records)
        with closing(sqlite3.connect(file)) as own:
            with pytest.raises(sqlite3.OperationalError, match="readonly"):
                own.execute("DELETE FROM other")
            own.rollback()
            written = file.stat().st_mtime_ns
            database.advance(["SELECT 1"])
            database.publish()
            assert file.stat().st_mtime_ns == written
            assert own.execute("SELECT n FROM other").fetchall() == [(1,)]
            database.advance(["UPDATE other SET n = 2"])
            database.publish()
            assert own.execute("SELECT n FROM other").fetchall() == [(2,)]
    assert not file.parent.exists()
