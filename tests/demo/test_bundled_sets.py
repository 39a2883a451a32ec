"""The bundled sets can be solved, and only by reading them rightly."""

import json

import pytest

from pytest_birdinteract.sets.loading import load_task_set
from tests.support.environment import PROJECT

DATA = PROJECT / "tests" / "data"
WRONG_ANSWER = {"row_count", "row_order", "value_differs", "test_failed"}

pytestmark = pytest.mark.parametrize("name", ["demo", pytest.param("demo-pg", marks=pytest.mark.postgres)])


def last_causes(run):
    return {record.item_id: record.phases[-1].attempts[-1].verdict.cause for record in run.records.values()}


def write_predictions(path, phases_by_id):
    rows = (
        {"instance_id": instance_id} | {f"subtask_{n}_predicted_sql": sql for n, sql in enumerate(phases, 1)}
        for instance_id, phases in phases_by_id.items()
    )
    path.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return path


@pytest.mark.parametrize("grading", ["official", "corrected"])
def test_the_oracle_scores_100(run_pytest, name, grading):
    run = run_pytest(f"--birdi-set={name}", "--birdi-agent=oracle", f"--birdi-grading={grading}")

    run.result.assert_outcomes(passed=25)
    assert run.summary["reward"] == 100
    assert "4 tasks have no follow-up" in run.output
    assert [warning for record in run.records.values() for warning in record.warnings] == []


def test_doing_nothing_scores_0_and_still_cleans_up(run_pytest, tmp_path, name):
    idle = {task.instance_id: [["SELECT 1"]] for task in load_task_set(name).tasks}
    predictions = write_predictions(tmp_path / "idle.jsonl", idle)

    run = run_pytest(f"--birdi-set={name}", f"--birdi-predictions={predictions}")

    run.result.assert_outcomes(failed=25)
    assert run.summary["reward"] == 0
    assert [warning for record in run.records.values() for warning in record.warnings] == []


def test_the_obvious_reading_of_every_task_runs_but_is_wrong(run_pytest, name):
    run = run_pytest(f"--birdi-set={name}", f"--birdi-predictions={DATA / name / 'wrong_readings.jsonl'}")

    run.result.assert_outcomes(failed=25)
    assert run.summary["reward"] == 0
    assert {item: cause for item, cause in last_causes(run).items() if cause not in WRONG_ANSWER} == {}


def test_right_answers_pass_however_they_are_written(run_pytest, name):
    predictions = DATA / name / "other_right_answers.jsonl"
    ids = [json.loads(line)["instance_id"] for line in predictions.read_text(encoding="utf-8").splitlines()]

    run = run_pytest(f"--birdi-set={name}", f"--birdi-predictions={predictions}", "-k", " or ".join(ids))

    passed = {instance_id: task["phases"][0]["passed"] for instance_id, task in run.tasks.items()}
    assert passed == dict.fromkeys(ids, True)


def test_the_audit_finds_nothing(run_birdi, tmp_path, name):
    run_birdi("audit", name, "--quick", "--json", tmp_path / "audit.json")

    assert json.loads((tmp_path / "audit.json").read_text(encoding="utf-8"))["findings"] == []
