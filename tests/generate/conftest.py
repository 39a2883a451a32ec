"""A small shop with plain tasks, and the command run on it."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

SCRIPT = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT, tier TEXT, age INTEGER, credit INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, total INTEGER, year INTEGER);
INSERT INTO customers VALUES
    (1, 'Ada Stone', 'Oslo', 'gold', 31, 900), (2, 'Ben Marsh', 'Oslo', 'silver', 45, 300),
    (3, 'Cy Brook', 'Oslo', 'silver', 28, 150), (4, 'Di Field', 'Lyon', 'silver', 52, 720),
    (5, 'Ed Grove', 'Lyon', 'bronze', 39, 480), (6, 'Flo Heath', 'Porto', 'silver', 23, 610),
    (7, 'Gus Vale', 'Cork', 'gold', 61, 50);
INSERT INTO orders VALUES
    (1, 1, 'shipped', 120, 2021), (2, 1, 'shipped', 80, 2022), (3, 1, 'open', 400, 2022),
    (4, 1, 'shipped', 55, 2022), (5, 2, 'cancelled', 95, 2023), (6, 2, 'shipped', 30, 2020),
    (7, 2, 'open', 210, 2021), (8, 4, 'shipped', 640, 2022), (9, 4, 'shipped', 15, 2023),
    (10, 5, 'held', 70, 2019);
"""


@dataclass
class Generated:
    code: int
    output: str
    folder: Path

    @property
    def document(self):
        return yaml.safe_load((self.folder / "tasks.yaml").read_text(encoding="utf-8"))

    @property
    def tasks(self):
        return self.document["tasks"]

    @property
    def ambiguous(self):
        return [task for task in self.tasks if "ambiguities" in task]

    @property
    def knowledge(self):
        return {entry["name"]: entry for entry in self.document["database"].get("knowledge", ())}


@pytest.fixture
def plain_set(tmp_path):
    """Writes a set from (request, gold) pairs or whole tasks. Other keywords are keys of its database."""

    def write(*pairs, name="shop", dialect="sqlite", top=None, **keys):
        folder = tmp_path / "plain" / name
        folder.mkdir(parents=True)
        if dialect == "sqlite":
            with closing(sqlite3.connect(folder / f"{name}.sqlite")) as connection:
                connection.executescript(SCRIPT)
            keys["file"] = f"{name}.sqlite"
        else:
            (folder / "shop.sql").write_text(SCRIPT)
            keys["sql"] = "shop.sql"
        tasks = [p if isinstance(p, dict) else {"request": p[0], "gold": p[1]} for p in pairs]
        document = {**(top or {}), "database": {"name": name, "dialect": dialect, **keys}, "tasks": tasks}
        (folder / "tasks.yaml").write_text(yaml.safe_dump(document))
        return folder

    return write


@pytest.fixture
def generate(run_birdi, tmp_path, monkeypatch):
    # Starting processes would take longer than these few tasks do.
    monkeypatch.setattr("pytest_birdinteract.review.database_pool._FEWEST_JOBS_FOR_PROCESSES", 1000)

    def run(source, *options, out="made"):
        result = run_birdi("generate", source, "--out", tmp_path / out, *options)
        return Generated(result.code, result.out + result.err, tmp_path / out)

    return run
