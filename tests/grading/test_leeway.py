"""Strict grading of a Query: what the gold leaves open never counts, and what it fixes does."""

from contextlib import closing
from random import Random

import pytest

from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.recheck.checking import Checker

UNORDERED = {"order": False, "order_stated": True}
EXTRA = {"columns": "extra"}
DOCKED = "SELECT name FROM sites WHERE docks > 0"
BY_REGION = "SELECT name FROM sites ORDER BY region"
FIRST_OF_EACH = (
    "SELECT name FROM (SELECT name, row_number() OVER (PARTITION BY region ORDER BY docks{}) AS n "
    "FROM sites WHERE docks > 0) s WHERE n = 1"
)
LISTED = "SELECT region, LIST(name, ', ') FROM sites GROUP BY region"
SORTED_LIST = "SELECT LIST(name, ', ') FROM (SELECT name FROM sites ORDER BY name {} LIMIT 9) s"


def rows(*names):
    return " UNION ALL ".join(f"SELECT '{name}'" for name in names)


# submission, gold, whether it passes, and any conditions
NUMBERS = [
    ("SELECT 0.0259", "SELECT 0.0340", False),
    ("SELECT 0.0162", "SELECT 0.0200", False),
    ("SELECT 0.02", "SELECT 0.0162", False),
    ("SELECT 0.016", "SELECT 0.0162", True),
    ("SELECT 0.1", "SELECT 0.0996", True),
    ("SELECT 0", "SELECT 0.004", False),
    ("SELECT 3.14", "SELECT 3.14159", True),
    ("SELECT 3.1", "SELECT 3.14159", False),
    ("SELECT 3.143", "SELECT 3.141", False),
    ("SELECT 3.141", "SELECT 3.14", False),
    ("SELECT 12345678.91", "SELECT 12345678.92", False),
    ("SELECT 0.00000000015", "SELECT 0.00000000055", False),
    ("SELECT 3.1", "SELECT 3.14159", True, {"decimal": 1}),
    ("SELECT 3.14", "SELECT 3.14159", False, {"decimal": 4}),
    ("SELECT CAST(0.1 AS float) + 0.2 - 0.3", "SELECT 0", True),
    ("SELECT rent FROM sites", "SELECT round(rent, 1) FROM sites", True),
    ("SELECT rent FROM sites", "SELECT r FROM (SELECT round(rent) r FROM sites) s", True),
    ("SELECT rent + 0.06 FROM sites", "SELECT round(rent, 1) FROM sites", False),
    ("SELECT rent, id + 0.3 FROM sites", "SELECT round(rent), id FROM sites", False),
    ("SELECT id + 0.3 FROM sites", "SELECT id FROM sites WHERE round(rent) > 0", False),
    ("SELECT 5.6519", "SELECT round(5.6519 * 100) / 100", True),
    ("SELECT 5.4", "SELECT round(5.001 * 100) / 100.0", False),
    ("SELECT 2.5912", "SELECT 100 * round(0.025912, 4)", True),
    ("SELECT 2.6", "SELECT round(0.025912, 4) * 100", False),
    ("SELECT 7", "SELECT 300 / 100 * round(2.1)", False),
    ("SELECT 5.4", "SELECT round(300.2) / 60", False),
    ("SELECT 3.3", "SELECT round(round(21.2) / 7, 2)", False),
    ("SELECT id, 0, rent FROM sites", "SELECT round(rent), id FROM sites", True, EXTRA),
    ("SELECT round(2.67499999999999, 2)", "SELECT round(2.675000000000001, 2)", True),
    ("SELECT round(2.674, 2)", "SELECT round(2.676, 2)", False),
]
ORDER = [
    (
        "SELECT name, round(rent, 2) FROM sites ORDER BY 2, 1",
        "SELECT name, rent FROM sites ORDER BY rent",
        True,
    ),
    (
        "SELECT name, rent FROM sites ORDER BY round(rent, 2), 1",
        "SELECT name, rent FROM sites ORDER BY 2",
        False,
    ),
    (f"{DOCKED} ORDER BY docks DESC", f"{DOCKED} ORDER BY docks", False),
    (rows("b", "a", "a"), f"{rows('a', 'a', 'b')} ORDER BY 1", False),
    ("VALUES (2.5), (1.5), (1.5)", "SELECT 1.5 UNION ALL SELECT 1.5 UNION ALL SELECT 2.5 ORDER BY 1", False),
    (f"{DOCKED} ORDER BY docks DESC", f"{DOCKED} ORDER BY docks", True, UNORDERED),
    (f"{DOCKED} ORDER BY docks, id DESC", f"{DOCKED} ORDER BY docks", True),
    (f"{DOCKED} ORDER BY id DESC", f"SELECT * FROM ({DOCKED} ORDER BY id) s", True),
    (f"{DOCKED} ORDER BY id", f"{DOCKED} ORDER BY random()", True),
    (f"{DOCKED} ORDER BY id DESC", f"{DOCKED} ORDER BY CAST(1 AS float) + id * 1e-15", True),
]
TIES = [
    (rows("dogwood", "fir"), f"{BY_REGION} LIMIT 2", True),
    (rows("dogwood", "cedar"), f"{BY_REGION} LIMIT 2", True),
    (rows("fir", "dogwood"), f"{BY_REGION} LIMIT 2", False),
    (rows("fir", "dogwood"), f"{BY_REGION} LIMIT 2", True, UNORDERED),
    (rows("fir", "cedar"), f"{BY_REGION} LIMIT 2", False, UNORDERED),
    (rows("dogwood", "elm"), f"{BY_REGION} LIMIT 2", False),
    (rows("dogwood", "fir", "fir"), f"{BY_REGION} LIMIT 3", False),
    (rows("dogwood", "fir", "cedar"), f"{BY_REGION} LIMIT 2", False),
    (rows("alder", "elm"), f"{BY_REGION} LIMIT 2 OFFSET 3", True),
    (rows("dogwood", "elm"), f"{BY_REGION} LIMIT 2 OFFSET 3", False),
    ("SELECT id, name FROM sites ORDER BY region, id DESC LIMIT 2", f"{BY_REGION} LIMIT 2", True, EXTRA),
    (rows("cedar", "dogwood"), f"{DOCKED} LIMIT 2", True),
    (rows("cedar", "elm"), f"{DOCKED} LIMIT 2", False),
    (rows("cedar", "dogwood"), f"SELECT * FROM ({DOCKED} ORDER BY id) s LIMIT 2", False),
    (rows("cedar", "dogwood"), "SELECT name FROM by_id LIMIT 2", False),
    (rows("cedar"), f"SELECT ({DOCKED} ORDER BY docks LIMIT 1)", True),
    (rows("birch"), f"SELECT ({DOCKED} ORDER BY docks LIMIT 1)", False),
    *(
        (rows(name), gold, name in ("alder", "cedar", "fir"))
        for name in ("alder", "cedar", "fir", "birch", "dogwood")
        for gold in (
            "SELECT name FROM sites WHERE id = (SELECT id FROM sites WHERE id <> 4 ORDER BY region LIMIT 1)",
            "WITH top AS (SELECT id AS n, count(*) FROM sites WHERE id <> 4 GROUP BY id "
            "ORDER BY min(region) LIMIT 1) SELECT name FROM sites JOIN top ON n = id",
        )
    ),
    (FIRST_OF_EACH.format(", id DESC"), FIRST_OF_EACH.format(""), True),
    (
        rows("cedar", "birch", "dogwood"),
        FIRST_OF_EACH.replace("docks{}", "region").replace("docks", "id"),
        True,
    ),
    (
        rows("cedar", "fir", "dogwood"),
        FIRST_OF_EACH.replace("docks{}", "region").replace("docks", "id"),
        False,
    ),
    (rows("cedar", "dogwood"), f"SELECT * FROM ({BY_REGION} LIMIT 2) s", True),
    (rows("cedar", "fir"), f"SELECT * FROM ({BY_REGION} LIMIT 2) s", False),
    (rows("fir", "birch", "dogwood"), FIRST_OF_EACH.format(""), False),
]
LISTS = [
    (LISTED.replace("sites", "(SELECT * FROM sites ORDER BY id DESC LIMIT 9) s"), LISTED, True),
    (LISTED.replace("(name", "(replace(name, 'elm', 'lem')"), LISTED, False),
    (LISTED.replace("SELECT region", "SELECT replace(region, 'east', 'seat')"), LISTED, False),
    (LISTED.replace("', '", "'; '"), LISTED, False),
    (SORTED_LIST.format("DESC"), SORTED_LIST.format("ASC"), False),
    (
        SORTED_LIST.format("DESC").replace("SELECT", "SELECT 1,", 1),
        "SELECT LIST(name, ', ') FROM sites",
        True,
        EXTRA,
    ),
    ("SELECT 'b, a', LIST(name, ', ') FROM sites", "SELECT 'a, b', LIST(name, ', ') FROM sites", False),
]
CASES = [*NUMBERS, *ORDER, *TIES, *LISTS]

FEES = (
    "CREATE TABLE fees AS SELECT CAST(n % 97 + 0.99 AS real) AS fee, 1000000.01 AS due "
    "FROM generate_series(1, 40000) n"
)
EXACT_SUM = "SELECT sum(fee::numeric) FROM fees"
FIRST_TIME, SECOND_TIME = (f"SELECT TIMESTAMPTZ '1979-10-21 03:00+0{offset}'" for offset in (9, 8))
ON_POSTGRESQL = [
    (EXACT_SUM, "SELECT sum(fee) FROM fees", True),
    ("SELECT sum(fee) FROM fees", EXACT_SUM, True),
    (f"{EXACT_SUM} WHERE fee > 1", "SELECT sum(fee) FROM fees", False),
    ("SELECT max(fee)::float8 FROM fees", "SELECT max(fee) FROM fees", True),
    ("SELECT max(fee), max(due) + 0.01 FROM fees", "SELECT max(fee), max(due) FROM fees", False),
    ("SELECT 100000000000000000001", "SELECT 100000000000000000002", False),
    ("SELECT rent FROM sites", "SELECT rent::numeric(8, 1) FROM sites", True),
    ("SELECT array_agg(name ORDER BY id DESC) FROM sites", "SELECT array_agg(name) FROM sites", True),
    (
        "SELECT array_agg(name ORDER BY id DESC) FROM sites",
        "SELECT array_agg(name ORDER BY id) FROM sites",
        False,
    ),
    ("SELECT json_agg(ARRAY[2, id]) FROM sites", "SELECT json_agg(ARRAY[id, 2]) FROM sites", False),
    (rows("dogwood", "cedar", "elm"), "SELECT DISTINCT ON (region) name FROM sites ORDER BY region", True),
    # Hong Kong's last summer time ended in that hour.
    (FIRST_TIME, SECOND_TIME, False),
    ("SELECT TIMESTAMPTZ '1979-10-20 19:00Z'", SECOND_TIME, True),
    ("SELECT id, CURRENT_TIMESTAMP FROM sites", "SELECT id, now() FROM sites", True),
    ("SELECT id, now() + interval '1 ms' FROM sites", "SELECT id, now() FROM sites", False),
]
ON_SQLITE = [
    ("SELECT 30", "SELECT (julianday('2020-01-01 10:30') - julianday('2020-01-01 10:00')) * 1440", True),
    ("SELECT (julianday('2020-01-01 10:30') - julianday('2020-01-01 10:00')) * 1440", "SELECT 30", True),
    ("SELECT julianday('2020-01-01 10:30')", "SELECT julianday('2020-01-01 10:00')", False),
    (
        "SELECT group_concat(id) FROM (SELECT * FROM sites ORDER BY -id)",
        "SELECT group_concat(id) FROM sites",
        True,
    ),
]


def in_dialect(sql, dialect):
    return sql.replace("LIST(", "string_agg(" if dialect == "postgresql" else "group_concat(")


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_on_both_engines(depot, case):
    submission, gold = (in_dialect(sql, depot.dialect) for sql in case[:2])
    before = "CREATE VIEW by_id AS SELECT * FROM sites ORDER BY id" if "by_id" in gold else ()
    verdict = depot.grade(submission, gold, "strict", before=before, **dict(*case[3:]))
    assert (verdict.passed, verdict.sql_error, verdict.task_at_fault) == (case[2], None, False), verdict


@pytest.mark.parametrize(
    ("dialect", "submission", "gold", "passes"),
    [
        *(pytest.param("postgresql", *case, marks=pytest.mark.postgres) for case in ON_POSTGRESQL),
        *(("sqlite", *case) for case in ON_SQLITE),
    ],
    ids=range(len(ON_POSTGRESQL) + len(ON_SQLITE)),
)
def test_on_one_engine(open_depot, dialect, submission, gold, passes):
    verdict = open_depot(dialect).grade(submission, gold, "strict", before=FEES if "fees" in gold else ())
    assert (verdict.passed, verdict.sql_error, verdict.task_at_fault) == (passes, None, False), verdict


def test_a_query_and_its_gold_see_one_clock_through_a_view(depot):
    now = "extract(epoch FROM now())" if depot.dialect == "postgresql" else "julianday('now') * 86400"
    before = f"CREATE VIEW ages AS SELECT {now} - 1.7e9 AS age"
    slow = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) "
    answers = (f"{slow}SELECT age + {more} FROM ages WHERE (SELECT max(i) FROM n) > 0" for more in (0, 1))
    verdicts = [depot.grade(sql, "SELECT age FROM ages", "strict", before=before).passed for sql in answers]
    assert verdicts == [True, False]


PIECES = {
    "value": (
        *("rent", "round(rent, 2)", "round(rent, 1)", "round(rent)", "rent / 1000", "round(rent / 1000, 2)"),
        *("round(rent / 1000, 4)", "rent * 3 / 3", "docks", "region"),
    ),
    "kind": ("", "DISTINCT"),
    "filter": ("", "WHERE docks > 0", "WHERE id < 5", "WHERE id > 9"),
    "order": ("", "ORDER BY 1", "ORDER BY 1 DESC", "ORDER BY 2", "ORDER BY 2, 1 DESC"),
    "limit": ("", "", "LIMIT 2", "LIMIT 3"),
}


def test_strict_grading_and_the_recheck_agree_on_the_real_data(depot):
    """Each pair is a random query, and the same with one piece drawn again."""
    rng, seen = Random(21), set()
    with closing(depot.engine.open("depot")) as database:
        for _ in range(250 if depot.dialect == "sqlite" else 20):
            pieces = {name: rng.choice(choices) for name, choices in PIECES.items()}
            changed = rng.choice(["value", "order", *PIECES])
            gold, sql = (
                "SELECT {kind} {value}, region FROM sites {filter} {order} {limit}".format(**each)
                for each in (pieces, pieces | {changed: rng.choice(PIECES[changed])})
            )
            phase = Phase("Tell me.", gold=(gold,))
            passed = grade([sql], phase, database, "strict", test_time_limit=lambda: 60).passed
            differs = Checker(phase, database, 60, alters=False).check([sql]).answer == "differs"
            # Where a LIMIT cuts a tie, the recheck may leave a wrong answer undecided.
            assert passed != differs or (pieces["limit"] and not passed), (gold, sql, passed)
            seen.add(passed)
    assert seen == {True, False}
