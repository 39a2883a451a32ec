"""The faults, each as a task whose right answer a model submits while the fault strikes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

import psycopg2

from tests.engines.shop import SLEEPERS, counting
from tests.support.background import wait_until
from tests.support.provider_faults import PROVIDER_FAULTS
from tests.support.shop import FIRST

SQLITE, POSTGRESQL = ("sqlite",), ("postgresql",)
# The idle episodes take most of it.
TEMPORARY_MEGABYTES = 230
IDLE_EPISODES = 300
IDLE_STATE = f"CREATE TABLE wide AS {counting('sqlite', 600, 'hex(zeroblob(500))')}"

# Enough rows to fill pages, since PostgreSQL prunes only a page that is nearly full.
DUMP = f"""
CREATE TABLE items (id integer, label text);
INSERT INTO items VALUES (1, 'one'), (2, 'two');
CREATE TABLE stock (id integer, amount integer);
INSERT INTO stock {counting("sqlite", 600, "n, 0")};
"""

# The question says what happens in the process that plays.
USER = """
import sqlite3
kept = []

def user(question):
    if question.text == "Fail.":
        raise OSError("The simulator is down.")
    kept.append(own := sqlite3.connect(":memory:", check_same_thread=False))
    own.execute("CREATE TABLE big (value)")
    own.executemany("INSERT INTO big VALUES (zeroblob(?))", [[10**7]] * 18)
    return "Done."
"""

_SORT = f"SELECT count(*) FROM ({counting('sqlite', 250, 'n, zeroblob(1000000)')} ORDER BY -n LIMIT 999)"
_WRITE = f"CREATE TABLE big AS {counting('sqlite', 250, 'zeroblob(1000000)')}"
_HUNGRY = "SELECT " + ", ".join(["length(hex(zeroblob(5000000)))"] * 6)
_LOCKING = "SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(1, 2000) n"
_SLEEPING = "SELECT 1 FROM pg_sleep(1)"


@dataclass(frozen=True)
class Fault:
    """`ends` is `calm` for the calm run's verdict, `luck` for any with that warning, or the ERROR's reason.

    `named` is text of the error. `during(server)` lasts from the model's first reply until the next task.
    `reply` is sent in place of the model's, and `question` is asked before the gold is submitted.
    """

    ends: str
    named: str = ""
    task: dict = field(default_factory=lambda: _query(FIRST))
    engines: tuple = SQLITE + POSTGRESQL
    during: Callable = nullcontext
    reply: object = None
    question: str | None = None
    answers: tuple = ()
    needs_small_folder: bool = False


def _query(sql):
    return {"sol_sql": [sql]}


def _tested_by(*lines):
    test = "def test_case(submitted, gold, name, conn):\n" + "".join(f"    {line}\n" for line in lines)
    return {"sol_sql": ["DELETE FROM items"], "category": "Management", "test_cases": [test]}


def _run_by_a_test(sql):
    return _tested_by(f"try: conn.cursor().execute({sql!r})", "except Exception: assert False")


@contextmanager
def _full_lock_table(server):
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        with suppress(psycopg2.errors.OutOfMemory):
            cursor.execute("SELECT count(pg_advisory_lock(-n)) FROM generate_series(1, 1000000) n")
        # Enough is left to connect and to copy a database.
        cursor.execute(";".join(f"SELECT pg_advisory_unlock({-n}::bigint)" for n in range(1, 500)))
        yield


@contextmanager
def _open_transaction(server):
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        cursor.execute("BEGIN; SELECT txid_current()")
        yield


@contextmanager
def _once_sql_sleeps(act, server):
    def strike():
        wait_until(lambda: server.query(SLEEPERS), seconds=20)
        act(server)

    with ThreadPoolExecutor() as pool:
        striking = pool.submit(strike)
        yield
        striking.result()


def _signalling(function):
    sql = f"SELECT {function}(pid) FROM ({SLEEPERS}) sleepers"
    return partial(_once_sql_sleeps, lambda server: server.query(sql))


def _full_folder(task):
    return Fault("database_error", "temporary folder", task, SQLITE, needs_small_folder=True)


def _of_provider(fault):
    ends = "run_stopped" if fault.outcome == "stops" else "provider_error"
    return Fault(ends, fault.named, reply=fault.answer)


_PRUNED = {
    "sol_sql": ["DELETE FROM stock WHERE id BETWEEN 10 AND 60"],
    "category": "Management",
    "test_cases": ["def test_case(*_): pass"],
    "clean_up_sqls": ["UPDATE stock SET amount = 1 WHERE id = 9"],
    "follow_up": {
        "query": "List the first.",
        "sol_sql": ["SELECT id FROM stock WHERE id < 100 ORDER BY id"],
        "conditions": {"order": True},
    },
}
_UNORDERED = (*_PRUNED["sol_sql"], "SELECT id FROM stock WHERE id < 100")

# They are played in this order. Every process runs with `-W error`, and on SQLite beside idle episodes.
FAULTS = {
    "a-test-that-warns": Fault("calm", task=_tested_by("import warnings", "warnings.warn('Old.')")),
    "simulator-down": Fault("simulator_error", question="Fail."),
    "idle-episodes": Fault("calm", task=_query(_HUNGRY), engines=SQLITE),
    "own-sqlite": Fault("calm", task=_query(_HUNGRY), engines=SQLITE, question="Fill your database."),
    "full-folder-query": _full_folder(_query(_SORT)),
    "full-folder-write": _full_folder(_tested_by("pass") | _query(_WRITE)),
    "full-folder-test": _full_folder(_run_by_a_test(_WRITE)),
    "full-lock-table": Fault(
        "database_error", "shared memory", _query(_LOCKING), POSTGRESQL, _full_lock_table
    ),
    "full-lock-table-test": Fault(
        "database_error", "shared memory", _run_by_a_test(_LOCKING), POSTGRESQL, _full_lock_table
    ),
    "row-order": Fault(
        "luck", task=_PRUNED, engines=POSTGRESQL, during=_open_transaction, answers=_UNORDERED
    ),
    "row-order-on-sqlite": Fault("calm", task=_PRUNED, engines=SQLITE, answers=_UNORDERED),
    "cancelled": Fault(
        "database_error", "cancelled", _query(_SLEEPING), POSTGRESQL, _signalling("pg_cancel_backend")
    ),
    "backend-ended": Fault(
        "database_error", "lost", _query(_SLEEPING), POSTGRESQL, _signalling("pg_terminate_backend")
    ),
    **{
        name: _of_provider(fault)
        for name, fault in PROVIDER_FAULTS.items()
        if fault.outcome in ("retried", "error") and not fault.args
    },
    # Only one fault can stop a run.
    "bad-key": _of_provider(PROVIDER_FAULTS["bad-key"]),
}
