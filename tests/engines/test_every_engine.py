"""What every engine must do, or refuse with a reason.

An engine joins with `samples/<its name>.py`. That has pytest `MARKS`, and a context manager
`source(request, folder, script)`, which loads the SQL into a database called pantry and gives its `--db`.
"""

import re
from contextlib import closing
from importlib import import_module

import pytest
import yaml

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.codec import from_json, to_json
from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.interface import Access
from pytest_birdinteract.engines.registry import ENGINES, connect, engine_of, host_databases, read_catalog
from pytest_birdinteract.entry.cli.main import main
from pytest_birdinteract.sets.loading import load_task_set

SCRIPT = """
CREATE TABLE jars (id integer PRIMARY KEY, name varchar(20) NOT NULL, grams integer);
INSERT INTO jars VALUES (1, 'salt', 500), (2, 'tea', 100), (3, 'a;b', NULL);
"""
NAMES = "SELECT name FROM jars WHERE grams > 200"
EMPTYING = "UPDATE jars SET grams = 0 WHERE id = 2"
ENDLESS = "SELECT count(*) FROM " + ", ".join(f"jars j{number}" for number in range(24))


def sample(name):
    return import_module(f"tests.engines.samples.{name}")


def pytest_generate_tests(metafunc):
    metafunc.parametrize(
        "name", [pytest.param(name, marks=sample(name).MARKS) for name in ENGINES], scope="module"
    )


@pytest.fixture(scope="module")
def folder(name, request, tmp_path_factory):
    """A set that `birdi init` made."""
    home = tmp_path_factory.mktemp(name)
    with sample(name).source(request, home, SCRIPT) as db:
        assert main(["init", str(home / "set"), "--db", str(db), *getattr(sample(name), "OPTIONS", ())]) == 0
        yield home / "set"


@pytest.fixture(scope="module")
def access(folder):
    task_set = load_task_set(str(folder / "tasks.yaml"), None)
    with closing(host_databases(task_set, task_set.tasks, Settings("any", sql_timeout=1), "run")) as host:
        assert host.facts["version"]
        # As a worker gets it.
        yield from_json(to_json(host.access), Access)


@pytest.fixture
def database(access):
    with closing(connect(access)) as opener, closing(opener.open("pantry")) as opened:
        yield opened


def with_task(folder, **task):
    document = yaml.safe_load((folder / "tasks.yaml").read_text())
    (folder / "other.yaml").write_text(
        yaml.dump(document | {"tasks": [{"id": "t", "request": "Do it.", **task}]})
    )
    return str(folder / "other.yaml")


def rewards(path, *submissions, **options):
    with Benchmark(path, **options) as bench:
        for sql in submissions:
            with bench.episode("t") as episode:
                episode.submit_sql(sql)
            yield episode.reward


def test_the_set_that_init_makes_names_the_engine(name, folder):
    assert engine_of(load_task_set(str(folder / "tasks.yaml"), None)) is ENGINES[name]


def test_the_catalog_and_the_schema_text_describe_the_table(access, database):
    [table] = read_catalog(access)["pantry"]
    assert (table.name, table.columns, table.empty) == ("jars", ("id", "name", "grams"), False)
    assert "grams" in database.schema_text(sample_rows=False)
    assert "salt" not in database.schema_text(sample_rows=False)


def test_a_query_gives_its_rows_or_its_own_error(name, database):
    assert engine_of(database) is ENGINES[name]
    with database.fresh_copy() as session:
        found = session.run(["SELECT name, grams FROM jars WHERE name = 'a;b'"])
        assert (found.rows, found.columns) == ([("a;b", None)], ("name", "grams"))
        assert "nope" in session.run(["SELECT nope FROM jars"]).error
        assert session.run([ENDLESS]).timed_out
    assert database.read([NAMES]).rows == [("salt",)]


def test_no_write_outlasts_its_session(database):
    database.read(["DELETE FROM jars"])
    with database.fresh_copy() as session:
        session.run(["DELETE FROM jars"])
    assert database.read(["SELECT count(*) FROM jars"]).rows == [(3,)]


def test_the_dialect_finds_the_clock(database):
    reads_clock = DIALECTS[database.dialect].reads_clock
    assert reads_clock("SELECT CURRENT_DATE")
    assert not reads_clock(NAMES)


def test_only_the_right_rows_pass(folder):
    path = with_task(folder, gold=NAMES)
    assert list(rewards(path, "SELECT name FROM jars WHERE id = 1", "SELECT name FROM jars")) == [1, 0]


def test_only_the_right_change_passes(name, folder):
    played = rewards(
        with_task(folder, gold=EMPTYING, category="Management"),
        "UPDATE jars SET grams = 0 WHERE name = 'tea'",
        "UPDATE jars SET grams = 0",
    )
    if reason := ENGINES[name].lacks.get("changes"):
        with pytest.raises(UsageError, match=re.escape(reason)):
            list(played)
    else:
        assert list(played) == [1, 0]


def test_the_clock_is_pinned(name, folder):
    path = with_task(folder, gold="SELECT CAST(CURRENT_DATE AS varchar(10))")
    played = rewards(path, "SELECT '2021-03-04'", clock="2021-03-04")
    if reason := ENGINES[name].lacks.get("clock"):
        with pytest.raises(UsageError, match=re.escape(reason)):
            list(played)
    else:
        assert list(played) == [1]


def test_the_recheck_finds_a_lucky_pass(name, folder, tmp_path, run_birdi):
    lucky = "SELECT name FROM jars WHERE id = 1"
    assert list(rewards(with_task(folder, gold=NAMES), lucky, run_dir=tmp_path / "run")) == [1]
    rechecked = run_birdi("recheck", tmp_path / "run")
    if reason := ENGINES[name].lacks.get("recheck"):
        assert rechecked.code and reason in rechecked.err
    else:
        assert '"accepted_but_differs"' in (tmp_path / "run/recheck.json").read_text()
