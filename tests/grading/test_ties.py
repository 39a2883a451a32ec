"""Corrected grading forgives another order exactly where the gold's own ORDER BY leaves rows tied."""

import pytest


def listing(*ids, columns="name"):
    """A submission that returns these sites, in this order."""
    places = " ".join(f"WHEN {site} THEN {place}" for place, site in enumerate(ids))
    return f"SELECT {columns} FROM sites WHERE id IN {ids} ORDER BY CASE id {places} END"


# Each gold sorts the sites into (4), (1, 3, 6), (2, 5).
BY_REGION = [
    "SELECT {} FROM sites ORDER BY region",
    "SELECT {} FROM sites s ORDER BY s.region ASC NULLS LAST; -- ORDER BY id",
    "SELECT {} FROM sites ORDER BY upper(region), length(region) DESC LIMIT 50",
    "SELECT {} FROM sites ORDER BY CASE WHEN region IN ('east', 'x') THEN 0 ELSE 1 END, region",
    "SELECT {} FROM sites ORDER BY min(region) OVER (PARTITION BY region ORDER BY id)",
    "SELECT {} FROM sites GROUP BY id ORDER BY max(region)",
    "SELECT {} FROM sites WHERE name IS DISTINCT FROM 'order by' ORDER BY (SELECT region ORDER BY 1)",
    "WITH s AS (SELECT * FROM sites ORDER BY id LIMIT 9) SELECT {} FROM s ORDER BY region",
    "CREATE TEMP TABLE s AS SELECT * FROM sites; SELECT {} FROM s ORDER BY region",
]
WITH_THE_KEY_SHOWN = [
    "SELECT name, region FROM sites ORDER BY 2",
    'SELECT name, region AS "The Area" FROM sites ORDER BY "The Area"',
    "SELECT name AS region, region AS name FROM sites ORDER BY name",
    "SELECT * FROM (SELECT name, region FROM sites) AS s ORDER BY region",
    "SELECT DISTINCT name, lower(region) FROM sites ORDER BY lower(region)",
    "SELECT name, region FROM sites WHERE id < 3 UNION SELECT name, region FROM sites ORDER BY region",
]
ON_ONE_ENGINE = [
    ("postgresql", "(SELECT name, region FROM sites ORDER BY region USING <)"),
    ("postgresql", 'SELECT name, region FROM sites ORDER BY region COLLATE "C" FETCH FIRST 9 ROWS ONLY'),
    ("postgresql", "SELECT DISTINCT ON (region, id) name, region FROM sites ORDER BY region"),
    ("postgresql", "(SELECT name, region FROM sites ORDER BY region) LIMIT 9"),
    ("postgresql", "((SELECT name, region FROM sites)) ORDER BY upper(region)"),
    ("postgresql", "WITH s AS (SELECT * FROM sites) (SELECT name, region FROM s ORDER BY s.region)"),
    ("postgresql", "(SELECT name, region FROM sites) EXCEPT (SELECT 'a', 'b') ORDER BY (2)"),
    ("sqlite", "SELECT name, region FROM sites ORDER BY +2"),
    ("sqlite", "SELECT name, region FROM sites ORDER BY ((2) COLLATE NOCASE) ASC"),
    ("sqlite", "SELECT 1, 2 WHERE 0 UNION SELECT name, region AS Area FROM sites ORDER BY area"),
    ("sqlite", "SELECT name, region Area FROM sites ORDER BY lower(AREA)"),
    ("sqlite", 'SELECT name, region AS "the area" FROM sites ORDER BY lower("the area")'),
    ("sqlite", "SELECT name, region FROM sites ORDER BY iif(id = 3, upper(region), region) COLLATE NOCASE"),
    ("sqlite", "SELECT s.name, s.region FROM sites s EXCEPT SELECT 1, 2 ORDER BY s.region"),
]


def passes(depot, submission, gold, **conditions):
    return depot.grade(submission, gold, "corrected", order=True, **conditions).passed


def check_sorted_by_region(depot, gold, columns):
    for ids in [(4, 6, 3, 1, 5, 2), (4, 3, 1, 6, 2, 5)]:
        assert passes(depot, listing(*ids, columns=columns), gold)
    assert not passes(depot, listing(4, 1, 3, 2, 6, 5, columns=columns), gold)


@pytest.mark.parametrize("gold", BY_REGION)
def test_a_key_outside_the_select_list(depot, gold):
    check_sorted_by_region(depot, gold.format("name"), "name")


@pytest.mark.parametrize("gold", WITH_THE_KEY_SHOWN)
def test_a_key_in_the_select_list(depot, gold):
    check_sorted_by_region(depot, gold, "name, region")


@pytest.mark.parametrize(
    ("dialect", "gold"),
    [pytest.param(*case, marks=[pytest.mark.postgres] * (case[0] != "sqlite")) for case in ON_ONE_ENGINE],
)
def test_an_engines_own_syntax(open_depot, dialect, gold):
    check_sorted_by_region(open_depot(dialect), gold, "name, region")


def test_the_disagreement_is_named(depot):
    verdict = depot.grade(listing(4, 3, 6, 1, 5, 2), "SELECT name FROM sites ORDER BY region", order=True)
    assert (verdict.cause, verdict.disagreement.rule) == ("row_order", "ties")


def test_null_keys_tie(depot):
    gold = "SELECT name FROM sites WHERE id > 3 ORDER BY docks DESC NULLS FIRST"
    assert [passes(depot, listing(*ids), gold) for ids in [(5, 6, 4), (6, 5, 4), (6, 4, 5)]] == [
        True,
        True,
        False,
    ]


def test_keys_that_only_round_alike_do_not_tie(depot):
    gold = "SELECT name, ROUND(rent, 1) AS r FROM sites WHERE id < 3 ORDER BY r"
    assert passes(depot, listing(2, 1, columns="name, rent"), gold)
    assert not passes(depot, listing(1, 2, columns="name, rent"), gold)


@pytest.mark.parametrize(
    "gold", ["SELECT name FROM sites", "SELECT name FROM (SELECT * FROM sites ORDER BY id > 0) s"]
)
def test_without_an_outer_order_by_the_golds_own_order_is_required(depot, gold):
    assert passes(depot, gold, gold)
    assert not passes(depot, listing(2, 1, 6, 4, 5, 3), gold)


def test_a_tie_that_a_limit_cuts_is_not_forgiven(depot):
    gold = "SELECT name FROM sites ORDER BY region LIMIT 2"
    assert sum(passes(depot, listing(4, site), gold) for site in (1, 3, 6)) == 1


def test_whole_ties_before_a_limit_are_forgiven(depot):
    assert passes(depot, listing(4, 3, 6, 1), "SELECT name FROM sites ORDER BY region LIMIT 4")


def test_a_repeated_row_counts_where_it_first_stands_if_the_gold_says_distinct(depot):
    gold = "SELECT DISTINCT region, length(region) FROM sites ORDER BY 2"
    regions = "region, length(region)"
    assert passes(depot, listing(4, 2, 1, 5, 3, columns=regions), gold)
    assert not passes(depot, listing(2, 4, 1, 5, columns=regions), gold)


def test_a_repeated_row_counts_wherever_it_stands(depot):
    # The gold's ties are (north, north), (south), (east), (south, north).
    gold = "SELECT region FROM sites ORDER BY docks NULLS LAST"
    assert not passes(depot, listing(1, 2, 4, columns="region"), gold)
    for last_two in [(5, 6), (6, 5)]:
        assert passes(depot, listing(1, 3, 2, 4, *last_two, columns="region"), gold, distinct=True)
    assert not passes(depot, listing(1, 2, 3, 4, 5, 6, columns="region"), gold, distinct=True)
