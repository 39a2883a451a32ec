"""What the product is measured against: the SQL alone, a clone for every submission, and pytest alone."""

import subprocess
import time
import venv
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.made_set import DATABASE
from benchmarks.timing import time_command
from tests.support.postgres import StockServer

TEMPLATE = f"{DATABASE}_template"


def bare_sql(
    server: StockServer, tasks: list[dict[str, Any]], folder: Path, template: str = TEMPLATE
) -> float:
    """One psql runs each task's golds twice, as a submission and as the gold, and rolls them back."""
    script = folder / "bare.sql"
    transactions = [f"BEGIN; {t['sol_sql'][0]}; {t['follow_up']['sol_sql'][0]}; ROLLBACK;\n" for t in tasks]
    script.write_text("".join(transaction * 2 for transaction in transactions), encoding="utf-8")
    server.query(f"CREATE DATABASE bare TEMPLATE {template}")
    psql = [server.binaries.folder / "psql", server.url_of("root", server.password, "bare")]
    seconds = time_command(
        [*psql, "-Xq", "-v", "ON_ERROR_STOP=1", "-f", script, "-o", "/dev/null"], folder
    ).seconds
    server.query("DROP DATABASE bare")
    return seconds


def clone_for_every_submission(server: StockServer, tasks: list[dict[str, Any]]) -> float:
    """Each phase gets a clone and a connection, runs its SQL and drops the clone. It compares nothing."""
    started = time.perf_counter()
    with closing(server.connect()) as admin:
        for task in tasks:
            for earlier, phase in (([], task), (task["sol_sql"], task["follow_up"])):
                admin.cursor().execute(f"CREATE DATABASE clone TEMPLATE {TEMPLATE}")
                with closing(server.connect("clone")) as connection:
                    for sql in earlier + phase["sol_sql"] * (2 if phase["category"] == "Query" else 1):
                        connection.cursor().execute(sql)
                admin.cursor().execute("DROP DATABASE clone")
    return time.perf_counter() - started


def python_with_pytest_alone(folder: Path) -> str:
    """The Python of a new environment that has the same pytest, and none of the plugins that we bring."""
    venv.create(folder, with_pip=True, symlinks=True)
    python = str(folder / "bin/python")
    subprocess.run([python, "-m", "pip", "install", "--quiet", f"pytest=={version('pytest')}"], check=True)
    return python
