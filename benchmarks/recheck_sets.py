"""Makes the sets on which `recheck_accuracy.py` measures the recheck, each as OUT/NAME-tune and -report.

python benchmarks/recheck_sets.py spider OUT --flex FLEX --databases spider/database
python benchmarks/recheck_sets.py bird OUT --flex FLEX --parseval ParSEval
python benchmarks/recheck_sets.py long OUT --databases mini-interact

The halves share no database. A set of predictions has them in `written.jsonl`.
"""

import argparse
import json
import random
import re
import shutil
import sqlite3
import zlib
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

import yaml

from pytest_birdinteract.engines.workspace import literal

LONG_TUNED_ON = ("credit", "museum")
ROWS_MADE = 150
CONSTANT = re.compile(
    r"(?:`([^`]+)`|(\w+))\)? *(?:=|!=|<>|[<>]=?|LIKE|BETWEEN) *('[^']*'|-?[\d.]+\b)", re.IGNORECASE
)


def write_set(folder, name, database, golds, predictions=()):
    folder.mkdir(parents=True, exist_ok=True)
    tasks = [
        {"id": key, "request": request, "gold": gold}
        | ({} if re.match("(?i)select|with", gold) else {"category": "Management"})
        for key, (request, gold) in golds.items()
    ]
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({"database": database, "tasks": tasks}))
    with (folder / "written.jsonl").open("a") as file:
        for key, system, sql in predictions:
            line = {"instance_id": key, "phase": 1, "name": system, "right": None, "sql": [sql]}
            print(json.dumps(line), file=file)


def write_predictions(out, questions, systems, make_database):
    """`questions` are databases, requests and golds. `systems` has each system's SQL for all of them."""
    for name in sorted({question[0] for question in questions}):
        folder = Path(f"{out}-{('tune', 'report')[zlib.crc32(name.encode()) % 2]}")
        folder.mkdir(parents=True, exist_ok=True)
        own = {f"{name}_{n}": n for n, question in enumerate(questions) if question[0] == name}
        golds = {key: questions[n][1:] for key, n in own.items()}
        make_database(name, folder / f"{name}.sqlite", [gold for _, gold in golds.values()])
        predictions = [(key, system, sqls[n]) for key, n in own.items() for system, sqls in systems.items()]
        write_set(folder, name, {"file": f"{name}.sqlite"}, golds, predictions)


def lines_of(path):
    return [line.split("\t")[0] for line in path.read_text().splitlines()]


def spider(args):
    dev = json.loads((args.flex / "spider/dev.json").read_text())
    systems = {name: lines_of(args.flex / f"results/spider/{name}.sql") for name in ("SuperSQL", "TA-ACL")}
    write_predictions(
        args.out / "spider",
        [(each["db_id"], each["question"], each["query"]) for each in dev],
        systems,
        lambda name, file, _: shutil.copy(args.databases / name / f"{name}.sqlite", file),
    )


def bird(args):
    data = args.parseval / "data/sqlite"
    dev, schemas = (json.loads((data / name).read_text()) for name in ("dev.json", "schema.json"))
    write_predictions(
        args.out / "bird",
        [(each["db_id"], f"{each['question']} ({each['evidence']})", each["SQL"]) for each in dev],
        {
            "DAIL-SQL": lines_of(data / "dail.txt"),
            "SuperSQL": lines_of(args.flex / "results/bird/SuperSQL.sql"),
        },
        lambda name, file, golds: make_rows(file, schemas[name], golds),
    )


def make_rows(file, schema, golds):
    """Seeded rows, in which a column often holds the constants that the golds compare it with."""
    rng, constants = random.Random(0), defaultdict(list)
    for quoted, bare, value in CONSTANT.findall(" ".join(golds)):
        constants[(quoted or bare).lower()].append(value.strip("'").replace("%", ""))
    with closing(sqlite3.connect(file)) as db, db:
        for statement in schema:
            with suppress(sqlite3.OperationalError):  # Such as sqlite_sequence.
                db.execute(statement)
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        parents = {t: {row[2].lower() for row in pragma(db, "foreign_key_list", t)} for t in tables}
        waiting = [table for table in tables if not table.startswith("sqlite_")]
        while waiting:
            names = {table.lower() for table in waiting}
            table = next((t for t in waiting if not parents[t] & names - {t.lower()}), waiting[0])
            waiting.remove(table)
            size = ROWS_MADE * (2 if parents[table] else 1)
            info = pragma(db, "table_info", table)
            columns = [made_column(db, table, each, size, constants[each[1].lower()], rng) for each in info]
            marks = ", ".join("?" * len(info))
            db.executemany(f'INSERT OR IGNORE INTO "{table}" VALUES ({marks})', zip(*columns, strict=True))


def made_column(db, table, column, size, constants, rng):
    _, name, kind, not_null, _, is_key = column
    for key in (key for key in pragma(db, "foreign_key_list", table) if key[3].lower() == name.lower()):
        with suppress(sqlite3.OperationalError, StopIteration, IndexError):
            theirs = key[4] or next(each[1] for each in pragma(db, "table_info", key[2]) if each[5])
            return rng.choices([v for (v,) in db.execute(f'SELECT "{theirs}" FROM "{key[2]}"')], k=size)
    numbers = [float(each) for each in constants if re.fullmatch(r"-?\d+(\.\d+)?", each)]
    is_number = re.search("int|real|num|dec", kind.lower())
    constants = list(dict.fromkeys(numbers if is_number else constants))
    if is_key:
        constants = [round(each) for each in constants] if is_number else constants
        return [*constants, *(n if is_number else f"{name}{n}" for n in range(1, size + 1))][:size]
    if is_number and numbers and set(numbers) <= {0, 1}:
        pool = [0, 1]
    elif is_number:
        pool = [
            round(rng.uniform(0, 2 * max([*numbers, 50])), 2 * ("int" not in kind.lower()))
            for _ in range(size)
        ]
    elif re.search("date|birthday|dob", f"{kind} {name}".lower()):
        pool = [
            f"{rng.randint(1985, 2020)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}" for _ in range(size)
        ]
    else:
        pool = [f"{name} {n}" for n in range(size if "name" in name.lower() or not constants else 2)]
    blank = 0.1 * (not not_null and rng.random() < 0.3)
    share = 0.1 if is_number else 0.5
    values = [rng.choice(constants if constants and rng.random() < share else pool) for _ in range(size)]
    return [None if rng.random() < blank else value for value in values]


def long(args):
    for name, golds in yaml.safe_load(Path(__file__).with_name("long_golds.yaml").read_text()).items():
        folder = args.out / ("long-tune" if name in LONG_TUNED_ON else "long-report")
        tasks = {f"{name}_{n}": ("A long gold.", gold) for n, gold in enumerate(golds, start=1)}
        write_set(folder, name, {"sql": f"{name}.sql", "dialect": "postgresql"}, tasks)
        source = (args.databases / name / f"{name}.sqlite").resolve()
        with closing(sqlite3.connect(f"{source.as_uri()}?immutable=1", uri=True)) as db:
            (folder / f"{name}.sql").write_text(";\n".join(for_postgresql(db)) + ";\n")


def for_postgresql(db):
    """The tables, with their rows and the keys that these keep. A column's type is told from its values."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    tables = [name for (name,) in db.execute(listing)]
    for table in tables:
        info, rows = pragma(db, "table_info", table), db.execute(f'SELECT * FROM "{table}"').fetchall()
        columns = [
            f'"{each[1].lower()}" {type_of([row[each[0]] for row in rows])}' + " NOT NULL" * each[3]
            for each in info
        ]
        columns += [f"PRIMARY KEY ({key})" for key in [", ".join(each[1] for each in info if each[5])] if key]
        yield f"CREATE TABLE {table} ({', '.join(columns)})"
        yield f"INSERT INTO {table} VALUES " + ",\n".join(f"({', '.join(map(literal, row))})" for row in rows)
    for table in tables:
        broken = {each[3] for each in pragma(db, "foreign_key_check", table)}
        for key in (key for key in pragma(db, "foreign_key_list", table) if key[0] not in broken):
            yield f"ALTER TABLE {table} ADD FOREIGN KEY ({key[3]}) REFERENCES {key[2]} ({key[4]})"


def type_of(values):
    values = [value for value in values if value is not None]
    if all(isinstance(value, int | float) for value in values):
        return "bigint" if all(isinstance(value, int) for value in values) else "numeric"
    forms = {"date": r"\d{4}-\d\d-\d\d", "timestamp": r"\d{4}-\d\d-\d\d[ T][\d:.]+", "jsonb": r'\{".*\}'}
    return next((t for t, form in forms.items() if all(re.fullmatch(form, str(v)) for v in values)), "text")


def pragma(db, name, table):
    return db.execute(f'PRAGMA {name}("{table}")').fetchall()


def main():
    makers = {"spider": spider, "bird": bird, "long": long}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=makers)
    parser.add_argument("out", type=Path, help="a folder that does not hold this set yet")
    for option in ("--flex", "--parseval", "--databases"):
        parser.add_argument(option, type=Path)
    args = parser.parse_args()
    makers[args.name](args)


if __name__ == "__main__":
    main()
