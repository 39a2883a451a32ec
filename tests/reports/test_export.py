import json
import shutil

import pytest

from pytest_birdinteract.core.records import Attempt, PhaseRecord, Step
from tests.support.made_runs import RIGHT, episode, episodes, question, write_run

MIXED_AGENT = """
from pytest_birdinteract.sets.loading import load_task_set

TASKS = load_task_set("demo").tasks

def play(interaction):
    position, task = next(pair for pair in enumerate(TASKS) if pair[1].instance_id == interaction.instance_id)
    interaction.ask_user("What do you mean?")
    for number, phase in enumerate(task.phases):
        interaction.submit_sql("SELECT 'wrong'")
        interaction.submit_sql(phase.gold if number < position % 3 else "SELECT 'still \\0 wrong \\ud800'")
"""
STEPS = (
    Step(1, "prompt", result="Instructions.", budget_left=12),
    Step(1, "model", result="I will ask.", budget_left=12, input_tokens=100, output_tokens=7),
    Step(
        1,
        "ask_user",
        {"question": "Which year?"},
        "2024.\n\n[Coins left: 10 of 12]",
        cost=2,
        budget_left=10,
        footer="\n\n[Coins left: 10 of 12]",
    ),
    Step(1, "get_schema", {}, "CREATE TABLE t", cost=1, budget_left=9),
    Step(1, "model", result="", budget_left=9, input_tokens=150, output_tokens=20),
    Step(1, "submit_sql", {"sql": "SELECT 10"}, "Passed.", cost=3, budget_left=6),
)


@pytest.fixture
def export(tmp_path, run_birdi):
    def run(played, *options, **facts):
        out = tmp_path / "out.json"
        result = run_birdi("export", write_run(tmp_path / "run", played, **facts), "--out", out, *options)
        assert out.exists() == (result.code == 0)
        result.text = out.read_text(encoding="ascii") if out.exists() else ""
        return result

    return run


def lines_of(result):
    return [json.loads(line) for line in result.text.splitlines()]


def phases_passed(finished):
    return {name: [phase["passed"] for phase in task["phases"]] for name, task in finished.tasks.items()}


def test_the_leaderboard_file_passes_the_same_phases(pytester, run_pytest, run_birdi):
    pytester.makepyfile(mixed=MIXED_AGENT)
    pytester.syspathinsert()
    played = run_pytest("--birdi-set=demo", "--birdi-agent=mixed:play", "--tb=no")
    assert {tuple(passed) for passed in phases_passed(played).values()} >= {
        (False,),
        (True, False),
        (True, True),
    }
    assert run_birdi("export", played.run_dir, "--out", "board.jsonl").code == 0
    replayed = run_pytest("--birdi-set=demo", "--birdi-predictions=board.jsonl", "--tb=no")
    assert phases_passed(replayed) == phases_passed(played)


def test_the_oracles_sql_leaves_the_private_folder_only_on_request(pytester, run_pytest, run_birdi):
    folder = run_pytest("--birdi-set=demo", "--birdi-agent=oracle", "-k", "roastery_1").run_dir
    out = pytester.path / "out"

    def holds_gold(*words):
        assert run_birdi(*words).code == 0
        return "price_per_kg" in out.read_text(encoding="utf-8")

    for kind in ("html", "json", "junit", "markdown"):
        assert not holds_gold("report", folder, f"--{kind}", out)
    assert holds_gold("report", folder, "--html", out, "--show-gold")
    export = ("export", folder, "--force", "--out", out)
    assert "--show-gold" in run_birdi(*export).err
    assert holds_gold(*export, "--show-gold")
    shutil.rmtree(folder / "private")
    assert "original folder" in run_birdi(*export, "--show-gold").err
    assert "no gold to show" in run_birdi("report", folder, "--show-gold").err


def test_each_phase_has_its_last_submission_and_each_action_its_step(export):
    result = export([episode("a", "+ --", steps=STEPS), episode("b", "--")])
    first, second = lines_of(result)
    assert "warning" not in result.err
    assert (first["subtask_1_predicted_sql"], first["subtask_2_predicted_sql"]) == (
        ["SELECT 10"],
        ["SELECT 21"],
    )
    assert (second["subtask_1_predicted_sql"], second["subtask_2_predicted_sql"]) == (["SELECT 11"], [])
    assert first["prompt_flow"][0] == {
        "model": "gpt-4o",
        "user_simulator": "gpt-4o",
        "prompt": "Instructions.",
        "response": "I will ask.",
        "action": 'ask_user({"question": "Which year?"})',
        "remaining_budget": 10,
        "action_input_tokens": 100,
        "action_output_tokens": 7,
        "action_cost": 2,
    }
    spent = [(step["action_input_tokens"], step["action_cost"]) for step in first["prompt_flow"]]
    assert spent == [(100, 2), (0, 1), (150, 3), (0, 0)]
    assert (first["prompt_flow"][-1]["prompt"], first["prompt_flow"][-1]["action"]) == ("Passed.", "")
    # The second action came in the same reply as the first, so the model had seen nothing new.
    assert first["prompt_flow"][1]["prompt"] == ""
    assert "2024." in first["prompt_flow"][2]["prompt"]
    assert second["prompt_flow"][0]["prompt"] == "Request 1 of b"


def test_the_adks_result(export):
    played = [episode("a", "+ -", steps=STEPS), *episodes("+ +", "-", "error")]
    result = json.loads(export(played, "--format=adk", "--force", settings={"mode": "a"}).text)
    assert (list(result), result["mode"]) == (["mode", "metrics", "results"], "a-interact")
    assert result["metrics"] == {
        "total_tasks": 4,
        "total_reward": 1.7,
        "average_reward": 0.425,
        "phase1_rate": 0.5,
        "phase2_rate": 0.25,
        "phase1_count": 2,
        "phase2_count": 1,
    }
    trajectory = result["results"][0].pop("tool_trajectory")
    assert trajectory[1:] == [
        {"type": "tool", "tool": "get_schema", "args": {}, "result": "CREATE TABLE t"}
        | {"cost": 1, "budget_before": 10, "budget_after": 9},
        {"type": "tool", "tool": "submit_sql", "args": {"sql": "SELECT 10"}, "result": "Passed."}
        | {"cost": 3, "budget_before": 9, "budget_after": 6},
    ]
    budget = played[0][1].budget
    spent = [result["results"][0].pop(key) for key in ("elapsed_seconds", "budget_used", "budget_remaining")]
    assert spent == [played[0][1].seconds, budget.total - budget.left, budget.left]
    assert result["results"][0] == {
        "task_id": "a",
        "instance_id": "a",
        "database": "shop",
        "phase1_passed": True,
        "phase2_passed": False,
        "has_follow_up": True,
        "total_reward": 0.7,
        "dialogue_history": [
            {"role": "agent", "content": "Which year?"},
            {"role": "user", "content": "2024."},
        ],
    }


SWEEP = [episode("a", story, item={"patience": p}) for p, story in ((0, "--"), (3, "+ +"))]
REPEATS = [episode("a", story, item={"repeat": n}) for n, story in enumerate(("+ +", "--"))]


@pytest.mark.parametrize(
    ("played", "facts", "options", "complaint"),
    [
        (episodes("+ +", "error"), {}, [], "incomplete"),
        (episodes("+ +", None), {}, [], "incomplete"),
        (episodes("+ +"), {"subset": ("-k",)}, [], "a subset"),
        (SWEEP, {"settings": {"patience": (0, 3)}}, ["--force"], "Choose --patience"),
        (REPEATS, {"settings": {"repeats": 2}}, ["--force"], "Choose --repeat"),
        (REPEATS, {"settings": {"repeats": 2}}, ["--repeat=2"], "from this run's: 0, 1"),
        ([question(1, "amb", "A")], {}, [], "guard run"),
    ],
)
def test_refusals(export, played, facts, options, complaint):
    result = export(played, *options, **facts)
    assert (result.code, complaint in result.err) == (2, True)


@pytest.mark.parametrize(
    ("played", "settings", "option", "warning"),
    [
        (SWEEP, {"patience": (0, 3)}, "--patience=0", "not standard: patience 0, not 3"),
        (REPEATS, {"repeats": 2, "grading": "corrected"}, "--repeat=1", "not standard: corrected grading"),
    ],
)
def test_one_episode_a_task_is_chosen(export, played, settings, option, warning):
    result = export(played, option, settings=settings)
    assert [line["subtask_1_predicted_sql"] for line in lines_of(result)] == [["SELECT 11"]]
    assert warning in result.err


def test_a_forced_export_gives_no_sql_for_what_was_not_scored(export):
    result = export([episode("a", "+ -", status="error", error="It died."), episode("b", None)], "--force")
    assert [line["subtask_1_predicted_sql"] for line in lines_of(result)] == [[], []]
    assert "warning: the run is incomplete" in result.err


def test_a_pass_that_the_file_cannot_repeat_is_named(export):
    idle = PhaseRecord("Do nothing.", "Management", (Attempt((" ",), RIGHT),), 1.0)
    assert "idle passed with blank SQL" in export([episode("idle", "+", phases=(idle,))]).err
