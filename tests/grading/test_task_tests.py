"""A task's own Python tests."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.records import Verdict
from tests.grading.depot import ENDLESS, Depot, checking, host_depot

GOLD = "DELETE FROM sites WHERE id > 4"
RIGHT = "DELETE FROM sites WHERE id >= 5"
FOUR_ARE_LEFT = checking("assert execute_queries('SELECT count(*) FROM sites', db_name, conn)[0] == [(4,)]")
SHARED_GLOBALS = {
    "execute_queries",
    "ex_base",
    "remove_comments",
    "remove_distinct",
    "remove_round",
    "pred_query_result",
}
SQLITE_GLOBALS = {
    "date",
    "preprocess_results",
    "check_sql_function_usage",
    "perform_query_on_sqlite_databases",
}


def assert_passes(depot, *tests, submission=RIGHT):
    verdict = depot.grade(submission, GOLD, tests=tests)
    assert verdict.passed, verdict.gold_detail


def test_a_test_has_exactly_the_documented_globals(depot):
    names = SHARED_GLOBALS | (SQLITE_GLOBALS if depot.dialect == "sqlite" else set())
    assert_passes(depot, checking(f"assert set(globals()) - {{'__builtins__'}} == {names}"))


def test_the_arguments_and_helpers(depot):
    source = checking(
        f"assert (pred_sqls, sol_sqls, db_name) == ([{RIGHT!r}, 'SELECT 7'], [{GOLD!r}], 'depot')",
        "assert pred_query_result == [(7,)]",
        "rows, error, timed_out = execute_queries(['SELECT nope', 'DELETE FROM sites'], 'another')",
        "assert rows is None and 'nope' in error and timed_out is False",
        "assert execute_queries([], db_name, conn) == (None, None, False)",
        "assert execute_queries([5], db_name, conn)[1]",
        "cursor = conn.cursor()",
        "cursor.execute('SELECT count(*) FROM sites')",
        "assert cursor.fetchone() == (4,)",
        "up, down = ['SELECT id FROM sites ORDER BY id'], ['SELECT id FROM sites ORDER BY id DESC']",
        "assert ex_base(up, down, db_name, conn) == 1",
        "assert ex_base(up, down, db_name, conn, {'order': True}) == 0",
        "assert ex_base(['SELECT ROUND(1.26, 1)'], ['SELECT 1.26'], db_name, conn) == 0",
        "assert ex_base(up, ['SELECT nope'], db_name, conn) == 0",
        "assert remove_round(remove_distinct(remove_comments(['/**/ a distinct round(b, 1)']))) == ['a b']",
        "return 0",
    )
    assert_passes(depot, source, submission=[RIGHT, "SELECT 7"])


def test_sqlites_own_helpers(open_depot):
    source = checking(
        "assert preprocess_results([(1.239, date(2024, 3, 1), [1])]) == [(1.24, '2024-03-01', '[1]')]",
        "assert check_sql_function_usage(pred_sqls, ['delete', 'WHERE']) == 1",
        "assert check_sql_function_usage(pred_sqls, ['delete', 'join']) == 0",
        "assert perform_query_on_sqlite_databases('SELECT 1', db_name, conn) == ([(1,)], conn)",
    )
    assert_passes(open_depot("sqlite"), source)
    raising = checking("perform_query_on_sqlite_databases('SELECT nope', db_name, conn)")
    assert not open_depot("sqlite").grade(RIGHT, GOLD, tests=raising).passed


def test_a_timeout_in_a_helper_is_returned(open_depot):
    source = checking(f"assert execute_queries({ENDLESS!r}, db_name, conn) == (None, None, True)")
    assert_passes(open_depot("sqlite", sql_timeout=0.5), source)


def test_tests_run_in_order_on_the_submissions_connection(depot):
    first = checking("assert not execute_queries('INSERT INTO notes VALUES (1)', db_name, conn)[1]")
    second = checking("assert execute_queries('SELECT * FROM notes', db_name)[0] == [(1,)]")
    assert_passes(depot, first, "no_test_case = 1", second, submission="CREATE TEMP TABLE notes (a int)")


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("import math", "math.pi"),
        ("from math import *", "pi"),
        ("def helper(): pass", "[helper() for _ in 'a']"),
    ],
)
def test_top_level_names_are_seen_only_under_corrected_grading(open_depot, top, line):
    official, corrected = (
        open_depot("sqlite").grade(RIGHT, GOLD, grading, tests=checking(line, top=top))
        for grading in ("official", "corrected")
    )
    assert (official.cause, official.task_at_fault, corrected.passed) == ("test_broken", True, True)
    assert official.disagreement.rule == corrected.disagreement.rule == "test_names"


@pytest.mark.parametrize(
    ("submission", "tests", "cause", "words"),
    [
        ("DELETE FROM sites", [checking("pass"), FOUR_ARE_LEFT], "test_failed", "Test 2 failed"),
        (
            "DROP TABLE sites",
            [checking("conn.cursor().execute('SELECT * FROM sites')")],
            "test_failed",
            "Test 1",
        ),
        ("SELECT 1", [checking("assert pred_query_result is None, secret")], "test_failed", "Test 1"),
        (RIGHT, [checking("assert False, 'secret'")], "gold_fails_own_test", "fails the gold too"),
        (RIGHT, [checking("raise SystemExit(0)")], "gold_fails_own_test", "Test 1"),
        (RIGHT, ["raise KeyboardInterrupt"], "gold_fails_own_test", "Test 1"),
        (RIGHT, [checking("conn.close()", "assert 0")], "gold_fails_own_test", "Test 1"),
        (RIGHT, [checking("secret")], "test_broken", "a name"),
        (RIGHT, [FOUR_ARE_LEFT, "def secret(:"], "test_broken", "Test 2 is broken: it does not compile"),
    ],
)
def test_a_failure_is_laid_at_the_right_door(depot, submission, tests, cause, words):
    verdict = depot.grade(submission, GOLD, tests=tests)
    assert (verdict.cause, verdict.task_at_fault, verdict.sql_error) == (cause, cause != "test_failed", None)
    assert words in verdict.explanation
    assert "secret" not in repr(verdict)


def test_with_no_gold_sql_a_failure_is_the_submissions(open_depot):
    assert open_depot("sqlite").grade("SELECT 1", (), tests=FOUR_ARE_LEFT).cause == "test_failed"


@pytest.mark.parametrize(
    "line",
    [
        "while True: print('secret')",
        "while True: execute_queries('SELECT 1', db_name, conn)",
        f"conn.cursor().execute({ENDLESS!r})",
    ],
)
def test_an_endless_test_is_stopped(depot, line, capsys):
    verdict = depot.grade(GOLD, GOLD, tests=checking(line), seconds=0.2)
    assert (verdict.cause, verdict.task_at_fault, verdict.timed_out) == ("test_timed_out", True, False)
    assert capsys.readouterr().out == ""


def test_a_test_that_only_the_submission_makes_endless_is_not_at_fault(open_depot):
    source = checking("import time", "while pred_query_result: time.sleep(0.01)")
    verdict = open_depot("sqlite").grade("SELECT 1", GOLD, tests=source, seconds=1)
    assert (verdict.cause, verdict.task_at_fault) == ("test_timed_out", False)


def test_what_tests_print_goes_only_to_their_own_details(open_depot, capsys, monkeypatch):
    depot, meeting, stdout = open_depot("sqlite"), threading.Barrier(3, timeout=60), sys.stdout
    monkeypatch.setattr(threading, "meeting", meeting, raising=False)

    def grade(word):
        source = checking(
            "import sys, threading",
            f"threading.meeting.wait(); print('{word}-out'); sys.stderr.write('{word}-err')",
            f"threading.meeting.wait(); assert False, '{word}-assertion'",
        )
        return depot.grade(GOLD, GOLD, tests=source).gold_detail

    with ThreadPoolExecutor() as pool:
        details = pool.map(grade, ["first", "second"])
        meeting.wait()
        print("bystander")
        meeting.wait()
        first, second = details
    assert all(f"first-{kind}" in first for kind in ("out", "err", "assertion"))
    assert "second" not in first and "first" not in second
    assert capsys.readouterr() == ("bystander\n", "")
    assert sys.stdout is stdout


def test_warnings_as_errors_do_not_break_a_test(open_depot):
    with warnings.catch_warnings(action="error"):
        assert_passes(open_depot("sqlite"), checking(r"assert '\d' is not 1"))


@pytest.mark.postgres
@pytest.mark.parametrize(
    "query", ["execute_queries('SELECT 1', db_name)", "conn.cursor().execute('SELECT 1')"]
)
def test_a_dead_server_is_never_a_verdict(tmp_path, monkeypatch, query):
    with host_depot(tmp_path, "postgresql") as host:
        depot = Depot(host.access)
        monkeypatch.setattr(threading, "stop_server", host.close, raising=False)
        source = checking(
            "import threading", "threading.stop_server()", f"try: {query}", "except Exception: pass"
        )
        with pytest.raises(DatabaseError):
            depot.grade(RIGHT, GOLD, tests=source)
        depot.engine.close()


@pytest.mark.postgres
def test_an_outage_in_the_other_grading_leaves_the_verdict(tmp_path, monkeypatch):
    with host_depot(tmp_path, "postgresql") as host:
        depot = Depot(host.access)
        monkeypatch.setattr(threading, "stop_server", host.close, raising=False)
        source = checking(
            "try: threading.stop_server()",
            "except NameError: return",
            "execute_queries('SELECT 1', db_name)",
            top="import threading",
        )
        assert depot.grade(RIGHT, GOLD, tests=source) == Verdict(passed=True)
        with pytest.raises(DatabaseError):
            depot.grade(RIGHT, GOLD, tests=source)
        depot.engine.close()


@pytest.mark.parametrize(
    ("query", "assertion", "passed", "luck"),
    [
        ("SELECT id FROM sites", "rows == [(1,), (2,), (3,), (4,)]", True, True),
        ("SELECT 5 - id FROM sites", "rows == [(1,), (2,), (3,), (4,)]", False, True),
        ("SELECT id FROM sites", "rows == [(1,), (2,)]", False, False),
        ("SELECT id FROM sites", "sorted(rows) == [(1,), (2,), (3,), (4,)]", True, False),
        ("SELECT id FROM sites ORDER BY id", "rows == [(1,), (2,), (3,), (4,)]", True, False),
    ],
)
def test_a_verdict_that_rests_on_the_servers_order_says_so(depot, query, assertion, passed, luck):
    test = checking(f"rows = execute_queries({query!r}, db_name, conn)[0]", f"assert {assertion}")
    verdict = depot.grade(RIGHT, GOLD, tests=test)
    assert verdict.passed == passed
    assert ("was luck" in (verdict.warning or "")) == (luck and depot.dialect == "postgresql")
