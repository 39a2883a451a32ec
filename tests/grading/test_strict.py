"""Strict grading, more golds and the choice of columns, on both engines."""

import pytest

from tests.grading.depot import COUNTING, checking

NAMES = "SELECT id, name FROM sites"
BY_DOCKS = "SELECT name FROM sites WHERE docks > 0 ORDER BY docks"
EXTRA, ANY_ORDER, ORDERED = {"columns": "extra"}, {"columns": "any_order"}, {"order": True}
WIDE = "SELECT " + ", ".join(["id % 2"] * 30 + ["1 - id % 2"] * 30 + ["{}"]) + " FROM sites"

# submission, gold, conditions, cause
QUERIES = [
    ("SELECT region FROM sites", "SELECT DISTINCT region FROM sites", {}, "row_count"),
    ("SELECT region FROM sites GROUP BY 1", "SELECT DISTINCT region FROM sites", {}, None),
    ("SELECT ROUND(rent, 1) FROM sites", "SELECT rent FROM sites", {}, "type_or_rounding"),
    ("SELECT ROUND(1 + 2) * 10", "SELECT 30.001", {}, None),
    ("SELECT '-- a\n'", "SELECT '-- b\n'", {}, "value_differs"),
    (f"{BY_DOCKS}, id DESC", BY_DOCKS, ORDERED, None),
    (f"{BY_DOCKS} DESC", BY_DOCKS, ORDERED, "row_order"),
    (COUNTING.format(10_001), COUNTING.format(10_002), {}, "row_count"),
    ("DELETE FROM sites; SELECT 0", "SELECT 0", {}, "changed_the_database"),
    ("UPDATE sites SET rent = rent + 0.001 WHERE id = 1 RETURNING 0", "SELECT 0", {}, "changed_the_database"),
    ("CREATE TABLE t (a int); SELECT 0", "SELECT 0", {}, "changed_the_database"),
    ("CREATE VIEW v AS SELECT 1; SELECT 0", "SELECT 0", {}, "changed_the_database"),
    ("CREATE INDEX i ON sites (name); SELECT 0", "SELECT 0", {}, "changed_the_database"),
    ("ALTER TABLE sites RENAME rent TO fee; SELECT 0", "SELECT 0", {}, "changed_the_database"),
    ("DELETE FROM sites; CREATE TEMP TABLE sites (a int); SELECT 0", "SELECT 0", {}, "changed_the_database"),
    (["DELETE FROM sites", "SELECT 0"], "SELECT 0", {}, "changed_the_database"),
    ("CREATE TEMP TABLE sites AS SELECT 0 AS a; SELECT a FROM sites", "SELECT 0", {}, None),
    ("BEGIN; DELETE FROM sites; ROLLBACK; SELECT 0", "SELECT 0", {}, None),
    ("SELECT nonsense; SELECT 0", "SELECT 0", {}, "did_not_run"),
    ("SELECT name, id FROM sites", NAMES, {}, "columns_swapped"),
    ("SELECT name, id FROM sites", NAMES, ANY_ORDER, None),
    ("SELECT name, id, 1 FROM sites", NAMES, ANY_ORDER, "column_count"),
    ("SELECT rent, name, 7 - id, id FROM sites", NAMES, EXTRA, None),
    ("SELECT rent, name, 7 - id FROM sites", NAMES, EXTRA, "value_differs"),
    ("SELECT id FROM sites", "SELECT id, id FROM sites", EXTRA, "column_count"),
    ("SELECT id, 0 FROM sites", "SELECT id, id FROM sites", EXTRA, "value_differs"),
    ("SELECT id, region FROM sites", "SELECT DISTINCT region FROM sites", EXTRA, "row_count"),
    ("SELECT 7 - id, id FROM sites ORDER BY 2", "SELECT id FROM sites ORDER BY 1", EXTRA | ORDERED, None),
    (
        "SELECT 0, id FROM sites ORDER BY 2 DESC",
        "SELECT id FROM sites ORDER BY 1",
        EXTRA | ORDERED,
        "row_order",
    ),
    ("SELECT id, name FROM sites WHERE docks > 0 ORDER BY docks, id DESC", BY_DOCKS, EXTRA | ORDERED, None),
    ("SELECT 1, 2 WHERE 1 = 0", "SELECT 1 WHERE 1 = 0", EXTRA, None),
    ("SELECT 1, 2 WHERE 1 = 0", "SELECT 1", EXTRA, "row_count"),
    (WIDE.format("id"), WIDE.format("id % 3 + 3 * (id % 2) + 1"), ANY_ORDER, "value_differs"),
]
QUERIES_ON_POSTGRESQL = [
    ("WITH d AS (DELETE FROM sites RETURNING 1) SELECT 0", "changed_the_database"),
    ("SELECT 0 * nextval('tickets')", "changed_the_database"),
    ("SELECT wipe()", "changed_the_database"),
    ("DROP FUNCTION wipe; SELECT 0", "changed_the_database"),
    ("COMMENT ON TABLE sites IS 'x'; SELECT 0", "changed_the_database"),
    ("GRANT SELECT ON sites TO PUBLIC; SELECT 0", "changed_the_database"),
    ("ALTER TABLE sites ALTER name SET NOT NULL; SELECT 0", "changed_the_database"),
    ("SET search_path = ''; SET DateStyle = German; SELECT 0", None),
    ("SELECT floor(random())", None),
]

RAISE = "UPDATE sites SET rent = rent * 1.1 WHERE region = 'north'"
VIEW = "CREATE VIEW big AS SELECT id, name FROM sites WHERE docks > 2"
STAMPS = "ALTER TABLE sites ADD seen float; UPDATE sites SET seen = random() * 1e9 WHERE id = {}"
# submission, gold, whether it passes
CHANGES = [
    ("UPDATE sites SET rent = rent + rent * 0.1 WHERE id IN (1, 3, 6)", RAISE, True),
    ("WITH n AS (SELECT 1) " + RAISE, RAISE, True),
    ("UPDATE sites SET rent = rent * 1.1", RAISE, False),
    ("SELECT 1", RAISE, False),
    ("SELECT 1", "UPDATE sites SET rent = 10.123 WHERE id = 1", False),
    (f"{RAISE}; CREATE TABLE copy AS SELECT 1 AS a", RAISE, False),
    ("DROP TABLE sites", RAISE, False),
    ("DELETE FROM sites", "DROP TABLE sites", False),
    ("DROP TABLE IF EXISTS sites", "DROP TABLE sites", True),
    ("CREATE TABLE T (b text, a int)", "CREATE TABLE t (a int, b text)", True),
    ("CREATE TABLE t (a int, c text)", "CREATE TABLE t (a int, b text)", False),
    (
        "CREATE TABLE t AS SELECT DISTINCT region FROM sites",
        "CREATE TABLE t AS SELECT region FROM sites",
        False,
    ),
    ("CREATE TEMP TABLE t (a int)", "CREATE TABLE t (a int)", False),
    (VIEW.replace("> 2", ">= 3"), VIEW, True),
    (VIEW.replace("> 2", ">= 2"), VIEW, False),
    (VIEW.replace("VIEW", "TABLE"), VIEW, False),
    (VIEW, VIEW.replace("VIEW", "TABLE"), False),
    (STAMPS.format(1), STAMPS.format(1), True),
    (STAMPS.format(2), STAMPS.format(1), False),
    ("CREATE INDEX mine ON sites (name)", "CREATE INDEX i ON sites (name)", True),
    ("SELECT 1", "CREATE INDEX i ON sites (name)", False),
    ("SELECT 1", "SELECT 2", False),
]


@pytest.mark.parametrize(("submission", "gold", "conditions", "cause"), QUERIES, ids=range(len(QUERIES)))
def test_a_query_is_judged_as_written(depot, submission, gold, conditions, cause):
    verdict = depot.grade(submission, gold, "strict", **conditions)
    assert (verdict.passed, verdict.cause) == (cause is None, cause), verdict


@pytest.mark.postgres
@pytest.mark.parametrize(("submission", "cause"), QUERIES_ON_POSTGRESQL)
def test_a_query_may_change_nothing_on_postgresql(open_depot, submission, cause):
    before = (
        "CREATE SEQUENCE tickets; CREATE TABLE days AS SELECT DATE '2020-01-02' AS birdi;"
        "CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM sites; SELECT 0' LANGUAGE sql"
    )
    verdict = open_depot("postgresql").grade(submission, "SELECT 0", "strict", before=before)
    assert (verdict.passed, verdict.cause) == (cause is None, cause), verdict


@pytest.mark.parametrize(("submission", "gold", "passes"), CHANGES, ids=range(len(CHANGES)))
def test_a_change_is_judged_by_the_tables(depot, submission, gold, passes):
    verdict = depot.grade(submission, gold, "strict", category="Management")
    assert (verdict.passed, verdict.task_at_fault) == (passes, False), verdict


@pytest.mark.postgres
@pytest.mark.parametrize("kind", ["TABLE", "VIEW", "MATERIALIZED VIEW"])
def test_a_materialized_view_is_neither_a_table_nor_a_view(open_depot, kind):
    submission, gold = (VIEW.replace("VIEW", each) for each in (kind, "MATERIALIZED VIEW"))
    verdict = open_depot("postgresql").grade(submission, gold, "strict", category="Management")
    assert verdict.passed == (submission == gold), verdict


def test_a_default_that_reads_the_clock_does_not_fail_an_insert(depot):
    now = "now()" if depot.dialect == "postgresql" else "(strftime('%H:%M:%f'))"
    before, gold = f"CREATE TABLE log (a int, at text DEFAULT {now})", "INSERT INTO log (a) VALUES (1)"
    verdicts = [
        depot.grade(sql, gold, "strict", category="Management", before=before).passed
        for sql in (gold, gold.replace("1", "2"))
    ]
    assert verdicts == [True, False]


def test_a_table_of_the_gold_is_named_only_in_the_private_detail(depot):
    verdict = depot.grade("SELECT 1", "CREATE TABLE secret (a int)", "strict", category="Management")
    assert verdict.explanation == "The SQL does not create a table as the gold does."
    assert "secret (- expected" in verdict.gold_detail


def test_tests_decide_where_there_are_any(depot):
    tests = checking("assert json.loads('1')", top="import json")
    assert depot.grade("DELETE FROM sites", RAISE, "strict", tests=tests).passed


@pytest.mark.parametrize("grading", ["official", "corrected", "strict"])
def test_any_gold_may_be_matched_under_every_grading(depot, grading):
    def verdict(sql):
        return depot.grade(sql, NAMES, grading, also_right=["SELECT nonsense", "SELECT name FROM sites"])

    assert verdict(NAMES).passed
    assert verdict("SELECT name FROM sites").passed
    wrong = verdict("SELECT upper(name) FROM sites")
    assert (wrong.cause, wrong.task_at_fault) == ("value_differs", False)
    assert "none of the 3 golds" in wrong.explanation


def test_a_change_may_match_any_gold(depot):
    verdicts = [
        depot.grade(sql, RAISE, "strict", category="Management", also_right=["DELETE FROM sites"]).passed
        for sql in (RAISE, "DELETE FROM sites WHERE id > 0", "DELETE FROM sites WHERE id > 1")
    ]
    assert verdicts == [True, True, False]
