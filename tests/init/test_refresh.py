"""`birdi init --refresh`, and the comparison of a copy with its source."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pytest_birdinteract.engines.sqlite import snapshot

SHOP = """
    CREATE TABLE jar (name text, grams int); INSERT INTO jar VALUES ('salt', 5), ('tea', 5);
    CREATE TABLE lid (size int); INSERT INTO lid VALUES (1);
    CREATE TABLE card (number text); INSERT INTO card VALUES ('HIDDEN');
    CREATE VIEW listed AS SELECT group_concat(name) FROM jar WHERE grams = 5;
    CREATE VIEW dice AS SELECT random() AS roll;
"""
GOLDS = {
    "count": "SELECT count(*) FROM jar",
    "least": "SELECT min(name) FROM jar",
    "lids": "SELECT size FROM lid",
    "roll": "SELECT roll FROM dice",
    "listed": "SELECT * FROM listed",
    "joined": "SELECT group_concat(name, '/') FROM jar WHERE grams = 5",
    "now": "SELECT julianday('now') * 1e9 % 100000",
    "tie": "SELECT name FROM jar WHERE grams = 5 ORDER BY grams LIMIT 1",
}


def change(script, file="shop.sqlite"):
    with closing(sqlite3.connect(file)) as source:
        source.executescript(script)


def contents():
    return {path: path.read_bytes() for path in Path("set").rglob("*") if path.is_file()}


@pytest.fixture
def init(pytester, run_birdi):
    change(SHOP)
    Path("q.csv").write_text("id,question,sql\n" + "".join(f'{n},Ask {n},"{s}"\n' for n, s in GOLDS.items()))
    return lambda *more: run_birdi("init", "set", "--db", "shop.sqlite", "--questions", "q.csv", *more)


def test_a_refresh_keeps_the_tasks_and_names_what_changed(init):
    assert init("--exclude-table", "card").code == 0
    tasks = Path("set/tasks.yaml")
    tasks.write_bytes(edited := tasks.read_bytes().replace(b"\n", b"\r\n") + b"# My own note\r\n")
    change("DELETE FROM jar; INSERT INTO jar VALUES ('tea', 5), ('salt', 5), ('yam', 1); DROP TABLE lid")
    done = init("--refresh")
    assert "results changed: count.\nGolds that no longer run: lids.\n" in done.out
    assert (done.code, tasks.read_bytes(), len(contents())) == (1, edited, 2)
    assert b"yam" in (copy := Path("set/shop.sqlite").read_bytes()) and b"HIDDEN" not in copy


@pytest.mark.parametrize("written", ["exclude_tables: []  # None", "exclude_tables:\n    - extra", "# None"])
def test_a_table_that_a_refresh_leaves_out_stays_out(written, init):
    assert init().code == 0
    change("CREATE TABLE extra (n)")
    tasks = Path("set/tasks.yaml")
    tasks.write_text(tasks.read_text().replace("exclude_tables: []", written))
    assert (init("--refresh", "--exclude-table", "card").code, init("--refresh").code) == (0, 0)
    assert b"HIDDEN" not in Path("set/shop.sqlite").read_bytes()
    assert written.split()[-1] in tasks.read_text()


def test_a_set_with_no_record_of_exclusions_gets_no_new_table_unasked(init):
    assert init("--exclude-table", "card").code == 0
    tasks = Path("set/tasks.yaml")
    tasks.write_text(re.sub(r"  exclude_tables:\W+card.*\n", "", tasks.read_text()))
    before = contents()
    done = init("--refresh")
    assert (done.code, "The old copy lacks card," in done.err, contents()) == (2, True, before)


@pytest.mark.parametrize(
    ("db", "words"),
    [("other.sqlite", "another database"), ("set/shop.sqlite", "own copy"), ("q.csv", "not a SQLite")],
)
def test_a_refresh_that_fails_loses_nothing(db, words, init, run_birdi):
    assert init().code == 0
    change("CREATE TABLE other AS SELECT 1", "other.sqlite")
    before = contents()
    done = run_birdi("init", "set", "--db", db, "--refresh")
    assert (done.code, words in done.err, contents()) == (2, True, before)


def test_a_refresh_brings_back_a_missing_copy_and_removes_a_killed_one(init):
    assert init().code == 0
    Path("set/.birdi-init-killed").mkdir()
    Path("set/shop.sqlite").rename("set/.birdi-init-killed/shop.sqlite")
    assert init("--refresh").code == 0
    assert sorted(path.name for path in Path("set").iterdir()) == ["shop.sqlite", "tasks.yaml"]


def test_a_copy_that_differs_from_its_source_is_a_problem(init, monkeypatch):
    spoil = (
        "DELETE FROM jar; INSERT INTO jar VALUES ('tea', 5), ('salt', 5), ('yam', 1); UPDATE lid SET size = 2"
    )
    monkeypatch.setattr(snapshot, "_forget_deleted_rows", lambda draft: draft.executescript(spoil))
    done = init()
    assert done.code == 1
    assert [line.partition(" source in ")[2] for line in done.out.splitlines() if " source in " in line] == [
        "the number of rows in jar: 2 there, 3 here.",
        "the gold of count: 1 row there, other values or another order here.",
        "the gold of lids: 1 row there, other values or another order here.",
    ]


def test_a_folder_of_databases_is_refreshed_whole_or_not_at_all(pytester, run_birdi):
    Path("all").mkdir()
    change(SHOP, "all/shop.sqlite")
    change("CREATE TABLE box AS SELECT 1", "all/depot.sqlite")
    assert run_birdi("init", "set", "--db", "all").code == 0
    change("INSERT INTO box VALUES (2)", "all/depot.sqlite")
    before = contents()
    refresh = ("init", "set", "--db", "all", "--refresh", "--exclude-table")
    assert (run_birdi(*refresh, "cart").code, contents()) == (2, before)
    assert "Golds whose results changed: depot_1." in run_birdi(*refresh, "card").out
    assert b"HIDDEN" not in Path("set/shop/shop.sqlite").read_bytes()


def test_a_refresh_names_the_tables_that_are_new(init):
    assert init("--exclude-table", "card").code == 0
    change("CREATE TABLE wages AS SELECT 1 AS amount")
    assert "New in shop, and open to agents: wages. " in init("--refresh").out
    assert "New in" not in init("--refresh").out
