"""Each case gives the official verdict, the corrected one, and the rule that parts them."""

import sys

import pytest

from tests.grading.depot import COUNTING

REGIONS = "SELECT region FROM sites GROUP BY region ORDER BY region"
ORDERED, DISTINCT = {"order": True}, {"distinct": True}

# submission, gold, conditions, official, corrected, rule
ON_BOTH_ENGINES = [
    ("SELECT name AS x FROM sites ORDER BY 1 DESC", "SELECT name FROM sites", {}, True, True, None),
    (["", "SELECT 1", "SELECT 2; SELECT 3;", " "], "SELECT 3", {}, True, True, None),
    ([], "SELECT 3", {}, False, False, None),
    ("SELECT NULL", "SELECT ''", {}, False, False, None),
    ("SELECT '5'", "SELECT 5", {}, False, False, None),
    ("SELECT 5.0", "SELECT 5", {}, True, True, None),
    ("SELECT -0.001", "SELECT 0", {}, True, True, None),
    ("SELECT 0.1249", "SELECT 0.1231", {"decimal": 4}, True, False, "decimal_places"),
    ("SELECT 2.5", "SELECT 3.4", {"decimal": 0}, False, True, "decimal_places"),
    ("SELECT 0.1249", "SELECT 0.1231", {"decimal": 10**9}, True, False, "decimal_places"),
    ("SELECT CAST(2.675 AS float)", "SELECT CAST(2.68 AS float)", {}, False, True, "numbers"),
    ("SELECT 1 WHERE 1 = 0", "SELECT name FROM sites WHERE id < 0", {}, False, True, "empty_result"),
    ("SELECT 1, 2 WHERE 1 = 0", "SELECT name FROM sites WHERE id < 0", {}, False, False, None),
    ("DELETE FROM sites WHERE id < 0", "SELECT name FROM sites WHERE id < 0", {}, False, False, None),
    ("SELECT region FROM sites", REGIONS, DISTINCT, True, False, "duplicates"),
    ("SELECT region FROM sites ORDER BY region", REGIONS, ORDERED, False, False, None),
    (
        "SELECT region FROM sites ORDER BY 1",
        "SELECT\nDISTINCT region FROM sites ORDER BY 1",
        ORDERED,
        False,
        True,
        "duplicates",
    ),
    (
        "SELECT s.id FROM sites s, sites t ORDER BY 1",
        "SELECT id FROM sites WHERE id IN (SELECT DISTINCT id FROM sites) ORDER BY 1",
        ORDERED,
        False,
        False,
        None,
    ),
    ("SELECT region FROM sites ORDER BY region", REGIONS, ORDERED | DISTINCT, False, False, None),
    (COUNTING.format(10_001), COUNTING.format(10_000), {}, True, False, "every_row"),
    ("CREATE TEMP TABLE t AS SELECT 1 AS a; SELECT a FROM t", "SELECT 1", {}, False, True, "isolation"),
    ("DELETE FROM sites; SELECT 0", "SELECT count(*) FROM sites", {}, True, False, "isolation"),
    (
        "UPDATE sites SET docks = docks + 1; SELECT max(docks) FROM sites",
        "SELECT 7",
        {},
        False,
        True,
        "isolation",
    ),
    ("SELECT 'a/* b */c'", "SELECT 'ac'", {}, True, False, "comments"),
    ("SELECT 'a--b'", "SELECT 'a-' || '-b'", {}, True, True, None),
    ("SELECT 'a--b'\n", "SELECT 'a-' || '-b'", {}, False, True, "comments"),
    ("SELECT 'a--b'\r, 1", "SELECT 'a-' || '-b', 1", {}, False, True, "comments"),
    ("SELECT 'a \n \t\n\nb'", "SELECT 'a \nb'", {}, True, False, "comments"),
    ("SELECT 'a DisTinct b'", "SELECT 'a b'", {}, True, False, "distinct"),
    ("SELECT count(DISTINCT region) FROM sites", "SELECT 3", {}, True, True, None),
    ("SELECT count( DISTINCT region) FROM sites", "SELECT 3", {}, False, True, "distinct"),
    ("SELECT ROUND(1 + 2, 0) * 10", "SELECT 30", {}, False, True, "round"),
    ("SELECT 5-ROUND(-2)", "SELECT 7", {}, False, True, "round"),
    ("SELECT 'background(1, 2)'", "SELECT 'backg1'", {}, True, False, "round"),
    ("SELECT 'round('", "SELECT 'round' || '('", {}, True, True, None),
    ("SELECT round\n(coalesce(NULL, round(1.26, 1)), 0)", "SELECT 1.26", {}, True, True, None),
    ("SELECT round(CASE 'a,b' WHEN '' THEN 0 ELSE 3.26 END, 1)", "SELECT 3.26", {}, False, True, "round"),
    ("SELECT round /* ( */ (1.26 -- , )\n, 1)", "SELECT 1.26", {}, True, True, None),
    ('SELECT "round"(1.26, 1)', "SELECT 1.26", {}, False, True, "round"),
    ("WITH round (a) AS (SELECT 1) SELECT a FROM round", "SELECT 1", {}, False, True, "round"),
    ("CREATE TABLE round (a int, b int); SELECT count(b) FROM round", "SELECT 0", {}, False, True, "round"),
]

# Shallow enough to read, and too deep to round by recursion. Before 3.12 a level takes two frames.
LEVELS = 600 if sys.version_info < (3, 12) else 1200
DEEP = f"SELECT (repeat('[', {LEVELS}) || '{{}}' || repeat(']', {LEVELS}))::json"
ON_POSTGRESQL = [
    ("SELECT 'ab'", "SELECT 'ab'::char(5)", {}, False, True, "padding"),
    ("SELECT ARRAY['ab'::char(3)]", "SELECT ARRAY['ab']", {}, False, True, "padding"),
    ("SELECT 'ab   '", "SELECT 'ab'::char(5)", {}, True, True, None),
    ("SELECT 'ab '", "SELECT 'ab'", {}, False, False, None),
    ("SELECT 1, 'ab'::char(5)", "SELECT 'ab'", {"columns": "extra"}, False, True, "padding"),
    ("SELECT 6.9::float8", "SELECT 6.9", {}, False, True, "numbers"),
    ("SELECT ARRAY[1.0::float8]", "SELECT ARRAY[1]", {}, False, True, "numbers"),
    ("SELECT '[-0.001, 100]'::json", "SELECT '[0, 1e2]'::json", {}, False, True, "numbers"),
    ("SELECT '[true]'::json", "SELECT '[1]'::json", {}, False, False, None),
    ("SELECT '[\"1\"]'::json", "SELECT '[1]'::json", {}, False, False, None),
    ("SELECT ARRAY[1, 2]", "SELECT '[1, 2]'", {}, True, True, None),
    ("SELECT ARRAY[[1.005]]", "SELECT '[[1.01]]'::jsonb", {}, False, True, "any_value"),
    ("SELECT 'NaN'::numeric", "SELECT 'NaN'::float8", {}, False, True, "any_value"),
    ("SELECT 'NaN'::numeric", "SELECT 'NaN'", {}, False, False, None),
    ("SELECT 'Infinity'::numeric", "SELECT 'Infinity'::float8", {}, False, True, "any_value"),
    ("SELECT 1e5000 + 0.001", "SELECT 1e5000", {}, False, True, "any_value"),
    ("SELECT 1e40 + 1", "SELECT 1e40", {}, False, False, None),
    ("SELECT ARRAY[date '2024-03-01']", "SELECT ARRAY[timestamp '2024-03-01']", {}, False, True, "any_value"),
    (DEEP.format(1.001), DEEP.format(1), {}, False, True, "any_value"),
    ("SELECT timestamp '2024-03-01 00:00:01'", "SELECT '2024-03-01'", {}, True, False, "timestamps"),
    ("SELECT timestamptz '2024-02-29 16:00+00'", "SELECT date '2024-03-01'", {}, True, True, None),
    ("SELECT timestamptz '2024-03-01 01:00+00'", "SELECT timestamp '2024-03-01 09:00'", {}, True, True, None),
    (
        "SET TIME ZONE 'UTC'; SELECT timestamptz '2024-03-01 01:00+00'",
        "SELECT timestamp '2024-03-01 09:00'",
        *({}, True, True, None),
    ),
    ("SELECT timestamptz '-infinity'", "SELECT timestamptz '-infinity'", {}, True, True, None),
    ("SELECT pg_catalog.round(1.26, 1)", "SELECT 1.26", {}, False, True, "round"),
    ("SELECT round((ARRAY[1.26, 2])[1], 1)", "SELECT 1.26", {}, True, True, None),
    (
        "SELECT $$round(1)$$, E'\\'round(1)'",
        "SELECT 'round' || '(1)', '''round' || '(1)'",
        {},
        False,
        True,
        "round",
    ),
    ("SELECT 1.26 IS NOT DISTINCT FROM round(1.26, 1)", "SELECT true", {}, False, True, "distinct"),
    ("SELECT a FROM (VALUES (1)) round (a)", "SELECT 1", {}, False, True, "round"),
    ("SELECT DISTINCT ON (1) round(1.26, 1)", "SELECT 1.26", {}, False, True, "distinct"),
    ("SELECT r FROM round(2.0) AS r", "SELECT 2", {}, False, True, "round"),
    ("SELECT 1 /* a /* b */ c */", "SELECT 1", {}, False, True, "comments"),
]


def check(depot, submission, gold, conditions, official, corrected, rule):
    verdicts = [depot.grade(submission, gold, grading, **conditions) for grading in ("official", "corrected")]
    assert [verdict.passed for verdict in verdicts] == [official, corrected]
    assert [verdict.disagreement and verdict.disagreement.rule for verdict in verdicts] == [rule, rule]


@pytest.mark.parametrize("case", ON_BOTH_ENGINES, ids=lambda case: str(case[0])[:50])
def test_both_engines(depot, case):
    check(depot, *case)


@pytest.mark.postgres
@pytest.mark.parametrize("case", ON_POSTGRESQL, ids=lambda case: case[0][:50])
def test_postgresql(open_depot, case):
    check(open_depot("postgresql"), *case)


def test_sqlite_gives_the_same_verdicts_without_fast_paths(open_depot):
    for case in ON_BOTH_ENGINES:
        check(open_depot("sqlite", fast_paths=False), *case)


@pytest.mark.parametrize("grading", ["official", "corrected"])
def test_a_view_that_hides_randomness_fails_against_itself(depot, grading):
    view = "CREATE VIEW lottery AS SELECT CAST(random() AS text) AS draw"
    assert not depot.grade("SELECT * FROM lottery", "SELECT * FROM lottery", grading, before=view).passed
