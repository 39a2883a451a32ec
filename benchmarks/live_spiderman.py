"""Plays SpiderMan's training pairs with the oracle, on a MySQL or MariaDB server that it starts.

    python -m benchmarks.live_spiderman CHECKOUT

CHECKOUT is github.com/cloudera/spiderman. BIRDI_TEST_MYSQLD names MySQL's server; else MariaDB is used.
A pair is runnable if the bare driver can run its SQL.
"""

import csv
import os
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pymysql
import yaml

from pytest_birdinteract.runs.store.log import read_run
from tests.support.live_servers import Mysql


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def load(cursor, folder):
    """Whether the database has any row. The checkout may lack large files."""
    cursor.execute(f"CREATE DATABASE `{folder.name}`")
    cursor.execute(f"USE `{folder.name}`")
    for statement in (folder / "schema.sql").read_text(encoding="utf-8").split(";\n")[:-1]:
        cursor.execute(statement)
    count = 0
    for file in folder.glob("data/*.csv"):
        names, *rows = rows_of(file)
        columns = ", ".join(f"`{name.replace('%', '%%')}`" for name in names)
        insert = f"INSERT IGNORE INTO `{file.stem}` ({columns}) VALUES ({', '.join(['%s'] * len(names))})"
        count += cursor.executemany(insert, [[value or None for value in row] for row in rows]) or 0
    return count > 0


def runnable_tasks(server, data):
    _, *pairs = rows_of(data / "train_queries.csv")
    with pymysql.connect(unix_socket=f"{server.folder}/socket", user="root", autocommit=True) as connection:
        cursor = connection.cursor()
        cursor.execute("SET foreign_key_checks = 0")
        filled = {
            name for name in sorted({pair[0] for pair in pairs}) if load(cursor, data / "databases" / name)
        }
        left_out = Counter()
        for number, (name, question, sql) in enumerate(pairs):
            try:
                connection.select_db(name)
                cursor.execute(sql)
            except pymysql.Error as error:
                left_out[f"error {error.args[0]}"] += 1
            else:
                if name in filled:
                    yield name, {"id": f"{name}_{number}", "request": question, "gold": sql}
                else:
                    left_out["a database without rows"] += 1
    print(f"{len(pairs)} pairs. Left out: {dict(left_out)}", flush=True)


def main(checkout):
    csv.field_size_limit(2**30)
    with closing(Mysql()) as server:
        print(server.admin("SELECT VERSION()")[0][0], flush=True)
        tasks = list(runnable_tasks(server, Path(checkout, "dataset_mysql")))
        names = sorted({name for name, _ in tasks})
        path, run = server.folder / "set", server.folder / "run"
        path.mkdir()
        for name in names:
            database = {"name": name, "dialect": "mysql", "url": f"${{SERVER}}/{name}"}
            own = [task for its_name, task in tasks if its_name == name]
            document = {"grading": "strict", "database": database, "tasks": own}
            (path / f"{name}.yaml").write_text(yaml.dump(document))
        options = [
            f"--birdi-set={path}",
            "--birdi-agent=oracle",
            f"--birdi-run-dir={run}",
            "-q",
            "--tb=short",
        ]
        environment = os.environ | {"SERVER": server.url("").rstrip("/")}
        subprocess.run([sys.executable, "-m", "pytest", *options], cwd=server.folder, env=environment)
        statuses = Counter(record.status for record in read_run(run).records.values())
        print(f"{len(tasks)} runnable pairs on {len(names)} databases: {dict(statuses)}")


if __name__ == "__main__":
    main(sys.argv[1])
