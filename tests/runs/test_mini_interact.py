"""The real public release, with placeholder gold."""

import json

import pytest

from tests.support.environment import SHARED
from tests.support.model_server import call

pytestmark = pytest.mark.shared

MINI = SHARED / "mini-interact"
GOLD = SHARED / "mini-interact-placeholder-gold.jsonl"
OPTIONS = f"--birdi-set={MINI}", f"--birdi-gold={GOLD}"


def records(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").split("\n") if line]


@pytest.fixture
def missing():
    names = {task["selected_database"] for task in records(MINI / "mini_interact.jsonl")}
    return sorted(name for name in names if not list((MINI / name).glob("*.sqlite")))


@pytest.fixture
def playable(missing):
    return "-m", f"not ({' or '.join(missing)})"


def test_asking_for_every_task_names_the_missing_databases(run_pytest, missing):
    run = run_pytest(*OPTIONS, "--birdi-agent=oracle")
    assert (run.result.ret, len(missing)) == (pytest.ExitCode.USAGE_ERROR, 3)
    assert [name for name in missing if name not in run.output] == []


def test_the_oracle_passes(run_pytest, playable):
    run = run_pytest(*OPTIONS, *playable, "--birdi-agent=oracle")
    run.result.assert_outcomes(passed=261, deselected=39)
    assert (run.summary["set_size"], run.summary["reward"]) == (300, 100)


@pytest.mark.parametrize("mode", ["c", "a"])
def test_a_scripted_model_asks_and_then_passes(run_pytest, playable, model_server, mode):
    gold = {record["instance_id"]: record["sol_sql"][0] for record in records(GOLD)}
    # Two tasks have the same request, so the script goes by the order of play.
    in_order = (task["instance_id"] for task in records(MINI / "mini_interact.jsonl"))
    answers = (gold[name] for name in in_order if name in gold)

    def script(request):
        if not request.tools:
            return "<s>unanswerable()</s>"
        if request.turn == 0:
            return call("ask_user", question="Which table is it?")
        return call("submit_sql", sql=next(answers))

    model_server.script = script
    run = run_pytest(*OPTIONS, *playable, *model_server.options(), f"--birdi-mode={mode}")
    run.result.assert_outcomes(passed=261, deselected=39)
    assert len(model_server.requests) == 3 * 261
