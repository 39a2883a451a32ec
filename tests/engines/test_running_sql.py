"""The rules that hold on both engines."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from pytest_birdinteract.core.threads import Deadline
from tests.engines.shop import counting, on_copy, opened, rows

COUNT = "SELECT count(*) FROM items"


def test_the_result_is_that_of_the_last_statement_of_the_last_string(database):
    with database.fresh_copy() as session:
        outcome = session.run(
            ["SELECT 1", "SELECT 2; SELECT name, '100%s ?' AS b FROM items WHERE id = 3;", " "]
        )
        assert (outcome.rows, outcome.columns) == ([("a;b", "100%s ?")], ("name", "b"))
        assert session.run(["SELECT 1; UPDATE items SET name = name"]).rows is None
        assert session.run(["SELECT 1 WHERE 1 = 0"]).rows == []
        assert session.run(["DELETE FROM items WHERE id = 1 RETURNING id"]).rows == [(1,)]
        assert session.run([]).error is None


def test_each_string_is_one_transaction_and_the_first_error_stops_the_list(database):
    with database.fresh_copy() as session:
        delete = "DELETE FROM items WHERE id = {}".format
        outcome = session.run([delete(1), f"{delete(2)}; CREATE TABLE t (a int); SELECT nope", delete(3)])
        assert "nope" in outcome.error
        assert session.run([COUNT]).rows == [(3,)]
        assert session.run(["SELECT * FROM t"]).error
        assert session.run([f"BEGIN; {delete(2)}; COMMIT; {delete(3)}; SELECT nope"]).error
        assert session.run([f"BEGIN; {delete(3)}; ROLLBACK; {COUNT}"]).rows == [(2,)]
        assert "transaction" in session.run(["VACUUM"]).error


def test_only_a_string_that_starts_with_select_or_with_is_cut(database, dialect):
    many = counting(dialect, 10_001)
    with database.fresh_copy() as session:
        outcomes = [
            session.run([f" \n{many.lower()}"]),
            session.run([counting(dialect, 10_000)]),
            session.run([f"/* all */ {many}"]),
            session.run([many], every_row=True),
        ]
    assert [(len(o.rows), o.cut) for o in outcomes] == [
        (10_000, True),
        (10_000, False),
        *[(10_001, False)] * 2,
    ]


def test_an_error_past_the_row_limit_still_counts(database, dialect):
    failing = {
        "postgresql": "1 / (n - 15000)",
        "sqlite": "abs(n - 15000 - 9223372036854775807 - (n = 15000))",
    }
    query = counting(dialect, 20_000, f"CASE WHEN n = 15000 THEN {failing[dialect]} END")
    assert on_copy(database, query).error == database.read([query]).error
    assert database.read([query]).error in ("division by zero", "integer overflow")


def test_text_that_cannot_be_sent_is_the_sqls_own_error(database):
    for sql, code in [("SELECT 1\0; SELECT 2", "U+0000"), ("SELECT '\ud83d'", "U+D83D")]:
        assert code in on_copy(database, sql).error
        assert code in database.advance([sql]).error


def test_nothing_survives_a_fresh_copy(database):
    rows(database, "DELETE FROM items; CREATE TABLE extra (a int)")
    assert rows(database, "CREATE TABLE extra (a int)", COUNT) == [(4,)]


def test_advancing_changes_one_episode_and_keeps_no_session_state(engine, database):
    outcome = database.advance(
        ["DELETE FROM items WHERE id = 1 RETURNING id", "CREATE TEMP TABLE scratch (a int)", "SELECT nope"]
    )
    assert "nope" in outcome.error
    assert database.read([COUNT]).rows == rows(database, COUNT) == [(3,)]
    assert database.read(["SELECT * FROM scratch"]).error == on_copy(database, "SELECT * FROM scratch").error
    assert database.read(["SELECT * FROM scratch"]).error
    assert database.advance(["DELETE FROM items RETURNING id"]).rows is None
    assert database.read([COUNT]).rows == [(0,)]
    with closing(engine.open("shop")) as other:
        assert other.read([COUNT]).rows == [(4,)]


def test_a_query_that_ran_before_can_fail_on_a_later_state(database):
    assert database.read(["SELECT * FROM recent"]).error is None
    database.advance(["DROP VIEW recent"])
    assert "recent" in database.advance(["SELECT * FROM recent"]).error


def test_reading_gives_what_a_fresh_copy_gives(database):
    queries = [
        "-- first; a comment\nSELECT * FROM items ORDER BY id;",
        "WITH x AS (SELECT name FROM items WHERE name = 'a;b') SELECT * FROM x",
        "VALUES (1, 2)",
        "SELECT * FROM recent",
        "SELECT missing FROM items",
        "SELECT 'unclosed",
    ]
    with database.fresh_copy() as session:
        assert [database.read([q]) for q in queries] == [session.run([q]) for q in queries]


def test_reading_declines_what_could_differ(database, access):
    for sqls in [
        ["DELETE FROM items"],
        ["WITH x AS (SELECT 1) DELETE FROM items"],
        ["SELECT 1; COMMIT; DELETE FROM items"],
        ["SELECT 1", "SELECT 2"],
        ["-- nothing"],
    ]:
        assert database.read(sqls) is None, sqls
    assert database.read([COUNT]).rows == [(4,)]
    with opened(access, fast_paths=False) as slow:
        assert slow.read([COUNT]) is None


def test_a_test_may_use_or_close_the_connection(database):
    with database.fresh_copy() as session:
        cursor = session.connection.cursor()
        cursor.execute("DELETE FROM items WHERE id = 1")
        assert session.run([COUNT]).rows == [(3,)]
        session.connection.close()
        assert "closed" in session.run([COUNT]).error
    assert rows(database, COUNT) == [(4,)]


def test_the_time_limit_and_the_episodes_deadline_both_stop_sql(access, dialect):
    endless = counting(dialect, 10**12, "count(*)")
    with opened(access, sql_timeout=0.3) as database:
        assert database.read([endless]).timed_out
        assert on_copy(database, endless).timed_out
    with opened(access, lambda: 0.2, sql_timeout=3600) as database:
        assert on_copy(database, endless).timed_out
    with opened(access, Deadline(0).time_left) as database:
        assert database.read([COUNT]).timed_out


def test_threads_share_an_engine(engine):
    def play(number):
        with closing(engine.open("shop")) as database:
            before = database.read([COUNT]).rows
            if number % 4 == 0:
                database.advance([f"INSERT INTO items (id, name) VALUES ({100 + number}, 'new')"])
            return before, database.read(["SELECT max(id) FROM items"]).rows

    with ThreadPoolExecutor(32) as threads:
        played = list(threads.map(play, range(32)))
    assert played == [([(4,)], [(4 if n % 4 else 100 + n,)]) for n in range(32)]


def test_the_schema_text_has_keys_views_and_sample_rows(database, dialect):
    text = database.schema_text()
    assert (
        "First 3 rows:\nid | name | added\n1 | pen | 2020-01-01\n2 | ink | 2020-01-02\n3 | a;b | NULL" in text
    )
    assert "PRIMARY KEY" in text
    assert "CREATE VIEW recent AS" in text
    if dialect == "postgresql":
        assert "CREATE TYPE mood AS ENUM ('sad', 'glad');" in text
        assert "    mood mood,\n    FOREIGN KEY (item) REFERENCES items(id)\n);" in text
    database.advance(["CREATE TABLE later (a int)"])
    assert "CREATE TABLE later" in database.schema_text()
