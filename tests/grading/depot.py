"""A small database that reads the same on both engines, and a short way to grade against it."""

from contextlib import closing

import pytest
import yaml

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Conditions, Phase
from pytest_birdinteract.engines.registry import connect, host_databases
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.sets.loading import load_task_set

DIALECTS = ("sqlite", pytest.param("postgresql", marks=pytest.mark.postgres))
ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
COUNTING = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {}) SELECT i FROM n"

_DEPOT = """
CREATE TABLE sites (id integer PRIMARY KEY, name text, region text, docks integer, rent numeric(8, 3));
INSERT INTO sites VALUES
    (1, 'alder', 'north', 2, 10.124), (2, 'birch', 'south', 4, 10.121), (3, 'cedar', 'north', 2, 30.5),
    (4, 'dogwood', 'east', 6, 40.25), (5, 'elm', 'south', NULL, 7.75), (6, 'fir', 'north', NULL, 60.0);
"""


def write_set(folder, dialect, tasks, grading="official"):
    folder.mkdir(exist_ok=True)
    (folder / "depot.sql").write_text(_DEPOT, encoding="utf-8")
    document = {
        **({"grading": grading} if grading else {}),
        "database": {"name": "depot", "dialect": dialect, "sql": "depot.sql"},
        "tasks": [{"id": task_id, "request": "Tell me.", **task} for task_id, task in tasks.items()],
    }
    (folder / "tasks.yaml").write_text(yaml.safe_dump(document), encoding="utf-8")
    return folder


def host_depot(folder, dialect):
    task_set = load_task_set(str(write_set(folder, dialect, {"any": {"gold": "SELECT 1"}})))
    return closing(host_databases(task_set, task_set.tasks, Settings(task_set.name), folder.name))


class Depot:
    def __init__(self, access):
        self.dialect = access.dialect
        self.engine = connect(access)

    def grade(
        self,
        submission,
        gold,
        grading="official",
        *,
        tests=(),
        seconds=60,
        before=(),
        category="Query",
        also_right=(),
        request="Tell me.",
        **conditions,
    ):
        category = "Management" if tests else category
        phase = Phase(
            request,
            category,
            Conditions(**conditions),
            _as_list(gold),
            _as_list(tests),
            tuple(map(_as_list, also_right)),
        )
        with closing(self.engine.open("depot")) as database:
            assert not before or database.advance(_as_list(before)).error is None
            return grade(_as_list(submission), phase, database, grading, test_time_limit=lambda: seconds)


def _as_list(texts):
    return (texts,) if isinstance(texts, str) else tuple(texts)


def checking(*lines, top=""):
    """A test's source, from the lines of its body."""
    body = "".join(f"    {line}\n" for line in lines)
    return f"{top}\ndef test_case(pred_sqls, sol_sqls, db_name, conn):\n{body}"
