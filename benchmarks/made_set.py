"""Writes a set of Lite's size and mix: `python -m benchmarks.made_set FOLDER [TASKS]`.

It has one PostgreSQL database of about 11 MB, and two-phase tasks of which 30% are Management. No two
tasks have the same gold.
"""

import json
import sys
from pathlib import Path
from typing import Any

DATABASE = "depots"

_TABLES = """\
CREATE TABLE sites (site_id integer PRIMARY KEY, name text NOT NULL, region text NOT NULL, meta jsonb);
CREATE TABLE readings (
    reading_id integer PRIMARY KEY, site_id integer NOT NULL REFERENCES sites, taken_at timestamp NOT NULL,
    level numeric(8, 3), note text
);
CREATE TABLE shipments (
    shipment_id integer PRIMARY KEY, site_id integer NOT NULL REFERENCES sites, weight numeric(8, 2),
    status text, details jsonb
);
"""
_ROWS = """\
INSERT INTO sites SELECT n, 'site ' || n, 'region ' || n % 12, jsonb_build_object('docks', n % 7)
FROM generate_series(1, 400) n;
INSERT INTO readings
SELECT n, 1 + n * 7 % 400, timestamp '2024-01-01' + n * interval '41 minutes', n * 7919 % 100000 / 1000.0,
       md5(n::text) || md5((-n)::text)
FROM generate_series(1, 10000) n;
INSERT INTO shipments
SELECT n, 1 + n * 11 % 400, n * 104729 % 50000 / 100.0, (ARRAY['open', 'sent', 'lost'])[1 + n % 3],
       jsonb_build_object('fragile', n % 5 = 0, 'label', md5(n::text))
FROM generate_series(1, 8000) n;
"""


def dump() -> str:
    return _TABLES + _ROWS


def tasks(count: int, *, follow_ups: bool = True) -> list[dict[str, Any]]:
    made = []
    for number in range(1, count + 1):
        first, second = _management_phases(number) if number % 10 in (3, 6, 9) else _query_phases(number)
        labels = [{"term": "busy", "sql_snippet": "COUNT(*)", "is_mask": False, "type": "intent_ambiguity"}]
        task = first | {
            "instance_id": f"{DATABASE}_{number}",
            "selected_database": DATABASE,
            "amb_user_query": f"Request {number}: show the busy sites.",
            "user_query_ambiguity": {"critical_ambiguity": labels * 3, "non_critical_ambiguity": []},
        }
        made.append(task | {"follow_up": second | {"query": "And the next thing."}} if follow_ups else task)
    return made


def write_set(folder: Path, records: list[dict[str, Any]]) -> Path:
    entry = {"id": 0, "knowledge": "Busy Site", "description": "A busy site.", "definition": "Many readings."}
    files = {
        "bird_interact_data.jsonl": "".join(json.dumps(record) + "\n" for record in records),
        f"{DATABASE}/{DATABASE}_schema.txt": _TABLES,
        f"{DATABASE}/{DATABASE}_kb.jsonl": json.dumps(entry),
        f"{DATABASE}/{DATABASE}_column_meaning_base.json": json.dumps(
            {f"{DATABASE}|sites|name": "Its name."}
        ),
        f"postgre_table_dumps/{DATABASE}_template/{DATABASE}_full.sql": dump(),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def _query_phases(number: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Every other first phase has a ROUND, so that official grading must rewrite it."""
    mean = "ROUND(AVG(r.level), 2)" if number % 2 else "AVG(r.level)"
    levels = (
        f"SELECT s.region, COUNT(*), {mean} FROM readings r JOIN sites s USING (site_id) "
        f"WHERE r.reading_id > {number} GROUP BY s.region ORDER BY s.region"
    )
    weights = (
        "SELECT s.name, SUM(p.weight) AS weight FROM shipments p JOIN sites s USING (site_id) "
        f"WHERE p.status = 'sent' AND p.shipment_id > {number} GROUP BY s.name ORDER BY 2 DESC, 1 LIMIT 20"
    )
    return _query(levels), _query(weights)


def _management_phases(number: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """A third of them have a Management follow-up too."""
    table = f"totals_{number}"
    create = f"CREATE TABLE {table} AS SELECT site_id, SUM(level) AS total FROM readings GROUP BY site_id"
    first = _management(create, f"SELECT COUNT(*) FROM {table}", 400)
    if number % 10 == 9:
        delete = f"DELETE FROM {table} WHERE site_id > 100"
        return first, _management(delete, f"SELECT COUNT(*) FROM {table}", 100)
    join = f"SELECT site_id, total, COUNT(*) FROM {table} JOIN shipments USING (site_id) GROUP BY 1, 2"
    return first, _query(f"{join} ORDER BY 1")


def _query(sql: str) -> dict[str, Any]:
    return {"category": "Query", "sol_sql": [sql], "conditions": {"order": True}}


def _management(sql: str, check: str, expected: int) -> dict[str, Any]:
    test = (
        "def test_case(pred_sqls, sol_sqls, db_name, conn):\n"
        f"    rows, error, _ = execute_queries([{check!r}], db_name, conn)\n"
        f"    assert rows == [({expected},)], error\n"
    )
    return {"category": "Management", "sol_sql": [sql], "test_cases": [test]}


if __name__ == "__main__":
    write_set(Path(sys.argv[1]), tasks(int(sys.argv[2]) if len(sys.argv) > 2 else 300))
