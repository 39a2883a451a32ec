import pytest

from pytest_birdinteract.grading.causes import CAUSES
from tests.grading.depot import ENDLESS

NAMES = "SELECT name FROM sites ORDER BY id"

# submission, gold, cause, words of the explanation
WRONG_ANSWERS = [
    ("SELECT name, id FROM sites", NAMES, "column_count", "2 columns, and the gold's has 1"),
    ("SELECT name FROM sites WHERE id > 2", NAMES, "row_count", "4 rows, and the gold's has 6 rows"),
    ("SELECT name FROM sites WHERE id > 9", NAMES, "row_count", "0 rows"),
    ("SELECT name FROM sites ORDER BY id DESC", NAMES, "row_order", "another order"),
    ("SELECT id, 1, name FROM sites", "SELECT name, id, 1 FROM sites", "columns_swapped", "3, 1, 2"),
    ("SELECT id, upper(name) FROM sites", "SELECT id, name FROM sites", "value_differs", "in column 2."),
    ("SELECT 'x' FROM sites", NAMES, "value_differs", "in column 1."),
    ("SELECT id, 7 - id FROM sites", "SELECT id, id FROM sites", "value_differs", "combined"),
    ("SELECT id + 1 FROM sites", "SELECT id FROM sites", "value_differs", "in column 1."),
    ("SELECT 19.98", "SELECT 19.99", "value_differs", "in column 1."),
    ("SELECT 'None'", "SELECT NULL", "value_differs", "in column 1."),
    ("SELECT 1, CAST(id AS text) FROM sites", "SELECT 1, id FROM sites", "type_or_rounding", "in column 2."),
    ("SELECT 7 / 2", "SELECT 7 / 2.0", "type_or_rounding", "in column 1."),
    ("SELECT 0.124", "SELECT 0.126", "type_or_rounding", "in column 1."),
    ("UPDATE sites SET docks = 1", NAMES, "no_result", "no result"),
]


@pytest.mark.parametrize("grading", ["official", "corrected"])
@pytest.mark.parametrize(("submission", "gold", "cause", "words"), WRONG_ANSWERS)
def test_a_wrong_answer_is_explained_without_the_gold(depot, grading, submission, gold, cause, words):
    verdict = depot.grade(submission, gold, grading, order=True)
    assert (verdict.passed, verdict.cause, verdict.sql_error, verdict.task_at_fault) == (
        False,
        cause,
        None,
        False,
    )
    assert cause in CAUSES
    assert words in verdict.explanation
    assert not any(secret in verdict.explanation for secret in ("alder", "SELECT", "19.99"))
    assert gold in verdict.gold_detail


@pytest.mark.parametrize(
    ("submission", "gold", "cause", "task_at_fault"),
    [
        ("SELECT 1", "SELECT secret FROM sites", "gold_does_not_run", True),
        ("SELECT 1", "SELECT 'secret--'\nFROM sites", "gold_breaks_when_rewritten", True),
        ("SELECT 'a--'\n", "SELECT 'secret--'\nFROM sites", "gold_breaks_when_rewritten", True),
        ("SELECT 1", "SELECT 'secret' WHERE 1 = 0", "gold_returns_nothing", True),
        ("SELECT 1", "UPDATE sites SET name = 'secret'", "gold_returns_nothing", True),
        ("DROP TABLE IF EXISTS sites; SELECT 1", NAMES, "broke_the_gold", False),
        ("DELETE FROM sites; SELECT 1", NAMES, "broke_the_gold", False),
        ("SELECT 'a--'\n", NAMES, "breaks_when_rewritten", False),
        ("CREATE TABLE t (a int); SELECT 1", NAMES, "cannot_run_twice", False),
    ],
)
def test_errors_after_the_first_run_reach_neither_the_agent_nor_the_report(
    depot, submission, gold, cause, task_at_fault
):
    verdict = depot.grade(submission, gold)
    assert (verdict.cause, verdict.task_at_fault, verdict.sql_error) == (cause, task_at_fault, None)
    assert "secret" not in repr(verdict)


def test_the_agent_is_told_its_own_error(depot):
    verdict = depot.grade("SELECT nam FROM sites", "SELECT broken")
    assert (verdict.cause, verdict.task_at_fault) == ("did_not_run", False)
    assert "nam" in verdict.sql_error


def test_a_timeout_has_its_own_cause(open_depot):
    depot = open_depot("sqlite", sql_timeout=0.5)
    verdict = depot.grade(ENDLESS, NAMES)
    assert (verdict.cause, verdict.timed_out) == ("timed_out", True)
    verdict = depot.grade(NAMES, ENDLESS)
    assert (verdict.cause, verdict.timed_out, verdict.task_at_fault) == ("gold_does_not_run", False, True)


def test_a_huge_result_has_its_own_cause(open_depot):
    assert open_depot("sqlite").grade("SELECT zeroblob(900000000)", NAMES).cause == "too_large"


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("submission", "gold", "cause", "task_at_fault"),
    [
        ("SELECT * FROM pg_authid", NAMES, "needs_superuser", False),
        ("SELECT '[1.0]'::jsonb", "SELECT ARRAY[1]", "type_or_rounding", False),
        ("SELECT '[1.5]'::jsonb", "SELECT ARRAY[1]", "value_differs", False),
        ("SELECT ARRAY[1.5]", NAMES, "not_comparable", False),
        (NAMES, "SELECT 'NaN'::float8", "gold_not_comparable", True),
    ],
)
def test_causes_of_postgresql(open_depot, submission, gold, cause, task_at_fault):
    verdict = open_depot("postgresql").grade(submission, gold)
    assert (verdict.cause, verdict.task_at_fault) == (cause, task_at_fault)


def test_the_diff_shows_only_the_rows_that_differ(depot):
    verdict = depot.grade("SELECT id, nullif(name, 'elm') FROM sites", "SELECT id, name FROM sites")
    assert verdict.gold_detail.splitlines()[-3:] == [
        "Rows (- expected, + submitted):",
        "  - row 5: 5 | 'elm'",
        "  + row 5: 5 | NULL",
    ]


def test_the_diff_stays_compact(depot):
    many = "SELECT a.id, b.id, c.id + {} FROM sites a, sites b, sites c"
    detail = depot.grade(many.format(10), many.format(0)).gold_detail
    assert "- and 211 more" in detail
    assert len(detail.splitlines()) < 20


def test_another_share_is_not_called_a_rounding(depot):
    causes = [depot.grade(f"SELECT {n}", "SELECT 0.0341", "strict").cause for n in ("0.0259", "0.03")]
    assert causes == ["value_differs", "type_or_rounding"]


@pytest.mark.parametrize("grading", ["official", "corrected"])
def test_a_failure_names_a_limit_that_cuts_a_tie(depot, grading):
    gold = "SELECT name FROM sites WHERE docks > 0 ORDER BY docks LIMIT {}"
    assert "LIMIT cuts a tie" in depot.grade("SELECT 'oak'", gold.format(1), grading).explanation
    assert "LIMIT" not in depot.grade("SELECT 'oak'", gold.format(2), grading).explanation


@pytest.mark.parametrize("grading", ["official", "corrected", "strict"])
@pytest.mark.parametrize("submission", ["SELECT 1", "SELECT 1 WHERE 1 = 0"])
def test_a_gold_that_the_clock_empties_suggests_pinning_it(depot, grading, submission):
    gold = "SELECT 1 WHERE CURRENT_DATE < '2000-01-01'"
    assert "--birdi-clock" in depot.grade(submission, gold, grading).explanation
    assert "--birdi-clock" not in depot.grade(submission, "SELECT 1 WHERE 1 = 2", grading).explanation
