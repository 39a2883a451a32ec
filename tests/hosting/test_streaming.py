"""A dump is read in pieces. Where they end changes nothing, and its size does not decide the memory."""

import hashlib
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines import dump_files
from pytest_birdinteract.engines.dump_files import Dump, hash_dumps
from pytest_birdinteract.engines.postgres.hosting.statements import split_dump
from pytest_birdinteract.engines.sqlite.building import build_file
from tests.hosting.hosted import EVERY_KIND
from tests.hosting.test_dumps import LINES, LOADS

FOR_SQLITE = """-- é;\nCREATE TABLE t ("a;b", [c;]); /* ; */ CREATE TABLE u (n);
CREATE TRIGGER g AFTER INSERT ON t BEGIN INSERT INTO u VALUES (1); INSERT INTO u VALUES ('''2;'); END;
INSERT INTO t VALUES ('東京;\n--', 3 - 1) /* never closed;"""


class Chopped(Dump):
    def __init__(self, text, size):
        self.pieces = [text[at : at + size] for at in range(0, len(text), size)]

    def texts(self):
        return iter(self.pieces)


def statements(dump):
    return [(s.line, s.text, s.data and (s.data.seek(0), s.data.read())) for s in split_dump(dump)]


@pytest.mark.parametrize("name", ["quoting", "old_strings", "copy", "clean", "roles", "every kind"])
def test_postgresql_statements_are_the_same_wherever_a_piece_ends(name):
    text = LOADS[name][0][0] if name in LOADS else EVERY_KIND.read_text()
    whole = statements(Chopped(text, len(text)))
    assert [size for size in range(1, 90) if statements(Chopped(text, size)) != whole] == []


def test_sqlite_builds_the_same_wherever_a_piece_ends(tmp_path, monkeypatch):
    (tmp_path / "d.sql").write_text(FOR_SQLITE, encoding="utf-8")
    for size in range(1, 40):
        monkeypatch.setattr(dump_files, "PIECE_BYTES", size)
        build_file(Database("d", "sqlite", dumps=(tmp_path / "d.sql",)), tmp_path / str(size))
        with closing(sqlite3.connect(tmp_path / str(size))) as built:
            assert built.execute("SELECT * FROM t, u").fetchall() == [
                ("東京;\n--", 2, 1),
                ("東京;\n--", 2, "'2;"),
            ]


@pytest.mark.parametrize(("ending", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")])
def test_the_hash_is_the_same_wherever_a_piece_ends(ending, encoding, tmp_path, monkeypatch):
    (tmp_path / "d.sql").write_bytes(LINES.replace("\n", ending).encode(encoding))
    expected = hashlib.sha256(hashlib.sha256(LINES.encode()).digest()).hexdigest()
    for size in range(8, 40):
        monkeypatch.setattr(dump_files, "PIECE_BYTES", size)
        assert hash_dumps(Database("d", "sqlite", dumps=(tmp_path / "d.sql",))) == expected


def test_splitting_takes_a_fraction_of_the_dump_in_memory(tmp_path):
    row = "x" * 4000
    text = "COPY t FROM stdin;\n" + f"{row}\n" * 2000 + "\\.\n" + f"INSERT INTO t VALUES ('{row}');\n" * 2000
    (tmp_path / "d.sql").write_text(text)
    tracemalloc.start()
    try:
        assert sum(1 for _ in split_dump(Dump(tmp_path / "d.sql"))) == 2001
        assert tracemalloc.get_traced_memory()[1] < len(text) / 4
    finally:
        tracemalloc.stop()


def test_an_endless_statement_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(dump_files, "LONGEST_STATEMENT", 1000)
    (tmp_path / "d.sql").write_text("SELECT 1;\nSELECT '" + "x;\n" * 200_000)
    with pytest.raises(UsageError, match=r"line 2: .* longer than 1,000 characters"):
        list(split_dump(Dump(tmp_path / "d.sql")))
