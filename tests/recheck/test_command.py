import json
from importlib.resources import files

import jsonschema
import pytest

from tests.grading.depot import checking, write_set

LUCKY = "SELECT name FROM sites WHERE rent >= 20"
TASKS = {
    "lucky": {
        "gold": "SELECT name AS secret FROM sites WHERE rent > 20",
        "follow_up": {"request": "And then?", "gold": "SELECT count(*) FROM sites"},
    },
    "lucky_later": {
        "gold": "SELECT count(*) FROM sites",
        "follow_up": {"request": "And then?", "gold": "SELECT name AS secret FROM sites WHERE rent > 20"},
    },
    "unlucky": {"gold": "SELECT count(*) FROM (SELECT 1 FROM sites WHERE region NOTNULL GROUP BY region)"},
    "sound": {"gold": "SELECT max(id) FROM sites"},
}
SUBMITTED = {
    "lucky": (LUCKY, "SELECT count(id) FROM sites"),
    "lucky_later": ("SELECT count(id) FROM sites", LUCKY),
    "unlucky": ("SELECT count( DISTINCT region) FROM sites",),
    "sound": ("SELECT max(id) FROM sites",),
}


@pytest.fixture
def run(run_pytest, pytester, tmp_path):
    pytester.makepyfile(
        replaying=f"""
        def agent(episode):
            for sql in {SUBMITTED!r}[episode.instance_id]:
                episode.submit_sql(sql)
        """
    )
    pytester.syspathinsert()
    return run_pytest(
        f"--birdi-set={write_set(tmp_path / 'set', 'sqlite', TASKS)}", "--birdi-agent=replaying:agent"
    )


def test_every_summary_gives_the_surviving_reward_beside_the_recorded_one(run, run_birdi, tmp_path):
    assert "Recheck: not done." in run.output
    assert "after recheck" not in run.output
    assert run.summary["recheck"] is None
    episodes = (run.run_dir / "episodes.jsonl").read_bytes()

    result = run_birdi("recheck", run.run_dir)
    assert result.code == 0, result.err
    assert "lucky, phase 1, attempt 1: accepted_but_differs (rows_differ_on_other_data)" in result.out
    assert (run.run_dir / "episodes.jsonl").read_bytes() == episodes
    assert run.summary["reward"] == 75
    assert run.summary["recheck"] == {
        "reward": 75,
        "surviving_reward": pytest.approx(42.5),
        "upheld": 3,
        "accepted_but_differs": 2,
        "accepted_but_edge_differs": 0,
        "rejected_but_agrees": 1,
        "not_checked": 0,
        "differences": {"rows_differ_on_other_data": 2},
    }
    assert run.tasks["unlucky"]["phases"][0]["recheck"]["finding"] == "rejected_but_agrees"
    schema = json.loads(files("pytest_birdinteract.reports").joinpath("report.schema.json").read_text())
    jsonschema.validate(run.report, schema)
    shown = run_birdi("report", run.run_dir, "--markdown", tmp_path / "r.md", "--html", tmp_path / "r.html")
    assert shown.code == 0, shown.err
    markdown, page = ((tmp_path / name).read_text() for name in ("r.md", "r.html"))
    for text in (result.out, run_birdi("report", run.run_dir).out, markdown, page):
        assert "Reward after recheck" in text
        assert "42.5" in text
    assert "2 accepted answers differ from the gold, and 1 rejected one agrees" in markdown
    assert "Recheck: accepted but differs (rows_differ_on_other_data)" in page


def test_gold_is_shown_only_on_request_and_never_stored(run, run_birdi, tmp_path):
    plain = run_birdi("recheck", run.run_dir, "--json", tmp_path / "plain.json")
    first = (run.run_dir / "recheck.json").read_text()
    assert "secret" not in plain.out + first + (tmp_path / "plain.json").read_text()

    shown = run_birdi("recheck", run.run_dir, "--show-gold", "--json", tmp_path / "shown.json")
    example = json.loads((tmp_path / "shown.json").read_text())["submissions"][0]["example"]
    holds, row, heading, difference = example.splitlines()
    assert (holds, heading) == (
        "sites (id, name, rent) holds 1 row:",
        "The result (secret), - gold, + submitted:",
    )
    assert row.endswith(f"{difference.removeprefix('  + ')}, 20.0")
    assert heading in shown.out
    assert (run.run_dir / "recheck.json").read_text() == first


def test_findings_are_not_trusted_once_the_run_has_changed(run, run_birdi):
    run_birdi("recheck", run.run_dir)
    file = run.run_dir / "episodes.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[1:]))
    summary = run_birdi("report", run.run_dir).out
    assert "out of date, because the run has changed" in summary
    assert "after recheck" not in summary


@pytest.mark.parametrize(
    ("text", "problem"),
    [("{", "cannot be read"), ("[]", "cannot be read"), ('{"format_version": 2}', "is from a newer release")],
)
def test_a_run_opens_whatever_became_of_its_findings(run, run_birdi, text, problem):
    (run.run_dir / "recheck.json").write_text(text)
    result = run_birdi("report", run.run_dir)
    assert f"recheck.json {problem}" in result.out
    assert run_birdi("recheck", run.run_dir).code == 0


def test_bad_input_is_refused_before_any_work(run, run_birdi, tmp_path):
    for words, message in [
        ([tmp_path / "nowhere"], "is not a run"),
        ([run.run_dir, "--json", run.run_dir / "recheck.json"], "the run's own file"),
        ([run.run_dir, "--json", run.run_dir / "episodes.jsonl"], "is not written over"),
        ([run.run_dir, "--json", run.run_dir / "x.json", "--show-gold"], "would put gold into the run"),
        ([run.run_dir, "--set", "demo"], "other tasks, gold or databases"),
    ]:
        result = run_birdi("recheck", *words)
        assert (result.code, message in result.err) == (2, True), result.err
    assert not (run.run_dir / "recheck.json").exists()


def test_the_audit_names_weak_tests_and_weak_data(run_birdi, tmp_path):
    def deleting(condition):
        test = checking(f"assert execute_queries('SELECT count(*) FROM sites', db_name)[0][0][0] {condition}")
        return {"gold": "DELETE FROM sites WHERE id > 4", "category": "Management", "tests": [test]}

    tasks = {"weak": deleting("< 6"), "firm": deleting("== 4"), "lucky": TASKS["lucky"]}
    folder = write_set(tmp_path / "set", "sqlite", tasks)
    result = run_birdi("audit", folder, "--json", tmp_path / "audit.json")
    report = json.loads((tmp_path / "audit.json").read_text())
    found = [
        [(f["instance_id"], f["phase"], f["kind"]) for f in report[key]] for key in ("findings", "weak_data")
    ]
    assert found == [[("weak", 1, "tests_accept_wrong_answer")], [("lucky", 1, "data_accepts_wrong_answer")]]
    assert "secret" not in result.out
    assert ">  ->  >=" in run_birdi("audit", folder, "--show-gold").out
    assert "wrong_answer" not in run_birdi("audit", folder, "--quick").out


def test_the_audit_gets_past_a_recursive_query(run_birdi, tmp_path):
    gold = (
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) "
        "SELECT i, name FROM n LEFT JOIN sites ON id = i"
    )
    folder = write_set(tmp_path / "set", "sqlite", {"counting": {"gold": gold}})
    result = run_birdi("audit", folder, "--sql-timeout", "5")
    assert "The gold still passes with an inner join for an outer one." in result.out
