"""Dumps as they really come, loaded into a private server."""

import subprocess

import pytest

from pytest_birdinteract.core.task import Database
from tests.hosting.hosted import EVERY_KIND, ONE_ROW, OWNERS_WORK, dumped, host, read, refusal

pytestmark = pytest.mark.postgres

HEADER = """\\restrict k3y
SET transaction_timeout = 0; SET a_setting_of_the_future = on; SET default_tablespace = fast;
SET client_encoding = 'UTF8';
SELECT pg_catalog.set_config('search_path', '', false);
"""
ENUM = "CREATE TYPE public.size AS ENUM ('small', 'big');\n"
LINES = "CREATE TABLE t (n text);\nINSERT INTO t VALUES ('é\nb');\nCOPY t FROM stdin;\n東京\n\\.\n"


def cyclic(name, other):
    return f"""{HEADER}CREATE TABLE public.{name} (n int, other int);
        ALTER TABLE ONLY public.{name} ADD CONSTRAINT fk FOREIGN KEY (other) REFERENCES public.{other}(n);
        INSERT INTO public.{name} VALUES (1, 1);
        ALTER TABLE ONLY public.{name} ADD PRIMARY KEY (n);\n\\unrestrict k3y\n"""


# Each case is its files, a query and the rows that it gives.
LOADS = {
    "cycle": (
        [cyclic("a", "b"), cyclic("b", "a")],
        "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated",
        [(2,)],
    ),
    "enums": (
        ["CREATE TABLE t (n size); INSERT INTO t VALUES ('big')", HEADER + ENUM, ENUM.replace("public.", "")],
        "SELECT n > 'small' FROM t",
        [(True,)],
    ),
    "ids_after_a_retry": (
        [
            "CREATE TABLE p (n int PRIMARY KEY); CREATE TABLE t (id serial, n int REFERENCES p);"
            "INSERT INTO t (n) VALUES (NULL); INSERT INTO t (n) VALUES (1); INSERT INTO t (n) VALUES (1);",
            "INSERT INTO p VALUES (1)",
        ],
        "SELECT array_agg(id ORDER BY id) FROM t",
        [([1, 2, 3],)],
    ),
    "deferred": (
        [
            "CREATE TABLE t (n int PRIMARY KEY, m int REFERENCES t DEFERRABLE); BEGIN;"
            "SET CONSTRAINTS ALL DEFERRED; INSERT INTO t VALUES (1, 2); INSERT INTO t VALUES (2, 1); COMMIT"
        ],
        "SELECT count(*) FROM t",
        [(2,)],
    ),
    "long_transaction_after_a_retry": (
        [
            "CREATE TABLE t (n int PRIMARY KEY, m int REFERENCES t DEFERRABLE INITIALLY DEFERRED); BEGIN;"
            + "".join(f"INSERT INTO t VALUES ({n}, 0);" for n in range(1500))
            + "INSERT INTO p VALUES (1); COMMIT; BEGIN;"
            + "".join(f"INSERT INTO t VALUES ({n}, 2999);" for n in range(1500, 3000))
            + "COMMIT",
            "CREATE TABLE p (n int)",
        ],
        "SELECT count(*), (SELECT count(*) FROM p) FROM t",
        [(3000, 1)],
    ),
    "like_an_owner": (
        [
            """CREATE TABLE "a, (b" AS SELECT 1 AS owner; ALTER TABLE "a, (b" OWNER TO ann;
            ALTER TABLE "a, (b" RENAME COLUMN owner TO holder; CREATE POLICY p ON "a, (b" TO ann"""
        ],
        'SELECT holder FROM "a, (b"',
        [(1,)],
    ),
    "own_search_path": (
        ["CREATE SCHEMA s; SET search_path = s; CREATE TABLE u AS SELECT * FROM public.t;", ONE_ROW],
        "SELECT * FROM s.u, public.t",
        [(1, 1)],
    ),
    "roles": (
        [
            f"""CREATE DATABASE prod; ALTER DATABASE prod OWNER TO ann;\n\\connect prod
            SET SESSION AUTHORIZATION ann; CREATE SCHEMA public; CREATE SCHEMA s AUTHORIZATION ann;
            BEGIN; {ONE_ROW} COMMIT; ALTER TABLE t OWNER TO "Ann B"; GRANT ALL ON t TO bob;
            CREATE FUNCTION f(a int, b int) RETURNS int LANGUAGE sql RETURN 5;
            ALTER FUNCTION f(a int, b int) OWNER TO ann; REVOKE ALL ON SCHEMA public FROM PUBLIC;
            ALTER DEFAULT PRIVILEGES FOR ROLE ann GRANT SELECT ON TABLES TO bob;"""
        ],
        "SELECT f(n, n) FROM t",
        [(5,)],
    ),
    "quoting": (
        [
            r"""CREATE TABLE t (n text, "a;b$x$" int); /* ; /* ' */ ; */ -- it's; 注释
            INSERT INTO t VALUES ('a\'); INSERT INTO t VALUES (E'b''\';'); INSERT INTO t VALUES ($q$c;'$$$q$);
            INSERT INTO t /* ; */ VALUES ('d;
GRANT ALL ON t TO x;
\. 100%s') -- ;
            ; INSERT INTO t VALUES ('e')"""
        ],
        "SELECT n FROM t",
        [("a\\",), ("b'';",), ("c;'$$",), ("d;\nGRANT ALL ON t TO x;\n\\. 100%s",), ("e",)],
    ),
    "old_strings": (
        [r"SET standard_conforming_strings = off; CREATE TABLE t AS SELECT 'a\';' AS n; TABLE t"],
        "SELECT n FROM t",
        [("a';",)],
    ),
    "copy": (
        [
            "CREATE TABLE t (n text);\nCOPY t FROM stdin;\n\\.\n"
            "COPY t (n) FROM stdin;\n-- ';\n\n\\N\n\\\\.\n\\."
        ],
        "SELECT n FROM t",
        [("-- ';",), ("",), (None,), ("\\.",)],
    ),
    "clean": ([LINES], "SELECT n FROM t", [("é\nb",), ("東京",)]),
    "windows": (["\ufeff" + LINES.replace("\n", "\r\n")], "SELECT n FROM t", [("é\nb",), ("東京",)]),
    "old_mac": ([f"-- A note.\n{LINES}".replace("\n", "\r")], "SELECT n FROM t", [("é\nb",), ("東京",)]),
    "utf16": ([LINES.encode("utf-16")], "SELECT n FROM t", [("é\nb",), ("東京",)]),
    "crlf_in_a_value": (["CREATE TABLE t AS\nSELECT 'a\r\nb' AS n;\n"], "SELECT n FROM t", [("a\r\nb",)]),
    "latin1": (
        ["SET client_encoding = 'LATIN1';\nCREATE TABLE t AS SELECT 'é' AS n;".encode("latin-1")],
        "SELECT n FROM t",
        [("é",)],
    ),
    "statistics_of_version_18": (
        [
            f"""{HEADER}CREATE TABLE public.t AS SELECT 1 AS n;
            SELECT * FROM pg_catalog.pg_restore_relation_stats('version', '180000'::integer, 'relname', 't');
            SELECT * FROM pg_catalog.pg_restore_attribute_stats('relname', 't', 'attname', 'n');"""
        ],
        "SELECT n FROM t",
        [(1,)],
    ),
    "many_rows": (
        ["CREATE TABLE t (n int);\n" + "".join(f"INSERT INTO t VALUES ({n});\n" for n in range(12_000))],
        "SELECT count(*), count(DISTINCT n) FROM t",
        [(12_000, 12_000)],
    ),
}

# Each case is its files, the line of the fault in the first, and words of the message.
FAULTS = {
    "bad_value": (
        [
            ONE_ROW
            + "\nINSERT INTO t VALUES (2);" * 40
            + "\nINSERT INTO t VALUES ('x');\nINSERT INTO t VALUES (3);"
        ],
        42,
        "Statement: INSERT INTO t VALUES ('x')",
    ),
    "bad_copy_row": ([f"{ONE_ROW}\nCOPY t FROM stdin;\n1\nx\n\\.\n"], 4, "Statement: COPY t FROM stdin"),
    "cut_copy": ([f"{ONE_ROW}\nCOPY t FROM stdin;\n1\n"], 2, "cut off"),
    "cut_string": ([f"{ONE_ROW}\nINSERT INTO t VALUES ('1"], 2, "unterminated"),
    "cut_transaction": ([f"{ONE_ROW}\nBEGIN; INSERT INTO t VALUES (2);"], 2, "cut off before the COMMIT"),
    "for_sqlite": ([f"PRAGMA foreign_keys=OFF;\n{ONE_ROW}"], 1, "`dialect: sqlite`"),
    "cut_comment": ([f"{ONE_ROW}\n/* INSERT"], 2, "never closed"),
    "lost_table": ([cyclic("a", "b")], 6, '"public.b" does not exist'),
    "orphan_row": (
        [cyclic("a", "b"), cyclic("b", "a").replace("(1, 1)", "(2, 1)")],
        6,
        "violates foreign key",
    ),
    "other_labels": (["TABLE t;\n" + ENUM, ENUM.replace("small", "tiny") + ONE_ROW], 2, "already exists"),
    "table_twice": ([f"{ONE_ROW}\n{ONE_ROW}"], 2, "already exists"),
    "extension": ([f"{ONE_ROW}\nCREATE EXTENSION unheard_of;"], 2, "unheard_of"),
    "include": ([f"{ONE_ROW}\n\\i other.sql\n"], 2, "not supported"),
    "two_databases": ([f"\\connect a\n{ONE_ROW}\n\\connect b\n"], 3, "several databases"),
    "not_utf8": ([b"SELECT 1;\nSELECT '\xe9';"], 2, "UTF-8"),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory, existing_server):
    folder = tmp_path_factory.mktemp("dumps")
    existing_server.load("dumped", EVERY_KIND)
    command = [existing_server.binaries.folder / "pg_dump", "--create", "--clean"]
    url = existing_server.url_of("root", existing_server.password, "dumped")
    real_dump = subprocess.run([*command, url], check=True, capture_output=True).stdout
    existing_server.query("DROP DATABASE dumped")
    with host(
        *(dumped(folder, name, *files) for name, (files, _, _) in LOADS.items()),
        dumped(
            folder,
            "both",
            ONE_ROW,
            "CREATE VIEW v AS TABLE t",
            both_full=ONE_ROW.replace(" t (", " public.t ("),
        ),
        Database("by_hand", "postgresql", dumps=(EVERY_KIND,)),
        dumped(folder, "by_pg_dump", real_dump),
    ) as hosted:
        yield hosted


@pytest.mark.parametrize("name", LOADS)
def test_a_dump_loads(loaded, name):
    _, sql, expected = LOADS[name]
    assert read(loaded, name, sql) == expected


def test_a_full_dump_replaces_the_tables_own_files(loaded):
    assert read(loaded, "both", "TABLE v") == [(1,)]


@pytest.mark.parametrize("name", ["by_hand", "by_pg_dump"])
def test_the_owner_role_owns_every_kind_of_object(loaded, name):
    assert read(loaded, name, OWNERS_WORK) == [(1, 1)]


def test_the_hash_ignores_how_a_file_was_saved(loaded):
    assert (
        loaded.hashes["clean"] == loaded.hashes["windows"] == loaded.hashes["utf16"] != loaded.hashes["copy"]
    )


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    return refusal(*(dumped(folder, name, *files) for name, (files, _, _) in FAULTS.items()))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_file_line_and_cause(failed, name):
    _, line, words = FAULTS[name]
    report = failed.partition(f"/{name}/0.sql, line {line}: ")[2].partition(".sql, line")[0]
    assert words in report, failed


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PGDMP\1\16", "pg_restore"),
        ("CREATE TABLE t (n int);", "none of its tables has a row"),
    ],
)
def test_a_file_without_the_data_is_refused(tmp_path, content, words):
    assert words in refusal(dumped(tmp_path, "shop", content))


def test_a_snapshot_of_a_newer_server_names_the_way_out(tmp_path):
    def snapshot(sql):
        text = f"""-- The source's locale: sorting en_US.UTF-8, letters en_US.UTF-8, ICU en-US
            -- Dumped from database version 99.1
            {ONE_ROW} {sql}
            -- PostgreSQL database dump complete"""
        return dumped(tmp_path, "newer", text)

    message = refusal(snapshot("CREATE NOVELTY n;"))
    assert "is from PostgreSQL 99" in message and "--postgresql-exec" in message
    with host(snapshot("")) as hosted:
        (warning,) = hosted.warnings
    assert "snapshot of PostgreSQL 99" in warning and "--postgresql-exec" in warning
    assert ("in place of ICU's en-US" in warning) == hosted.facts["version"].startswith("14")
