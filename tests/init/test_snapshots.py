"""`birdi init` on a PostgreSQL server, through a login that may only read some tables."""

from pathlib import Path

import pytest

from tests.support.looking import looking_at

pytestmark = pytest.mark.postgres

PASSWORD = "read/0nly p@ss"
CLUB = """
    CREATE SCHEMA sport; CREATE SCHEMA "HR";
    CREATE TABLE sport.card (id serial PRIMARY KEY, number text); COMMENT ON TABLE sport.card IS 'CARDNOTE';
    CREATE TABLE sport.member (id serial, name text, card int REFERENCES sport.card, at timestamptz);
    COMMENT ON COLUMN sport.member.name IS 'As on the passport';
    CREATE VIEW sport.numbers AS SELECT number FROM sport.card; CREATE VIEW again AS TABLE sport.numbers;
    COMMENT ON VIEW again IS 'CARDNOTE';
    CREATE FUNCTION cards() RETURNS SETOF sport.card LANGUAGE sql AS 'TABLE sport.card';
    CREATE TABLE "HR".salary (amount int); CREATE TABLE unlisted (word text);
    CREATE TABLE team (id int PRIMARY KEY); CREATE TABLE game (team int REFERENCES team);
    ALTER TABLE team ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON team TO club_reader USING (id = 1);
    INSERT INTO sport.card (number) VALUES ('CARDNUMBER'); INSERT INTO "HR".salary VALUES (987654);
    INSERT INTO sport.member (name, card, at) VALUES ('Ada', 1, '2024-02-01 03:00+00'), ('Bo', NULL, NULL);
    INSERT INTO unlisted VALUES ('UNLISTED'); INSERT INTO team VALUES (1), (2); INSERT INTO game TABLE team;
    CREATE FOREIGN DATA WRAPPER elsewhere; CREATE SERVER other FOREIGN DATA WRAPPER elsewhere;
    CREATE USER MAPPING FOR club_reader SERVER other OPTIONS (password 'MAPPED');
    GRANT USAGE ON FOREIGN SERVER other TO club_reader; CREATE FOREIGN TABLE far (n int) SERVER other;
    SELECT lo_from_bytea(0, 'large');
    GRANT USAGE ON SCHEMA sport TO club_reader;
    GRANT SELECT ON sport.card, sport.member, team, game, "HR".salary TO club_reader;
    ALTER DATABASE club SET timezone = 'America/New_York'; ALTER DATABASE club SET sport.motto = 'it''s on';
    ALTER DATABASE club SET app.jwt_secret = 'SIGNING';
    ALTER ROLE club_reader SET search_path = sport, public;
    ALTER ROLE club_reader SET default_transaction_read_only = on;
"""


@pytest.fixture(scope="module")
def url(existing_server):
    existing_server.query(f"CREATE ROLE club_reader LOGIN PASSWORD '{PASSWORD}'")
    existing_server.query("CREATE DATABASE club")
    existing_server.query(CLUB, "club")
    yield existing_server.url_of("club_reader", PASSWORD, "club")
    existing_server.query("DROP DATABASE club")
    existing_server.query("DROP ROLE club_reader")


def test_the_snapshot_is_the_database_as_the_login_sees_it(url, pytester, run_birdi):
    Path("q.csv").write_text("question,sql\nAdd Cy,INSERT INTO member (name) VALUES ('Cy')\n")
    done = run_birdi("init", "ours", "--db", url, "--questions", "q.csv", "--exclude-table", "sport.card")
    assert done.code == 0, done
    for note in (
        "may not read them: unlisted, HR.salary.",
        "on another server: far.",
        "since they need those: again, sport.numbers.",
        "the rows that the login sees: team.",
        "were left out: app.jwt_secret.",
    ):
        assert note in done.out
    assert sorted(path.name for path in Path("ours").iterdir()) == ["club.sql", "tasks.yaml"]
    everything = done.out + done.err + "".join(path.read_text() for path in Path("ours").iterdir())
    secrets = ("0nly", "CARDNUMBER", "CARDNOTE", "987654", "UNLISTED", "MAPPED", "SIGNING")
    assert [secret for secret in secrets if secret in everything] == []
    with looking_at("ours") as seen:
        assert seen.rows(
            "SELECT at::date::text, current_setting('sport.motto') FROM member WHERE id = 1"
        ) == [("2024-01-31", "it's on")]
        assert seen.rows("INSERT INTO member (name) VALUES ('Cy') RETURNING id") == [(3,)]
        assert seen.rows("SELECT (SELECT count(*) FROM team), count(*) FROM game") == [(1, 2)]
        assert seen.documentation.column_meaning("member", "name") == "As on the passport"
        assert "REFERENCES team(id)" in seen.documentation.schema
        assert "Ada" in seen.documentation.schema


def test_sample_rows_can_be_kept_from_the_model(url, pytester, run_birdi, run_pytest):
    assert run_birdi("init", "ours", "--db", url, "--no-sample-rows").code == 0
    run_pytest("--birdi-set=ours", "--birdi-agent=oracle").result.assert_outcomes(passed=1)
    with looking_at("ours") as seen:
        assert "CREATE TABLE card" in seen.documentation.schema
        assert "Ada" not in seen.documentation.schema


def test_a_wrong_password_is_not_shown(url, existing_server, pytester, run_birdi):
    done = run_birdi("init", "ours", "--db", existing_server.url_of("club_reader", "mistyped", "club"))
    assert (done.code, "refused the login" in done.err, "mistyped" in done.err) == (2, True, False)
    assert not Path("ours").exists()
