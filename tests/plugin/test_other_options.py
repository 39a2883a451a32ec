"""pytest's own options must not change a score, or pay for more than the run."""

import pytest

from tests.support.model_server import call
from tests.support.shop import FIRST, shop_task

# What pytest-rerunfailures does.
RERUNNING = """
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
    runtestprotocol(item, nextitem=nextitem, log=False)
    runtestprotocol(item, nextitem=nextitem)
    return True
"""


@pytest.mark.parametrize("options", [["--setup-only"], ["--dist=each", "--tx=2*popen"]], ids=" ".join)
def test_an_option_that_would_pay_for_nothing_is_refused(run_pytest, shop, model_server, options):
    run = run_pytest(shop(1), *model_server.options(), *options)
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert f"{options[0]} would play" in run.output
    assert model_server.requests == []
    assert not run.run_dir.exists()


def test_the_setup_plan_plays_nothing(run_pytest, shop, model_server):
    run = run_pytest(shop(1), *model_server.options(), "--setup-plan")
    assert run.result.ret == pytest.ExitCode.OK, run.output
    assert "birdi_episode" in run.output
    assert model_server.requests == []


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_warnings_as_errors_change_no_score(run_pytest, shop, agent, workers):
    test = "def test_case(*_):\n    import warnings\n    warnings.warn('test_' + 'canary')"
    task = shop_task(1, follow_up=False, category="Management", test_cases=[test])
    warning = agent("import warnings; warnings.warn('The agent is old.'); i.submit_sql(FIRST)")
    run = run_pytest(shop(task), warning, "-W", "error", workers)
    run.result.assert_outcomes(passed=1)
    assert "The agent is old." in run.output
    assert "test_canary" not in run.output


def test_a_rerun_reports_the_same_result_and_makes_no_call(run_pytest, shop, pytester, model_server):
    model_server.script = lambda _: call("submit_sql", sql=FIRST)
    tasks = shop(shop_task(1), shop_task(2, follow_up=False))
    calm = run_pytest(tasks, *model_server.options())
    calls = len(model_server.requests)
    pytester.makeconftest(RERUNNING)
    rerun = run_pytest(tasks, *model_server.options())
    rerun.result.assert_outcomes(passed=1, failed=1)
    assert rerun.summary["reward"] == calm.summary["reward"] == 85
    assert len(model_server.requests) == 2 * calls
