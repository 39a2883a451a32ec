"""`birdi setup`, from nothing to a run."""

import json
import shutil
import stat
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest

from pytest_birdinteract.core.releases import RELEASES
from pytest_birdinteract.sets.loading import load_task_set
from tests.support.made_sets import (
    ROWS,
    TABLE,
    gold_record,
    task_record,
    write_dump,
    write_records,
    write_set,
)

TASKS = [task_record(number) for number in range(1, 5)]
GOLD = [gold_record(number) for number in range(1, 5)]


@pytest.fixture
def gold(tmp_path):
    return write_records(tmp_path / "mail" / "gold.jsonl", GOLD)


@pytest.fixture
def mini(tmp_path):
    return write_set(tmp_path / "mini données", TASKS)


@pytest.fixture
def lite(tmp_path):
    return write_set(tmp_path / "lite", TASKS, dialect="postgresql", script=None)


def zipped(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in entries.items():
            archive.writestr(name, text)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_with_nothing_set_up_says_how_to_get_everything(run_pytest):
    run = run_pytest("--birdi-set=lite", "--birdi-agent=oracle")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    for words in (
        "birdi setup lite",
        "bird.bench25@gmail.com",
        "[bird-interact-lite GT&Test Cases]",
        "--dumps",
    ):
        assert words in run.output


@pytest.mark.postgres
def test_lite_from_the_hub_a_zip_and_an_email(run_birdi, run_pytest, hub, lite, gold, tmp_path):
    hub.repos["birdsql/bird-interact-lite"] = lite
    dumps = zipped(
        tmp_path / "dumps.zip",
        {
            "__MACOSX/postgre_table_dumps/Alien_template/._Items.sql": "\0\5\x16",
            "postgre_table_dumps/Alien_template/Items.sql": TABLE + ROWS,
            "postgre_table_dumps/alien_table_orders.txt": "items",
        },
    )
    done = run_birdi("setup", "lite", "--gold", gold, "--dumps", dumps)
    assert (done.code, hub.revisions) == (0, {RELEASES["lite"].revision}), done.err
    assert "lite is ready" in done.out
    assert "1 tables for its 175" in done.out
    shutil.rmtree(lite), gold.unlink(), dumps.unlink()
    run = run_pytest("--birdi-set=lite", "--birdi-agent=oracle")
    assert (run.summary["reward"], run.report["run"]["set"]) == (100, "lite")


def test_gold_may_come_later_and_a_run_may_override_it(run_birdi, hub, mini, gold, home, tmp_path):
    before = contents(mini)
    first = run_birdi("setup", "mini", "--from", mini)
    assert first.code == 0
    assert "partly set up" in first.out
    assert "[mini-interact GT&Test Cases]" in first.out
    database = load_task_set("mini").databases["alien"].file
    assert "mini is ready" in run_birdi("setup", "mini", "--gold", gold).out
    assert "mini is ready" in run_birdi("setup", "mini", "--from", mini).out
    assert load_task_set("mini").databases["alien"].file == database
    assert (contents(mini), hub.revisions) == (before, set())
    for path in (home / "sets").glob("mini/**/*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    other = write_records(tmp_path / "other.jsonl", [gold_record(1, "SELECT 9")])
    assert [task.phases[0].gold for task in load_task_set("mini", other).tasks[:2]] == [("SELECT 9",), ()]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([gold_record(n, "SELECT {} FROM planets") for n in range(1, 5)], "from another set"),
        (
            [gold_record(n, "SELECT mass + {} FROM items") for n in range(1, 5)],
            "4 of 4 gold queries do not run",
        ),
        ([gold_record(n, "SELECT {}::int FROM items") for n in range(1, 5)], "other SQL dialect"),
        (GOLD[:2], "lack the gold of alien_3, alien_4"),
        (GOLD + GOLD[:1], "new.jsonl:5: instance_id"),
        ([], "new.jsonl: the gold file is empty"),
    ],
)
def test_wrong_gold_leaves_a_working_set_up_alone(run_birdi, mini, gold, home, tmp_path, records, message):
    run_birdi("setup", "mini", "--from", mini, "--gold", gold)
    before = contents(home / "sets")
    refused = run_birdi("setup", "mini", "--gold", write_records(tmp_path / "new.jsonl", records))
    assert (refused.code, contents(home / "sets")) == (2, before)
    assert message in refused.err


@pytest.mark.postgres
def test_bad_dumps_leave_a_working_set_up_alone(run_birdi, lite, gold, home, tmp_path):
    write_dump(lite / "postgre_table_dumps")
    assert "lite is ready" in run_birdi("setup", "lite", "--from", lite, "--gold", gold).out
    before = contents(home / "sets")
    for name, script, message in [
        ("alien", f"{TABLE}INSERT INTO nowhere VALUES (1);", f"{tmp_path}/alien/alien_template/items.sql"),
        ("alien", TABLE, "is empty"),
        ("households", TABLE + ROWS, "has no <db>_template folder"),
    ]:
        refused = run_birdi("setup", "lite", "--dumps", write_dump(tmp_path / name, name, script))
        assert (refused.code, contents(home / "sets")) == (2, before)
        assert message in refused.err


@pytest.mark.postgres
def test_a_server_gets_the_templates_that_it_lacks(run_birdi, run_pytest, existing_server, tmp_path):
    folder = write_set(tmp_path / "set", [task_record(1, "handed")], dialect="postgresql", script=None)
    gold = write_records(tmp_path / "gold.jsonl", [gold_record(database="handed")])
    command = ("setup", "full", "--from", folder, "--gold", gold, "--db", existing_server.url)
    refused = run_birdi(*command)
    assert refused.code == 2
    assert "lacks handed_template" in refused.err
    try:
        done = run_birdi(*command, "--dumps", write_dump(tmp_path / "dumps", "handed"))
        assert existing_server.query("SELECT count(*) FROM items", "handed_template") == [(2,)]
        existing_server.query("UPDATE items SET label = 'on the server'", "handed_template")
        again = run_birdi(*command, "--dumps", tmp_path / "dumps")
        assert "already has handed_template, so those dumps were not loaded" in again.out
        assert "not loaded" not in done.out
        predictions = [{"instance_id": "handed_1", "pred_sqls": "SELECT 'on the server'"}]
        run = run_pytest(
            "--birdi-set=full", f"--birdi-predictions={write_records(tmp_path / 'p', predictions)}"
        )
        assert run.summary["reward"] == 100
    finally:
        existing_server.query("DROP DATABASE IF EXISTS handed_template")
    printed = refused.err + done.out + done.err + run.output
    assert existing_server.password not in printed
    assert quote(existing_server.password, safe="") not in printed


def test_a_failed_download_goes_on_where_it_stopped(run_birdi, hub, mini):
    hub.repos["birdsql/mini-interact"] = mini
    hub.failing = {"alien/alien.sqlite"}
    failed = run_birdi("setup", "mini")
    assert failed.code == 2
    assert "Cannot download the Hugging Face dataset birdsql/mini-interact" in failed.err
    assert "is not set up" in run_birdi("doctor", "mini").err
    hub.failing = set()
    assert run_birdi("setup", "mini").code == 0
    assert sorted(hub.downloads) == sorted(str(path.relative_to(mini)) for path in contents(mini))


def test_an_interrupted_set_up_changes_nothing(run_birdi, mini, gold, home, monkeypatch):
    run_birdi("setup", "mini", "--from", mini)
    before = contents(home / "sets")

    def press_control_c(_source, copy):
        Path(copy).write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "copyfile", press_control_c)
    assert run_birdi("setup", "mini", "--from", mini, "--gold", gold).code == 130
    assert contents(home / "sets") == before


def test_a_repeat_mends_stored_files_and_clears_what_a_kill_left(run_birdi, mini, home):
    run_birdi("setup", "mini", "--from", mini)
    before = contents(home / "sets")
    load_task_set("mini").databases["alien"].file.write_bytes(b"")
    write_records(home / "sets" / "mini" / "draft-files" / "half.jsonl", [])
    assert run_birdi("setup", "mini", "--from", mini).code == 0
    assert contents(home / "sets") == before


def test_a_set_up_by_a_newer_version_is_left_alone(run_birdi, mini, home):
    run_birdi("setup", "mini", "--from", mini)
    (home / "sets" / "mini" / "setup.json").write_text(json.dumps({"format_version": 2}), encoding="utf-8")
    before = contents(home / "sets")
    assert "written by a newer" in run_birdi("setup", "mini", "--from", mini).err
    assert contents(home / "sets") == before


@pytest.mark.parametrize("entry", ["../../../out.sql", "{tmp}/out.sql", "a\\..\\..\\out.sql", "../out.txt"])
def test_a_zip_entry_that_escapes_is_refused(run_birdi, lite, tmp_path, entry):
    dumps = zipped(tmp_path / "d.zip", {"alien_template/a.sql": TABLE, entry.format(tmp=tmp_path): "x"})
    refused = run_birdi("setup", "lite", "--from", lite, "--dumps", dumps)
    assert (refused.code, list(tmp_path.rglob("out.*"))) == (2, [])
    assert "escapes its folder" in refused.err


def test_other_inputs_that_are_refused(run_birdi, lite, mini, gold, tmp_path):
    bomb = zipped(tmp_path / "bomb.zip", {"alien_template/a.sql": bytes(70_000_000)})
    (mini / "alien" / "alien.sqlite").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    for words, message in [
        (("lite", "--from", lite, "--dumps", bomb), "200 times its own size"),
        (("lite", "--from", lite, "--dumps", gold), "not a whole zip file"),
        (("lite", "--from", lite, "--dumps", tmp_path / "typo"), "no such zip file or folder"),
        (("lite", "--from", lite, "--gold", tmp_path / "typo"), "typo: cannot be read"),
        (("lite", "--from", tmp_path / "typo"), "there is no bird_interact_data.jsonl"),
        (("mini", "--from", mini), "Git LFS"),
        (("mini", "--dumps", bomb), "needs no PostgreSQL"),
        (("litte",), "Did you mean 'lite'"),
    ]:
        refused = run_birdi("setup", *words)
        assert refused.code == 2
        assert message in refused.err


def test_guard_is_joined_to_lite_and_needs_no_server(run_birdi, hub, lite, gold, tmp_path):
    row = {
        "instance_id": "alien_1",
        "question_id": 1,
        "question_type": "normal",
        "clarification_question": "Which?",
    }
    for name in ("labeled", "unlabeled", "unanswerable"):
        write_records(tmp_path / "guard" / f"data_{name}.jsonl", [row])
    hub.repos |= {"birdsql/usersim-guard-v1.5": tmp_path / "guard", "birdsql/bird-interact-lite": lite}
    assert "birdi setup guard" in run_birdi("doctor", "guard").err
    assert "[bird-interact-lite GT&Test Cases]" in run_birdi("setup", "guard").out
    assert run_birdi("doctor", "guard").code == 1
    assert "guard is ready: 3 questions" in run_birdi("setup", "guard", "--gold", gold).out
    assert run_birdi("doctor", "guard").code == 0


@pytest.mark.parametrize(
    "words", ["doctor", "setup --gold=g", "setup lite --dumps", "setup lite --from", "setup lite --gold"]
)
def test_a_url_in_the_wrong_place_keeps_its_password(run_birdi, words):
    refused = run_birdi(*words.split(), "postgresql://root:hunter22@127.0.0.1:1")
    assert refused.code == 2
    assert "hunter22" not in refused.out + refused.err


def test_a_misplaced_url_is_refused_without_its_password(run_birdi):
    refused = run_birdi("setup", "lite", "postgresql://root:SEKRET@db/postgres")
    assert refused.code == 2
    assert "unrecognized arguments: postgresql://root:" in refused.err and "SEKRET" not in refused.err
