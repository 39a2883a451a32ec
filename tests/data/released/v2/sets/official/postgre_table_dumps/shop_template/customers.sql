CREATE TABLE customers (name text, country text);
INSERT INTO customers VALUES ('Harbour Books', 'NO'), ('Café Lumen', 'FR');
