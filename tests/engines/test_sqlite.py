import sqlite3
from dataclasses import replace

import pytest

from pytest_birdinteract.core.errors import DatabaseError
from tests.engines.shop import counting, on_copy, opened, rows


@pytest.fixture
def dialect():
    return "sqlite"


def test_statements_are_split_around_triggers_quotes_and_comments(database):
    script = """
        CREATE TABLE [a;b] (`c;d` text); -- one; two
        CREATE TRIGGER t AFTER DELETE ON items BEGIN
            INSERT INTO "a;b" VALUES (CASE WHEN old.id = 1 THEN 'end;' END); INSERT INTO "a;b" VALUES ('x');
        END;;
        DELETE FROM items WHERE id = 1 /* ; */; SELECT * FROM "a;b"; -- done"""
    assert rows(database, script) == [("end;",), ("x",)]
    assert rows(database, "-- only a comment") is None


def test_other_files_and_the_process_are_out_of_reach(database, access, tmp_path):
    original = access.files["shop"].read_bytes()
    with database.fresh_copy() as session:
        for sql in [
            f"ATTACH '{tmp_path}/other' AS other",
            f"ATTACH '{tmp_path}' || '/other' AS other",
            f"VACUUM INTO '{tmp_path}/other'",
            f"SELECT load_extension('{tmp_path}/other')",
            f"PRAGMA temp_store_directory = '{tmp_path}'",
            "PRAGMA hard_heap_limit = 1000",
            "PRAGMA main.SOFT_HEAP_LIMIT(1000)",
            "PRAGMA writable_schema = ON",
            "PRAGMA max_page_count = 1000000000",
        ]:
            assert session.run([sql]).error, sql
            with pytest.raises(sqlite3.DatabaseError, match="authoriz"):
                session.connection.execute(sql)
    database.advance(["DELETE FROM items"])
    assert list(tmp_path.iterdir()) == []
    assert access.files["shop"].read_bytes() == original


def test_harmless_pragmas_work(database):
    assert [row[1] for row in rows(database, "PRAGMA table_info(items)")] == ["id", "name", "added"]
    assert rows(database, "SELECT count(*) FROM pragma_table_info('items')") == [(3,)]
    assert rows(database, "PRAGMA journal_mode = OFF; PRAGMA journal_mode") == [("delete",)]
    orphan = "PRAGMA foreign_keys = ON; CREATE TABLE t (a REFERENCES items); INSERT INTO t VALUES (9)"
    assert "FOREIGN KEY" in on_copy(database, orphan).error


def test_text_that_is_not_utf8_shows_its_bytes_with_or_without_a_copy(database):
    sql = "SELECT CAST(x'c3a9e9' AS text), CAST(x'81' AS text)"
    assert on_copy(database, sql).rows == database.read([sql]).rows == [("é\\xe9", "\\x81")]


def test_a_missing_or_damaged_file_is_no_verdict(access, tmp_path):
    (tmp_path / "damaged").write_bytes(access.files["shop"].read_bytes()[:150])
    for name in ("missing", "damaged"):
        with opened(replace(access, files={"shop": tmp_path / name})) as database:
            with pytest.raises(DatabaseError):
                database.read([counting("sqlite", 1)])
            with pytest.raises(DatabaseError):
                on_copy(database, "SELECT 1")
