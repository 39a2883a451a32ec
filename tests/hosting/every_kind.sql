-- One object of each kind that has an owner.
CREATE EXTENSION citext;
CREATE SCHEMA "Odd schema";
CREATE TYPE mood AS ENUM ('calm');
CREATE TYPE pair AS (a int, b int);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE t (n serial PRIMARY KEY, m int GENERATED ALWAYS AS IDENTITY, word citext);
INSERT INTO t (word) VALUES ('Hello');
ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE TABLE "Odd schema"."100%; {odd}" (n int) PARTITION BY RANGE (n);
CREATE TABLE part PARTITION OF "Odd schema"."100%; {odd}" DEFAULT;
CREATE SEQUENCE counter;
CREATE VIEW seen AS SELECT * FROM t;
CREATE MATERIALIZED VIEW kept AS SELECT 1 AS n;
CREATE FUNCTION plus(a int, b int) RETURNS int LANGUAGE sql
BEGIN ATOMIC
    SELECT 0 AS "end";
    SELECT CASE WHEN true THEN a + b END;
END;
CREATE PROCEDURE idle() LANGUAGE plpgsql AS $body$ BEGIN PERFORM $$;$$; END $body$;
CREATE AGGREGATE total(int) (sfunc = plus, stype = int);
CREATE OPERATOR <+> (function = plus, leftarg = int, rightarg = int);
CREATE OPERATOR CLASS pairs FOR TYPE int USING hash AS OPERATOR 1 =;
CREATE COLLATION plain FROM "C";
CREATE CONVERSION western FOR 'LATIN1' TO 'UTF8' FROM iso8859_1_to_utf8;
CREATE TEXT SEARCH CONFIGURATION words (copy = english);
CREATE TEXT SEARCH DICTIONARY terms (template = simple);
CREATE STATISTICS linked ON n, m FROM t;
CREATE RULE twice AS ON DELETE TO t DO ALSO (NOTIFY a; NOTIFY b);
SELECT lo_create(7);
