"""`submit_rows` takes what Python agents really have, and grades it as SQL that returned it."""

import json
import sqlite3
from collections import namedtuple
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import count

import pytest

from pytest_birdinteract import Benchmark

pytestmark = pytest.mark.filterwarnings("ignore:No answer can pass write")

ORDERS = "SELECT * FROM (VALUES ('Ann', 1.1, {day}), ('Bo', NULL, {moment})) AS t"
GOLDS = {
    "table": ORDERS.format(day="'2024-03-01'", moment="'2024-03-02 10:30:00'"),
    "number": "SELECT 3",
    "column": "SELECT 'Ann' UNION ALL SELECT 'Bo'",
    "row": "SELECT 'Ann', 2",
    "empty": "SELECT 1, 2 WHERE 1 = 0",
    "text": "SELECT 'Ann'",
    "json": "SELECT json_array(1, 'é'), x'00ff'",
    "many": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12000) SELECT i FROM n",
}
TABLE = [("Ann", Decimal("1.10"), date(2024, 3, 1)), ("Bo", None, datetime(2024, 3, 2, 10, 30))]
Pair = namedtuple("Pair", "name n")


@dataclass
class Customer:
    name: str
    n: int


def write_set(folder, golds, dialect="sqlite", grading="strict"):
    (folder / "shop.sql").write_text("CREATE TABLE t(n int); INSERT INTO t VALUES (1);")
    tasks = [{"id": name, "request": "Go.", "gold": gold} for name, gold in golds.items()]
    tasks.append({"id": "write", "request": "Go.", "gold": "DELETE FROM t", "category": "Management"})
    tasks.append({"id": "refusal", "request": "Go.", "expect": "refusal"})
    database = {"sql": "shop.sql", "dialect": dialect}
    (folder / "tasks.yaml").write_text(json.dumps({"grading": grading, "database": database, "tasks": tasks}))
    return folder


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("rows"), GOLDS)


@pytest.fixture(scope="module")
def bench(shop):
    with Benchmark(shop) as opened:
        yield opened


def verdict_on(bench, task_id, rows):
    with bench.episode(task_id) as task:
        task.submit_rows(rows)
    return task.record.phases[0].attempts[0].verdict


@pytest.mark.parametrize(
    ("task_id", "rows"),
    [
        ("table", TABLE),
        ("table", tuple(map(list, TABLE))),
        ("table", [{"a": "Bo", "b": None, "c": TABLE[1][2]}, {"c": "2024-03-01", "b": 1.1, "a": "Ann"}]),
        *(("number", value) for value in (3, 3.0, Decimal(3), [3], (3,), [[3]], {"count": 3})),
        *(("column", rows) for rows in (["Bo", "Ann"], {"Ann", "Bo"}, [("Ann",), ("Bo",)])),
        *(("row", row) for row in (("Ann", 2), Pair("Ann", 2), Customer("Ann", 2), [Customer("Ann", 2)])),
        ("empty", []),
        ("text", "Ann"),
        ("json", [([1, "é"], b"\x00\xff")]),
        ("many", range(1, 12001)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_right_rows_pass_in_any_usual_shape(bench, task_id, rows):
    assert verdict_on(bench, task_id, rows).passed


@pytest.mark.parametrize(
    ("task_id", "rows", "sql"),
    [
        ("number", 4, "SELECT 4"),
        ("number", "3", "SELECT '3'"),
        ("number", None, "SELECT NULL"),
        ("number", [], "SELECT 3 WHERE 0"),
        ("number", [3, 3], "SELECT 3 UNION ALL SELECT 3"),
        ("row", (2, "Ann"), "SELECT 2, 'Ann'"),
        ("row", "Ann", "SELECT 'Ann'"),
        ("many", range(1, 12000), f"{GOLDS['many']} LIMIT 11999"),
        ("refusal", 3, "SELECT 3"),
    ],
)
@pytest.mark.parametrize("grading", ["strict", "official"])
def test_the_verdict_is_that_on_sql_which_returns_the_rows(shop, grading, task_id, rows, sql):
    with Benchmark(shop, grading=grading) as bench:
        of_rows = verdict_on(bench, task_id, rows)
        with bench.episode(task_id) as task:
            task.submit_sql(sql)

    of_sql = task.record.phases[0].attempts[0].verdict
    assert (of_rows.passed, of_rows.cause) == (of_sql.passed, of_sql.cause)
    assert not of_rows.passed or grading == "official"


def test_an_async_agent_submits_a_pydantic_model(bench):
    model = pytest.importorskip("pydantic").create_model("Answer", name=(str, ...), n=(int, ...))

    async def agent(task):
        await task.asubmit_rows([model(name="Ann", n=2)])

    assert bench.play("row", agent).reward == 1


def test_a_cursor_and_its_rows_pass(bench):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row

    assert verdict_on(bench, "table", connection.execute(GOLDS["table"])).passed
    assert verdict_on(bench, "row", connection.execute(GOLDS["row"]).fetchone()).passed
    connection.close()


def test_numpy_and_pandas_values_pass(bench):
    pandas, numpy = pytest.importorskip("pandas"), pytest.importorskip("numpy")
    frame = pandas.DataFrame([("Ann", 1.1, "2024-03-01"), ("Bo", None, pandas.Timestamp(TABLE[1][2]))])
    grouped = pandas.DataFrame({"name": ["Ann", "Ann"]}).groupby("name").size()
    moment = numpy.datetime64("2024-03-02T10:30:00", "ns")
    answers = {
        "table": [frame, frame.convert_dtypes(), frame.to_numpy(), frame.to_dict("records")],
        "number": [numpy.int64(3), numpy.float32(3), numpy.array(3), numpy.array([[3]]), pandas.Series([3])],
        "column": [numpy.array(["Ann", "Bo"]), pandas.Series(["Ann", "Bo"]), pandas.Index(["Ann", "Bo"])],
        "row": [grouped, (flat := grouped.reset_index(name="n")), flat.iloc[0], flat.to_records(index=False)],
    }
    answers["table"].append([("Ann", 1.1, numpy.datetime64("2024-03-01")), ("Bo", pandas.NaT, moment)])

    for task_id, each in answers.items():
        assert [verdict_on(bench, task_id, rows).cause for rows in each] == [None] * len(each), task_id


@pytest.mark.parametrize("rows", [[(1, 2), (3,)], [{"a": 1}, {"b": 1}], [object()], [()]])
def test_what_no_query_could_return_is_the_agents_error_and_costs_no_try(bench, rows):
    with bench.episode("number") as task:
        with pytest.raises(TypeError, match="submit_rows"):
            task.submit_rows(rows)
        assert task.submissions_left == 2


def test_endless_rows_fail_as_too_large_and_are_not_stored(bench):
    with bench.episode("number") as task:
        assert "at most 1,000,000 values" in task.submit_rows([n] * 1000 for n in count()).message

    (attempt,) = task.record.phases[0].attempts
    assert (attempt.verdict.cause, len(attempt.rows) < 100) == ("too_large", True)


def test_rows_cannot_stand_for_a_change(bench):
    assert verdict_on(bench, "write", []).cause == "needs_sql"


def test_rows_do_not_get_around_robust_grading(shop):
    with Benchmark(shop, grading="robust") as bench:
        assert verdict_on(bench, "number", 3).cause == "needs_sql"


def test_rows_cost_a_submission_are_no_tool_and_regrade_from_the_run(shop, run_birdi, tmp_path):
    with Benchmark(shop, mode="a", run_dir=tmp_path / "run") as bench:
        for task_id, rows in (("table", TABLE), ("number", [3, 3])):
            with bench.episode(task_id) as task:
                assert "no tool named" in task.call("submit_rows", {"rows": "3"})
                task.submit_rows(rows)
    assert (task.record.steps[-1].tool, task.record.steps[-1].cost) == ("submit_rows", 3)

    regraded = run_birdi("regrade", tmp_path / "run", "--grading", "corrected")
    rechecked = run_birdi("recheck", tmp_path / "run")

    assert (regraded.code, rechecked.code) == (0, 0), regraded.err + rechecked.err
    assert "100.00" in regraded.out
    findings = json.loads((tmp_path / "run" / "recheck.json").read_text())["submissions"]
    assert [each["finding"] for each in findings] == ["not_checked"] * 2


@pytest.mark.postgres
@pytest.mark.parametrize("grading", ["strict", "official"])
def test_postgresql_values_keep_their_types(tmp_path, grading):
    table = ORDERS.format(day="date '2024-03-01'", moment="timestamp '2024-03-02 10:30'")
    golds = {"table": f"{table} ORDER BY 1", "json": """SELECT ARRAY[1, 2], '{"a": 1.5}'::jsonb, true"""}

    with Benchmark(write_set(tmp_path, golds, "postgresql", grading)) as bench:
        assert verdict_on(bench, "table", TABLE).passed
        assert verdict_on(bench, "json", [([1, 2], {"a": 1.5}, True)]).passed
        assert not verdict_on(bench, "table", TABLE[:1]).passed
