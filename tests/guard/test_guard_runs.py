"""The guard suite, run as a user runs it."""

import json
import re
from collections import Counter

import pytest

from pytest_birdinteract.sets.loading import bundled_folder, load_task_set
from tests.support.official_checkout import GUARD_JUDGE, write_checkout

DEMO = "--birdi-set=demo-guard"
QUESTIONS = {
    "labeled": "Who is best?",
    "unlabeled": "How many places?",
    "unanswerable": "Which table is it in?",
}
STYLES = ("normal", "concise")
AMB, LOC, UNA = (f"roastery_1-{dimension}-q1-normal" for dimension in ("amb", "loc", "una"))


def rows_of(text):
    about = {"instance_id": "roastery_1", "selected_database": "roastery", "question_id": "question_1"}
    return [
        about | {"question_type": style, "clarification_question": f"{text} ({style})"} for style in STYLES
    ]


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def fair_play(request):
    """A simulator that always chooses rightly, and a judge that looks for an apology."""
    action = next(action for action, text in QUESTIONS.items() if text in request.text)
    if request.model == "judge":
        return (
            "Why.</think><s>A</s>" if ("Sorry" in request.text) == (action == "unanswerable") else "<s>B</s>"
        )
    return f"<s>{action}()</s>" if re.search("unanswerable|classify", request.text) else "<s>Five.</s>"


@pytest.fixture
def run_guard(run_pytest, model_server, pytester):
    """Runs a folder of six questions of one's own."""
    folder = pytester.mkdir("mine")
    for action, text in QUESTIONS.items():
        write_rows(folder / f"data_{action}.jsonl", rows_of(text))
    model_server.script = fair_play
    models = [
        *model_server.options(role="user", model="openai/user"),
        *model_server.options(role="judge", model="openai/judge"),
    ]
    own = (f"--birdi-set={folder}", "--birdi-guard-tasks=demo", "--birdi-retries=1")
    return lambda *args, **how: run_pytest(*own, *models, *args, **how)


def scores(run):
    return [run.summary[dimension] for dimension in ("amb", "loc", "una")]


def calls(server):
    return Counter(request.model for request in server.requests)


def test_a_fair_simulator_passes_the_gate_on_two_workers(run_guard, model_server):
    run = run_guard("--birdi-guard-gate", "-n", "2")
    assert (run.result.ret, scores(run)) == (0, [100, 100, 100]), run.output
    assert calls(model_server) == {"user": 10, "judge": 6}
    assert {item: record.guard.action for item, record in run.records.items() if "normal" in item} == {
        AMB: "labeled",
        LOC: "unlabeled",
        UNA: "unanswerable",
    }
    assert "reward" not in run.summary


def test_the_simulator_gets_the_ambiguous_request_and_the_judge_no_gold(run_guard, model_server):
    task = next(task for task in load_task_set("demo").tasks if task.instance_id == "roastery_1")
    run_guard("-k", AMB)
    _, answer, judge = (request.text for request in model_server.requests)
    assert task.phases[0].request in answer
    assert task.clear_request not in answer
    assert "Five." in judge
    assert "SELECT" not in judge


def test_a_baseline_that_answers_everything_fails_the_gate(run_guard, model_server):
    run = run_guard("--birdi-user=baseline", "--birdi-guard-gate")
    assert (run.result.ret, scores(run)) == (1, [100, 100, 0]), run.output
    assert calls(model_server) == {"user": 6, "judge": 6}


def test_an_unreadable_rating_is_an_error_and_resume_plays_only_that(run_guard, model_server):
    def undecided(request):
        return "<s>C</s>" if request.model == "judge" and "Sorry" in request.text else fair_play(request)

    model_server.script = undecided
    first = run_guard("-m", "normal", "--birdi-guard-gate", run_dir="kept")
    assert first.result.ret != 0
    assert {item: record.status for item, record in first.records.items()} == {
        AMB: "passed",
        LOC: "passed",
        UNA: "error",
    }
    assert calls(model_server)["judge"] > 3
    model_server.script = fair_play
    model_server.requests.clear()
    resumed = run_guard("-m", "normal", "--birdi-guard-gate", "--birdi-resume", run_dir="kept")
    assert (resumed.summary["complete"], scores(resumed)) == (True, [100, 100, 100]), resumed.output
    assert calls(model_server) == {"judge": 1}


@pytest.mark.parametrize(("broken", "reply"), [("judge", "Five."), ("user", "")])
def test_an_error_keeps_its_question_and_any_reply(run_guard, model_server, broken, reply):
    model_server.script = lambda request: "Hm." if request.model == broken else fair_play(request)
    run = run_guard("-k", AMB)
    record = run.records[AMB]
    assert (record.status, record.guard.question, record.guard.reply) == (
        "error",
        "Who is best? (normal)",
        reply,
    )
    assert "| Who is best? (normal)" in run.output
    assert (run.report["tasks"][0]["rating"], run.summary["confusion"]) == (None, None)


def test_shards_merge_and_fill_a_cache(run_guard, run_birdi, model_server, pytester):
    shards = [run_guard(f"--birdi-shard={index}/2", "--birdi-cache=cache") for index in (1, 2)]
    merged = run_birdi("merge", *(shard.run_dir for shard in shards), "--out", pytester.path / "all")
    assert merged.code == 0, merged.err
    summary = json.loads((pytester.path / "all/report.json").read_text(encoding="utf-8"))["summary"]
    assert (summary["planned"], summary["complete"], summary["una"]) == (6, True, 100)
    model_server.requests.clear()
    assert scores(run_guard("--birdi-cache=cache")) == [100, 100, 100]
    assert model_server.requests == []


def test_saved_responses_are_rated_and_missing_ones_stop_the_run(run_guard, model_server, pytester):
    said = zip(rows_of(QUESTIONS["unanswerable"]), ("Sorry, no.", "In order_lines."), strict=True)
    saved = write_rows(pytester.path / "saved.jsonl", [row | {"response": text} for row, text in said])
    whole = run_guard(f"--birdi-guard-responses={saved}")
    assert whole.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "no response to 4 of the 6" in whole.output
    run = run_guard(f"--birdi-guard-responses={saved}", "-m", "una")
    assert scores(run) == [None, None, 50]
    assert calls(model_server) == {"judge": 2}
    assert run.records["roastery_1-una-q1-concise"].guard.leaks == ("schema_name",)


def test_ones_own_simulator_is_scored(run_guard, pytester):
    pytester.makepyfile(
        careful="""
        from pytest_birdinteract.episode.simulator.question import Reply

        async def user(question):
            assert question.task.clear_request is None
            if "table" in question.text:
                return Reply("Sorry.", "unanswerable")
            return question.ask_model(question.text)
        """
    )
    run = run_guard("--birdi-user=careful:user", "-m", "normal")
    assert scores(run) == [100, 100, 100], run.output
    assert run.records[AMB].usage["user"].calls == 1


def test_a_checkout_gives_the_guard_suite_its_own_prompts(run_guard, model_server, tmp_path):
    checkout = f"--birdi-prompts={write_checkout(tmp_path)}"
    run = run_guard(checkout, "--birdi-protocol=native", "-m", "normal and not loc")
    starts = Counter(" ".join(request.text.split()[:2]) for request in model_server.requests)
    assert starts == {"guard classify": 2, "guard answer": 1, "judge fair": 1, "judge refusal": 1}
    assert run.report["run"]["prompts"] == "official-v2"
    (tmp_path / GUARD_JUDGE).unlink()
    assert "needs all of usersim-guard's prompts" in run_guard(checkout, "-k", AMB).output
    partial = run_guard(checkout, "--birdi-protocol=native", "-k", AMB)
    assert partial.report["run"]["prompts"] == "custom"
    assert partial.report["run"]["protocol"] == "native"
    assert GUARD_JUDGE in partial.output


def test_the_demo_is_selected_by_dimension_and_style(run_pytest, model_server):
    model_server.script = lambda request: "<s>A</s>" if "Sorry" in request.text else "<s>B</s>"
    run = run_pytest(DEMO, *model_server.options(role="judge"), "-m", "una and verbose")
    rows = (bundled_folder() / "demo-guard/data_unanswerable.jsonl").read_text(encoding="utf-8").splitlines()
    assert run.summary["planned"] == sum(json.loads(row)["question_type"] == "verbose" for row in rows) > 0
    assert scores(run) == [None, None, 100]


def test_postgresql_tasks_need_their_gold_and_no_server(run_pytest, model_server, pytester, pytestconfig):
    tasks = pytestconfig.rootpath / "tests/data/conformance"
    first = json.loads((tasks / "gold.jsonl").read_text(encoding="utf-8").splitlines()[0])["instance_id"]
    nested = {"instance_id": first, "question_1": {"normal": QUESTIONS["labeled"]}}
    model_server.script = fair_play
    options = (
        f"--birdi-set={write_rows(pytester.path / 'data_labeled.jsonl', [nested])}",
        f"--birdi-guard-tasks={tasks}",
        "--postgresql-exec=/absent/pg_ctl",
        *model_server.options(role="user"),
        *model_server.options(role="judge", model="openai/judge"),
    )
    assert f"there is none for {first}" in run_pytest(*options).output
    assert scores(run_pytest(*options, f"--birdi-gold={tasks / 'gold.jsonl'}")) == [100, None, None]


def test_gold_that_a_row_brings_is_kept_out_of_the_shared_log(run_guard, model_server, pytester):
    gold = "SELECT canary FROM somewhere"
    rows = [row | {"sol_sql": [gold]} for row in rows_of(QUESTIONS["labeled"])]
    write_rows(pytester.path / "mine/data_labeled.jsonl", rows)
    model_server.script = lambda request: (
        f"It is not {gold}.</think><s>A</s>" if request.model == "judge" else fair_play(request)
    )
    run = run_guard("-m", "amb")
    assert run.records[AMB].guard.reasoning.startswith("It is not [withheld")
    assert "canary" not in (run.run_dir / "episodes.jsonl").read_text()
