"""A tiny SQLite set in the official layout, and a way to play it with a few lines of Python."""

import shutil
import textwrap

import pytest

from tests.support.made_sets import write_records, write_set

FIRST = "SELECT label FROM items WHERE id = 1"
SECOND = "SELECT label FROM items WHERE id = 2"
WRONG = "SELECT 'nothing'"
FOLLOW_UP = "Now the other one."

# Each marks something that an agent must never be shown.
HIDDEN = ("gold_canary", "clear_canary", "snippet_canary", "knowledge_canary", "test_canary")


def shop_task(number, *, ambiguities=2, follow_up=True, **fields):
    critical = [{"term": f"first item {n}", "sql_snippet": "snippet_canary"} for n in range(ambiguities - 1)]
    hidden = [{"term": "Star Item", "sql_snippet": "snippet_canary", "deleted_knowledge": 0}]
    record = {
        "instance_id": f"shop_{number}",
        "selected_database": "shop",
        "amb_user_query": f"Show the star item ({number}).",
        "query": "Show item one, clear_canary.",
        "sol_sql": ["SELECT label AS gold_canary FROM items WHERE id = 1"],
        "user_query_ambiguity": {
            "critical_ambiguity": critical,
            "non_critical_ambiguity": [{"term": "show"}],
        },
        "knowledge_ambiguity": hidden[:ambiguities],
    }
    if follow_up:
        gold = "SELECT label AS gold_canary FROM items WHERE id = 2"
        record["follow_up"] = {"query": FOLLOW_UP, "sol_sql": [gold]}
    return record | fields


def canary_task(number, **fields):
    """A `shop_task` whose first phase a test decides. The test says its canary in every way that it can."""
    test = """
def test_case(pred_sqls, sol_sqls, db_name, conn):
    import logging, warnings
    print("test_canary")
    logging.getLogger("task").error("%s", "test_canary")
    warnings.warn("test_canary")
    assert pred_query_result == [("one",)], "test_canary"
"""
    return shop_task(number, category="Management", test_cases=[test], **fields)


def write_shop(folder, tasks, **options):
    shutil.rmtree(folder, ignore_errors=True)
    write_set(folder, tasks, **options)
    knowledge = [
        {"id": 0, "knowledge": "Star Item", "description": "The best.", "definition": "knowledge_canary"},
        {"id": 2, "knowledge": "Plain Item", "definition": "An older entry.", "type": "not_for_agents"},
        {"id": 3, "knowledge": "Plain Item", "definition": "Any other.", "type": "not_for_agents"},
    ]
    write_records(folder / "shop" / "shop_kb.jsonl", knowledge)
    return f"--birdi-set={folder}"


@pytest.fixture
def shop(pytester):
    """`shop(3)` or `shop(task, ...)` writes the set, and returns its option."""

    def write(*tasks, **options):
        if isinstance(tasks[0], int):
            tasks = [shop_task(number) for number in range(1, tasks[0] + 1)]
        return write_shop(pytester.path / "shop", tasks, **options)

    return write


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """For scripts: a set of two tasks, at `shop` in the working folder."""
    monkeypatch.chdir(tmp_path)
    write_shop(tmp_path / "shop", [shop_task(1), shop_task(2)])
    return tmp_path / "shop"


@pytest.fixture
def agent(pytester):
    """`agent(body)` writes an agent whose argument is `i` and whose task's number is `n`."""

    def write(body):
        pytester.makepyfile(
            my_agent=f"import os, pathlib, signal, time\nimport pytest_birdinteract as birdi\n"
            f"FIRST, SECOND, WRONG = {FIRST!r}, {SECOND!r}, {WRONG!r}\n"
            "def play(i):\n    n = int(i.instance_id.rpartition('_')[2])\n"
            + textwrap.indent(textwrap.dedent(body), "    ")
        )
        return "--birdi-agent=my_agent:play"

    return write


def results(record, tool):
    return [step.result for step in record.steps if step.tool == tool]
