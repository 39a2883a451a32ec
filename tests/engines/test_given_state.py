"""A phase's tests may get the state itself in place of a copy. Nobody must be able to tell."""

from contextlib import closing

import pytest

from pytest_birdinteract.engines.postgres import recipe
from pytest_birdinteract.engines.registry import connect
from tests.hosting.hosted import dumped, host

pytestmark = pytest.mark.postgres

TABLE = "CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t (v) VALUES ('a'), ('b'), ('c');"
STEPS = [
    "UPDATE t SET v = 'z' WHERE id = 1",
    "CREATE TYPE mood AS ENUM ('ok'); INSERT INTO t (v) VALUES ('d')",
]
LOOK = "SELECT ctid::text, t.*, (SELECT last_value FROM t_id_seq), enum_range(NULL::mood)::text FROM t"
HIDDEN_CHANCE = {
    "default": "ALTER TABLE t ALTER v SET DEFAULT gen_random_uuid();",
    "domain": "CREATE DOMAIN moment AS text DEFAULT clock_timestamp(); ALTER TABLE t ALTER v TYPE moment;",
    "rule": "CREATE RULE r AS ON INSERT TO t DO ALSO UPDATE t SET v = now();",
    "trigger": """
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = random(); RETURN NEW; END';
        CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();""",
}


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    dumps = {"plain": "", **HIDDEN_CHANCE}
    sources = [dumped(tmp_path_factory.mktemp(name), name, TABLE + sql) for name, sql in dumps.items()]
    with host(*sources) as hosted, closing(connect(hosted.access)) as engine:
        yield engine


@pytest.fixture(autouse=True)
def any_machine_is_quick_enough(monkeypatch):
    monkeypatch.setattr(recipe, "_QUICK_SECONDS", 60)


def try_and_spoil(database, look, code="a test"):
    """What the tests see, and whether that was a database whose own counters know of the earlier steps."""
    with database.fresh_copy(for_tests=[code]) as session:
        seen = session.run([look]).rows
        # Version 14 shows counters that are up to half a second old.
        session.run(["SELECT pg_sleep(0.6) WHERE current_setting('server_version_num')::int < 150000"])
        [(earlier_writes,)] = session.run(
            ["SELECT n_tup_ins + n_tup_upd FROM pg_stat_user_tables WHERE relname = 't'"]
        ).rows
        assert (
            session.run(["DELETE FROM t; SELECT nextval('t_id_seq'); DROP TYPE IF EXISTS mood"]).error is None
        )
    assert seen
    return seen, earlier_writes > 0


def test_every_try_starts_from_what_a_copy_would_hold(engine):
    with closing(engine.open("plain")) as given, closing(engine.open("plain")) as copied:
        for step in STEPS:
            assert given.advance([step]).error is copied.advance([step]).error is None
        with copied.fresh_copy() as session:
            expected = session.run([LOOK]).rows
        assert try_and_spoil(given, LOOK) == (expected, True)
        assert try_and_spoil(given, LOOK) == (expected, False)
        assert given.read([LOOK]).rows == expected


def test_the_next_phase_starts_from_the_accepted_sql_alone(engine):
    with closing(engine.open("plain")) as database:
        database.advance(STEPS[:1])
        assert try_and_spoil(database, "TABLE t")[1]
        database.advance(STEPS[1:])
        assert database.read(["SELECT v FROM t ORDER BY id"]).rows == [("z",), ("b",), ("c",), ("d",)]


@pytest.mark.parametrize(
    ("name", "step"),
    [
        *((name, "INSERT INTO t DEFAULT VALUES") for name in HIDDEN_CHANCE),
        *(
            ("plain", f"UPDATE t SET v = {value}")
            for value in (
                "random()",
                "now()",
                "'now'::timestamp",
                "CURRENT_TIMESTAMP",
                "txid_current()",
                "current_database()",
                "user",
            )
        ),
    ],
)
def test_a_state_that_came_by_chance_is_kept(engine, name, step):
    with closing(engine.open(name)) as database:
        assert database.advance([step]).error is None
        first = try_and_spoil(database, "TABLE t")
        assert first == try_and_spoil(database, "TABLE t")
        assert not first[1]


@pytest.mark.parametrize("why", ["seen", "counters", "slow"])
def test_other_states_that_are_copied(engine, why, monkeypatch):
    with closing(engine.open("plain")) as database:
        database.advance(STEPS[:1])
        if why == "seen":
            database.read(["TABLE t"], to_show=True)
        if why == "slow":
            monkeypatch.setattr(recipe, "_QUICK_SECONDS", 0)
        code = "SELECT idx_scan FROM pg_stat_user_indexes" if why == "counters" else "a test"
        assert not try_and_spoil(database, "TABLE t", code)[1]


PROBE = "execute('DELETE FROM t'); {}.commit()"
TESTS_THAT_WRITE = [
    f"conn.cursor().{PROBE.format('conn')}",
    f"from psycopg2.extras import RealDictCursor; RealDictCursor(conn).{PROBE.format('conn')}",
    f"type(conn.cursor()).mro()[-2](conn).{PROBE.format('conn')}",
    f"kind = type; kind(conn.cursor()).mro()[-2](conn).{PROBE.format('conn')}",
    "import json, psycopg2 as p; own = p.connect(conn.dsn, password=conn.info.password); "
    f"own.cursor().{PROBE.format('own')}; own.close()",
    "import psycopg2; own = psycopg2.connect(conn.dsn, password=conn.info.password); "
    f"own.cursor().{PROBE.format('own')}",
    "from psycopg2.extensions import cursor; import io; "
    "cursor(conn).copy_expert('COPY t (v) FROM STDIN', io.StringIO('d')); conn.commit()",
    f"conn.cursor().execute('SELECT 1' + ' ' * 2**20); conn.cursor().{PROBE.format('conn')}",
]


@pytest.mark.parametrize("code", TESTS_THAT_WRITE, ids=range(len(TESTS_THAT_WRITE)))
def test_what_a_test_writes_in_any_way_never_reaches_the_next_phase(engine, code):
    with closing(engine.open("plain")) as database:
        with database.fresh_copy(for_tests=[STEPS[0], code]) as session:
            session.run(STEPS[:1])
            exec(code, names := {"conn": session.connection})
        database.advance(STEPS[:1])
        assert database.read(["SELECT count(*) FROM t"]).rows == [(3,)]
        if "own" in names:
            names["own"].close()


COUNTING = """CREATE FUNCTION tick() RETURNS int8 LANGUAGE sql AS $$ SELECT nextval('public.t_id_seq') $$;
    CREATE FUNCTION constant() RETURNS int8 IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.tick(); END';
    CREATE INDEX ON t (v) WHERE id > constant()"""


@pytest.mark.parametrize(
    ("submission", "query"),
    [
        (COUNTING, "TABLE t"),
        ("SET standard_conforming_strings = off", r"SELECT '\'', nextval($$t_id_seq$$) --'"),
    ],
)
def test_a_query_that_writes_in_a_hidden_way_never_reaches_the_next_phase(engine, submission, query):
    with closing(engine.open("plain")) as tested, closing(engine.open("plain")) as untested:
        with tested.fresh_copy(for_tests=[submission, query]) as session:
            assert session.run([submission]).error is session.run([query]).error is None
        tested.advance([submission])
        untested.advance([submission])
        assert tested.read(["TABLE t_id_seq"]).rows[0][0] == untested.read(["TABLE t_id_seq"]).rows[0][0]
