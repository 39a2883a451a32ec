"""`birdi report` in the terminal, as Markdown and as JUnit."""

import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from pytest_birdinteract.core.manifest import DataCheck
from pytest_birdinteract.core.records import Disagreement, Step, Usage, Verdict
from pytest_birdinteract.core.settings import ModelSpec
from tests.support.made_runs import NASTY, episode, episodes, question, write_run

OTHER = Disagreement("rounding", "A sentence.")


@pytest.fixture
def summary_of(tmp_path, run_birdi):
    """The summary as one line, once its layout is checked."""

    def summary(played, *options, **facts):
        result = run_birdi("report", write_run(tmp_path / "run", played, **facts), *options)
        assert result.code == 0, result.err
        lines = result.out.split("\n")
        assert all(len(line) <= 100 and line.isascii() and line.isprintable() for line in lines), result.out
        return " ".join(result.out.split())

    return summary


def paid(name, dollars, seconds, story="+ +", usage=None, **options):
    usage = Usage(2, 100, 10, cost_usd=dollars, **(usage or {}))
    return episode(name, story, usage={"agent": usage}, seconds=seconds, **options)


SAMPLE = {"subset": ("sample",), "set_size": 300}


@pytest.mark.parametrize(("story", "complete"), [("--", True), ("error", False), (None, False)])
def test_only_a_complete_run_says_that_it_is(summary_of, story, complete):
    assert ("Complete: all 2 planned items were scored." in summary_of(episodes("+ +", story))) == complete


def test_a_sample_projects_the_whole_set_from_its_scored_tasks(summary_of, tmp_path, run_birdi):
    played = [paid("a", 0.1, 30), paid("b", 0.3, 120, "--"), paid("c", 0.01, 1, "error"), episode("d", None)]
    projection = (
        "300 tasks would need about $60 and about 6.2 h of play on one worker, if the rest are like the 2 "
        "scored here. One task cost $0.10 to $0.30 and took 30 s to 2 min."
    )
    assert f"Whole set: {projection}" in summary_of(played, **SAMPLE)
    run_birdi("report", tmp_path / "run", "--markdown", tmp_path / "r.md", "--html", tmp_path / "r.html")
    assert all(projection in (tmp_path / name).read_text(encoding="utf-8") for name in ("r.md", "r.html"))


@pytest.mark.parametrize(
    ("played", "facts", "said"),
    [
        ([paid("a", 0.1, 6, item={"repeat": n}) for n in range(3)], {}, "3 times, would need about $90 and"),
        ([paid("a", 0.1, 6, item={"repeat": n}) for n in range(3)], {}, "One task's 3 plays cost $0.30"),
        ([paid("a", None, 6)], {}, "need about 30 min of play"),
        ([paid("a", None, 6)], {}, "One task took 6 s. The cost is unknown."),
        ([paid("a", 0.1, 6, usage={"cached_calls": 1})], {}, "no projection, because 1 model call came from"),
        ([paid("a", 0.1, 6, "error")], {}, "no projection, because no task of the sample was played"),
        ([episode("a", "+ +", seconds=6)], {"provenance": {"agent": "my:agent"}}, "the run is not counted"),
    ],
)
def test_a_projection_claims_only_what_is_known(summary_of, played, facts, said):
    assert (
        said in summary_of(played, **SAMPLE, **facts).partition("Whole set:")[2].partition("Stop reasons")[0]
    )


@pytest.mark.parametrize("subset", [(), ("-k",), ("-m", "sample"), ("shard",)])
def test_no_other_subset_is_projected(summary_of, subset):
    assert "Whole set" not in summary_of([paid("a", 0.1, 6)], subset=subset, set_size=300)


def test_the_papers_table(summary_of):
    usage = {"agent": Usage(2, 12_000, 300, cost_usd=0.5), "user": Usage(1, 900, 40, cost_usd=0.25)}
    played = [episode("a", "+ +", usage=usage), episode("b", "-+ --", item={"category": "Management"})]
    text = summary_of(played)
    assert "Overall (2) Query (1) Management (1)" in text
    assert "Phase 1, first try 50.00 [9.5, 90.5] 100.00 [20.7, 100.0] 0.00 [0.0, 79.3]" in text
    assert "Reward 75.00 [" in text
    assert "agent 2 0 12,000 0 300 $0.50 user 1 0 900 0 40 $0.25 total 3 0 12,900 0 340 $0.75" in text
    assert "simulator=two-stage (gpt-4o); prompts=official-v2; grading=official; patience=3" in text
    assert not any(word in text.lower() for word in ("not comparable", "subset", "incomplete"))
    assert (
        "Leaderboard: comparable with published lite scores for c-Interact that used the simulator gpt-4o "
        "and the official v2 prompts, under the adk protocol. Not verified: the gold (fingerprint 0a1b)."
    ) in text


def test_a_set_without_follow_ups_shows_no_phase_2(summary_of):
    assert "Phase 2" not in summary_of(episodes("--", item={"phase_count": 1}))


def test_what_went_wrong_is_counted(summary_of):
    broken = Verdict(False, "test_broken", "Test 1 does not compile.", task_at_fault=True)
    lucky, record = episode("lucky", "+ +")
    phase = record.phases[0]
    accepted = replace(phase.attempts[0], verdict=Verdict(True, disagreement=OTHER))
    played = [
        (lucky, replace(record, phases=(replace(phase, attempts=(accepted,)), record.phases[1]))),
        episode("unlucky", "--", wrong=Verdict(False, "row_order", disagreement=OTHER)),
        episode("broken", "--", wrong=broken),
        episode(
            "long",
            "",
            stop_reason="context_overflow",
            usage={"agent": Usage(3, cut_off_replies=2, cost_usd=None)},
        ),
        episode("absent", "+ ", stop_reason="no_prediction"),
        episode("leaky", "--", steps=(Step(1, "ask_user", leaks=("sql",)), Step(1, "ask_user"))),
        *episodes("error", "error", None, error=NASTY),
    ]
    text = summary_of(played, subset=("-k",), set_size=300)
    for sentence in (
        "corrected rules would accept 2 rejected answers and reject 1 accepted answer.",
        "1 phase failed because the gold or a test is broken.",
        "1 episode outgrew the model's context window.",
        "2 replies were cut off at the token limit.",
        "1 phase has no prediction.",
        "1 of 2 simulator replies flagged.",
        "Errors: 2 provider_error (shop_1, shop_2):",
        "6 of 9 planned items scored (2 ended in an error, 1 not played)",
        "subset: 9 of the set's 300 tasks, chosen by -k.",
        "Cost: unknown",
    ):
        assert sentence in text


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"provenance": {"user": "offline"}}, "the offline user"),
        ({"provenance": {"prompts": "built-in"}}, "built-in prompts"),
        ({"provenance": {"agent": "oracle"}}, "the oracle"),
        ({"provenance": {"agent": "predictions"}}, "saved predictions"),
        ({"provenance": {"server": {"collation": "C"}}}, "collation C"),
        ({"provenance": {"server": {"collation": "en_US.UTF-8", "time_zone": "UTC"}}}, "time zone UTC"),
        ({"provenance": {"server": {"version": "18.1"}}}, "PostgreSQL 18.1, not 14"),
        ({"provenance": {"data_check": None}}, "no record that the data was checked"),
        ({"provenance": {"data_check": DataCheck("0a1b", ("the tasks differ",))}}, "the tasks differ"),
        ({"settings": {"protocol": "native"}}, "the native protocol"),
        ({"dialect": "sqlite"}, "the adk protocol, which was not written for SQLite"),
        ({"provenance": {"agent": "text"}}, "the agent text, not the protocol's own"),
        ({"provenance": {"edited_files": ("a/b.py",)}}, "an edited copy of the official repository (a/b.py)"),
        ({"provenance": {"model_notes": ("m refused the protocol's cap.",)}}, "what the model notes say"),
        (
            {"settings": {"models": {"user": ModelSpec("m", {"max_tokens": 9, "api_base": "x"})}}},
            "arguments of its own for the user model (max_tokens=9)",
        ),
        (
            {"settings": {"models": {"user": ModelSpec("m", {"extra_body": {"top_k": 1, "user": "u"}})}}},
            "arguments of its own for the user model (extra_body={'top_k': 1})",
        ),
        ({"settings": {"mode": "a", "budget": "free"}}, "Free mode"),
        ({"settings": {"grading": "corrected"}}, "corrected grading"),
        ({"settings": {"patience": (5,)}}, "patience 5"),
        ({"settings": {"mode": "single"}}, "the single-turn baseline"),
        ({"settings": {"clock": date(2025, 2, 19)}}, "the clock is pinned to 2025-02-19"),
        ({"settings": {"graft": Path("other")}}, "a dialogue grafted"),
        ({"settings": {"sql_timeout": 5}}, "a SQL time limit of 5 s"),
        ({"official_set": None}, "not an official set"),
        ({"budget_enforced": False}, "the budget was tallied"),
        ({"regraded_from": "first"}, "regraded from run first"),
        ({"subset": ("sample",)}, "a subset"),
    ],
)
def test_each_departure_from_the_leaderboard_is_named_alone(summary_of, facts, reason):
    reasons = summary_of(episodes("+ +"), **facts).partition("not comparable with published scores: ")[2]
    assert reasons.startswith(reason)
    assert ";" not in reasons


@pytest.mark.parametrize(
    "args",
    [
        {"service_tier": "flex", "prompt_cache_key": "k", "cache_read_input_token_cost": 1e-7},
        {"cache_control_injection_points": [], "drop_params": True},
        {"extra_body": {"prompt_cache_retention": "24h"}},
        {"tenant_id": "t", "client_id": "c", "deployment_id": "d", "model_id": "arn", "region_name": "r"},
    ],
)
def test_billing_and_a_parameter_that_the_model_does_not_take_are_no_departure(summary_of, args):
    notes = ("m refuses temperature=0, so it ran at its default temperature.", "m takes no stop, so we cut.")
    facts = {"settings": {"models": {"user": ModelSpec("m", args)}}, "provenance": {"model_notes": notes}}
    assert "not comparable" not in summary_of(episodes("+ +"), **facts)


def test_a_sweep_shows_its_baseline_and_says_when_it_does_not_match(summary_of, tmp_path):
    single = write_run(tmp_path / "single", episodes("+ -", "+ -"), settings={"mode": "single"})
    played = [episode("shop_1", story, item={"patience": p}) for p, story in ((3, "+ +"), (0, "--"))]
    text = summary_of(played, "--baseline", single, settings={"patience": (3, 0)})
    assert text.index(" 0 0.00 [") < text.index(" 3 100.00 [") < text.index("single-turn 70.00 [")
    assert "it covers other tasks than the sweep" in text


def test_the_guard_summary(summary_of):
    text = summary_of([question(1, "amb", "A", action="labeled"), question(1, "una", "B", action="labeled")])
    assert (
        "AMB 1 100.00 [20.7, 100.0] 90, met LOC 0 - 90, not asked UNA 1 0.00 [0.0, 79.3] 80, NOT met" in text
    )
    assert "labeled unlabeled unanswerable AMB 1 0 0 LOC 0 0 0 UNA 1 0 0" in text


def test_markdown_keeps_text_as_text(tmp_path, run_birdi):
    folder = write_run(tmp_path / "run", episodes("+ +", "error", error=NASTY), subset=("-k",))
    assert run_birdi("report", folder, "--markdown", tmp_path / "r.md").code == 0
    tokens = MarkdownIt("commonmark").enable("table").parse((tmp_path / "r.md").read_text(encoding="utf-8"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    texts = [child.content for child in inline]
    assert sum("![x](y) | `z` **w**" in text and "<img src=x" in text for text in texts) == 2
    assert {"Subset:", "Incomplete:", "50.00 [9.5, 90.5]", "shop_2"} <= set(texts)


@pytest.mark.parametrize("show_gold", [False, True])
def test_junit_covers_every_planned_item(tmp_path, run_birdi, show_gold):
    wrong = Verdict(False, "row_count", "Too many rows.", sql_error=NASTY)
    whole = episode("shop_2", "+ --", wrong=replace(wrong, gold_detail="SELECT secret"))[1]
    folder = write_run(tmp_path / "run", episodes("+ +", "+ --", "error", None, wrong=wrong), private=[whole])
    run_birdi("report", folder, "--junit", tmp_path / "r.xml", *["--show-gold"] * show_gold)
    suite = ElementTree.parse(tmp_path / "r.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert suite.find("properties/property[@name='complete']").get("value") == "false"
    cases = suite.findall("testcase")
    assert [case[-1].tag for case in cases] == ["properties", "failure", "error", "skipped"]
    failed = cases[1]
    assert (failed.get("classname"), failed.get("name")) == ("birdi.lite", "test_task[shop_2]")
    properties = {each.get("name"): each.get("value") for each in failed.iter("property")}
    assert (properties["reward"], properties["phase"]) == ("0.7", "2")
    assert failed[-1].get("message").startswith("phase 2 failed, reward 0.7: Too many rows")
    assert ("SELECT secret" in failed[-1].text) == show_gold


@pytest.mark.parametrize("command", [["report"], ["compare", "good"], ["export", "--out=x"]])
@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("run.json", None, "is not a run"),
        ("run.json", '{"format_version": 99}', "newer"),
        ("episodes.jsonl", "{broken\n", "line 1, is damaged"),
    ],
)
def test_a_bad_folder_gets_a_clear_error(tmp_path, monkeypatch, run_birdi, command, file, content, complaint):
    monkeypatch.chdir(tmp_path)
    for name in ("good", "bad"):
        write_run(tmp_path / name, episodes("+ +"))
    (tmp_path / "bad" / file).unlink()
    if content:
        (tmp_path / "bad" / file).write_text(content, encoding="utf-8")
    result = run_birdi(*command, "bad")
    assert result.code == 2
    assert complaint in result.err


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--json", "run/run.json"], "is part of the run"),
        (["--html", "run"], "Cannot write"),
        (["--baseline", "run"], "patience sweep"),
        (["--fail-under", "0.5"], "ambiguous"),
    ],
)
def test_bad_options_are_refused_and_the_run_is_kept(tmp_path, monkeypatch, run_birdi, options, complaint):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", episodes("+ +"))
    result = run_birdi("report", "run", *options)
    assert (result.code, complaint in result.err) == (2, True)
    assert run_birdi("report", "run").code == 0


@pytest.mark.parametrize(
    "words",
    [
        ["report", "run"],
        ["report", "run", "--html=out"],
        ["report", "run", "--json=out"],
        ["compare", "run", "run"],
        ["export", "run", "--out=out"],
    ],
)
def test_a_run_of_an_unknown_mode_is_refused_by_name(tmp_path, monkeypatch, run_birdi, words):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", episodes("+ +"), settings={"mode": "blitz"})
    result = run_birdi(*words)
    assert (result.code, "no mode 'blitz'" in result.err, Path("out").exists()) == (2, True, False)


def test_what_the_plugin_imports_stays_light():
    modules = ", ".join(
        f"pytest_birdinteract.reports.{m}"
        for m in ("failure", "formats.terminal", "formats.json_report", "summaries")
    )
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True
    )
    assert not {"jinja2", "numpy", "scipy", "sqlglot", "litellm"} & set(loaded.split())


@pytest.mark.parametrize(
    "facts",
    [
        {"settings": {"mode": "single", "models": {}}},
        {"settings": {"graft": Path("other"), "models": {}}},
        {"provenance": {"agent": "predictions"}},
        {"provenance": {"agent": "oracle", "user": "offline"}},
    ],
)
def test_a_run_that_can_ask_nothing_names_no_simulator(summary_of, facts):
    text = summary_of([episode("a", "+ +")], **facts)
    assert "simulator=none;" in text
    assert "not the two-stage simulator" not in text


@pytest.mark.parametrize(("agent", "story"), [("oracle", "+ +"), ("tools", "+ +"), ("tools", "--")])
def test_a_note_with_nothing_to_tell_is_left_out(summary_of, agent, story):
    text = summary_of(episodes("+ +", story), provenance={"agent": agent})
    assert ("Recheck: not done" in text, "Stop reasons" in text) == (agent != "oracle", story == "--")


def test_errors_come_before_the_other_notes_and_an_unplayed_group_has_no_cost(summary_of):
    unplayed = episode("c", None, item={"category": "Management"})
    text = summary_of([paid("a", 0.1, 1, "--"), paid("b", 0.1, 1, "error"), unplayed])
    assert text.index("Errors:") < text.index("Stop reasons:")
    assert "Cost a task $0.10 $0.10 - " in text


def test_a_sweeps_notes_say_which_patience_they_count(summary_of):
    played = [episode("a", "--", item={"patience": patience}) for patience in (0, 3)]
    text = summary_of(played, settings={"patience": (0, 3)})
    assert "Failures: over the whole sweep, 2 " in text
    assert "Asking: at patience 3, unknown for 1 episode" in text


def test_any_simulator_model_is_comparable_and_is_named_with_the_protocol(summary_of):
    text = summary_of(episodes("+ +"), settings={"models": {"user": ModelSpec("a-new-model")}})
    assert "protocol=adk; agent=tools; simulator=two-stage (a-new-model);" in text
    assert "not comparable" not in text


@pytest.mark.parametrize(("judge", "same"), [("together_ai/Qwen/Qwen3-235B-A22B", True), ("gpt-4o", False)])
def test_the_guards_judge_is_named_and_the_papers_is_no_departure(summary_of, judge, same):
    settings = {"protocol": "guard", "models": {"user": ModelSpec("m"), "judge": ModelSpec(judge)}}
    line = summary_of([question(1, "amb", "A")], settings=settings).partition("Leaderboard: ")[2]
    assert (line.startswith("comparable with"), f"the judge {judge}" in line) == (same, True)


@pytest.mark.parametrize(("sound", "comparable"), [(8, True), (7, False)])
def test_gold_that_is_broken_in_over_a_fifth_of_the_episodes_is_a_departure(summary_of, sound, comparable):
    broken = Verdict(False, "gold_does_not_run", task_at_fault=True)
    played = [*episodes(*["+ +"] * sound), *(episode(name, "--", wrong=broken) for name in "ab")]
    assert ("broken gold or tests in 2 episodes" not in summary_of(played)) == comparable


@pytest.mark.parametrize(("sound", "verdict"), [(49, "comparable with"), (48, "not comparable with")])
def test_the_report_and_the_export_agree_on_accepted_errors(tmp_path, run_birdi, sound, verdict):
    played = [*episodes(*["+ +"] * sound), episode("filtered", "-", error="Filtered")]
    folder = write_run(tmp_path / "run", played)
    assert f"Leaderboard: {verdict}" in run_birdi("report", folder).out
    assert f"export: {verdict}" in run_birdi("export", folder, "--force", "--out", tmp_path / "out").err


def test_an_episode_that_the_deadline_failed_is_a_departure(summary_of):
    text = " ".join(summary_of([episode("a", "+ +"), episode("b", "-", stop_reason="deadline")]).split())
    assert "not comparable with published scores: 1 episode failed at the deadline" in text


def test_wrapping_starts_no_line_with_a_ci_command(tmp_path, run_birdi):
    run = write_run(tmp_path / "run", [episode("a", "error", error="::error::x " * 15)])
    lines = run_birdi("report", run).out.split("\n")
    assert any(line.startswith("  \\x3a:error::x") for line in lines)
    assert not any(line.lstrip().startswith("::") for line in lines)


def test_phase_2s_highest_rate_counts_episodes_as_the_rate_does(summary_of):
    often = [episode("two", "+ +", item={"repeat": repeat}) for repeat in (1, 2, 3)]
    text = summary_of([*often, episode("one", "+", item={"phase_count": 1})])
    assert "Phase 2, after debugging 75.00" in text
    assert "1 task has no follow-up" in text and "so at most 75.00." in text
