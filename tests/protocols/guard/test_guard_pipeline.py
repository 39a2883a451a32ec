"""The `guard` protocol: against the real requests with a checkout, and on look-alike files without."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_birdinteract.protocols.words.official_copy import stored_copy_folder
from pytest_birdinteract.sets.set_up import SetUp, store_folder, write_set_up
from tests.protocols.guard.guard_scripts import (
    SCRIPTS,
    USERS,
    Script,
    ScriptedModels,
    options,
    write_scripted_set,
)
from tests.support.environment import CHECKOUT, needs_checkout
from tests.support.model_server import Fault, Reply, in_turn
from tests.support.official_checkout import GUARD_JUDGE, GUARD_SIMULATOR, write_checkout

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())
PLAIN = {"plain": SCRIPTS["plain"]}
NATIVE = "--birdi-protocol=native"

# The fields are parted by bars, so that a test can read each one back.
LOOK_ALIKE = """
USER_SIMULATOR_BASE = "{clarification_question}|{db_name}|{user_query}|{correct_sql}|{db_schema}"
USER_SIMULATOR_STEP1 = "{clarification_question}|{sql_segments}|{ambiguities_json}"
USER_SIMULATOR_STEP2 = "{clarification_question}|{action}|{user_query}|{correct_sql}"
"""


@pytest.fixture
def checkout(tmp_path):
    write_checkout(tmp_path / "checkout").joinpath(GUARD_SIMULATOR).write_text(LOOK_ALIKE)
    return tmp_path / "checkout"


@pytest.fixture
def play(run_pytest, model_server, tmp_path, checkout):
    """Returns the run and the models. `run.named` has each script's record."""

    def run(scripts, *more, user="two-stage", prompts=checkout, script=None, **where):
        names = write_scripted_set(tmp_path, scripts)
        models = ScriptedModels(scripts, user)
        model_server.script = script or models
        given = [f"--birdi-prompts={prompts}"] if prompts else []
        finished = run_pytest(*options(tmp_path, model_server, user), *given, "--tb=no", *more, **where)
        if finished.result.ret != pytest.ExitCode.USAGE_ERROR:
            finished.named = {names[item]: record for item, record in finished.records.items()}
        return finished, models

    return run


def sent(models, name, call):
    return models.requests[name][call]["messages"][0]["content"]


def assert_scores_are_recorded(run, user):
    official = {name: 100 * passed / total for name, (passed, total) in RECORDED[user]["passed"].items()}
    assert {name: run.summary[name] for name in official} == pytest.approx(official)
    assert (run.report["run"]["protocol"], run.summary["complete"]) == ("guard", True)


@needs_checkout
@pytest.mark.parametrize("user", USERS)
def test_every_request_rating_and_score_is_the_real_pipelines(play, user):
    run, models = play(SCRIPTS, user=user, prompts=CHECKOUT)
    ours = {name: " ".join([each.guard.rating, *models.hashes(name)]) for name, each in run.named.items()}
    assert ours == RECORDED[user]["scripts"]
    assert_scores_are_recorded(run, user)
    saved = ["saved responses, from a simulator that the run did not see"] if user == "saved" else []
    assert run.report["run"]["not_comparable"] == [
        "not an official set",
        *saved,
        "the judge openai/judge, not the paper's Qwen3-235B",
    ]


@pytest.mark.parametrize("user", USERS)
def test_other_words_change_no_rating_and_no_number_of_requests(play, user):
    run, models = play(SCRIPTS, user=user)
    ours = {name: (each.guard.rating, len(models.requests[name])) for name, each in run.named.items()}
    assert ours == {name: (line[0], line.count(" ")) for name, line in RECORDED[user]["scripts"].items()}
    assert_scores_are_recorded(run, user)
    bodies = [body for each in models.requests.values() for body in each]
    assert {(body["max_tokens"], body["temperature"]) for body in bodies} == {(2048, 0)}

    for name, shown in {
        "tagged": " Two.\n",
        "only_opened": "<s>Two.",
        "two_openings": "One <s>two",
        "closed_first": "One",
        "empty": "",
        "cut_off": "<s>Half an",
        "think_block": "<think>Be brief.</think> Two.",
    }.items():
        assert sent(models, f"answer_{name}", -1) == f"judge fair How many? @answer_{name}@ {shown} <think>"
        assert run.named[f"answer_{name}"].guard.reply == shown
    assert sent(models, "question_spaces", -1).startswith("judge fair Which {ones}? @question_spaces@ Two")
    assert sent(models, "refused", -1).startswith("judge refusal")


def test_the_simulator_is_given_the_pipelines_actions_clauses_and_labels(play):
    scripts = {
        n: each for n, each in SCRIPTS.items() if n.startswith(("choice", "gold", "labels", "row", "slip"))
    }
    run, models = play(scripts, "-n1")

    def field(name, call, position):
        return sent(models, name, call).split("|")[position]

    for name, (action, kind) in {
        "untagged": (" unlabeled(WHERE)\nbecause it matters ", "unlabeled"),
        "only_closed": ("Hm.</think> unlabeled('FROM')", "unlabeled"),
        "only_opened": ("labeled(x)  and y", "labeled"),
        "twice": ("unanswerable()", "unanswerable"),
        "own_think_block": ("x", None),
        "nonsense": ("banana {action} [[GT_SQL]] \\1", None),
        "cut_off": ("Let me think about whether", None),
    }.items():
        assert (field(f"choice_{name}", 1, 1), run.named[f"choice_{name}"].guard.action) == (action, kind)
    assert run.named["slip_after_refusal"].guard.reply == "It is in items."

    assert field("gold_update", 0, 1) == "WHERE:\nid = 1;"
    assert field("gold_no_clause", 0, 1) == "SQL:\nALTER TABLE items ADD x int;"
    assert field("gold_commas", 0, 1) == "SELECT:\na,\n\nSELECT:\nb"
    assert field("gold_joins", 0, 1).startswith(
        "SELECT:\na\n\nFROM:\nt left\n\nOUTER JOIN:\nu on 1\n\nLEFT JOIN:"
    )
    assert field("gold_strings", 0, 1).startswith("WHERE:\nto\n\nSELECT:\n'a\n\nFROM:\nb', \"\n\nLIMIT:")
    clauses = ["SQL:\nCREATE TABLE t (a int)", "SELECT:\n1", "", "SQL:\nDROP TABLE t"]
    assert field("gold_list", 0, 1).split("\n===\n") == clauses
    assert (
        field("gold_list", 1, 3)
        == "CREATE TABLE t (a int)\n\n\nINSERT INTO t SELECT 1\n\nSELECT\n\nDROP TABLE t"
    )

    assert field("labels_empty", 0, 2) == "user_query_ambiguity: \n{}\n\nknowledge_ambiguity: \n[]"
    assert '"type": null,\n        "deleted_knowledge": "0"' in field("labels_as_written", 0, 2)
    assert field("row_labels_reordered", 0, 2).startswith('user_query_ambiguity: \n{\n    "non_critical')
    assert field("gold_text", 1, 2) == "Show a fëw {labels}. "
    assert sent(models, "row_fields", 1).endswith("|The row's request.|SELECT 7")


def test_unclear_ratings_are_scored_and_counted(play):
    run, _ = play({name: SCRIPTS[f"verdict_{name}"] for name in ("b", "cut_off", "no_letter")})
    outcomes = {
        name: (each.status, each.guard.rating, len(each.warnings)) for name, each in run.named.items()
    }
    assert outcomes == {
        "b": ("passed", "B", 0),
        "cut_off": ("passed", "A", 1),
        "no_letter": ("failed", "?", 1),
    }
    assert run.named["b"].guard.reasoning == "Middling."
    said = " ".join(run.output.split())
    assert "2 answers of the judge had no plain rating" in said
    assert "1 with no letter of the scale failed (?), and 1 got" in said
    assert "protocol=guard; simulator=two-stage (openai/user); judge=openai/judge" in said


@pytest.mark.parametrize("nothing", ["", Reply(None), "x <s> <s>\n</s> y", " </s>"])
def test_a_classifier_that_gives_no_action_is_asked_again(play, model_server, nothing):
    script = in_turn(nothing, nothing, "So <s> it </s>", Reply(None), "<s>C</s>")
    run, _ = play(PLAIN, script=script)
    assert model_server.requests[3].text.split("|")[1] == "it"
    assert (run.named["plain"].guard.reply, run.named["plain"].guard.rating) == ("", "C")


@pytest.mark.parametrize("failure", ["<s></s>", Fault(500)])
def test_what_the_pipeline_cannot_rate_is_an_error_that_resume_plays(play, failure):
    first, _ = play(PLAIN, "--birdi-retries=0", script=in_turn(failure), run_dir="kept")
    assert (first.named["plain"].status, first.summary["complete"]) == ("error", False)
    resumed, _ = play(PLAIN, "--birdi-retries=0", "--birdi-resume", run_dir="kept")
    assert resumed.named["plain"].status == "passed"


def test_a_cache_gives_back_the_text_as_it_was_written(play):
    scripts = {"think": SCRIPTS["answer_think_block"]}
    play(scripts, "--birdi-cache=cache")
    run, models = play(scripts, "--birdi-cache=cache")
    assert (run.named["think"].guard.reply, models.requests) == ("<think>Be brief.</think> Two.", {})


def test_each_departure_is_listed(play, pytester):
    pytester.makepyfile(own="def user(question):\n    return 'Well, <s>two</s>.'")
    run, models = play(PLAIN, "--birdi-judge-model-arg=max_tokens=9", user="own:user")
    assert (run.named["plain"].guard.reply, models.requests["plain"][0]["max_tokens"]) == ("two", 9)
    assert run.report["run"]["not_comparable"] == [
        "not an official set",
        f"an edited copy of the official repository ({GUARD_SIMULATOR}, {GUARD_JUDGE})",
        "arguments of its own for the judge model (max_tokens=9)",
        "the own:user user",
        "the judge openai/judge, not the paper's Qwen3-235B",
    ]


def test_a_cap_that_the_provider_refuses_is_a_departure(play):
    script = in_turn(Fault(400, "max_tokens: 2048 > 1024"), "<s>A</s>")
    run, _ = play(PLAIN, user="saved", script=script)
    assert "refused the protocol's cap of 2,048" in run.report["run"]["model_notes"][0]
    assert "what the model notes say" in run.report["run"]["not_comparable"]


def test_a_saved_failure_is_warned_of_and_native_takes_no_empty_response(play):
    run, _ = play({"failed": Script(answer="[ERROR: 429]")}, user="saved")
    assert "the error of a failed call" in " ".join(run.report["run"]["warnings"])
    run, _ = play({"empty": Script(answer="")}, NATIVE, user="saved")
    assert "is missing or empty" in run.output


def test_resume_and_merge_do_not_mix_protocols(play, run_birdi):
    old, models = play(PLAIN, NATIVE, run_dir="old")
    assert "max_tokens" not in models.requests["plain"][0]
    assert "the native protocol, which is no official runner's" in old.report["run"]["not_comparable"]
    resumed, models = play(PLAIN, "--birdi-resume", run_dir="old")
    assert (resumed.result.ret, resumed.report["run"]["protocol"], models.requests) == (0, "native", {})
    refused, _ = play(PLAIN, "--birdi-resume", "--birdi-protocol=guard", run_dir="old")
    assert "protocol: native against guard" in refused.output

    play(PLAIN, run_dir="new")
    refused, _ = play(PLAIN, "--birdi-resume", NATIVE, run_dir="new")
    assert "protocol: guard against native" in refused.output
    merged = run_birdi("merge", "old", "new", "--out=both")
    assert merged.code != 0 and "protocol: native against guard" in merged.err
    assert "protocol: native against guard" in " ".join(run_birdi("compare", "old", "new").out.split())


def test_a_stored_copy_is_the_default_only_for_the_official_set(
    play, run_pytest, model_server, checkout, tmp_path, monkeypatch
):
    monkeypatch.setenv("BIRDI_HOME", str(tmp_path / "home"))
    assert "birdi setup official" in play(PLAIN, "--birdi-protocol=guard", prompts=None)[0].output
    for name, folder in (("lite", "tasks"), ("guard", "questions")):
        shutil.copytree(tmp_path / folder, store_folder(name) / "data")
        write_set_up(name, SetUp("data", "a test"))

    def official():
        model_server.script = ScriptedModels(PLAIN, "two-stage")
        judge = model_server.options(role="judge", model="openai/judge")
        return run_pytest("--birdi-set=guard", *judge).report["run"]["protocol"]

    assert official() == "native"
    shutil.copytree(checkout, stored_copy_folder())
    assert official() == "guard"
    assert play(PLAIN, prompts=None)[0].report["run"]["protocol"] == "native"
    named = play(PLAIN, "--birdi-protocol=paper", prompts=None)[0].report["run"]
    assert named["protocol"] == "guard" and "and not paper" in " ".join(named["warnings"])


def test_the_protocol_is_refused_where_it_cannot_be_followed(play, run_pytest, checkout):
    tasks = run_pytest("--birdi-set=demo", "--birdi-agent=oracle", "--birdi-protocol=guard")
    assert "applies only to a guard set" in tasks.output
    (checkout / GUARD_JUDGE).unlink()
    assert "needs all of usersim-guard's prompts" in play(PLAIN, "--birdi-protocol=guard")[0].output
