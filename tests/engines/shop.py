"""A small database in both dialects, and short ways to run SQL on it."""

from contextlib import closing, contextmanager
from dataclasses import replace

from pytest_birdinteract.engines.registry import connect

SLEEPERS = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

_ITEMS = """
CREATE TABLE items (id integer PRIMARY KEY, name text NOT NULL, added date DEFAULT CURRENT_DATE);
INSERT INTO items VALUES (4, 'today', '2020-01-04'), (1, 'pen', '2020-01-01'), (2, 'ink', '2020-01-02'),
    (3, 'a;b', NULL);
CREATE VIEW recent AS SELECT id, CURRENT_DATE AS today FROM items WHERE added >= CURRENT_DATE;
"""
DUMPS = {
    "sqlite": _ITEMS,
    "postgresql": _ITEMS
    + """
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE "Notes" (n serial, item integer REFERENCES items, mood mood);
CREATE FUNCTION this_year() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN extract(year FROM now()); END $$;
CREATE FUNCTION sneaky() RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT set_config('a.b', 'c', false) $$;
CREATE VIEW inner_view AS SELECT sneaky();
CREATE VIEW outer_view AS SELECT * FROM inner_view;
""",
}


@contextmanager
def opened(access, time_left=None, **changes):
    engine = connect(replace(access, **changes))
    with closing(engine), closing(engine.open("shop", time_left)) as database:
        yield database


def on_copy(database, *sqls, **options):
    with database.fresh_copy() as session:
        return session.run(sqls, **options)


def rows(database, *sqls):
    outcome = on_copy(database, *sqls)
    assert outcome.error is None
    return outcome.rows


def counting(dialect, count, columns="n"):
    if dialect == "postgresql":
        return f"SELECT {columns} FROM (SELECT generate_series(1, {count}) AS n) numbers"
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    return f"{numbers} SELECT {columns} FROM numbers"
