"""A SQLite copy has what SQL can read in its source, and no trace of the rest. `hidden` marks that."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.hosting.hosted import wait_until

DELETED = """
    PRAGMA secure_delete = OFF;
    CREATE TABLE jar (name text); INSERT INTO jar VALUES ('hidden'), ('salt'), ('hidden'), ('tea');
    CREATE INDEX by_name ON jar (own(name), name COLLATE own); DELETE FROM jar WHERE name = 'hidden';
    CREATE TABLE old AS SELECT 'hidden' AS word; DROP TABLE old;
    CREATE VIRTUAL TABLE five USING fts5(body); CREATE VIRTUAL TABLE four USING fts4(body);
    INSERT INTO five VALUES ('hidden'), ('open'); DELETE FROM five WHERE body = 'hidden';
    INSERT INTO four VALUES ('hidden'), ('open'); DELETE FROM four WHERE body = 'hidden';
    PRAGMA writable_schema = ON; CREATE TABLE IF NOT EXISTS sqlite_stat4 (tbl, idx, neq, nlt, ndlt, sample);
    INSERT INTO sqlite_stat4 VALUES ('jar', 'by_name', 1, 1, 1, 'hidden');
"""
EXCLUDED = """
    CREATE TABLE jar (name text); INSERT INTO jar VALUES ('salt');
    CREATE TABLE card (id integer PRIMARY KEY, word text); CREATE VIEW cards AS SELECT * FROM card;
    CREATE VIRTUAL TABLE fed USING fts5(word, content = '');
    CREATE TRIGGER feed AFTER INSERT ON card BEGIN INSERT INTO fed VALUES (new.word); END;
    CREATE VIRTUAL TABLE viewed USING fts5(word, content = cards, content_rowid = id);
    CREATE VIRTUAL TABLE words USING fts5vocab(viewed, row);
    INSERT INTO card VALUES (1, 'hidden'); INSERT INTO viewed (viewed) VALUES ('rebuild');
"""


def rows_of_the_copy(sql):
    assert b"hidden" not in Path("set/shop.sqlite").read_bytes()
    with closing(sqlite3.connect("set/shop.sqlite")) as copy:
        return copy.execute(sql).fetchall()


@pytest.mark.parametrize("journal", ["DELETE", "WAL", "PERSIST"])
def test_deleted_rows_leave_no_trace(journal, pytester, run_birdi):
    with closing(sqlite3.connect("shop.sqlite")) as source:
        source.create_function("own", 1, str.upper, deterministic=True)
        source.create_collation("own", lambda one, other: (one < other) - (one > other))
        source.executescript(f"PRAGMA page_size = 1024; PRAGMA journal_mode = {journal}; {DELETED}")
        done = run_birdi("init", "set", "--db", "shop.sqlite")
    assert done.code == 0, done
    assert rows_of_the_copy("SELECT rowid, name FROM jar NOT INDEXED") == [(2, "salt"), (4, "tea")]
    assert rows_of_the_copy("SELECT * FROM five('open'), four WHERE four MATCH 'open'") == [("open", "open")]
    assert rows_of_the_copy("PRAGMA journal_mode") == [("delete",)]


def test_an_excluded_table_takes_its_full_text_indexes_along(pytester, run_birdi):
    with closing(sqlite3.connect("shop.sqlite")) as source:
        source.executescript(EXCLUDED)
    done = run_birdi("init", "set", "--db", "shop.sqlite", "--exclude-table", "card")
    assert "since they need those: cards, fed, feed, viewed, words." in done.out
    assert rows_of_the_copy("SELECT name FROM sqlite_master") == [("jar",)]


KILLED_ONCE_THE_JOURNAL_IS_COPIED = """
import os, signal, sys
from pytest_birdinteract.entry.cli.main import main

def kill(event, details):
    if event == "sqlite3.connect" and os.path.exists(f"{details[0]}-wal"):
        os.killpg(0, signal.SIGKILL)

sys.addaudithook(kill)
main(["init", "set", "--db", "shop.sqlite", "--exclude-table", "card"])
"""


def test_a_kill_leaves_no_unfiltered_copy_of_a_source_with_a_journal(pytester):
    temporary = pytester.mkdir("temporary")
    with closing(sqlite3.connect("shop.sqlite")) as source:
        source.executescript(f"PRAGMA journal_mode = WAL; {EXCLUDED}")
        done = subprocess.run(
            [sys.executable, "-c", KILLED_ONCE_THE_JOURNAL_IS_COPIED],
            env=os.environ | {"TMPDIR": str(temporary)},
            start_new_session=True,
            check=False,
        )
    assert done.returncode == -signal.SIGKILL
    wait_until(lambda: not any(temporary.iterdir()))
