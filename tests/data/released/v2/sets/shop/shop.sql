CREATE TABLE customers (
    customer_id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    country TEXT NOT NULL
);

CREATE TABLE orders (
    order_id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    status TEXT NOT NULL,
    total REAL NOT NULL,
    refunded REAL NOT NULL DEFAULT 0
);

INSERT INTO customers VALUES (1, 'Harbour Books', 'NO'), (2, 'Café Lumen', 'FR'), (3, 'Oak & Ink', 'GB');

INSERT INTO orders VALUES
    (1, 1, 'shipped', 120.0, 0),
    (2, 1, 'shipped', 80.0, 10.0),
    (3, 2, 'shipped', 400.0, 330.0),
    (4, 2, 'cancelled', 55.0, 0),
    (5, 3, 'shipped', 95.5, 0),
    (6, 3, 'open', 30.0, 0);
