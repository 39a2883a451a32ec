"""`--birdi-accept-errors` finishes a run whose ERROR never goes away."""

import pytest

RESUME = ("--birdi-resume", "--birdi-accept-errors")
# The first task passes phase 1, and then meets whatever outage the file names.
OUTAGE = """
i.submit_sql(FIRST)
if n == 1 and (cause := pathlib.Path("cause").read_text()):
    raise birdi.AgentOutage(f"{cause} (request req_{time.time_ns():x}0)")
i.submit_sql(SECOND)
"""


@pytest.fixture
def play(run_pytest, shop, agent, pytester):
    options = (shop(2), agent(OUTAGE))

    def run(cause, *more):
        (pytester.path / "cause").write_text(cause)
        return run_pytest(*options, *more, run_dir="run")

    return run


def test_an_error_that_comes_back_is_scored_0_and_every_report_says_so(play, run_birdi, pytester):
    assert "--birdi-accept-errors" not in play("Filtered").output
    again = play("Filtered", "--birdi-resume")
    assert not again.summary["complete"]
    assert "add --birdi-accept-errors" in again.output

    run = play("Filtered", *RESUME, "--junitxml=own.xml")
    run.result.assert_outcomes(passed=1, failed=1)
    figures = ("complete", "errors", "accepted_errors", "reward", "phase1")
    assert [run.summary[name] for name in figures] == [True, 0, 1, 50, 50]
    task = run.tasks["shop_1"]
    assert (task["accepted_error"], task["reward"], task["cause"]) == (True, 0, "agent_outage")
    assert "accepted error, scored 0" in (pytester.path / "own.xml").read_text()

    said = "1 ERROR that came back was accepted and scored 0"
    assert said in run.output
    for form in ("html", "markdown", "junit"):
        run_birdi("report", run.run_dir, f"--{form}=report.{form}")
        assert said in (pytester.path / f"report.{form}").read_text().replace("\\", "")
    for command in (
        ["compare", run.run_dir, run.run_dir],
        ["export", run.run_dir, "--format=adk", "--out=x"],
    ):
        done = run_birdi(*command)
        assert said in " ".join((done.out + done.err).split())
    assert run_birdi("regrade", run.run_dir, "--grading=corrected", "--out=regraded").code == 0
    assert said in run_birdi("report", "regraded").out

    later = play("", "--birdi-resume")
    assert [later.summary[name] for name in figures] == [True, 0, 1, 50, 50]


def test_a_new_cause_and_a_recovery_are_not_accepted(play):
    play("HTTP 503")
    for cause in ("HTTP 400", "Filtered"):
        summary = play(cause, *RESUME).summary
        assert (summary["errors"], summary["accepted_errors"]) == (1, 0)
    summary = play("", *RESUME).summary
    assert (summary["reward"], summary["accepted_errors"]) == (100, 0)


def test_a_fault_that_stops_the_run_is_never_accepted(run_pytest, shop, agent):
    stopping = agent("from pytest_birdinteract.core.errors import FatalError\nraise FatalError('Bad key.')")
    run_pytest(shop(1), stopping, run_dir="run")
    assert run_pytest(shop(1), stopping, *RESUME, run_dir="run").summary["error_causes"] == {"run_stopped": 1}


@pytest.mark.parametrize(("fault", "workers"), [("raise OSError('No')", "-n0"), ("os._exit(1)", "-n1")])
def test_an_accepted_fault_of_a_fixture_or_worker_is_a_failure(run_pytest, shop, pytester, fault, workers):
    pytester.makeconftest(f"import os, pytest\n@pytest.fixture\ndef birdi_agent():\n    {fault}")
    run_pytest(shop(1), workers, run_dir="run").result.assert_outcomes(errors=1)
    run = run_pytest(shop(1), workers, *RESUME, run_dir="run")
    run.result.assert_outcomes(failed=1)
    assert run.summary["complete"]


def test_it_needs_resume(play):
    run = play("", "--birdi-accept-errors")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "needs --birdi-resume" in run.output
