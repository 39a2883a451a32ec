"""`--birdi-against`, `--birdi-label` and the commit, in real runs."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.released.stored import GUARD, SHOP, copy_into
from tests.support.environment import PROJECT
from tests.support.shop import FIRST, WRONG, shop_task

USAGE_ERROR = pytest.ExitCode.USAGE_ERROR
# The tasks whose numbers are in WRONG, or in OUTAGE, go that way. The others are asked about and solved.
AGENT = """
with open("played", "a") as played:
    played.write(f"{n}\\n")
if str(n) in os.environ.get("OUTAGE", ""):
    raise birdi.AgentOutage("down")
if str(n) in os.environ.get("WRONG", ""):
    return i.submit_sql(WRONG)
i.ask_user("What is the Star Item?")
i.submit_sql(FIRST)
i.submit_sql(SECOND)
"""


@pytest.fixture
def play(run_pytest, shop, agent, monkeypatch):
    plays = agent(AGENT)

    def run(*options, tasks=(1, 2, 3), wrong="", outage="", **keywords):
        monkeypatch.setenv("WRONG", wrong)
        monkeypatch.setenv("OUTAGE", outage)
        Path("played").unlink(missing_ok=True)
        finished = run_pytest(shop(*map(shop_task, tasks)), plays, *options, **keywords)
        finished.code, finished.text = finished.result.ret, " ".join(finished.output.split())
        return finished

    return run


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_a_lost_task_fails_the_gate_and_is_explained(play, workers):
    play("--birdi-label=main", wrong="3", run_dir="base")

    run = play("--birdi-against", "base", "--birdi-label=my branch", *workers, wrong="1")

    markdown = (run.run_dir / "against.md").read_text()
    assert (run.code, run.summary["complete"], run.report["run"]["label"]) == (1, True, "my branch")
    assert "Won: 1 (shop_3) Lost: 1 (shop_1)" in run.text
    assert "Gate failed: 1 task earns less than in the baseline: shop_1." in run.text
    assert f"No longer asked: What is the Star Item? SQL before: {FIRST} SQL after: {WRONG}" in run.text
    assert markdown.startswith("## BIRD-Interact: my branch against main\n\n> **Gate failed:** 1 task earns")
    assert f"SQL before:\n\n```sql\n{FIRST}\n```\n\nSQL after:\n\n```sql\n{WRONG}\n```" in markdown


def test_old_failures_and_an_edited_set_pass_and_both_gates_must_be_met(play):
    play(wrong="2", run_dir="base")

    run = play("--birdi-against=base/report.json", tasks=(1, 2, 4), wrong="24")
    both = play("--birdi-against=base", "--birdi-fail-under=90", wrong="2")

    assert (run.code, "Gate passed." in run.text) == (0, True)
    assert "New: 1 (shop_4) Removed: 1 (shop_3)" in run.text
    assert (both.code, "Gate failed: Reward 66.66 is under" in both.text) == (1, True)


def test_an_error_fails_the_gate_until_the_run_is_resumed(play):
    play(run_dir="base")

    run = play("--birdi-against=base", "--birdi-fail-under=0", outage="2", run_dir="new")
    assert (run.code, run.text.count("Gate failed"), "earns less" in run.text) == (1, 1, False)
    assert "Cause: agent_outage" in run.text

    assert play("--birdi-against=base", "--birdi-resume", run_dir="new").code == 0
    assert "No loss" in Path("new/against.md").read_text()
    play("--birdi-resume", run_dir="new")
    assert not Path("new/against.md").exists()


def test_a_bad_baseline_is_refused_before_anything_is_played(play):
    play("--birdi-report=alone.json", run_dir="base")
    play(outage="123", run_dir="errored")
    play(tasks=(7,), run_dir="other")
    Path(shutil.copytree("base", "damaged"), "run.json").write_text("{")
    for baseline, complaint, *more in (
        ("missing", "there is no such folder"),
        ("alone.json", "it is a report"),
        ("damaged", "is damaged"),
        ("errored", "has no score for any task of this run, so there is nothing to compare. Finish it"),
        ("errored", "has no score for any task", "-n", "2"),
        ("other", "no task in common"),
    ):
        run = play(f"--birdi-against={baseline}", *more)
        assert (run.code, complaint in run.text) == (USAGE_ERROR, True), run.output
        assert not run.run_dir.exists() and not Path("played").exists()
    itself = play("--birdi-against=base", "--birdi-resume", run_dir="base")
    assert (itself.code, "this very run" in itself.text) == (USAGE_ERROR, True)


@pytest.mark.parametrize(("options", "outage"), [((), "2"), (("--birdi-shard=1/2",), "")])
def test_what_the_baseline_did_not_score_must_earn_the_full_reward(play, options, outage):
    play(*options, outage=outage, run_dir="base")

    kept, lost = (play("--birdi-against=base", wrong=wrong) for wrong in ("", "23"))

    assert (kept.code, lost.code) == (0, 1)
    assert "1 task earns less than in the baseline: shop_3." in lost.text
    assert "The baseline has no score for shop_2, where the run earns less" in lost.text
    assert "Not compared: 1 (shop_2), for which the baseline has no score." in kept.text
    assert "Not compared" in (kept.run_dir / "against.md").read_text()


def test_each_shard_is_held_against_the_whole_baseline(play, run_birdi):
    play(tasks=(1, 2), run_dir="base")

    shards = [play("--birdi-against=base", f"--birdi-shard={n}/3", wrong="23") for n in (1, 2, 3)]
    run_birdi("merge", *(each.run_dir for each in shards), "--out=merged", "--label=whole")
    merged = run_birdi("compare", "base", "merged", "--fail-on-lost")

    assert [each.code for each in shards] == [0, 1, 0]
    assert not any("Removed" in each.text for each in shards)
    assert (merged.code, "Run: whole (merged): shop" in merged.out) == (1, True)
    assert run_birdi("compare", "base", shards[2].run_dir, "--html=c.html", "--json=c.json").code == 0


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_last_job_of_each_ci_example_fails_on_a_lost_task(play, run_birdi, name):
    jobs = yaml.safe_load((PROJECT / "examples/ci" / name).read_text())
    lines = (
        [step.get("run", "") for step in jobs["jobs"]["score"]["steps"]]
        if "jobs" in jobs
        else jobs["score"]["script"]
    )

    def codes(wrong):
        for folder in ("shards", "run"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(play(wrong=wrong, run_dir="shards/1").run_dir / "private", ignore_errors=True)
        commands = [shlex.split(line.replace("*", "1")) for line in lines if line.startswith("birdi")]
        return [run_birdi(*words[1:]).code for words in commands]

    assert codes("3") == [0, 0, 0, 2]
    shutil.copy("run/baseline.jsonl", "baseline.jsonl")
    assert (codes("3"), codes("1")) == ([0, 0, 0, 0], [0, 0, 0, 1])


def test_the_oracles_sql_stays_out_of_the_comparison(play, run_pytest, run_birdi, shop):
    run_pytest(shop(3), "--birdi-agent=oracle", run_dir="base")

    run = play("--birdi-against=base", "--birdi-show-gold", wrong="1")
    files = ("--html=c.html", "--markdown=c.md", "--json=c.json")
    compared = run_birdi("compare", "base", run.run_dir, "--fail-on-lost", *files)

    shared = [compared.out, *(file.read_text() for file in (run.run_dir / "against.md", *Path().glob("c.*")))]
    assert "gold_canary" in Path("base/private/episodes.jsonl").read_text()
    assert [("gold_canary" in text, "[withheld: it holds gold]" in text) for text in shared] == [(0, 1)] * 5


def test_a_run_of_the_last_release_is_a_baseline(run_pytest, pytester, agent):
    copy_into(pytester.path)
    against = SHOP, "--birdi-mode=a", "--birdi-against=runs/finished"
    pytester.makepyfile(idle="def play(task): pass")

    assert run_pytest(*against, "--birdi-agent=oracle").result.ret == 0
    idle = run_pytest(*against, "--birdi-agent=idle:play")
    assert idle.result.ret == 1
    assert "No longer asked: Who counts as one of the best customers?" in idle.output
    guard = run_pytest(*GUARD, "--birdi-against=runs/finished", "--birdi-model=openai/none")
    assert (guard.result.ret, "only one is a guard run" in guard.output) == (USAGE_ERROR, True)


def test_a_run_records_its_commit(play, monkeypatch, pytester):
    def git(*words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def recorded(run):
        return run.report["run"]["commit"], run.report["run"]["uncommitted_changes"]

    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(pytester.path.parent))
    monkeypatch.delenv("CI_COMMIT_SHA", raising=False)
    monkeypatch.setenv("GITHUB_SHA", "a" * 40)
    assert recorded(play(tasks=(1,))) == ("a" * 40, False)
    git("init")
    assert recorded(play(tasks=(1,))) == (None, False)
    Path("notes").write_text("one")
    git("add", "notes")
    git("commit", "-m", "Start")
    head = git("rev-parse", "HEAD")
    first = play(outage="2", run_dir="run")
    assert (recorded(first), f"commit={head[:12]}." in first.text) == ((head, False), True)
    Path("notes").write_text("two")
    assert recorded(play(tasks=(1,))) == (head, True)
    resumed = play("--birdi-resume", "--birdi-label=later", run_dir="run")
    assert "resumed under a different commit" in resumed.text
    assert json.loads(Path("run/run.json").read_text())["settings"]["label"] == "later"


def test_a_yaml_set_gets_one_reason_and_database_url_is_marked(run_pytest, run_birdi, pytester):
    copy_into(pytester.path)
    pytester.makepyfile(around="def play(task): task.database_url")
    oracle = run_pytest(SHOP, "--birdi-agent=oracle")
    around = run_pytest(SHOP, "--birdi-agent=around:play")
    run_birdi("report", around.run_dir, "--markdown=r.md", "--html=r.html")

    texts = around.output, Path("r.md").read_text(), Path("r.html").read_text()
    line = "not comparable with published scores: not an official set."
    assert all(line in " ".join(text.split()) for text in (oracle.output, *texts))
    for text in (*texts, run_birdi("compare", oracle.run_dir, around.run_dir).out):
        assert "read the database through database_url" in " ".join(text.split())
    assert "not an official set" in oracle.report["run"]["not_comparable"]
    assert "Phase 2, if there is one  100.00" in oracle.output
    assert f"so at most {oracle.summary['phase2']:.2f}." in " ".join(oracle.output.split())
