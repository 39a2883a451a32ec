"""`birdi doctor`, and the part of it that comes before every run."""

import pytest

from tests.support.environment import SHARED
from tests.support.made_sets import ROWS, TABLE, gold_record, task_record, write_records, write_set

DIALECTS = ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)]
SCHEMA = """
CREATE TABLE "items" (id integer, note text DEFAULT ')');
First 3 rows: id label
CREATE TABLE public.spare (id integer);
CREATE TABLE lost (id integer);
"""


def solved(number, database="alien", sql="SELECT label FROM items WHERE id <= {}"):
    return task_record(number, database) | gold_record(number, sql, database)


def lines(output, level):
    return [line for line in output.splitlines() if line.startswith(level)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_healthy_set(run_birdi, tmp_path, dialect):
    checked = run_birdi("doctor", write_set(tmp_path / "set", [solved(1)], dialect=dialect))
    assert checked.code == 0, checked.out
    assert "databases: 1, tables: 1, columns: 2" in checked.out
    assert ("time zone Asia/Hong_Kong, collation" in checked.out) == (dialect == "postgresql")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_faults_of_the_data_fail_the_doctor_and_only_warn_a_run(run_birdi, run_pytest, tmp_path, dialect):
    script = f"{TABLE}{ROWS}CREATE TABLE spare (id integer);"
    folder = write_set(tmp_path / "set", [solved(1)], dialect=dialect, script=script)
    (folder / "alien" / "alien_schema.txt").write_text(SCHEMA, encoding="utf-8")
    checked = run_birdi("doctor", folder)
    run = run_pytest(f"--birdi-set={folder}", "--birdi-agent=oracle")
    assert (checked.code, run.result.ret) == (1, 0)
    for words in ("are empty: alien.spare.", "database lacks: alien.lost.", "find them: alien.items.label."):
        assert words in checked.out
        assert words in run.output


def test_every_fault_is_found_in_one_go(run_birdi, tmp_path):
    records = [solved(1, name) for name in ("pointer", "absent", "hollow", "fine")]
    folder = write_set(tmp_path / "set", [*records, task_record(2, "fine")])
    (folder / "pointer" / "pointer.sqlite").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    (folder / "absent" / "absent.sqlite").unlink()
    (folder / "hollow" / "hollow.sqlite").write_bytes(b"")
    checked = run_birdi("doctor", folder)
    assert checked.code == 1
    for words in ("Git LFS", "are missing: absent.", "hollow.sqlite is empty", "selected tasks: fine_2."):
        assert words in checked.out
    assert "every table has rows" in checked.out


def test_gold_that_does_not_run_is_named_but_not_quoted(run_birdi, tmp_path):
    folder = write_set(tmp_path / "set", [solved(1), solved(2), solved(3, sql="SELECT secret FROM items")])
    checked = run_birdi("doctor", folder)
    assert checked.code == 0
    assert "1 of 3 gold queries do not run: alien_3" in checked.out
    wrong = write_records(tmp_path / "g", [gold_record(n, "SELECT secret + {} FROM items") for n in (1, 2)])
    refused = run_birdi("doctor", folder, "--gold", wrong)
    assert refused.code == 1
    assert "secret" not in checked.out + refused.out


def test_a_named_models_key(run_birdi, tmp_path, monkeypatch):
    folder = write_set(tmp_path / "set", [solved(1)])
    keyless = run_birdi("doctor", folder, "--model", "gpt-4o", "--user-model", "no-such-model")
    assert keyless.code == 1
    assert "Set OPENAI_API_KEY" in keyless.out
    assert "no provider for no-such-model" in keyless.out
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-to-be-shown")
    with_key = run_birdi("doctor", folder, "--model", "gpt-4o")
    assert with_key.code == 0
    assert "sk-not" not in with_key.out


@pytest.mark.shared
def test_the_real_mini_release_lacks_only_three_databases(run_birdi):
    checked = run_birdi("doctor", SHARED / "mini-interact")
    assert "are missing: cybermarket, exchange_traded_funds, hulushows." in checked.out
    assert "23 databases for its 26" in checked.out
    assert lines(checked.out, "warning") == []


@pytest.mark.postgres
def test_a_dump_that_ends_between_two_statements_gets_a_warning(run_birdi, run_pytest, tmp_path):
    script = f"-- Dumped from database version 14.12\n{TABLE}{ROWS}"
    cut = write_set(tmp_path / "cut", [solved(1)], dialect="postgresql", script=script)
    script += "\n-- PostgreSQL database dump complete\n" + "-- Added later.\n" * 500
    whole = write_set(tmp_path / "whole", [solved(1)], dialect="postgresql", script=script)
    assert "rows may be missing: alien_template/" in run_birdi("doctor", cut).out
    assert "rows may be missing" in run_pytest(f"--birdi-set={cut}", "--birdi-agent=oracle").output
    assert "rows may be missing" not in run_birdi("doctor", whole).out


def test_gold_is_not_blamed_for_a_table_that_is_lost(run_birdi, tmp_path):
    folder = write_set(tmp_path / "set", [solved(n, sql="SELECT id + {} FROM lost") for n in (1, 2)])
    (folder / "alien" / "alien_schema.txt").write_text(SCHEMA, encoding="utf-8")
    (finding,) = lines(run_birdi("doctor", folder).out, "problem  gold")
    assert "database lacks" in finding
    assert "another set" not in finding
