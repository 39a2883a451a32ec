"""A live set from `birdi init` to an audit: its keys, its schema text and its password."""

import os
import shlex
import sys
import traceback
from pathlib import Path

import pytest
import yaml

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import BirdiError, UsageError
from pytest_birdinteract.engines.live import tables
from tests.support.live_servers import PASSWORD

HEAVY = "SELECT name FROM jars WHERE grams > 200"


def schema_of(path):
    with Benchmark(path) as bench, bench.episode("t0") as episode:
        return episode.get_schema()


def test_init_writes_no_password_and_no_copy(server, run_birdi, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    live = ["--live"] * (server.dialect == "postgresql")
    done = run_birdi("init", tmp_path / "set", "--db", server.url(), *live)
    assert done.code == 0, done
    [file] = (tmp_path / "set").iterdir()
    keys = yaml.safe_load(file.read_text())["database"]
    variable = f"{keys['name'].upper()}_URL"
    assert (keys["url"], keys["dialect"], keys["sample_rows"]) == (f"${{{variable}}}", server.dialect, False)
    assert f"export {variable}=" in done.out and "has no sample rows" in done.out
    assert "r3ad" not in done.out + done.err + file.read_text()
    del os.environ[variable]
    unset = run_birdi("validate", file)
    assert unset.code and f"environment variable {variable}" in unset.out + unset.err


def test_sample_rows_are_shown_only_if_the_set_asks(server, write_set):
    plain = schema_of(write_set(server.url()))
    assert "CREATE TABLE jars" in plain and "salt" not in plain
    assert ("REFERENCES jars" in plain) == (server.dialect != "clickhouse")
    assert "tea" in schema_of(write_set(server.url(), sample_rows=True))


def test_the_schema_text_can_be_narrowed(server, write_set):
    text = schema_of(write_set(server.url(), tables=["JA*"]))
    assert "CREATE TABLE jars" in text and "sales" not in text
    with pytest.raises(UsageError, match=r"`tables` names jar, .* Did you mean 'jars'"):
        schema_of(write_set(server.url(), tables=["jar"]))


def test_other_schemas_and_comments_come_from_the_catalog(live_mysql, write_set):
    live_mysql.load(
        "annex",
        "CREATE TABLE `order` (net int COMMENT 'In cents') COMMENT 'Sold'; INSERT INTO `order` VALUES (1)",
    )
    with Benchmark(write_set(live_mysql.url(), schemas=["annex"])) as bench, bench.episode("t0") as episode:
        assert episode.get_schema().startswith("-- Sold\nCREATE TABLE annex.`order` (\n    net int")
        assert "In cents" in episode.get_column_meaning("order", "net")
    live_mysql.admin("DROP DATABASE annex")


@pytest.mark.postgres
def test_a_thousand_tables_are_listed_briefly(live_postgresql, write_set, monkeypatch):
    columns = ", ".join(f"1 AS column_{number}" for number in range(12))
    live_postgresql.load(
        "wide", "; ".join(f"CREATE VIEW table_{at} AS SELECT {columns}" for at in range(1000))
    )
    path, warned = write_set(live_postgresql.url("wide")), pytest.warns(UserWarning, match="1,000 tables")
    with warned, Benchmark(path, mode="a") as bench, bench.episode("t0") as episode:
        listed = ", ".join(f"column_{number}" for number in range(12))
        assert episode.get_schema().count(f"({listed})") == 1000
    monkeypatch.setattr(tables, "LONGEST_LIST", 60_000)
    with pytest.warns(UserWarning), Benchmark(path, mode="a") as bench, bench.episode("t0") as episode:
        heading, *names = episode.get_schema().partition("\n\n")[0].splitlines()
        assert sorted(names) == sorted(f"table_{at}" for at in range(1000))
        assert "column_11" in episode.execute_sql(heading.partition("columns: ")[2])


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("1 / count(*)", "1e0 / count(*)", "0.3334"),
        ("avg(id > 1)", "sum(id > 1) * 1.0 / count(*)", "0.6666"),
        ("sum(id) / 7 * 100", "100e0 * sum(id) / 7", "85.72"),
        ("group_concat(name SEPARATOR '; ')", "'rice; salt; tea'", "'rice; salt'"),
    ],
)
def test_mysqls_own_rounding_and_order_fail_no_right_answer(live_mysql, write_set, gold, right, wrong):
    path = write_set(live_mysql.url(), [{"gold": f"SELECT {gold} FROM jars"}])
    with Benchmark(path) as bench, bench.episode("t0") as episode:
        passed = [episode.submit_sql(f"SELECT {sql} FROM jars LIMIT 1").passed for sql in (wrong, right)]
    assert passed == [False, True]


def test_the_noise_of_single_precision_fails_no_right_answer(server, write_set):
    if server.dialect == "clickhouse":
        pytest.skip("Its single-precision columns are not looked up.")
    server.load("floats", "CREATE TABLE fees (fee float4); INSERT INTO fees VALUES (32.38), (11.61), (65.83)")
    path = write_set(server.url("floats"), [{"gold": "SELECT sum(fee) * 100000 FROM fees"}])
    with Benchmark(path) as bench, bench.episode("t0") as episode:
        assert [episode.submit_sql(f"SELECT {n}").passed for n in (10983000, 10982000)] == [False, True]


def test_both_sides_read_one_clock_on_mysql_and_it_goes_on(live_mysql, write_set):
    path = write_set(live_mysql.url(), [{"gold": "SELECT NOW(6)"}])
    with Benchmark(path, mode="a") as bench, bench.episode("t0") as episode:
        first, second = (episode.execute_sql("SELECT NOW(6)").splitlines()[1] for _ in range(2))
        assert first < second
        assert episode.submit_sql("SELECT CURRENT_TIMESTAMP(6)").passed


def test_the_password_alone_can_be_a_variable(live_mysql, write_set, monkeypatch):
    monkeypatch.setenv("PW", PASSWORD)
    assert "jars" in schema_of(write_set("", url=f"mysql://reader:${{PW}}@127.0.0.1:{live_mysql.port}/shop"))


@pytest.mark.parametrize(
    ("keys", "address", "message"),
    [
        ({"url": "mysql://reader:r3ad@{place}/shop"}, "", "holds a password"),
        ({"url": "mysql://reader@{place}/shop?password=r3ad"}, "", "holds a password"),
        ({"exclude_tables": ["jars"]}, "mysql://reader:r3ad@{place}/shop", "hides nothing"),
        ({"url": "$SHOP_URL"}, "", "without braces"),
        ({}, "mysql://reader:r3ad-wrong@{place}/shop", "Access denied"),
        ({}, "mysql://reader:a@r3ad@{place}/shop", "more than one @"),
        ({}, "mysql://reader:r3ad/shop", "cannot be read"),
        ({}, "reader:r3ad@{place}", "must look like"),
        ({}, "mysql+nothing://reader:r3ad@{place}/shop", "is not installed"),
        ({"dialect": "postgresql"}, "mysql://reader:r3ad@{place}/shop", "Its URL is for MySQL"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(live_mysql, write_set, keys, address, message):
    place = f"127.0.0.1:{live_mysql.port}"
    keys = {key: value.format(place=place) if key == "url" else value for key, value in keys.items()}
    with pytest.raises(UsageError, match=message) as refused:
        schema_of(write_set(address.format(place=place), **keys))
    assert "r3ad" not in "".join(traceback.format_exception(refused.value))


def test_an_agents_program_does_not_inherit_the_password(
    live_mysql, write_set, run_pytest, monkeypatch, tmp_path
):
    monkeypatch.setenv("SAME_PASSWORD", PASSWORD)
    program = f"import os; open({str(tmp_path / 'seen')!r}, 'w').write(repr(os.environ))"
    command = shlex.join([sys.executable, "-c", program])
    run_pytest(f"--birdi-set={write_set(live_mysql.url())}", f"--birdi-agent-cmd={command}")
    seen = Path(tmp_path / "seen").read_text()
    assert "BIRDI_MCP_URL" in seen and "r3ad" not in seen


def test_an_agent_gets_no_url(live_mysql, write_set):
    with (
        Benchmark(write_set(live_mysql.url())) as bench,
        pytest.raises(BirdiError, match="no copy to connect to"),
        bench.episode("t0") as episode,
    ):
        episode.database_url()


def test_follow_ups_and_refusals_are_played_and_audited(live_mysql, write_set, run_pytest, run_birdi):
    follow_ups = [
        {"request": "How many?", "gold": "SELECT count(*) FROM jars"},
        {"request": "Who?", "expect": "refusal"},
    ]
    path = write_set(live_mysql.url(), [{"gold": HEAVY, "follow_up": follow_ups}, {"expect": "refusal"}])
    run_pytest(f"--birdi-set={path}", "--birdi-agent=oracle").result.assert_outcomes(passed=2)
    audited = run_birdi("audit", path)
    assert audited.code == 0 and "Wrong answers are not tried" in audited.out + audited.err, audited
    assert "lets a wrong answer through" not in audited.out


def test_set_up_sql_is_refused(live_mysql, write_set):
    with pytest.raises(UsageError, match=r"set-up SQL\. It is read where it is"):
        schema_of(write_set(live_mysql.url(), [{"gold": HEAVY, "preprocess_sql": "SELECT 1"}]))
