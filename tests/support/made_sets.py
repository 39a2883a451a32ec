"""Writes small task sets in the official layout."""

import json
import sqlite3
from contextlib import closing

from pytest_birdinteract.sets.json_records import scan_records
from pytest_birdinteract.sets.problems import Problems

TABLE = "CREATE TABLE items (id integer, label text);\n"
ROWS = "INSERT INTO items VALUES (1, 'one'), (2, 'two');\n"


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in records]
    path.write_text("".join(lines), encoding="utf-8")
    return path


def read_records(path):
    problems = Problems()
    records = list(scan_records(path, problems))
    problems.raise_any()
    return records


def task_record(number=1, database="alien", **fields):
    record = {"instance_id": f"{database}_{number}", "selected_database": database}
    return record | {"amb_user_query": f"Show item {number}."} | fields


def gold_record(number=1, sql="SELECT label FROM items WHERE id <= {}", database="alien", **fields):
    return {"instance_id": f"{database}_{number}", "sol_sql": [sql.format(number)], "test_cases": []} | fields


def write_set(folder, records, *, dialect="sqlite", script=TABLE + ROWS):
    """Every database gets documentation of `TABLE`. Its data is `script`, or is missing if that is None."""
    stem = "mini_interact" if dialect == "sqlite" else "bird_interact_data"
    write_records(folder / f"{stem}.jsonl", records)
    for name in {record["selected_database"] for record in records}:
        home = folder / name
        write_records(home / f"{name}_kb.jsonl", [{"id": 0, "knowledge": "Café", "definition": "A\u2028B"}])
        write_records(home / f"{name}_column_meaning_base.json", [{f"{name}|Items|Label": "Its näme."}])
        (home / f"{name}_schema.txt").write_text(TABLE, encoding="utf-8")
        if script is not None and dialect == "sqlite":
            write_sqlite(home / f"{name}.sqlite", script)
        elif script is not None:
            write_dump(folder / "postgre_table_dumps", name, script)
    return folder


def write_sqlite(path, script=TABLE + ROWS):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def write_dump(folder, name="alien", script=TABLE + ROWS):
    (folder / f"{name}_template").mkdir(parents=True, exist_ok=True)
    (folder / f"{name}_template" / "items.sql").write_text(script, encoding="utf-8")
    return folder
