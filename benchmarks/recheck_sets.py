"""Makes the sets on which `recheck_accuracy.py` measures the recheck, each as OUT/NAME-tune and -report.

python benchmarks/recheck_sets.py spider OUT --flex FLEX --databases spider/database
python benchmarks/recheck_sets.py bird OUT --flex FLEX --parseval ParSEval
python benchmarks/recheck_sets.py experts OUT --flex FLEX --parseval ParSEval
python benchmarks/recheck_sets.py long OUT --databases mini-interact

The halves share no database. A set of predictions has them in `written.jsonl`. `experts` has the BIRD
predictions that FLEX's experts labelled, split by their verdict on BIRD's real rows: -passed and -failed.
"""

import argparse
import csv
import json
import random
import re
import shutil
import sqlite3
import zlib
from collections import defaultdict
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import yaml

from pytest_birdinteract.engines.workspace import literal

LONG_HELD_OUT = ("solar", "insider", "virtual")
ROWS_MADE = 150
# Of the made columns that name their row, these do so in BIRD too. A few people share a name.
NAMES = re.compile(r"name$|title$|ref$|^school$")
SHARED_NAMES = re.compile(
    r"(badges|races|cards|foreign_data)\.name|(fore|first_|county |district |\.[cd]|userdisplay)name"
)
PEOPLE = re.compile(r"(sur|last_|full_|player_|hero_|display)name")
NAMESAKES = 0.03
TESTED_FOR_NULL = re.compile(r"(?:`([^`]+)`|(\w+)) IS (?:NOT )?NULL", re.IGNORECASE)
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
        for key, system, right, sql in predictions:
            line = {"instance_id": key, "phase": 1, "name": system, "right": right, "sql": [sql]}
            print(json.dumps(line), file=file)


def write_predictions(out, questions, systems, make_database):
    """`questions` are databases, requests and golds. `systems` has each system's SQL for all of them."""
    for name in sorted({question[0] for question in questions}):
        folder = Path(f"{out}-{('tune', 'report')[zlib.crc32(name.encode()) % 2]}")
        folder.mkdir(parents=True, exist_ok=True)
        own = {f"{name}_{n}": n for n, question in enumerate(questions) if question[0] == name}
        golds = {key: questions[n][1:] for key, n in own.items()}
        make_database(name, folder / f"{name}.sqlite", [gold for _, gold in golds.values()])
        predictions = [
            (key, system, None, sqls[n]) for key, n in own.items() for system, sqls in systems.items()
        ]
        write_set(folder, name, {"file": f"{name}.sqlite"}, golds, predictions)


def lines_of(path):
    return [line.split("\t")[0] for line in path.read_text().splitlines()]


def systems_in(paths):
    return {path.stem: lines_of(path) for path in paths}


def spider(args):
    dev = json.loads((args.flex / "spider/dev.json").read_text())
    write_predictions(
        args.out / "spider",
        [(each["db_id"], each["question"], each["query"]) for each in dev],
        systems_in(args.systems or sorted(args.flex.glob("results/spider/*.sql"))),
        lambda name, file, _: shutil.copy(args.databases / name / f"{name}.sqlite", file),
    )


def bird(args):
    data = args.parseval / "data/sqlite"
    dev = json.loads((data / "dev.json").read_text())
    write_predictions(
        args.out / "bird",
        [(each["db_id"], f"{each['question']} ({each['evidence']})", each["SQL"]) for each in dev],
        systems_in(args.systems or [data / "dail.txt", args.flex / "results/bird/SuperSQL.sql"]),
        partial(make_rows, args),
    )


def experts(args):
    folder = args.flex / "results/agreement"
    labels = list(csv.DictReader((folder / "experts_agreement_200.csv").read_text().splitlines()))
    # The names of the files and of the columns are crossed.
    for file, column, verdict in (("fn", "FP_consensus", "passed"), ("fp", "FN_consensus", "failed")):
        golds, predictions = defaultdict(dict), defaultdict(list)
        for n, each in enumerate(map(json.loads, (folder / f"{file}.jsonl").read_text().splitlines())):
            name, right = each["schema"].split()[1], {"1": True, "0": False}.get(labels[n][column])
            golds[name][f"{name}_{n}"] = f"{each['question']} ({each['hint']})", each["gt_sql"]
            predictions[name].append((f"{name}_{n}", "FLEX", right, each["pred_sql"]))
        out = args.out / f"experts-{verdict}"
        for name, own in golds.items():
            write_set(out, name, {"file": f"{name}.sqlite"}, own, predictions[name])
            make_rows(args, name, out / f"{name}.sqlite", [gold for _, gold in own.values()])


def make_rows(args, name, file, golds):
    """Seeded rows, in which a column often holds the constants that the golds compare it with."""
    rng, constants = random.Random(0), defaultdict(list)
    for quoted, bare, value in CONSTANT.findall(" ".join(golds)):
        constants[(quoted or bare).lower()].append(value.strip("'").replace("%", ""))
    tested = {(quoted or bare).lower() for quoted, bare in TESTED_FOR_NULL.findall(" ".join(golds))}
    with closing(sqlite3.connect(file)) as db, db:
        for statement in json.loads((args.parseval / "data/sqlite/schema.json").read_text())[name]:
            with suppress(sqlite3.OperationalError):  # Such as sqlite_sequence.
                db.execute(statement)
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        parents = {t: {row[2].lower() for row in pragma(db, "foreign_key_list", t)} for t in tables}
        for table in () if args.independent else tables:
            parents[table] |= {parent for parent, _ in references(db, tables, table).values()}
        waiting = [table for table in tables if not table.startswith("sqlite_")]
        while waiting:
            names = {table.lower() for table in waiting}
            table = next((t for t in waiting if not parents[t] & names - {t.lower()}), waiting[0])
            waiting.remove(table)
            size = ROWS_MADE * (2 if parents[table] else 1)
            info = pragma(db, "table_info", table)
            columns = [made_column(db, table, each, size, constants[each[1].lower()], rng) for each in info]
            rows = [dict(zip((c[1] for c in info), row, strict=True)) for row in zip(*columns, strict=True)]
            if not args.independent:
                rows = natural(db, tables, table, rows, constants, rng)
                leave_gaps(rows, [c for c in info if c[1].lower() in tested], references(db, tables, table))
            marks = ", ".join("?" * len(info))
            db.executemany(f'INSERT OR IGNORE INTO "{table}" VALUES ({marks})', [[*r.values()] for r in rows])


def natural(db, tables, table, rows, constants, rng):
    """Keys and names stand for one row, a list of labels is short, and a row's references agree."""
    info, keys = pragma(db, "table_info", table), references(db, tables, table)
    referred = {
        key[1] for each in tables for key in references(db, tables, each).values() if key[0] == table.lower()
    }
    is_list = len(info) == 2 and not keys and "int" in info[0][2].lower()
    for _, name, kind, *_, is_key in info:
        word, own = f"{table}.{name}".lower(), constants[name.lower()]
        is_name = is_list or (NAMES.search(name.lower()) and not SHARED_NAMES.search(word))
        if name not in keys and not is_key and (is_name or name.lower() in referred):
            values = made_key(name, kind, own, len(rows))
            for n, row in enumerate(rows):
                is_namesake = PEOPLE.search(word) and n > len({*own}) and rng.random() < NAMESAKES
                row[name] = values[n - bool(is_namesake)]
        for row in rows if is_date(name, kind) else ():
            if re.fullmatch(r"\d{4}(-\d\d)?-?", start := str(row[name])):
                row[name] = start + "0000-06-15"[len(start) :]
    if is_list:
        return rows[: len({*constants[info[1][1].lower()], *constants[info[0][1].lower()]}) + 5]
    copied = set()
    for name, (parent, theirs) in keys.items():
        cursor = db.execute(f'SELECT * FROM "{parent}"')
        names = [each[0].lower() for each in cursor.description]
        found = [dict(zip(names, row, strict=True)) for row in cursor]
        if name in copied or not found:
            continue
        shared = {other for other in keys if other.lower() in {*names} - {"id", theirs, name.lower()}}
        copied |= shared
        # The first rows hold the constants, and what a question names has rows that refer to it.
        chosen = rng.choices(found, [1 / (n + 10) for n in range(len(found))], k=len(rows))
        for row, theirs_row in zip(rows, chosen, strict=True):
            row.update({name: theirs_row[theirs]} | {other: theirs_row[other.lower()] for other in shared})
    if len(keys) > 1 and len(info) < 8:
        return list({tuple(row[name] for name in keys): row for row in rows}.values())
    return rows


def leave_gaps(rows, columns, keys):
    """A column that a gold tests for NULL has some."""
    for n, (_, name, _, not_null, _, is_key) in enumerate(columns):
        for row in rows[20 + n :: 7] if not (not_null or is_key or name in keys) else ():
            row[name] = None


def references(db, tables, table):
    """Each column that refers to a table, with that table and its column. Many are told only by name."""
    found, own = {}, pragma(db, "table_info", table)
    for other in (each.lower() for each in tables if each != table):
        for theirs in (each[1].lower() for each in pragma(db, "table_info", other)):
            name = f"{other}_id" if theirs == "id" else theirs
            if re.fullmatch(rf"{other.removesuffix('s')}(id|\w*_id)", name):
                found |= {c[1]: (other, theirs) for c in own if c[1].lower().endswith(name) and not c[5]}
    for key in pragma(db, "foreign_key_list", table):
        theirs = key[4] or next(each[1] for each in pragma(db, "table_info", key[2]) if each[5])
        found |= {c[1]: (key[2].lower(), theirs.lower()) for c in own if c[1].lower() == key[3].lower()}
    return found


def is_date(name, kind):
    return re.search("date|birthday|dob", f"{kind} {name}".lower())


def made_key(name, kind, constants, size):
    if re.search("int|real|num|dec", kind.lower()):
        own = [round(float(each)) for each in constants if re.fullmatch(r"-?\d+(\.\d+)?", each)]
        return list(dict.fromkeys([*own, *range(1, size + 1)]))[:size]
    return list(dict.fromkeys([*constants, *(f"{name} {n}" for n in range(size))]))[:size]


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
    elif is_date(name, kind):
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
        folder = args.out / ("long-report" if name in LONG_HELD_OUT else "long-tune")
        tasks = {f"{name}_{n}": ("A long gold.", gold) for n, gold in enumerate(golds, start=1)}
        write_set(folder, name, {"sql": f"{name}.sql", "dialect": "postgresql"}, tasks)
        source = (args.databases / name / f"{name}.sqlite").resolve()
        with closing(sqlite3.connect(f"{source.as_uri()}?mode=ro&immutable=1", uri=True)) as db:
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
        for _, _, parent, own, theirs, *_ in pragma(db, "foreign_key_list", table):
            values, known = (
                [value for (value,) in db.execute(f'SELECT "{name}" FROM "{owner}" WHERE "{name}" NOT NULL')]
                for owner, name in ((table, own), (parent, theirs))
            )
            if not values or len(set(known)) < len(known) or not set(values) <= set(known):
                continue
            if [each[1].lower() for each in pragma(db, "table_info", parent) if each[5]] != [theirs.lower()]:
                yield f"CREATE UNIQUE INDEX IF NOT EXISTS {parent}_{theirs} ON {parent} ({theirs})"
            yield f"ALTER TABLE {table} ADD FOREIGN KEY ({own}) REFERENCES {parent} ({theirs})"


def type_of(values):
    values = [value for value in values if value is not None]
    if all(isinstance(value, int | float) for value in values):
        return "bigint" if all(isinstance(value, int) for value in values) else "numeric"
    forms = {"date": r"\d{4}-\d\d-\d\d", "timestamp": r"\d{4}-\d\d-\d\d[ T][\d:.]+", "jsonb": r'\{".*\}'}
    return next((t for t, form in forms.items() if all(re.fullmatch(form, str(v)) for v in values)), "text")


def pragma(db, name, table):
    return db.execute(f'PRAGMA {name}("{table}")').fetchall()


def main():
    makers = {"spider": spider, "bird": bird, "experts": experts, "long": long}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=makers)
    parser.add_argument("out", type=Path, help="a folder that does not hold this set yet")
    for option in ("--flex", "--parseval", "--databases"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--systems", type=Path, nargs="+", help="other predictions, a line for each question")
    parser.add_argument("--independent", action="store_true", help="draw each value of BIRD's rows by itself")
    args = parser.parse_args()
    makers[args.name](args)


if __name__ == "__main__":
    main()
