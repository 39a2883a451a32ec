"""The YAML keys that decide grading, as a run, `validate`, `audit` and `regrade` meet them."""

import json
import shutil

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.episode.interaction import episode_of
from pytest_birdinteract.grading.gradings import EARLIER_GRADINGS, GRADINGS
from pytest_birdinteract.sets.loading import load_task_set
from tests.grading.depot import DIALECTS, write_set
from tests.support import made_sets

TASKS = {
    "regions": {"gold": "SELECT DISTINCT region FROM sites", "tags": ["smoke", "q-1"]},
    "zero": {"gold": "SELECT 0", "also_right": ["SELECT 'secret'", ["SELECT 1", "SELECT 2"]]},
    "close": {"gold": "DELETE FROM sites WHERE id > 4", "category": "Management", "tags": "smoke"},
}
ANSWERS = {
    "regions": "SELECT region FROM sites",
    "zero": "DELETE FROM sites; SELECT 0",
    "close": "DELETE FROM sites WHERE id IN (5, 6)",
}
STRICTLY = {"regions": 0, "zero": 0, "close": 1}
OFFICIALLY = {"regions": 1, "zero": 1, "close": 0}


def make_set(folder, tasks=TASKS, grading=None, dialect="sqlite"):
    return write_set(folder / "set", dialect, tasks, grading)


@pytest.fixture
def play(run_pytest, pytester):
    def run(folder, *options, answers=ANSWERS, **keywords):
        pytester.makepyfile(scripted=f"def play(i):\n    i.submit_sql({answers}[i.instance_id])")
        return run_pytest(f"--birdi-set={folder}", "--birdi-agent=scripted:play", *options, **keywords)

    return run


def rewards(run):
    return {name: record.reward for name, record in run.records.items()}


@pytest.mark.parametrize(
    ("named", "options", "expected"),
    [
        ("strict", [], STRICTLY),
        (None, ["--birdi-grading=strict"], STRICTLY),
        ("strict", ["--birdi-grading=official"], OFFICIALLY),
        ("official", [], OFFICIALLY),
        (None, [], STRICTLY),
    ],
)
def test_the_option_wins_over_the_set(play, tmp_path, named, options, expected):
    run = play(make_set(tmp_path, grading=named), *options)
    assert rewards(run) == expected
    assert run.report["run"]["grading"] == ("strict" if expected == STRICTLY else "official")
    assert ("No answer can pass" in run.output) == (expected == OFFICIALLY)


def test_a_script_gets_the_sets_grading(tmp_path):
    with Benchmark(make_set(tmp_path, grading="strict")) as bench:
        assert bench.play("close", lambda interaction: interaction.submit_sql(ANSWERS["close"])).reward == 1


@pytest.mark.parametrize("tag", ["smoke", "official_test_data"])
def test_gold_that_came_from_official_tasks_stays_hidden(play, tmp_path, tag):
    right, missed = ANSWERS["regions"], "SELECT max(rent) FROM sites"
    folder = make_set(tmp_path, {"regions": {"gold": right, "tags": tag}, "zero": {"gold": missed}})
    run = play(folder)
    shared = run.output + (run.run_dir / "episodes.jsonl").read_text()
    assert [right in shared, missed in shared] == [tag == "smoke"] * 2


def test_tags_select_tasks_and_leave_the_hash_alone(play, tmp_path):
    folder = make_set(tmp_path)
    assert list(play(folder, "--strict-markers", "-m", "smoke and not q-1").records) == ["close"]
    before = load_task_set(str(folder)).fingerprint
    make_set(tmp_path, TASKS | {"zero": TASKS["zero"] | {"tags": "new"}}, "strict")
    assert load_task_set(str(folder)).fingerprint == before
    make_set(tmp_path, TASKS | {"zero": {"gold": "SELECT 0"}})
    assert load_task_set(str(folder)).fingerprint != before


@pytest.mark.parametrize("name", ["one.sql", ".one.sql"])
def test_a_gold_file_reads_the_same_however_it_was_saved(tmp_path, name):
    inline = load_task_set(str(make_set(tmp_path, {"one": {"gold": "SELECT 'é'\n, 2"}})))
    folder = make_set(tmp_path, {"one": {"gold_file": f"gold/{name}"}})
    (folder / "gold").mkdir()
    (folder / "gold" / name).write_bytes("\ufeffSELECT 'é'\r\n, 2\r\n".encode())
    assert load_task_set(str(folder)).fingerprint == inline.fingerprint


@pytest.mark.parametrize(
    ("task", "code", "words"),
    [
        ({}, 1, "gold: is required"),
        ({"gold_file": "depo.sql"}, 1, "Did you mean 'depot.sql'"),
        ({"gold": "SELECT 1", "gold_file": "depot.sql"}, 1, "Keep one"),
        (
            {"gold": "SELECT 1", "also_right": ["SELECT 2", "SELEC"]},
            1,
            "also_right[1]: the gold does not run",
        ),
        ({"gold": "SELECT 1", "also_right": [{"a": 1}]}, 1, "must be text"),
        ({"gold": "SELECT 1", "conditions": {"columns": "any"}}, 1, "exact or any_order or extra"),
        ({"gold": "SELECT 1", "tags": "skip"}, 1, "means something else to pytest"),
        ({"gold": "SELECT 1", "tags": "a, b"}, 1, "[one, two]"),
        ({"gold": "DELETE FROM sites; SELECT 1"}, 1, "changes table sites"),
        ({"gold": "DELETE FROM sites WHERE id < 0", "category": "Management"}, 0, "doing nothing passes"),
        ({"gold": "SELECT 1 WHERE date('now') < '2000'"}, 0, "--birdi-clock"),
        ({"gold": "SELECT (SELECT name FROM sites ORDER BY region DESC LIMIT 1)"}, 0, "keeps some tied rows"),
    ],
)
def test_validate_under_strict_grading(run_birdi, tmp_path, task, code, words):
    result = run_birdi("validate", make_set(tmp_path, {"one": task}, "strict"))
    assert (result.code, words in result.out + result.err) == (code, True), result


def test_validate_is_quiet_about_small_numbers_and_limits_that_are_judged_well(run_birdi, tmp_path):
    tasks = {
        "places": {"gold": "SELECT 0.0004"},
        "some": {"gold": "SELECT rent / 10000.0, 0.0 FROM sites"},
        "first": {"gold": "SELECT name FROM sites ORDER BY region DESC LIMIT 1"},
        "index": {"gold": "CREATE INDEX i ON sites (name)", "category": "Management"},
    }
    result = run_birdi("validate", make_set(tmp_path, tasks, "strict"))
    assert (result.code, "warning" in result.out + result.err) == (0, False), result


@pytest.mark.parametrize("key", ["preprocess_sql", "clean_up_sql"])
def test_set_up_sql_that_fails_is_an_error_that_pays_no_phase(run_pytest, tmp_path, key):
    task = {"gold": "SELECT 1", "follow_up": {"request": "More.", "gold": "SELECT 2"}}
    folder = make_set(tmp_path, {"one": task | {key: "DELETE FROM nowhere"}})
    (played,) = run_pytest(f"--birdi-set={folder}", "--birdi-agent=oracle").report["tasks"]
    assert (played["status"], played["reward"]) == ("error", 0)
    assert f"{key} failed: no such table: nowhere" in played["error"]
    assert [phase["reward"] for phase in played["phases"] if phase["passed"]] == [0] * (key == "clean_up_sql")


@pytest.mark.parametrize("command", [["regrade", "--grading=official"], ["recheck"]], ids=lambda c: c[0])
def test_a_stored_run_is_not_judged_again_after_set_up_sql_failed(play, run_birdi, tmp_path, command):
    overflows_later = "SELECT CASE WHEN date('now') > '2030' THEN abs(-9223372036854775807 - 1) END"
    folder = make_set(tmp_path, {"regions": TASKS["regions"] | {"preprocess_sql": overflows_later}})
    run = play(folder, "--birdi-clock=2020-01-01")
    assert run_birdi(*command, run.run_dir).code == 0
    later = run_birdi(*command, run.run_dir, "--clock=2031-01-01")
    assert later.code == 2
    assert "regions: The task's preprocess_sql failed: integer overflow" in later.err


def test_an_accepted_change_that_fails_to_run_again_opens_no_next_phase(tmp_path):
    task = TASKS["close"] | {"follow_up": {"request": "More.", "gold": "SELECT count(*) FROM sites"}}
    with (
        Benchmark(make_set(tmp_path, {"close": task})) as bench,
        bench.episode("close") as episode,
        pytest.raises(HarnessError, match="phase-1 SQL failed when it ran again"),
    ):
        episode_of(episode).state.open_next(["DELETE FROM nowhere"])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_audit_of_a_strict_set(run_birdi, tmp_path, dialect):
    tasks = TASKS | {
        "writes": {"gold": "DELETE FROM sites; SELECT 1"},
        "idle": {"gold": "DELETE FROM sites WHERE id < 0", "category": "Management"},
        "cut": {"gold": "SELECT (SELECT id FROM sites WHERE docks > 0 ORDER BY docks LIMIT 1)"},
    }
    run_birdi("audit", make_set(tmp_path, tasks, "strict", dialect), "--json", tmp_path / "audit.json")
    report = json.loads((tmp_path / "audit.json").read_text())
    assert {each["instance_id"]: each["kind"] for each in report["findings"]} == {
        "writes": "gold_changes_database",
        "idle": "gold_changes_nothing",
        "cut": "limit_undetermined",
    }
    assert report["highest_reward"] == {"strict": pytest.approx(500 / 6)}


def test_an_official_run_is_regraded_strictly(play, run_birdi, tmp_path):
    run = play(make_set(tmp_path, grading="official"))
    result = run_birdi("regrade", run.run_dir, "--grading=strict")
    assert "3 verdicts change under strict grading" in result.out, result
    assert "this SQL changes table sites" in result.out


def test_a_run_under_the_first_rules_is_regraded_with_an_account(play, run_birdi, tmp_path, monkeypatch):
    folder = make_set(
        tmp_path, {"ids": {"gold": "SELECT id FROM sites ORDER BY 1", "conditions": {"order": True}}}
    )
    with monkeypatch.context() as patch:
        patch.setitem(GRADINGS, "corrected", EARLIER_GRADINGS[1, "corrected"])
        doubled = {"ids": "SELECT s.id FROM sites s, sites t ORDER BY 1"}
        run = play(folder, "--birdi-grading=corrected", answers=doubled)
    assert "Cannot reproduce" in run_birdi("regrade", run.run_dir).err
    manifest = json.loads((run.run_dir / "run.json").read_text())
    del manifest["provenance"]["grading_revision"]
    (run.run_dir / "run.json").write_text(json.dumps(manifest))

    result = run_birdi("regrade", run.run_dir)

    assert "corrected grading has been mended since, and now decides 1 verdict differently" in result.out
    assert "passed -> failed (revised)" in result.out
    resumed = play(folder, "--birdi-grading=corrected", "--birdi-resume", run_dir=run.run_dir)
    assert resumed.report["run"]["warnings"] == run.report["run"]["warnings"]


def test_a_run_is_not_resumed_once_a_task_says_that_order_does_not_count(play, tmp_path):
    task, answers = {"gold": "SELECT id FROM sites ORDER BY 1"}, {"ids": "SELECT 1"}
    folder = make_set(tmp_path, {"ids": task})
    before, run = load_task_set(str(folder)).fingerprint, play(folder, answers=answers)
    shutil.rmtree(folder)
    make_set(tmp_path, {"ids": task | {"conditions": {"order": False}}})

    resumed = play(folder, "--birdi-resume", answers=answers, run_dir=run.run_dir)

    assert load_task_set(str(folder)).fingerprint == before
    assert "Cannot resume" in resumed.output
    assert "task ids: hash" in resumed.output


def test_a_decimal_list_counts_and_leaves_the_hash_alone(play, tmp_path):
    def write(name, decimal):
        record = made_sets.task_record(conditions={"decimal": decimal}, sol_sql=["SELECT 0.1231"])
        return made_sets.write_set(tmp_path / name, [record])

    listed, missing = write("listed", [4]), write("missing", -1)
    assert load_task_set(str(listed)).fingerprint == load_task_set(str(missing)).fingerprint
    runs = [
        play(each, "--birdi-grading=corrected", answers={"alien_1": "SELECT 0.1249"})
        for each in (listed, missing)
    ]
    assert list(map(rewards, runs)) == [{"alien_1": 0}, {"alien_1": 1}]


def test_no_report_calls_an_empty_answer_right(play, tmp_path):
    empty = "SELECT 1 WHERE 1 = 0"
    run = play(make_set(tmp_path, {"none": {"gold": empty}}, "official"), answers={"none": empty})
    assert "proves nothing" in run.output
    assert "rejected answer" not in run.output


@pytest.mark.postgres
def test_a_timestamp_is_read_in_the_databases_own_zone(play, tmp_path):
    moment = "TIMESTAMPTZ '2020-01-01 10:00'"
    folder = make_set(tmp_path, {"local": {"gold": f"SELECT {moment}"}}, "strict", "postgresql")
    file = folder / "tasks.yaml"
    file.write_text(file.read_text().replace("database:\n", "database:\n  timezone: Europe/Paris\n"))
    assert rewards(play(folder, answers={"local": f"SELECT {moment}::timestamp"})) == {"local": 1}
