"""Databases as people ship them: with settings, comments, several schemas, loaders and odd SQLite files."""

import json
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from pytest_birdinteract.engines.postgres.access import server_of
from pytest_birdinteract.engines.postgres.hosting.cache import cached_name
from tests.hosting.hosted import ONE_ROW, dumped, host, query
from tests.support.looking import looking_at

postgres = pytest.mark.postgres

WITH_SETTINGS = r"""
    CREATE DATABASE prod LOCALE = 'English_United States.1252';
    ALTER DATABASE prod SET search_path TO 'My Sport', 'public';
    ALTER DATABASE prod SET "sport.lang" TO 'en \ GB';
    ALTER DATABASE prod SET "TimeZone" TO 'America/New_York';
    ALTER DATABASE prod SET DateStyle = 'SQL, DMY';
    ALTER DATABASE prod SET default_transaction_read_only = on;
    ALTER DATABASE prod SET statement_timeout = 1;
    ALTER DATABASE prod SET lc_monetary = 'English_United States.1252';
    ALTER DATABASE prod SET of_another_version = on;
    \connect prod
    CREATE SCHEMA "My Sport";
    CREATE TABLE sale (at timestamptz);
    INSERT INTO sale VALUES ('2024-01-31 20:00');
"""
SETTINGS_AT_WORK = "SELECT at::text, '01/02/2024'::date::text, current_setting('sport.lang') FROM sale"
IN_NEW_YORK = [("2024-01-31 20:00:00-05", "2024-02-01", r"en \ GB")]
LOADERS = """
import psycopg2

kept_open = []

def migrate(host, port, user, dbname, password):
    kept_open.append(psycopg2.connect(host=host, port=port, user=user, dbname=dbname, password=password))
    kept_open[-1].cursor().execute("CREATE TABLE sale (at timestamptz); COMMIT")

def seed(**keywords):
    with psycopg2.connect(**keywords) as connection:
        connection.cursor().execute(open("seed.txt").read())

def broken(**keywords):
    raise RuntimeError(f"no way in with {keywords['password']}")
"""


def write_set(sql=None, gold="SELECT 1", **database):
    Path("ours").mkdir(exist_ok=True)
    if sql:
        Path("ours/club.sql").write_text(sql, encoding="utf-8")
    document = {"database": {"name": "club", **database}, "tasks": [{"request": "A request.", "gold": gold}]}
    Path("ours/tasks.yaml").write_text(json.dumps(document), encoding="utf-8")


def write_sqlite(script, **keys):
    write_set(file="club.sqlite", **keys)
    with closing(sqlite3.connect("ours/club.sqlite")) as connection:
        connection.create_collation("unicase", lambda one, other: (one > other) - (one < other))
        connection.create_function("folded", 1, str.lower, deterministic=True)
        connection.executescript(script)


@pytest.fixture(autouse=True)
def _in_a_folder(pytester):
    """pytester also forgets the loaders' module afterwards."""


@postgres
def test_a_dumps_settings_hold_in_every_session():
    write_set(WITH_SETTINGS)
    with looking_at("ours") as seen:
        assert seen.rows(SETTINGS_AT_WORK) == IN_NEW_YORK
        assert (
            seen.database.advance(
                ['CREATE TABLE u AS SELECT pg_sleep(0.01)::text FROM "My Sport".sale']
            ).error
            is None
        )
        assert seen.rows(SETTINGS_AT_WORK) == IN_NEW_YORK
        assert query(seen.database.publish(), SETTINGS_AT_WORK) == IN_NEW_YORK
    with looking_at("ours", clock=date(2024, 3, 1)) as seen:
        assert seen.rows(SETTINGS_AT_WORK) == IN_NEW_YORK
        assert seen.rows("SELECT current_date::text, now()::text LIKE '%-05'") == [("2024-03-01", True)]


@postgres
def test_the_timezone_key_overrules_the_dump():
    write_set(WITH_SETTINGS, timezone="europe/berlin")
    with looking_at("ours") as seen:
        assert seen.rows("SELECT at::text FROM sale") == [("2024-01-31 20:00:00+01",)]


@postgres
def test_a_templates_settings_hold_on_an_existing_server(existing_server, run_birdi):
    write_set(WITH_SETTINGS)
    try:
        assert run_birdi("setup", "ours", "--db", existing_server.url).code == 0
        with looking_at("ours", db=existing_server.url) as seen:
            assert seen.rows(SETTINGS_AT_WORK) == IN_NEW_YORK
    finally:
        existing_server.query("DROP DATABASE IF EXISTS club_template")


@postgres
def test_a_set_in_the_official_layout_keeps_the_official_time_zone(tmp_path):
    with host(dumped(tmp_path, "club", WITH_SETTINGS)) as hosted:
        assert server_of(hosted.access).settings["club"]["TimeZone"] == "Asia/Hong_Kong"


def test_only_a_dump_with_settings_misses_the_cache_of_release_0_1(tmp_path):
    released = "stock_7fc4c865a5bbf3c163747f2a7507e6aa89aafc2e"
    assert cached_name(dumped(tmp_path, "club", ONE_ROW), "hash", official=False) == released
    assert cached_name(dumped(tmp_path, "club", WITH_SETTINGS), "hash", official=False) != released


@postgres
def test_comments_and_functions_reach_the_agent_from_every_schema(run_birdi):
    write_set(
        """CREATE SCHEMA old; CREATE SCHEMA sport; COMMENT ON SCHEMA old IS 'Before 2020';
        CREATE TABLE member (fee int, name text); CREATE TABLE old.member (fee int, name text);
        CREATE TABLE sport.game (score int); INSERT INTO member VALUES (1); CREATE VIEW fees AS TABLE member;
        COMMENT ON TABLE member IS 'Who''s paying'; COMMENT ON COLUMN member.fee IS 'In cents';
        COMMENT ON COLUMN old.member.fee IS 'In marks'; COMMENT ON COLUMN member.name IS 'Overruled';
        COMMENT ON VIEW fees IS 'All fees'; CREATE EXTENSION citext;
        CREATE FUNCTION yearly(f int) RETURNS int LANGUAGE sql AS 'SELECT f * 12';
        COMMENT ON FUNCTION yearly IS 'Twelve months';
        CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int)""",
        columns={"public.member": {"name": "The surname"}, "sport.game": {"score": "In goals"}},
    )
    assert "`columns`" not in run_birdi("validate", "ours").out
    with looking_at("ours") as seen:
        schema, meaning = seen.documentation.schema, seen.documentation.column_meaning
    for text in ("'Who''s paying'", "Before 2020", "All fees", "f * 12", "Twelve months", "AGGREGATE total("):
        assert text in schema
    assert "citext" not in schema
    assert [meaning(table, "fee") for table in ("member", "public.member", "old.member")] == [
        "In cents",
        "In cents",
        "In marks",
    ]
    assert (meaning("member", "name"), meaning("Game", "score")) == ("The surname", "In goals")
    with pytest.raises(KeyError):
        meaning("old.member", "name")


@postgres
def test_a_missing_extension_comes_with_advice(run_birdi):
    write_set(f"CREATE EXTENSION IF NOT EXISTS not_installed WITH SCHEMA public; {ONE_ROW}")
    out = run_birdi("validate", "ours").out
    assert "Install the extension not_installed" in out
    assert "--birdi-db" in out


@postgres
def test_loaders_build_the_database_anew_for_each_run(run_pytest):
    write_set(load=["building:migrate", "building.seed"], timezone="UTC", gold="SELECT count(*) FROM sale")
    Path("ours/building.py").write_text(LOADERS)
    Path("seed.txt").write_text("INSERT INTO sale VALUES ('2024-01-31 20:00')")
    run_pytest("--birdi-set=ours", "--birdi-agent=oracle").result.assert_outcomes(passed=1)
    Path("seed.txt").write_text("INSERT INTO sale VALUES ('2025-01-31 20:00')")
    with looking_at("ours") as seen:
        assert seen.rows("DELETE FROM sale RETURNING at::text") == [("2025-01-31 20:00:00+00",)]


@postgres
def test_a_loaders_fault_is_shown_without_the_password(run_birdi):
    write_set(load="building.py:broken")
    Path("ours/building.py").write_text(LOADERS)
    done = run_birdi("validate", "ours")
    assert (done.code, "RuntimeError: no way in with ***" in done.out) == (1, True), done


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"timezone": "Europe/Berlim"}, "Did you mean 'Europe/Berlin'?"),
        ({"timezone": "UTC", "dialect": "sqlite"}, "timezone: is not for a SQLite database. Remove it"),
        (
            {"load": "a:b", "dialect": "sqlite"},
            "load: is not for a SQLite database. Name its data with `file`",
        ),
        ({"load": "schema.sql"}, "names no function"),
    ],
)
def test_a_wrong_key_is_explained(run_birdi, keys, message):
    write_set(**keys)
    assert message in run_birdi("validate", "ours").out


@pytest.mark.parametrize(
    "needs_the_application",
    [
        "CREATE TABLE a (label TEXT PRIMARY KEY COLLATE unicase) WITHOUT ROWID",
        "CREATE TABLE a (x TEXT COLLATE unicase UNIQUE); INSERT INTO a VALUES ('x')",
        "CREATE TABLE a (x, y AS (folded(x))); CREATE INDEX i ON a (folded(x)); INSERT INTO a VALUES ('x')",
        """PRAGMA writable_schema = ON;
        INSERT INTO sqlite_master VALUES ('table', 'a', 'a', 0, 'CREATE VIRTUAL TABLE a USING vec0(x)')""",
    ],
)
def test_a_file_that_needs_its_application_is_sound(run_birdi, run_pytest, needs_the_application):
    write_sqlite(f"{needs_the_application}; {ONE_ROW}", gold="SELECT n FROM t")
    assert run_birdi("validate", "ours").out == "No problems. Tasks: 1.\n"
    run_pytest("--birdi-set=ours", "--birdi-agent=oracle").result.assert_outcomes(passed=1)


def test_bytes_after_the_last_page_do_no_harm(run_birdi):
    write_sqlite(ONE_ROW)
    with Path("ours/club.sqlite").open("ab") as file:
        file.write(b"\n")
    assert run_birdi("validate", "ours").code == 0


def test_text_that_is_not_utf8_shows_its_bytes():
    write_sqlite("CREATE TABLE t (s); INSERT INTO t VALUES (CAST(x'4df1' AS TEXT)), (CAST(x'4d81' AS TEXT))")
    with looking_at("ours") as seen:
        assert seen.rows("SELECT s FROM t") == [(r"M\xf1",), (r"M\x81",)]
        assert r"M\xf1" in seen.documentation.schema


def test_shadow_tables_stay_out_of_the_schema_text(run_birdi):
    write_sqlite(
        """CREATE TABLE notes_content (body); INSERT INTO notes_content VALUES ('a long day');
        CREATE VIRTUAL TABLE notes USING fts5(body, content='notes_content');
        INSERT INTO notes (notes) VALUES ('rebuild');
        CREATE VIRTUAL TABLE old USING fts4(body); INSERT INTO old VALUES ('x')""",
        columns={"notes": {"body": "The text"}},
    )
    assert run_birdi("validate", "ours").out == "No problems. Tasks: 1.\n"
    with looking_at("ours") as seen:
        assert seen.rows("SELECT body FROM notes WHERE notes MATCH 'day'") == [("a long day",)]
        created = [line.split("(")[0] for line in seen.documentation.schema.splitlines() if "CREATE" in line]
    assert created == [
        "CREATE TABLE notes_content ",
        "CREATE VIRTUAL TABLE notes USING fts5",
        "CREATE VIRTUAL TABLE old USING fts4",
    ]


def test_a_dump_loads_without_its_applications_collation_or_a_new_sqlite():
    write_set(
        r"""CREATE TABLE t (s TEXT); CREATE TABLE tag (label TEXT PRIMARY KEY COLLATE unicase);
        INSERT INTO tag VALUES ('a');
        INSERT INTO t VALUES (unistr('a\u000ab\\u0041\00e9\+01F600\U0001F600'));""",
        dialect="sqlite",
    )
    with looking_at("ours") as seen:
        assert seen.rows("SELECT s FROM t") == [("a\nb\\u0041é😀😀",)]
