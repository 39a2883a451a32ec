"""The work that `generate` skips would have given the same tasks."""

import sqlite3
from contextlib import closing

import pytest

from pytest_birdinteract.sql.parts import Parts

COLUMNS = {"customers": ["id", "city"], "orders": ["customer_id", "status"]}


@pytest.mark.parametrize(
    ("tables", "rows"), [("customers c, orders o", 2), ("customers c JOIN orders o ON id = customer_id", 1)]
)
def test_a_value_is_counted_in_its_own_table_unless_a_join_picks_the_rows(tables, rows):
    gold = f"SELECT city FROM {tables} WHERE status = 'open' AND id = customer_id"
    (constant,) = Parts.read(gold, "sqlite", COLUMNS.__getitem__).constants
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(
            """CREATE TABLE customers (id, city); INSERT INTO customers VALUES (1, 'a'), (2, 'b'), (3, 'c');
            CREATE TABLE orders (customer_id, status); INSERT INTO orders VALUES (1, 'open'), (9, 'held')"""
        )
        assert len(connection.execute(f"SELECT {constant.subject} {constant.rows_sql[1]}").fetchall()) == rows


def test_batches_of_jobs_give_the_same_set(plain_set, generate, monkeypatch):
    gold = "SELECT name FROM customers WHERE credit > {}"
    source = plain_set(*((f"Who has a credit above {n}?", gold.format(n)) for n in range(200, 700, 70)))
    one_by_one = generate(source)
    monkeypatch.setattr("pytest_birdinteract.generate.making._FEWEST_JOBS", 4)
    monkeypatch.setattr("pytest_birdinteract.review.database_pool._BATCHES_A_CORE", 0.01)
    assert generate(source, out="batched").document == one_by_one.document and one_by_one.ambiguous
