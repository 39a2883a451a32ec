"""Which protocol a run follows, and what it records of the official copy."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_birdinteract import Benchmark
from tests.protocols.paper.look_alike import write_look_alike
from tests.support.adk_checkout import write_adk_checkout
from tests.support.environment import CHECKOUT, needs_checkout
from tests.support.made_sets import gold_record, task_record, write_set
from tests.support.official_checkout import write_checkout

TOOLS = "BIRD-Interact-ADK/system_agent/tools.py"


@pytest.fixture
def oracle(run_pytest, pytester):
    """Plays a PostgreSQL set in the official layout, whose one task has no follow-up."""
    folder = write_set(pytester.path / "set", [task_record() | gold_record()], dialect="postgresql")
    return lambda *more, **where: run_pytest(f"--birdi-set={folder}", "--birdi-agent=oracle", *more, **where)


@pytest.fixture
def prompts(tmp_path):
    return f"--birdi-prompts={write_adk_checkout(tmp_path)}"


def outcome(run):
    return run.report["run"]["protocol"], run.report["tasks"][0]["reward"]


@pytest.mark.postgres
def test_a_checkout_makes_adk_the_default_for_postgresql_in_the_official_layout(oracle, prompts, run_birdi):
    assert outcome(oracle()) == outcome(oracle(prompts, "--birdi-protocol=native")) == ("native", 1)
    run = oracle(prompts)
    assert outcome(run) == ("adk", 0.7)
    assert TOOLS in run.report["run"]["edited_files"]

    regraded = run_birdi("regrade", run.run_dir, "--grading=corrected", "--out=regraded")
    assert regraded.code == 0, regraded.err
    assert json.loads(Path("regraded/report.json").read_text())["tasks"][0]["reward"] == 0.7


def test_a_yaml_set_stays_native(run_pytest, prompts):
    run = run_pytest("--birdi-set=demo", "-kroastery_2", "--birdi-agent=oracle", prompts)
    assert outcome(run) == ("native", 1)


@pytest.mark.postgres
def test_a_run_that_stored_no_protocol_resumes_as_native(oracle, prompts, run_birdi):
    stored = oracle(prompts, "--birdi-protocol=native", run_dir="old").run_dir / "run.json"
    manifest = json.loads(stored.read_text())
    del manifest["settings"]["protocol"], manifest["settings"]["given"]
    stored.write_text(json.dumps(manifest))

    resumed = oracle(prompts, "--birdi-resume", run_dir="old")
    assert (resumed.result.ret, outcome(resumed)) == (0, ("native", 1))
    merged = run_birdi("merge", "old", oracle(prompts).run_dir, "--out=both")
    assert merged.code != 0 and "protocol: native against adk" in merged.err


@pytest.mark.postgres
@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_a_copy_whose_words_cannot_be_found_runs_only_if_native_is_named(run_pytest, tmp_path, dialect):
    folder = write_set(tmp_path / "set", [task_record() | gold_record()], dialect=dialect)
    options = (f"--birdi-set={folder}", "--birdi-agent=oracle", f"--birdi-prompts={write_checkout(tmp_path)}")
    stopped = run_pytest(*options)
    assert stopped.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "--birdi-protocol=native" in stopped.output
    run = run_pytest(*options, "--birdi-protocol=native")
    assert (outcome(run), run.report["run"]["prompts"]) == (("native", 1), "official-v2")


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ('parts.append(f"Purse {budget}")', "", "submit_sql, parts.append has 2 strings, not 3"),
        ("Purse {budget}", "Purse {budget} {more}", "has 2 fields, not 1"),
        ('"Put a question."', "", "ask_user has no docstring"),
        ("def get_schema", "def other", "the function get_schema is missing"),
        ("def get_schema", "def def", "is not valid Python"),
    ],
)
def test_an_edit_cannot_put_one_sentence_in_anothers_place(oracle, prompts, tmp_path, old, new, phrase):
    file = tmp_path / TOOLS
    file.write_text(file.read_text().replace(old, new))
    run = oracle(prompts, "--birdi-protocol=adk")
    assert (run.result.ret, phrase in run.output) == (pytest.ExitCode.USAGE_ERROR, True), run.output


def test_a_protocol_that_cannot_be_followed_is_refused(oracle, prompts):
    assert "birdi setup official" in oracle("--birdi-protocol=adk").output
    single = oracle(prompts, "--birdi-protocol=adk", "--birdi-mode=single")
    assert "has no mode single, only c and a" in single.output


@pytest.mark.postgres
@needs_checkout
def test_an_edit_is_recorded_and_windows_line_endings_are_none(oracle, tmp_path):
    copy = shutil.copytree(f"{CHECKOUT}/BIRD-Interact-ADK", tmp_path / "BIRD-Interact-ADK")
    for file in copy.rglob("*.py"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    with (tmp_path / TOOLS).open("a") as file:
        file.write("# An edit.\n")
    run = oracle(f"--birdi-prompts={tmp_path}").report["run"]
    assert (run["protocol"], run["edited_files"]) == ("adk", [TOOLS])


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("protocol", "write_copy"), [("adk", write_adk_checkout), ("paper", write_look_alike)]
)
def test_sql_shows_no_name_that_changes_from_run_to_run(tmp_path, protocol, write_copy):
    folder = write_set(tmp_path / "set", [task_record() | gold_record()], dialect="postgresql")
    options = {"mode": "a", "protocol": protocol, "prompts": write_copy(tmp_path / "copy")}
    with Benchmark(folder, **options) as bench, bench.episode(bench.task_ids[0]) as episode:
        shown = episode.execute_sql("SELECT current_database() || ' of ' || current_user AS who")
    assert "alien of owner" in shown
