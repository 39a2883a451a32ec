"""A string that starts like a query and ends in a write fails official grading, on PostgreSQL."""

import pytest

from tests.grading.depot import checking

DELETE = "WITH old AS (SELECT 4 AS id) DELETE FROM sites WHERE id > (SELECT id FROM old)"
FOUR_ARE_LEFT = "assert execute_queries('SELECT count(*) FROM sites', db_name)[0] == [(4,)]"


@pytest.mark.parametrize(
    ("submission", "fails"),
    [
        (DELETE, True),
        ("\n select 1; DELETE FROM sites WHERE id > 4", True),
        ([DELETE, "SELECT 1"], True),
        (f"-- Tidy up.\n{DELETE}", False),
        (f"{DELETE} RETURNING id", False),
        (f"{DELETE}; SELECT 1", False),
    ],
)
def test_a_submission_with_tests(depot, submission, fails):
    fails = fails and depot.dialect == "postgresql"
    official, corrected = (
        depot.grade(submission, DELETE, grading, tests=checking(FOUR_ARE_LEFT))
        for grading in ("official", "corrected")
    )
    assert (official.passed, corrected.passed) == (not fails, True)
    if fails:
        assert (official.cause, official.sql_error) == ("nothing_to_fetch", "no results to fetch")
        assert official.disagreement.rule == corrected.disagreement.rule == "nothing_to_fetch"


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("submission", "gold", "cause"),
    [
        ([DELETE, "SELECT 1"], "SELECT 1", "nothing_to_fetch"),
        ([f"/* The rewrite removes this. */ {DELETE}", "SELECT 1"], "SELECT 1", "breaks_when_rewritten"),
        ("SELECT 1", [DELETE, "SELECT 1"], "gold_does_not_run"),
    ],
)
def test_rows(open_depot, submission, gold, cause):
    verdict = open_depot("postgresql").grade(submission, gold)
    assert (verdict.cause, verdict.disagreement.rule) == (
        cause,
        "comments" if "/*" in submission[0] else "nothing_to_fetch",
    )


@pytest.mark.postgres
def test_in_a_test_it_is_committed_and_stops_the_list(open_depot):
    run = f"result = execute_queries([{DELETE!r}, 'DELETE FROM sites'], db_name)"
    tests = checking(run, "assert result == (None, 'no results to fetch', False)", FOUR_ARE_LEFT)
    verdict = open_depot("postgresql").grade("SELECT 1", "SELECT 1", tests=tests)
    assert (verdict.passed, verdict.disagreement.rule) == (True, "nothing_to_fetch")
