"""Robust grading fails what the recheck finds `accepted_but_differs`, and nothing else."""

import sqlite3
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.recent import Recent
from pytest_birdinteract.engines.postgres.trial_copies import TrialCopies
from pytest_birdinteract.engines.sqlite.workspace import SqliteWorkspace
from pytest_birdinteract.engines.workspace import SqlFailed
from pytest_birdinteract.grading.recheck import prepared
from tests.grading.depot import DIALECTS, write_set

DEAR = "SELECT name FROM sites WHERE rent {}"
LUCKY, RIGHT, AT_AN_EDGE = DEAR.format(">= 20"), DEAR.format("+ 0 > 20"), DEAR.format("BETWEEN 20.001 AND 99")
TASKS = {
    "dear": {"gold": DEAR.format("> 20")},
    "stored": {
        "category": "Management",
        "gold": "CREATE TABLE dear AS " + DEAR.format("> 20"),
        "follow_up": {"request": "How many?", "gold": "SELECT count(*) FROM dear"},
    },
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Benchmark(write_set(tmp_path_factory.mktemp("robust"), "sqlite", TASKS, "robust")) as opened:
        yield opened


def verdict_on(bench, *sqls, task_id="dear"):
    with bench.episode(task_id) as task:
        for sql in sqls:
            task.submit_sql(sql)
    return task.record.phases[len(sqls) - 1].attempts[-1].verdict


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_lucky_answer_fails_and_one_that_differs_at_an_edge_passes(tmp_path, dialect):
    with Benchmark(write_set(tmp_path, dialect, TASKS, "strict"), grading="robust") as bench:
        causes = [verdict_on(bench, sql).cause for sql in (LUCKY, RIGHT, AT_AN_EDGE, DEAR.format("> 35"))]
    assert causes == ["differs_on_recheck", None, None, "row_count"]


def test_writes_are_rechecked_too(bench):
    assert verdict_on(bench, f"CREATE TABLE dear AS {LUCKY}", task_id="stored").cause == "differs_on_recheck"


def test_a_follow_up_may_work_out_afresh_what_the_first_phase_stored(bench):
    afresh = "SELECT count(*) FROM sites WHERE rent > 20"
    assert verdict_on(bench, f"CREATE TABLE dear AS {RIGHT}", afresh, task_id="stored").passed


def test_a_golds_copies_are_prepared_once_and_change_no_verdict(bench, monkeypatch):
    monkeypatch.setattr(prepared, "_kept", Recent(8))
    alone = verdict_on(bench, LUCKY)
    prepared._kept.clear()
    verdict_on(bench, RIGHT)
    monkeypatch.setattr(prepared, "_prepare", None)
    assert verdict_on(bench, LUCKY) == alone
    assert alone.cause == "differs_on_recheck"


def test_a_copy_that_is_used_again_changes_no_verdict(tmp_path, monkeypatch):
    # The second and third leave something behind, which no rollback takes away.
    sqls = [LUCKY, f"{RIGHT} AND pg_try_advisory_lock(1)", f"{RIGHT} AND setseed(0)::text = ''", RIGHT, LUCKY]
    borrow, used = TrialCopies.borrow, []

    @contextmanager
    def noting(self, template):
        with borrow(self, template) as connection:
            used.append(connection.role)
            yield connection

    monkeypatch.setattr(TrialCopies, "borrow", noting)
    with Benchmark(write_set(tmp_path, "postgresql", TASKS, "robust")) as bench:
        verdicts = [verdict_on(bench, sql) for sql in sqls]
    assert [each.passed for each in verdicts] == [False, True, True, True, False]
    assert verdicts[0] == verdicts[-1]
    assert used == used[:1] * 3


def test_sql_that_compiles_to_the_golds_steps_needs_no_altered_copy(bench, monkeypatch):
    monkeypatch.setattr(SqliteWorkspace, "holding", None)
    assert verdict_on(bench, "SELECT s.name AS site FROM sites s WHERE (s.rent > 20)").passed


@pytest.mark.parametrize("pair", [("0.1", "0.10000000000000002"), ("x'0001'", "x'0002'"), ("'a'", "'A'")])
def test_constants_that_sqlite_explains_alike_are_told_apart(pair):
    with closing(sqlite3.connect(":memory:")) as connection:
        workspace = SqliteWorkspace(SimpleNamespace(connection=connection), 5)
        assert workspace.compiles_alike("SELECT 1", "SELECT (1) AS one")
        assert not workspace.compiles_alike(*(f"SELECT {each}" for each in pair))


def time_out(monkeypatch, sql, when):
    run, calls = SqliteWorkspace.run, count()

    def stalling(self, sqls):
        if list(sqls) == [sql] and when(next(calls)):
            raise SqlFailed("interrupted", timed_out=True)
        return run(self, sqls)

    monkeypatch.setattr(SqliteWorkspace, "run", stalling)


@pytest.mark.parametrize("sql", [LUCKY, TASKS["dear"]["gold"]])
def test_a_stall_on_an_altered_copy_changes_nothing(bench, monkeypatch, sql):
    expected = verdict_on(bench, LUCKY)
    monkeypatch.setattr(prepared, "_kept", Recent(8))
    time_out(monkeypatch, sql, lambda call: call == 2)
    assert verdict_on(bench, LUCKY) == expected


def test_sql_that_keeps_timing_out_is_an_error_and_no_pass(bench, monkeypatch):
    time_out(monkeypatch, LUCKY, lambda call: call > 0)
    with pytest.raises(DatabaseError, match="ran out of time"):
        verdict_on(bench, LUCKY)


def test_a_strict_run_can_be_regraded_robustly(run_pytest, run_birdi, tmp_path):
    (tmp_path / "sql.jsonl").write_text(f'{{"instance_id": "dear", "pred_sqls": "{LUCKY}"}}')
    folder = write_set(tmp_path / "set", "sqlite", {"dear": TASKS["dear"]}, "strict")
    run = run_pytest(f"--birdi-set={folder}", f"--birdi-predictions={tmp_path / 'sql.jsonl'}")
    assert run.summary["reward"] == 100
    result = run_birdi("regrade", run.run_dir, "--grading", "robust", "--out", tmp_path / "robust")
    assert result.code == 0, result.err
    assert "On an altered copy the SQL returns other rows" in " ".join(result.out.split())
    summary = run_birdi("report", tmp_path / "robust").out
    assert "grading=robust" in summary and "Recheck: not done" not in summary
