import json
import shutil

import pytest

PLAYS = "i.submit_sql(FIRST if n % 2 else WRONG), i.submit_sql(SECOND)"


@pytest.fixture
def command(shop, agent):
    return shop(9), agent(PLAYS), "--birdi-repeats=2", "--birdi-sample=7"


def verdicts(report):
    return [(task["instance_id"], task["repeat"], task["reward"]) for task in report["tasks"]]


def test_shards_merge_to_the_whole_run(run_pytest, run_birdi, command, pytester):
    whole = run_pytest(*command)
    shards = [run_pytest(*command, f"--birdi-shard={n}/3", "--birdi-fail-under=0") for n in (1, 2, 3)]
    assert [(shard.result.ret, shard.summary["planned"]) for shard in shards] == [(0, 6), (0, 4), (0, 4)]
    shutil.rmtree(shards[0].run_dir / "private")
    assert run_birdi("merge", *(shard.run_dir for shard in shards), "--out", "merged").code == 0
    merged = json.loads((pytester.path / "merged" / "report.json").read_text())
    assert verdicts(merged) == verdicts(whole.report)
    assert merged["summary"] == whole.summary


def test_a_missing_shard_leaves_an_incomplete_run_that_can_be_resumed(run_pytest, run_birdi, command):
    shard = run_pytest(*command, "--birdi-shard=2/2")
    merged = run_birdi("merge", shard.run_dir, "--out", "merged", "--fail-under=0")
    assert (merged.code, "incomplete" in merged.out) == (1, True)
    summary = run_pytest(*command, "--birdi-resume", run_dir="merged").summary
    assert (summary["planned"], summary["complete"]) == (14, True)


def test_runs_that_do_not_belong_together_are_refused(run_pytest, run_birdi, command, pytester):
    first = run_pytest(*command, "--birdi-shard=1/2").run_dir
    other = run_pytest(*command, "--birdi-shard=2/2", "--birdi-grading=corrected").run_dir
    assert "grading: official against corrected" in run_birdi("merge", first, other, "--out", "merged").err
    assert "both scored" in run_birdi("merge", first, first, "--out", "merged").err
    assert not (pytester.path / "merged").exists()
    assert "not empty" in run_birdi("merge", first, "--out", other).err
