CREATE TABLE sale (id INTEGER PRIMARY KEY, genre TEXT NOT NULL, amount REAL NOT NULL);
CREATE INDEX by_amount ON sale (amount);
INSERT INTO sale VALUES (1, 'jazz', 340.4), (2, 'blues', 259.1), (3, 'rock', 9400.5);
CREATE TABLE rate (id INTEGER PRIMARY KEY, value REAL);
INSERT INTO rate VALUES (1, 0.01);
