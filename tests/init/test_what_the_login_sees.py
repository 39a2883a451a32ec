"""A PostgreSQL snapshot has the rows and columns that its login sees. `HIDDEN` marks all that it does not."""

import shutil
from contextlib import closing

import psycopg2
import pytest

from pytest_birdinteract.engines.sources import open_source
from pytest_birdinteract.entry.cli.main import main
from tests.support.looking import looking_at

pytestmark = pytest.mark.postgres

SOURCE = """
    CREATE FUNCTION tenant() RETURNS text LANGUAGE sql STABLE RETURN 'north';
    CREATE FUNCTION is_ours(t text) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN t = tenant(); END';
    CREATE TABLE invoice (id int, tenant text, year int, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
    CREATE TABLE invoice_1 PARTITION OF invoice FOR VALUES IN (1);
    CREATE TABLE line (id int, year int, FOREIGN KEY (id, year) REFERENCES invoice);
    INSERT INTO invoice VALUES (1, 'north', 1), (2, 'HIDDEN', 1); INSERT INTO line VALUES (1, 1), (2, 1);
    ALTER TABLE invoice ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY own ON invoice TO seer USING (is_ours(tenant));
    CREATE VIEW all_invoices AS SELECT count(*) FROM invoice;

    CREATE TABLE note (tenant text); CREATE TABLE long_note (body text) INHERITS (note);
    INSERT INTO note VALUES ('north'), ('HIDDEN');
    INSERT INTO long_note VALUES ('north', 'ours'), ('south', 'HIDDEN');
    ALTER TABLE note ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON note TO seer USING (tenant = 'north');
    CREATE TABLE animal (name text NOT NULL CHECK (name <> ''));

    CREATE TYPE mood AS ENUM ('calm', 'high');
    CREATE TABLE reading (
        id int GENERATED ALWAYS AS IDENTITY, year int, mood mood DEFAULT 'calm',
        twice int GENERATED ALWAYS AS (year * 2) STORED, PRIMARY KEY (id, year)
    ) PARTITION BY RANGE (year);
    CREATE INDEX ON reading (mood); CREATE TABLE reading_1 PARTITION OF reading FOR VALUES FROM (1) TO (2);
    CREATE TABLE alarm (id int, year int, FOREIGN KEY (id, year) REFERENCES reading);
    CREATE VIEW moods AS SELECT id, year, mood FROM reading GROUP BY id, year;

    CREATE TABLE event (year int, what text) PARTITION BY LIST (year);
    CREATE TABLE event_1 PARTITION OF event FOR VALUES IN (1);
    CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2);
    INSERT INTO event VALUES (1, 'open'), (2, 'HIDDEN');
    CREATE TABLE card (number text); INSERT INTO card VALUES ('HIDDEN');
    CREATE FUNCTION a_card() RETURNS text LANGUAGE sql AS 'SELECT min(number) FROM card';
    CREATE MATERIALIZED VIEW first_card AS SELECT a_card();

    CREATE TABLE word (w text); INSERT INTO word VALUES ('apple'), ('Zoo');
    CREATE MATERIALIZED VIEW stale AS SELECT count(*) FROM word; INSERT INTO word VALUES ('Banana');
    CREATE MATERIALIZED VIEW events AS TABLE event; INSERT INTO event VALUES (1, 'later');
    CREATE MATERIALIZED VIEW fresh AS SELECT count(*) FROM word;
    CREATE MATERIALIZED VIEW unfilled AS TABLE word WITH NO DATA;
    CREATE VIEW users AS SELECT w FROM word WHERE w <> 'USER';
    CREATE VIEW me AS SELECT current_user::text AS login;
    CREATE FUNCTION loud(t text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT t || tenant()';
    CREATE INDEX ON word (loud(w));
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO seer;

    CREATE TABLE reading_2 PARTITION OF reading FOR VALUES FROM (2) TO (3);
    INSERT INTO reading (year) VALUES (1), (2), (2); INSERT INTO alarm VALUES (2, 2);
    CREATE TABLE dog (owner text) INHERITS (animal); INSERT INTO dog VALUES ('Rex', 'HIDDEN');
    CREATE TABLE staff (
        id serial PRIMARY KEY, name text COLLATE "POSIX" UNIQUE, pay text UNIQUE CHECK (pay <> 'HIDDEN2'),
        size int GENERATED ALWAYS AS (length(pay)) STORED
    );
    COMMENT ON COLUMN staff.name IS 'In full'; COMMENT ON COLUMN staff.pay IS 'HIDDEN';
    INSERT INTO staff (name, pay) VALUES ('Ada', 'HIDDEN');
    CREATE TABLE desk (staff int REFERENCES staff, pay text REFERENCES staff (pay));
    CREATE VIEW paid AS SELECT name, pay IS NOT NULL AS paid FROM staff;
    CREATE TABLE visit (page text, ip text) PARTITION BY LIST (ip);
    CREATE TABLE visit_all PARTITION OF visit DEFAULT; INSERT INTO visit VALUES ('home', 'HIDDEN');
    CREATE SCHEMA raw; CREATE TABLE raw.sale (amount int, buyer text);
    INSERT INTO raw.sale VALUES (5, 'HIDDEN');
    CREATE VIEW raw.sales AS TABLE raw.sale; CREATE VIEW takings AS SELECT sum(amount) FROM raw.sales;
    CREATE VIEW over_takings AS TABLE takings; CREATE VIEW unshared AS SELECT 'HIDDEN' AS word;
    CREATE TABLE log (year int) PARTITION BY LIST (year);
    CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1); INSERT INTO log VALUES (1);
    GRANT SELECT (id, name, size) ON staff TO seer; GRANT SELECT (page) ON visit TO seer;
    GRANT SELECT ON desk, paid, takings, over_takings, log_1 TO seer;
"""
SAME = [
    *(f"TABLE {name}" for name in "invoice line all_invoices note animal reading alarm moods log_1".split()),  # noqa: SIM905
    *(f"TABLE {name}" for name in "stale fresh me paid takings over_takings".split()),  # noqa: SIM905
    "SELECT id, name, size FROM staff",
    "SELECT page FROM visit",
    "SELECT min(w), max(w) FROM word",
]


@pytest.fixture(scope="module")
def url(existing_server):
    existing_server.query("CREATE ROLE seer LOGIN PASSWORD 'seer'")
    existing_server.query("CREATE DATABASE seen TEMPLATE template0 LOCALE 'C'")
    source = SOURCE
    if existing_server.binaries.major_version >= 17:
        # From this version on, indexes and materialized views are built with no search path.
        source = source.replace("FROM card", "FROM public.card").replace("|| tenant()", "|| public.tenant()")
    existing_server.query(source, "seen")
    yield existing_server.url_of("seer", "seer", "seen")
    existing_server.query("DROP DATABASE seen WITH (FORCE)")
    existing_server.query("DROP ROLE seer")


@pytest.fixture(scope="module")
def folder(url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seen")
    questions = folder / "questions.csv"
    questions.write_text("question,sql\nHow many events?,SELECT count(*) FROM event\n")
    excluded = ["--exclude-table=card", "--exclude-table=event_2"]
    assert main(["init", str(folder / "set"), f"--db={url}", f"--questions={questions}", *excluded]) == 0
    return folder / "set"


@pytest.fixture(scope="module")
def copy(folder):
    with looking_at(folder) as seen:
        yield seen


def test_nothing_hidden_or_excluded_is_copied(folder):
    assert [line for line in (folder / "seen.sql").read_text().splitlines() if "HIDDEN" in line] == []


def test_queries_give_what_they_give_the_login(url, copy):
    with psycopg2.connect(url) as source, source.cursor() as cursor:
        for sql in SAME:
            cursor.execute(sql)
            assert sorted(copy.rows(sql)) == sorted(cursor.fetchall()) != [], sql
    source.close()


def test_rebuilt_tables_keep_their_keys_defaults_and_comments(copy):
    assert copy.rows("INSERT INTO reading (year) VALUES (2) RETURNING *") == [(4, 2, "calm", 4)]
    assert copy.rows("INSERT INTO staff (name) VALUES ('Bo') RETURNING *") == [(2, "Bo", None)]
    assert copy.rows("SELECT count(*) FROM pg_index WHERE NOT indisvalid") == [(0,)]
    for part in ("REFERENCES staff(id)", "REFERENCES reading(id, year)", "UNIQUE (name)", "In full"):
        assert part in copy.documentation.schema


def test_a_view_stays_one_if_the_copy_can_compute_it(copy):
    views = copy.rows("SELECT relname::text FROM pg_class WHERE relkind IN ('v', 'm') AND oid >= 16384")
    assert sorted(name for (name,) in views) == ["fresh", "moods", "over_takings", "unfilled", "users"]


def test_the_source_is_read_as_it_was_dumped_and_never_written(url, existing_server, tmp_path):
    existing_server.query("GRANT INSERT ON word TO seer", "seen")
    with closing(open_source(url)) as source:
        source.snapshot(tmp_path / "seen.sql", [])
        existing_server.query("INSERT INTO desk VALUES (NULL)", "seen")
        assert "read-only" in source.read(["INSERT INTO word VALUES ('new')", "SELECT 1"], 60).error
        assert source.read(["SELECT pg_sleep(60)"], 0.05).timed_out
        assert source.read(["SELECT count(*) FROM desk"], 60).rows == [(0,)]


def test_a_refresh_reports_a_gold_that_sees_past_the_login(url, folder, tmp_path, run_birdi, existing_server):
    count = "RETURNS bigint LANGUAGE sql SECURITY DEFINER AS 'SELECT count(*) FROM note'"
    existing_server.query(f"CREATE FUNCTION all_notes() {count}", "seen")
    tasks = shutil.copytree(folder, tmp_path / "set") / "tasks.yaml"
    tasks.write_text(tasks.read_text() + "  - {id: notes, request: Count, gold: SELECT all_notes()}\n")
    done = run_birdi("init", tasks.parent, "--db", url, "--refresh")
    assert (done.code, done.out.count("differs from the source")) == (1, 1), done
    assert "differs from the source in the gold of notes" in done.out
    assert "HIDDEN" not in (tasks.parent / "seen.sql").read_text()
