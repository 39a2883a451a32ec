import pytest

from pytest_birdinteract.sql.effects import only_reads


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
@pytest.mark.parametrize(
    ("sql", "reads"),
    [
        ("/* DELETE FROM a */ (SELECT 'INSERT INTO a', \"into\", replace(b, 'x', 'y') FROM a)", True),
        ("VALUES (1); WITH b AS (TABLE a) SELECT merge FROM b; SHOW TimeZone;", True),
        ("SELECT 1; DROP TABLE a", False),
        ("SELECT * INTO b FROM a", False),
        ("WITH gone AS (DELETE /* all */ FROM a RETURNING *) SELECT * FROM gone", False),
        ("WITH b AS (SELECT 1) REPLACE INTO a SELECT * FROM b", False),
        ("WITH b AS (SELECT 1) UPDATE OR IGNORE a SET x = 1", False),
        ("WITH RECURSIVE b AS (TABLE a) SEARCH DEPTH FIRST BY x SET y UPDATE a SET x = 1", False),
        ("EXPLAIN ANALYZE DELETE FROM a", False),
        ("PRAGMA user_version = 1", False),
    ],
)
def test_sql_only_reads_if_no_statement_can_write(sql, reads, dialect):
    assert only_reads(sql, dialect) is reads
