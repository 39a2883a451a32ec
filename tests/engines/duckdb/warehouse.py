"""A file such as a dbt project builds, with all that DuckDB can hold."""

from tests.engines.samples.duckdb import connected

SCRIPT = """
CREATE SCHEMA marts; CREATE SEQUENCE ids; CREATE TYPE tier AS ENUM ('Gold', 'plain');
CREATE TABLE logins (id INT PRIMARY KEY, token TEXT);
CREATE TABLE staff (id INT PRIMARY KEY, boss INT REFERENCES staff (id));
CREATE TABLE customers (id INT PRIMARY KEY DEFAULT nextval('ids'), name TEXT NOT NULL, tier tier,
    login INT REFERENCES logins (id), joined DATE DEFAULT current_date);
CREATE TABLE orders (id INT PRIMARY KEY, customer INT REFERENCES customers (id),
    total DECIMAL(10, 2) CHECK (total > 0), placed TIMESTAMPTZ, tags TEXT[],
    ship STRUCT(City TEXT, kg DOUBLE),
    stock MAP(DATE, INT), twice DECIMAL(12, 2) GENERATED ALWAYS AS (total * 2));
INSERT INTO logins VALUES (1, 'hunter2-token');
INSERT INTO staff VALUES (3, NULL); INSERT INTO staff VALUES (2, 3); INSERT INTO staff VALUES (1, 2);
INSERT INTO customers (name, tier, login)
    VALUES ('Ada', 'Gold', 1), ('Bo', 'plain', NULL), ('Cy', NULL, NULL);
INSERT INTO orders VALUES
    (1, 1, 10.50, '2024-03-01 23:30:00+00', ['a', 'b'], {City: 'Oslo', kg: 1.5}, MAP {'2024-01-01': 1}),
    (2, 1, 99.99, '2024-03-02 08:00:00+00', [], {City: 'Rome', kg: 0.1}, MAP {}),
    (3, 2, 250, '2024-04-02 08:00:00+00', NULL, NULL, NULL);
CREATE TABLE notes AS SELECT * FROM (VALUES (1, 'kept'), (2, 'erased-words')) v (id, note);
CREATE TABLE changes (n INT);
CREATE TRIGGER counted AFTER INSERT ON notes FOR EACH STATEMENT INSERT INTO changes VALUES (1);
CREATE TABLE marts.revenue AS SELECT customer, sum(total) AS total FROM orders GROUP BY ALL ORDER BY ALL;
CREATE VIEW marts.best AS
    SELECT customer, current_date AS today FROM "dev"."marts"."revenue" WHERE total > 200;
CREATE VIEW tokens AS SELECT token FROM dev.main.logins;
CREATE INDEX by_name ON customers (name);
CREATE MACRO net(amount) AS amount / 1.25;
COMMENT ON TABLE customers IS 'One row for each buyer'; COMMENT ON COLUMN customers.tier IS 'Loyalty level';
COMMENT ON COLUMN marts.revenue.total IS 'In euros';
CHECKPOINT; DELETE FROM notes WHERE id = 2;
"""


def make_warehouse(file, more=""):
    with connected(file) as connection:
        for statement in connection.extract_statements(SCRIPT + more):
            connection.execute(statement)
    return file
