"""Strict grading of a Management phase with no tests: all that it leaves counts, however it was written."""

import pytest

SHOP = """CREATE TABLE o (id integer PRIMARY KEY, city text, total float CHECK (total < 1000), at text);
INSERT INTO o VALUES (1, 'a', 10, NULL), (2, 'a', 10, NULL), (3, 'b', 30, NULL);
CREATE UNIQUE INDEX ix ON o (id, city); CREATE VIEW big AS SELECT id FROM o WHERE total > 20"""
ZERO = "UPDATE o SET total = 0 WHERE id = 1"
INDEX = "CREATE INDEX by_city ON o (city)"
TABLE = (
    "CREATE TABLE t (id integer PRIMARY KEY, o_id integer REFERENCES o (id), n integer NOT NULL DEFAULT 0)"
)
CHECKED = "CREATE TABLE t (n integer CHECK ({}), s text)"
NOW = "UPDATE o SET at = CURRENT_TIMESTAMP WHERE id = 1"

# submission, gold, whether it passes, and any request
BOTH = [
    (f"{ZERO}; DROP INDEX ix", ZERO, False),
    (f"{ZERO}; {INDEX}", ZERO, False),
    (f"{ZERO}; DROP VIEW big; CREATE VIEW big AS SELECT 3 AS id", ZERO, False),
    ("DROP INDEX ix", INDEX, False),
    (INDEX, "DROP INDEX ix", False),
    ('create index mine on "o" ("city" ASC)', INDEX, True),
    ("CREATE INDEX mine ON o (city)", INDEX, False, "Add an index by_city."),
    ("CREATE INDEX by_city ON o (total)", INDEX, False),
    (f"{INDEX}; CREATE INDEX again ON o (city)", INDEX, False),
    (f"{INDEX} WHERE total > 0", INDEX, False),
    (f"{INDEX} WHERE 20 < total", f"{INDEX} WHERE total > 20", True),
    (f"{INDEX} WHERE total >= 20", f"{INDEX} WHERE total > 20", False),
    ("CREATE INDEX i ON o (id, total)", "CREATE UNIQUE INDEX i ON o (id, total)", False),
    ("CREATE INDEX i ON o (total, id)", "CREATE INDEX i ON o (id, total)", False),
    ("CREATE INDEX i ON o (upper(city))", "CREATE INDEX i ON o (lower(city))", False),
    ("UPDATE o SET total = -0.004", "UPDATE o SET total = 0.004", False),
    ("UPDATE o SET total = round(CAST(total / 3 AS numeric), 2)", "UPDATE o SET total = total / 3", False),
    ("UPDATE o SET total = total + total * 0.1", "UPDATE o SET total = total * 1.1", True),
    ("ALTER TABLE o ADD COLUMN note VARCHAR(80)", "ALTER TABLE o ADD note text", True),
    ("ALTER TABLE o ADD note varchar(80)", "ALTER TABLE o ADD note varchar(50)", False, "Up to 50 letters."),
    ("ALTER TABLE o ADD fee numeric(10, 0)", "ALTER TABLE o ADD fee numeric(10, 2)", False),
    ("ALTER TABLE o ADD note integer", "ALTER TABLE o ADD note text", False),
    ("ALTER TABLE o ADD n int DEFAULT 0", "ALTER TABLE o ADD n int NOT NULL DEFAULT 0", False),
    ("ALTER TABLE o ADD n int; UPDATE o SET n = 0", "ALTER TABLE o ADD n int DEFAULT 0", False),
    (
        "CREATE TABLE t (n INT DEFAULT (0) NOT NULL, id INTEGER NOT NULL, o_id INT, "
        "CONSTRAINT k PRIMARY KEY (id), FOREIGN KEY (o_id) REFERENCES o)",
        TABLE,
        True,
    ),
    (TABLE.replace(" REFERENCES o (id)", ""), TABLE, False),
    (TABLE.replace("(id)", "(id) ON DELETE CASCADE"), TABLE, False),
    (TABLE.replace(" PRIMARY KEY", " NOT NULL"), TABLE, False),
    ("CREATE TABLE t (a int); CREATE UNIQUE INDEX u ON t (a)", "CREATE TABLE t (a int UNIQUE)", True),
    (CHECKED.format("1 <= n"), CHECKED.format("n > 0"), True),
    (CHECKED.format("n >= 0"), CHECKED.format("n > 0"), False),
    (CHECKED.format("n > 0) CHECK (n < 6"), CHECKED.format("n BETWEEN 1 AND 5"), True),
    (CHECKED.format("s = 'a' OR s = 'b'"), CHECKED.format("s IN ('b', 'a')"), True),
    (CHECKED.format("s IN ('a', 'b', 'c')"), CHECKED.format("s IN ('b', 'a')"), False),
    (CHECKED.format("length(s) < 9"), CHECKED.format("length(s) <= 9"), False),
    (CHECKED.format("1 = 1"), CHECKED.format("1 = 0"), False),
    ("CREATE TABLE t (n integer, s text)", CHECKED.format("n > 0"), False),
    (f"BEGIN; {NOW}; COMMIT", NOW, True),
    (NOW.replace("CURRENT_TIMESTAMP", "CURRENT_DATE"), NOW, False),
    (NOW.replace("CURRENT_TIMESTAMP", "'2020-01-01 10:00:00'"), NOW, False),
]

GUARD = "CREATE TRIGGER {} BEFORE UPDATE ON o {}"
REBUILT = (
    "CREATE TABLE n (id INTEGER PRIMARY KEY, city TEXT NOT NULL, total FLOAT{}, at TEXT);"
    "INSERT INTO n SELECT * FROM o; DROP VIEW big; DROP TABLE o; ALTER TABLE n RENAME TO o;"
    "CREATE VIEW big AS SELECT id FROM o WHERE total > 20; {}"
)
KEPT = (" CHECK(total<1000)", "CREATE UNIQUE INDEX ix ON o(id,city)")
REFUSING = GUARD.format("g", "WHEN new.total < 0 BEGIN SELECT raise(ABORT, 'no'); END")
LOGGING = "CREATE TABLE log (id, at); " + GUARD.format(
    "g", "WHEN {} BEGIN INSERT INTO log VALUES (old.id, CURRENT_TIMESTAMP); END"
)
KEEPING = "CREATE TRIGGER g BEFORE DELETE ON o WHEN {} BEGIN SELECT raise(ABORT, 'no'); END"
INSTEAD = "CREATE TRIGGER g INSTEAD OF DELETE ON big BEGIN {}; END"
DUE = "UPDATE o SET at = datetime('now', '{}')"
OUTSIDE_A_TRANSACTION = "PRAGMA foreign_keys = off; "
NUMBERED = "CREATE TABLE t (id {} PRIMARY KEY, n float); INSERT INTO t (n) SELECT total FROM o {}"
ON_SQLITE = [
    (REBUILT.format(*KEPT).lower(), REBUILT.format(*KEPT), True),
    (REBUILT.format(KEPT[0], ""), REBUILT.format(*KEPT), False),
    (REBUILT.format("", KEPT[1]), REBUILT.format(*KEPT), False),
    (GUARD.format("h", "BEGIN SELECT raise(ABORT, 'Negative.') WHERE 0 > new.total; END"), REFUSING, True),
    (GUARD.format("g", "BEGIN SELECT 1; END"), REFUSING, False),
    (REFUSING.replace("< 0", "<= 0"), REFUSING, False),
    (REFUSING.replace("UPDATE", "INSERT"), REFUSING, False),
    (KEEPING.format("0"), KEEPING.format("old.total > 500"), False),
    (KEEPING.format("old.total >= 500"), KEEPING.format("old.total > 500"), False),
    (KEEPING.format("500 < old.total"), KEEPING.format("old.total > 500"), True),
    (INSTEAD.format("SELECT 1"), INSTEAD.format("DELETE FROM o WHERE id = old.id"), False),
    (
        INSTEAD.format("DELETE FROM o WHERE old.id = id"),
        INSTEAD.format("DELETE FROM o WHERE id = old.id"),
        True,
    ),
    (REFUSING.replace("ABORT", "ROLLBACK"), REFUSING, True),
    (LOGGING.format("new.total != old.total"), LOGGING.format("old.total <> new.total"), True),
    (LOGGING.format("1"), LOGGING.format("old.total <> new.total"), False),
    (f"{ZERO}; {REFUSING}", ZERO, False),
    (DUE.format("+720 hours"), DUE.format("+30 days"), True),
    (DUE.format("-3 days"), DUE.format("+30 days"), False),
    (DUE.format("+1 second"), DUE.format("+0 days"), False),
    (OUTSIDE_A_TRANSACTION + DUE.format("+720 hours"), DUE.format("+30 days"), True),
    (OUTSIDE_A_TRANSACTION + DUE.format("+29 days"), DUE.format("+30 days"), False),
    (NUMBERED.format("integer", "ORDER BY -id"), NUMBERED.format("integer", ""), True),
    (NUMBERED.format("integer", "ORDER BY -id"), NUMBERED.format("integer", "ORDER BY id"), False),
]

TWICE = "CREATE FUNCTION twice(n int) RETURNS int AS $$ SELECT {} $$ LANGUAGE sql"
RAISING = (
    "CREATE FUNCTION {0}() RETURNS trigger AS $$ BEGIN IF {1} THEN RAISE 'no'; END IF; RETURN new; END $$ "
    "LANGUAGE plpgsql; " + GUARD.format("{0}", "FOR EACH ROW EXECUTE FUNCTION {0}()")
)
ON_DELETE = RAISING.replace("UPDATE", "DELETE").replace("RETURN new", "RETURN old")
LATER = "UPDATE o SET at = now() + interval '{}'"
COUNTED = "CREATE SEQUENCE s; ALTER SEQUENCE s RESTART WITH {}"
ON_POSTGRESQL = [
    (TWICE.format("n + n"), TWICE.format("n * 2"), True),
    (TWICE.format("n * n"), TWICE.format("n * 2"), False),
    (TWICE.format("n * 2"), TWICE.format("n * 2").replace("n int", "n int DEFAULT 4"), False),
    (TWICE.format("n * 2").replace("n int", "n int DEFAULT 4"), TWICE.format("n * 2"), True),
    (f"{ZERO}; {TWICE.format(1)}", ZERO, False),
    (RAISING.format("mine", "0 > new.total"), RAISING.format("g", "new.total < 0"), True),
    (ON_DELETE.format("g", "false"), ON_DELETE.format("g", "old.total > 500"), False),
    (ON_DELETE.format("h", "500 < old.total"), ON_DELETE.format("g", "old.total > 500"), True),
    (RAISING.format("g", "false"), RAISING.format("g", "new.total < 0"), False),
    (f"{ZERO}; ALTER TABLE o DROP CONSTRAINT o_total_check", ZERO, False),
    (f"{ZERO}; GRANT ALL ON o TO PUBLIC", ZERO, False),
    ("ALTER TABLE o ALTER city TYPE varchar(9)", "ALTER TABLE o ALTER city TYPE varchar(90)", False),
    (
        "ALTER TABLE o ALTER at SET DEFAULT CURRENT_TIMESTAMP",
        "ALTER TABLE o ALTER at SET DEFAULT now()",
        True,
    ),
    ("ALTER TABLE o ALTER at SET DEFAULT 'b'", "ALTER TABLE o ALTER at SET DEFAULT 'a'", False),
    (
        NUMBERED.format("int GENERATED ALWAYS AS IDENTITY", "ORDER BY -id"),
        NUMBERED.format("serial", ""),
        True,
    ),
    ("CREATE SEQUENCE s; SELECT setval('s', 99)", COUNTED.format(100), True),
    (COUNTED.format(10), COUNTED.format(100), False),
    (LATER.format("720 hours"), LATER.format("30 days"), True),
    (LATER.format("30 days 1 ms"), LATER.format("30 days"), False),
    (RAISING.format("g", "new.total <= 0"), RAISING.format("g", "new.total < 0"), False),
]
CASES = [
    *(("sqlite", case) for case in (*BOTH, *ON_SQLITE)),
    *(pytest.param("postgresql", case, marks=pytest.mark.postgres) for case in (*BOTH, *ON_POSTGRESQL)),
]


@pytest.mark.parametrize(("dialect", "case"), CASES)
def test_all_that_a_change_leaves_counts(open_depot, dialect, case):
    submission, gold, passes, *request = case
    verdict = open_depot(dialect).grade(
        submission, gold, "strict", category="Management", before=SHOP, request="".join(request)
    )
    assert (verdict.passed, verdict.sql_error, verdict.task_at_fault) == (passes, None, False), verdict


def test_a_default_that_reads_the_clock_is_no_excuse_for_another_time(depot):
    now = "now()" if depot.dialect == "postgresql" else "(strftime('%H:%M:%f'))"
    before, gold = f"CREATE TABLE log (a int, at text DEFAULT {now})", "INSERT INTO log (a) VALUES (1)"
    answers = ("INSERT INTO log (a) SELECT 1", "INSERT INTO log VALUES (1, '00:00')")
    verdicts = [depot.grade(sql, gold, "strict", category="Management", before=before) for sql in answers]
    assert [verdict.passed for verdict in verdicts] == [True, False]


def test_a_part_of_the_gold_is_named_only_in_the_private_detail(depot):
    verdict = depot.grade("SELECT 1", "CREATE INDEX secret ON sites (name)", "strict", category="Management")
    assert verdict.explanation == "The SQL does not leave an index as the gold does."
    assert "- index secret sites" in verdict.gold_detail
