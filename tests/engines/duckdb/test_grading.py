"""Verdicts on DuckDB, through `Benchmark`."""

import json
import shutil

import pytest
import yaml

from pytest_birdinteract import Benchmark
from pytest_birdinteract.engines.duckdb.database import DuckdbDatabase

pytestmark = pytest.mark.filterwarnings("ignore:These tables are empty")

ADD = "INSERT INTO customers (name) VALUES ('Di')"
TEST = """
def test_case(pred_sqls, sol_sqls, db_name, conn):
    assert conn.cursor().execute("SELECT count(*) FROM customers WHERE name = ?", ["Di"]).fetchone() == (1,)
"""
# A gold, SQL that is right, and SQL that is wrong.
QUERIES = {
    "list": ("SELECT tags FROM orders WHERE id = 1", "SELECT ['a', 'b']::TEXT[2]", "SELECT ['b', 'a']"),
    "unsorted_list": ("SELECT list(id) FROM orders", "SELECT [3, 1, 2]", "SELECT [1, 2]"),
    "sorted_list": ("SELECT list(id ORDER BY id) FROM orders", "SELECT [1, 2, 3]", "SELECT [3, 1, 2]"),
    "struct": (
        "SELECT ship FROM orders WHERE id = 2",
        "SELECT {kg: 0.10, City: 'Rome'}",
        "SELECT {City: 'Rome', kg: 0.2}",
    ),
    "map": ("SELECT MAP {1: 2.5, 2: 3}", "SELECT MAP {2.0: 3, 1.0: 2.50}", "SELECT MAP {2: 2.5, 1: 3}"),
    "decimal": ("SELECT sum(total) FROM orders", "SELECT sum(total::DOUBLE) FROM orders", "SELECT 360.48"),
    "huge": (
        "SELECT 2::HUGEINT << 100",
        "SELECT (2::HUGEINT << 100)::DECIMAL(38)",
        "SELECT (2::HUGEINT << 100) + 1",
    ),
    "moment": (
        "SELECT placed FROM orders WHERE id = 1",
        "SELECT TIMESTAMPTZ '2024-03-01 18:30:00-05'",
        "SELECT TIMESTAMPTZ '2024-03-01 23:30:00+09'",
    ),
    "day": (
        "SELECT placed::DATE FROM orders WHERE id = 1",
        "SELECT DATE '2024-03-02'",
        "SELECT '2024-03-01'",
    ),
    "from_first": (
        "FROM orders SELECT id ORDER BY total DESC",
        "VALUES (3), (2), (1)",
        "SELECT id FROM orders",
    ),
    "order_by_all": (
        "SELECT -id FROM orders ORDER BY ALL",
        "VALUES (-3), (-2), (-1)",
        "SELECT -id FROM orders",
    ),
    "tie": ("SELECT id FROM orders ORDER BY customer LIMIT 1", "SELECT 2", "SELECT 3"),
    "clock_query": ("SELECT now()", "SELECT current_timestamp", "SELECT now() - INTERVAL 1 HOUR"),
    "writes": ("SELECT 1", "FROM (SELECT 1)", "DELETE FROM notes; SELECT 1"),
}
CHANGES = {
    "index": (
        "CREATE INDEX a ON marts.revenue (customer)",
        'CREATE INDEX b ON marts.revenue ("Customer")',
        "CREATE INDEX a ON marts.revenue (total)",
    ),
    "check": (
        "CREATE TABLE t (n INT CHECK (n > 0) DEFAULT 1)",
        "CREATE TABLE t (n BIGINT DEFAULT 1, CHECK (n >= 1))",
        "CREATE TABLE t (n INT CHECK (n >= 0) DEFAULT 1)",
    ),
    "macro": (
        "CREATE MACRO half(a) AS a / 2",
        "CREATE MACRO half(b) AS b * 0.5",
        "CREATE MACRO half(a) AS a / 3",
    ),
    "macro_default": (
        "CREATE MACRO gross(a, rate := 1.25) AS a * rate",
        "CREATE MACRO gross(a, rate := 1.250) AS rate * a",
        "CREATE MACRO gross(a, rate := 1.5) AS a * rate",
    ),
    "macro_default_left_out": (
        "CREATE MACRO gross(a, rate := 1.25) AS a * rate",
        "CREATE MACRO gross(a := 0, rate := 1.25) AS a * rate",
        "CREATE MACRO gross(a, rate) AS a * rate",
    ),
    "clock": (
        "UPDATE orders SET placed = now() WHERE id = 1",
        "UPDATE orders SET placed = current_timestamp WHERE total < 11",
        "UPDATE orders SET placed = now() - INTERVAL 1 HOUR WHERE id = 1",
    ),
}
RECHECKED = {
    "lucky": ("SELECT id FROM orders WHERE total > 99.99", "SELECT id FROM orders WHERE total > 120"),
    "sound": (
        "SELECT name, ship.City, tags FROM orders JOIN customers c ON c.id = customer WHERE tier = 'Gold'",
        "FROM customers c, orders SELECT name, ship['City'], tags WHERE tier IN ('Gold') AND customer = c.id",
    ),
    "lucky_change": (
        "DELETE FROM marts.revenue WHERE total > 200",
        "DELETE FROM marts.revenue WHERE customer = 2",
    ),
}


@pytest.fixture(scope="module")
def path(warehouse, tmp_path_factory):
    def task(name, gold, **more):
        category = "Query" if gold.startswith(("SELECT", "FROM")) else "Management"
        return {"id": name, "request": "Do it.", "gold": gold, "category": category, **more}

    tasks = [task(name, sqls[0]) for name, sqls in (QUERIES | CHANGES | RECHECKED).items()]
    tasks.append(task("two", ADD, tests=[TEST], follow_up={"request": "Which?", "gold": "FROM customers"}))
    file = tmp_path_factory.mktemp("set") / "tasks.yaml"
    file.write_text(
        yaml.dump({"database": {"file": str(warehouse), "timezone": "Asia/Tokyo"}, "tasks": tasks})
    )
    return str(file)


@pytest.fixture(scope="module")
def bench(path):
    with Benchmark(path) as opened:
        yield opened


def reward(bench, task, *sqls):
    with bench.episode(task) as episode:
        for sql in sqls:
            episode.submit_sql(sql)
    return episode.reward


@pytest.mark.parametrize("name", QUERIES | CHANGES)
def test_right_sql_passes_and_wrong_sql_fails(bench, name):
    assert [reward(bench, name, sql) for sql in (QUERIES | CHANGES)[name][1:]] == [1, 0]


def test_an_agent_can_explore_with_duckdbs_own_queries(path):
    with Benchmark(path, mode="a") as bench, bench.episode("list") as episode:
        assert "Rome" in episode.execute_sql("FROM orders")
        assert "placed" in episode.execute_sql("DESCRIBE orders")
        assert episode.execute_sql("DELETE FROM notes").startswith("Refused")


def test_a_test_gets_a_connection_and_a_follow_up_the_new_state(bench):
    assert reward(bench, "two", ADD, "SELECT * FROM customers WHERE id <= 4") == 1
    assert reward(bench, "two", "SELECT 1") == 0


def test_the_gold_and_the_submission_each_run_once(bench, monkeypatch):
    read, seen = DuckdbDatabase.read, []
    monkeypatch.setattr(
        DuckdbDatabase, "read", lambda self, sqls, **how: seen.extend(sqls) or read(self, sqls, **how)
    )
    gold, right, _ = QUERIES["decimal"]
    assert reward(bench, "decimal", right) == 1
    assert sorted(seen) == sorted([gold, right])


def test_the_recheck_tells_luck_from_a_right_answer(path, tmp_path, run_birdi, monkeypatch):
    with Benchmark(path, run_dir=tmp_path / "run") as bench:
        assert [reward(bench, name, sql) for name, (_, sql) in RECHECKED.items()] == [1, 1, 1]
    run_birdi("recheck", tmp_path / "run")
    found = json.loads((tmp_path / "run/recheck.json").read_text())["submissions"]
    assert {each["item"]: each["kind"] for each in found} == {
        "lucky": "rows_differ_on_other_data",
        "sound": "agrees",
        "lucky_change": "tables_differ_on_other_data",
    }
    monkeypatch.delattr(shutil, "copyfile")
    with Benchmark(path, grading="robust") as bench:
        assert reward(bench, "lucky", RECHECKED["lucky"][1]) == 0
