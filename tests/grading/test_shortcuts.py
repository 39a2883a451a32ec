"""The shortcuts of row grading decide as the long way does."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import partial
from itertools import product

import pytest

from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.grading import runner
from pytest_birdinteract.grading.comparer.cells import (
    corrected_cell,
    exact_cell,
    official_cell,
    surely_the_same,
)
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.rewrites import without_item_brackets

MIDNIGHT = datetime(2024, 1, 2, tzinfo=UTC)
VALUES = [
    *(None, "", "1", "2024-01-02", 0, 1, True, 10**30, b"1", [Decimal(1)], {"a": 1}, timedelta(1)),
    *(0.0, -0.0, 1.0, 0.125, 1e300, float("inf"), float("nan")),
    *map(Decimal, ("0", "0E+30", "1", "1.000", "0.125", "9" * 24 + ".999", "1E+26", "NaN", "Infinity")),
    *(date(2024, 1, 2), datetime(2024, 1, 2), MIDNIGHT, MIDNIGHT.astimezone(timezone(timedelta(hours=-5)))),
]


def test_columns_that_are_surely_the_same_are_so_under_every_grading():
    cells = [official_cell, exact_cell, *(partial(corrected_cell, places=places) for places in (0, 2, 30))]
    sure = [
        pair
        for pair in product(VALUES, repeat=2)
        if surely_the_same([(pair[0],), (None,)], [(None,), (pair[1],)], ordered=False)
    ]
    assert [(a, b) for a, b in sure for cell in cells if cell(a) != cell(b)] == []
    assert {type(a) for a, _ in sure} == {type(None), str, int, bool, float, Decimal, date, datetime}
    assert not surely_the_same([(1,), (1,)], [(1,)], ordered=False)
    assert not surely_the_same([(1,), (1,), (2,)], [(1,), (2,), (2,)], ordered=False)
    assert not surely_the_same([(1, 1), (2, 2)], [(1, 2), (2, 1)], ordered=False)
    assert not surely_the_same([(1,), (2,)], [(2,), (1,)], ordered=True)


@pytest.mark.parametrize(
    ("sql", "plain"),
    [
        (
            "SELECT id, (id / (1 + docks)), ( id) AS b FROM sites",
            "SELECT id, id / (1 + docks), id AS b FROM sites",
        ),
        ("SELECT (avg(id)) v, (max(id)) FROM sites", "SELECT avg(id) v, max(id) FROM sites"),
        ("WITH x AS (SELECT (1 + 2)) SELECT (-1);", "WITH x AS (SELECT 1 + 2) SELECT -1;"),
        *(
            (sql, sql)
            for sql in [
                "SELECT (1 + 2) * 3, 3 * (1 + 2), ((1 + 2)) * 3",
                "SELECT (1, 2), (SELECT 1), (VALUES (1), (2)), (DISTINCT 1), (sites.*)",
                "SELECT (interval '1') day, (NOT(true)) isnull, (max(id) + max(id)) isnull FROM sites",
                "SELECT(1), (id)AS b, coalesce(1, (2)), ARRAY[1, (2)] FROM sites",
                "SELECT 1 FROM sites, (abs(1.5)) AS r",
                "SELECT 1 FROM a JOIN b ON a.select, (abs(1)) AS r",
                "SELECT 1 UNION VALUES (1), (2)",
                "SELECT ', (1),', (1",
                "SELECT (), (,) FROM",
            ]
        ),
    ],
)
def test_only_brackets_around_a_whole_item_are_dropped(sql, plain):
    assert without_item_brackets(sql, "postgresql") == plain


@pytest.mark.parametrize(
    "item",
    [
        "ROUND(id / 3.0, 2)",
        "ROUND(abs(id), 2) v",
        "ROUND(id + 1, 2) * 2",
        "ROUND(ROUND(id + 1, 2), 1) * 2",
        "1 -ROUND(-id, 2)",
        "ROUND(random(), 2)",
    ],
)
def test_reusing_a_run_changes_neither_a_verdict_nor_its_note(depot, monkeypatch, item):
    def verdicts():
        gold = f"SELECT {item} FROM sites ORDER BY id"
        submissions = (gold, "SELECT ROUND(2 * id + 2, 2) FROM sites", "SELECT (id / 3.0) FROM sites")
        found = (
            depot.grade(sql, gold, grading) for sql in submissions for grading in ("official", "corrected")
        )
        return [(verdict.passed, verdict.disagreement) for verdict in found]

    item = item.replace("random()", "CAST(random() AS numeric) * 1000000000")
    with_reuse = verdicts()
    monkeypatch.setattr(SqlRunner, "_alike", lambda *_: ())
    assert with_reuse == verdicts()


def test_a_run_is_reused_for_sql_that_differs_only_in_brackets(depot, monkeypatch):
    alike, reused = SqlRunner._alike, []

    def counting(self, key):
        for kept in alike(self, key):
            reused.append(key)
            yield kept

    monkeypatch.setattr(SqlRunner, "_alike", counting)
    gold = "SELECT ROUND(id / 3.0, 2) FROM sites ORDER BY id"
    assert depot.grade(gold, gold, "official").passed
    assert reused


@pytest.mark.postgres
def test_running_the_gold_beside_the_submission_changes_no_verdict(open_depot, monkeypatch):
    monkeypatch.setattr(runner, "_QUICK_SECONDS", 60)
    golds_beside = []
    monkeypatch.setattr(
        runner, "in_daemon_thread", lambda *a, **k: golds_beside.append(a) or in_daemon_thread(*a, **k)
    )
    queries = [
        "SELECT ROUND(id / 3.0, 1) FROM sites",
        "SELECT ROUND(id::float8, 1) FROM sites",
        "SELECT 1 / (ROUND(id + 0.4) - 1.4) FROM sites",
        "WITH d AS (DELETE FROM sites RETURNING 1) SELECT ROUND(count(*) / 3.0, 1) FROM d",
    ]
    cases = list(product(queries, queries, ("official", "corrected")))
    in_turn, in_pairs = open_depot("postgresql"), open_depot("postgresql", lone_worker=True)
    assert [in_pairs.grade(*case) for case in cases] == [in_turn.grade(*case) for case in cases]
    assert len(golds_beside) == 16
