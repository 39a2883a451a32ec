"""Each case is a gold, a submission and the finding, on data where the two mostly give the same rows."""

import json

import pytest
import yaml

from tests.grading.depot import DIALECTS, checking

YARD = """
CREATE TABLE owners (id integer PRIMARY KEY, name text NOT NULL UNIQUE, town text, facts {json} NOT NULL);
INSERT INTO owners VALUES (1, 'Ada', 'Leeds', '{{"age": 31, "sizes": [3, 4], "boat": {{"kind": "sloop"}}}}'),
    (2, 'Ben', 'York', '{{"age": 58, "sizes": [9, 2], "boat": {{"kind": "ketch"}}}}'),
    (3, 'Cy', 'Leeds', '{{"age": 44, "boat": {{"kind": "sloop"}}}}');
CREATE TABLE jobs (
    id integer PRIMARY KEY, owner_id integer NOT NULL REFERENCES owners (id), state text NOT NULL,
    hours integer NOT NULL CHECK (hours > 0), rate numeric(6, 2) NOT NULL, weight double precision, day date);
INSERT INTO jobs VALUES
    (1, 1, 'done', 3, 41.25, 0.1, '2024-01-10'), (2, 1, 'open', 8, 30.5, 0.2, '2024-02-11'),
    (3, 2, 'done', 12, 55.75, 0.7, '2024-03-12'), (4, 3, 'done', 2, 20.1, 0.3, '2024-04-13'),
    (5, 3, 'open', 7, 61.3, 0.6, '2024-05-14'), (6, 1, 'done', 21, 33.35, 0.9, '2024-06-15');
CREATE TABLE log (job_id integer, hours integer, at timestamp DEFAULT CURRENT_TIMESTAMP);
CREATE VIEW costs AS SELECT id, hours * rate AS cost FROM jobs;
CREATE INDEX by_town ON owners (town);
CREATE TABLE tags (id integer PRIMARY KEY, code text NOT NULL, size integer NOT NULL);
INSERT INTO tags WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
    SELECT i, 't' || i || 'z', 3 FROM n;
CREATE TABLE sales (id integer PRIMARY KEY, tag integer NOT NULL REFERENCES tags (id));
CREATE TABLE stock (id integer PRIMARY KEY, tag integer NOT NULL REFERENCES tags (id), kg integer);
INSERT INTO sales SELECT id, id FROM tags;
INSERT INTO stock SELECT id, id, 50 FROM tags;
CREATE TABLE parts (
    id integer PRIMARY KEY, retired integer, stars integer, pack integer, town text, land text, kg integer,
    price integer, total integer, opened integer, closed integer, band text, note text);
INSERT INTO parts
    SELECT id, id % 6 / 5, 1 + id % 5, 10 * (1 + id % 3), 'town' || (id % 4), 'land' || (id % 2),
    1 + id % 7, id * 7 % 61, (1 + id % 7) * (id * 7 % 61), id * 11 % 40,
    id * 11 % 40 + 1 + id % 9,
    CASE WHEN id * 7 % 61 < 30 THEN 'low' ELSE 'high' END, CASE WHEN id > 3 THEN 'n' || (id % 25) END
    FROM tags WHERE id <= 60;
"""
PASSING, FAILING = [checking("pass")], [checking("assert 'EXISTS' not in ' '.join(pred_sqls)")]
COST = "SELECT id FROM (SELECT id, hours * rate AS cost FROM jobs) c WHERE cost {} 500"
BUSY = "SELECT name FROM owners o {} jobs j ON j.owner_id = o.id GROUP BY name"
TOP = "SELECT id FROM jobs ORDER BY state{} LIMIT 2"
PARTS = "SELECT id FROM parts WHERE {}"
NEWEST = "SELECT id FROM parts ORDER BY price DESC LIMIT 1"
ALL_NEWEST = "SELECT id FROM parts WHERE price = (SELECT max(price) FROM parts)"
FIRST_OF_EACH = (
    "SELECT id, stars FROM (SELECT *, row_number() OVER (PARTITION BY town ORDER BY retired) AS n"
    " FROM parts) p WHERE n = 1"
)
ORDERED = {"conditions": {"order": True}}


def differs(kind, gold, sql, **fields):
    return {"gold": gold, **fields}, sql, ("accepted_but_differs", kind)


def elsewhere(kind, gold, sql, **fields):
    return differs(f"{kind}_on_other_data", gold, sql, **fields)


def at_an_edge(gold, sql, kind="rows_differ", **fields):
    return {"gold": gold, **fields}, sql, ("accepted_but_edge_differs", f"{kind}_on_other_data")


def failing(kind, gold, sql, **fields):
    return {"gold": gold, **fields}, sql, ("upheld", kind)


def right(gold, sql, finding="upheld", **fields):
    return {"gold": gold, **fields}, sql, (finding, "agrees")


def managing(tests=PASSING):
    return {"category": "Management", "tests": tests}


def changed(make, template, gold, submitted, **fields):
    return make(template.format(gold), template.format(submitted), **fields)


def rows_elsewhere(gold, sql, **fields):
    return elsewhere("rows_differ", gold, sql, **fields)


CASES = {
    "coarse": changed(
        lambda *both: differs("rounding_differs", *both), "SELECT ROUND(avg(rate), {}) FROM jobs", 2, 0
    ),
    "as_coarse_as_the_task_allows": changed(
        lambda *both: right(*both, conditions={"decimal": 0}),
        "SELECT ROUND(avg(rate), {}) FROM jobs",
        2,
        0,
    ),
    "noise_far_from_the_boundary": changed(
        lambda gold, sql: ({"gold": gold}, sql, ("upheld", "rows_differ")),
        "SELECT id FROM jobs WHERE (weight + 0.2) - weight < {}",
        5,
        0.1,
    ),
    "behind_a_view": rows_elsewhere(*(f"SELECT id FROM costs WHERE cost {sign} 517" for sign in (">", ">="))),
    "rare_rows": changed(
        at_an_edge,
        "SELECT id FROM tags WHERE id % 977 = 800 AND substr(code, 2) = id || 'z' AND size {}",
        "> 0",
        "> 1",
    ),
    "siblings": changed(
        lambda gold, sql: ({"gold": gold}, sql, ("upheld", "rows_differ_on_other_data")),
        "SELECT a.id FROM sales a JOIN stock b ON a.tag = b.tag GROUP BY a.id HAVING min(b.kg) {} 40",
        "<",
        "<=",
    ),
    "index_not_dropped": differs("indexes_differ", "DROP INDEX by_town", "DELETE FROM log", **managing()),
    "doubled": differs(
        "duplicates_differ", "SELECT id FROM jobs", "SELECT id FROM jobs UNION ALL SELECT id FROM jobs"
    ),
    "boundary": changed(rows_elsewhere, "SELECT id FROM jobs WHERE hours {} 10", ">", ">="),
    "derived": changed(rows_elsewhere, COST, ">", ">="),
    "never_exact": changed(at_an_edge, "SELECT id FROM jobs WHERE weight * 11.209 < {}", 4, 4.01),
    "two_sides": changed(rows_elsewhere, "SELECT id FROM jobs WHERE hours * 7 {} rate + 3", ">", ">="),
    "computed": changed(at_an_edge, "SELECT id FROM jobs WHERE hours {} 4 * 25 + 17", "<", "<="),
    "equal_rows_in_a_tie": right(
        *(f"SELECT weight FROM jobs ORDER BY hours{more} LIMIT 3" for more in ("", ", 1 DESC"))
    ),
    "counted": changed(rows_elsewhere, "SELECT state FROM jobs GROUP BY 1 HAVING count(*) {} 17", "<", "<="),
    "day": changed(rows_elsewhere, "SELECT id FROM jobs WHERE day {} '2024-04-01'", "<", "<="),
    "json": changed(
        rows_elsewhere, "SELECT id FROM owners WHERE CAST(facts ->> 'age' AS int) {} 40", ">", ">="
    ),
    "json_array": changed(
        rows_elsewhere, "SELECT id FROM owners WHERE CAST(facts -> 'sizes' ->> 0 AS int) {} 7", ">", ">="
    ),
    "childless": changed(rows_elsewhere, BUSY, "LEFT JOIN", "JOIN"),
    "nulls": changed(at_an_edge, "SELECT count({}) FROM owners", "*", "town"),
    "limit": changed(rows_elsewhere, "SELECT id FROM jobs ORDER BY id LIMIT {}", 20, 25),
    "ranks": changed(at_an_edge, "SELECT id, {}() OVER (ORDER BY hours) FROM jobs", "rank", "dense_rank"),
    "distinct": at_an_edge("SELECT hours FROM jobs", "SELECT DISTINCT hours FROM jobs", "duplicates_differ"),
    "distinct_dropped": changed(
        lambda *both: elsewhere("duplicates_differ", *both),
        "SELECT {} town FROM parts WHERE price < 3",
        "DISTINCT",
        "",
    ),
    "flag": changed(at_an_edge, PARTS, "retired = 0", "retired <> 1"),
    "range": changed(at_an_edge, PARTS, "stars BETWEEN 4 AND 5", "stars >= 4"),
    "few_numbers": changed(at_an_edge, PARTS, "pack > 10", "pack >= 20"),
    "unknown_category": changed(at_an_edge, PARTS, "band = 'low'", "band IN ('low', 'cheap')"),
    "follows_from": changed(at_an_edge, PARTS, "town = 'town1'", "town = 'town1' AND land = 'land1'"),
    "bands": changed(at_an_edge, PARTS, "band = 'low'", "price < 30"),
    "product": changed(at_an_edge, PARTS, "total > 90", "kg * price > 90"),
    "start_before_end": changed(at_an_edge, PARTS, "closed < 20", "closed < 20 AND opened < closed"),
    "never_repeats": changed(at_an_edge, "SELECT count({}) FROM parts", "price", "DISTINCT price"),
    "named_once": at_an_edge(
        "SELECT count(*) FROM owners WHERE town = 'York'",
        "SELECT count(DISTINCT town) FROM owners WHERE town = 'York'",
    ),
    "null_in_another_place": changed(at_an_edge, "SELECT count({}) FROM parts WHERE price > 21", "*", "note"),
    "flag_forgotten": changed(rows_elsewhere, PARTS, "price > 58 AND retired = 0", "price > 58"),
    "empty_table": at_an_edge(
        "SELECT sum(CASE WHEN kg = 3 THEN 1 ELSE 0 END) FROM parts", "SELECT count(*) FROM parts WHERE kg = 3"
    ),
    "all_that_tie": at_an_edge(NEWEST, ALL_NEWEST),
    "all_that_tie_in_another_order": at_an_edge(
        "SELECT -id FROM parts ORDER BY total DESC LIMIT 1",
        "SELECT -id FROM parts WHERE total = (SELECT max(total) FROM parts)",
    ),
    "count_in_a_large_group": changed(
        rows_elsewhere, "SELECT land FROM parts GROUP BY 1 HAVING count(*) {} 23", ">", ">="
    ),
    "one_that_ties": at_an_edge(ALL_NEWEST, NEWEST),
    "tie_left_open": changed(
        at_an_edge, "SELECT id FROM parts ORDER BY total DESC{} LIMIT 1", ", id DESC", ""
    ),
    "first_by_luck": rows_elsewhere(
        "SELECT id FROM jobs ORDER BY day LIMIT 1", "SELECT id FROM jobs LIMIT 1"
    ),
    "limit_forgotten": failing("rows_differ", f"{FIRST_OF_EACH} ORDER BY n LIMIT 2", FIRST_OF_EACH),
    "beyond_the_tie": changed(
        lambda *both: failing("rows_differ", *both),
        "SELECT id FROM parts ORDER BY {} LIMIT 15",
        "stars",
        "stars DESC",
    ),
    "write_left_out": failing(
        "tables_differ",
        "UPDATE parts SET kg = random() * 1000 + 9, note = CURRENT_TIMESTAMP "
        f"WHERE id IN (SELECT id FROM ({FIRST_OF_EACH}) f)",
        "UPDATE parts SET kg = kg",
        **managing([checking("assert 'random' in pred_sqls[0]")]),
    ),
    "deletes_more": differs(
        "tables_differ", "DELETE FROM jobs WHERE state = 'open'", "DELETE FROM jobs", **managing()
    ),
    "view": elsewhere(
        "views_differ", *(f"CREATE VIEW v AS {COST.format(sign)}" for sign in (">", ">=")), **managing()
    ),
    "index": differs(
        "indexes_differ", "CREATE INDEX i ON jobs (day)", "CREATE INDEX i ON jobs (rate)", **managing()
    ),
    "partial_index": elsewhere(
        "indexes_differ",
        *(f"CREATE INDEX i ON jobs (day) WHERE hours {sign} 10" for sign in (">", ">=")),
        **managing(),
    ),
    "same_index": changed(
        right,
        "CREATE INDEX {}",
        "i ON jobs (lower(state)) WHERE hours > 9",
        "j ON jobs (LOWER(state)) WHERE 9 < hours",
        **managing(),
    ),
    "by_foreign_key": right(
        "SELECT count(*) FROM jobs", "SELECT count(*) FROM jobs JOIN owners o ON o.id = owner_id"
    ),
    "by_check": right("SELECT id FROM jobs", "SELECT id FROM jobs WHERE hours >= 1"),
    "by_unique_key": right(
        "SELECT count(*) FROM owners", "SELECT count(name) FROM (SELECT name FROM owners GROUP BY 1) n"
    ),
    "whole_numbers": right("SELECT id FROM jobs WHERE hours > 7", "SELECT id FROM jobs WHERE hours >= 8"),
    "unrounded": right("SELECT ROUND(avg(rate), 2) FROM jobs", "SELECT sum(rate) * 1.0 / count(*) FROM jobs"),
    "noise": right(
        "SELECT id FROM jobs WHERE weight * hours / 10 > 0.3",
        "SELECT id FROM jobs WHERE weight / 10 * hours > 0.3",
    ),
    "tied_numbering": right(
        *(f"SELECT id, row_number() OVER (ORDER BY hours{more}) FROM jobs" for more in ("", ", id DESC"))
    ),
    "clock": right(
        "INSERT INTO log (job_id) SELECT id FROM jobs",
        "INSERT INTO log (job_id, at) SELECT id, CURRENT_TIMESTAMP FROM jobs ORDER BY id DESC",
        **managing(),
    ),
    "tie_at_limit": right(TOP.format(""), TOP.format(", id DESC"), "rejected_but_agrees"),
    "tied_order": right(
        *(f"SELECT id FROM jobs ORDER BY state{more}" for more in ("", ", id DESC")),
        "rejected_but_agrees",
        **ORDERED,
    ),
    "count_distinct": right(
        "SELECT count(*) FROM (SELECT state FROM jobs GROUP BY 1) s",
        "SELECT count( DISTINCT state) FROM jobs",
        "rejected_but_agrees",
    ),
    "large_groups": right(
        *(f"SELECT state FROM jobs GROUP BY 1 HAVING {c}" for c in ("count(*) > 30", "30 < count(id)")),
        "rejected_but_agrees",
    ),
    "both_empty": right(
        *(f"SELECT id FROM jobs WHERE {c}" for c in ("hours > 99", "99 < hours")), "rejected_but_agrees"
    ),
    "empty_by_many_conditions": changed(
        lambda *both: right(*both, "rejected_but_agrees"),
        "SELECT id FROM jobs WHERE hours = 77 AND rate = 12.5 AND weight = 0.45 AND day = '2031-05-06' {}",
        "AND state = 'lost'",
        "AND state IN ('lost')",
    ),
    "fussy_test": right(
        "DELETE FROM jobs WHERE owner_id IN (SELECT id FROM owners WHERE town = 'York')",
        "BEGIN; DELETE FROM jobs WHERE "
        "EXISTS (SELECT 1 FROM owners o WHERE o.id = owner_id AND town = 'York')"
        "; COMMIT",
        "rejected_but_agrees",
        **managing(FAILING),
    ),
    "empty_by_luck": (
        {"gold": "SELECT id FROM jobs WHERE hours > 99"},
        "SELECT id FROM jobs WHERE state = 'lost'",
        ("upheld", "rows_differ_on_other_data"),
    ),
    "outside_the_tie": ({"gold": TOP.format("")}, "SELECT 9 UNION SELECT 1", ("upheld", "rows_differ")),
    "wrong_order": (
        {"gold": "SELECT id FROM jobs ORDER BY hours", **ORDERED},
        "SELECT id FROM jobs ORDER BY rate",
        ("upheld", "order_differs"),
    ),
    "broken": ({"gold": "SELECT 1"}, "SELECT nothing", ("upheld", "does_not_run")),
    "broken_gold": ({"gold": "SELECT nothing FROM jobs"}, "SELECT 1", ("not_checked", "gold_does_not_run")),
    "random": (
        {"gold": "SELECT random() FROM jobs"},
        "SELECT random() + 0 FROM jobs",
        ("not_checked", "gold_undetermined"),
    ),
}
SQLITE_TRIGGER = """CREATE TRIGGER t AFTER UPDATE ON jobs WHEN {}
BEGIN INSERT INTO log (job_id, hours) VALUES (NEW.id, NEW.hours); END"""
POSTGRES_TRIGGER = """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN IF {} THEN INSERT INTO log (job_id, hours) VALUES (NEW.id, NEW.hours); END IF; RETURN NULL; END $$;
CREATE TRIGGER t AFTER UPDATE ON jobs FOR EACH ROW EXECUTE FUNCTION f()"""
FUNCTION = "CREATE FUNCTION worked(owner int) RETURNS bigint LANGUAGE sql AS $$ SELECT {} $$"
WORKED = "FROM jobs WHERE owner_id = owner AND state {}"
OF_ARGUMENTS = (
    "CREATE FUNCTION f(a numeric, b numeric DEFAULT {}) RETURNS int LANGUAGE plpgsql AS $$ BEGIN {}; END $$"
)
RAISING = "IF a > 3 THEN RAISE {}; END IF; RETURN 1"


def calls_differ(gold, sql):
    return differs("functions_differ", *(OF_ARGUMENTS.format(*each) for each in (gold, sql)), **managing())


def calls_agree(*bodies):
    return right(*(OF_ARGUMENTS.format(1, body) for body in bodies), **managing())


ON_SQLITE = {
    "distinct_beside_limit_one": changed(
        right, "SELECT {} owner_id FROM jobs ORDER BY hours DESC LIMIT 1", "DISTINCT", ""
    )
}
ON_POSTGRESQL = {
    "derived_from_arguments": calls_differ(*((1, f"RETURN (a * b {s} 4000)::int") for s in (">", ">="))),
    "null_argument": calls_differ((1, "RETURN coalesce(a, 0)"), (1, "RETURN a")),
    "default_argument": calls_differ((1, "RETURN b"), (2, "RETURN b")),
    "raises_its_own_code": calls_differ(
        (1, RAISING.format("'no' USING ERRCODE = '22023'")), (1, RAISING.format("WARNING 'no'"))
    ),
    "raises_another_code": calls_agree(*map(RAISING.format, ("'no' USING ERRCODE = '22023'", "'never'"))),
    "safer_than_the_gold": calls_agree("RETURN a / b", "RETURN a / NULLIF(b, 0)"),
    "not_generated": differs(
        "writes_differ",
        "ALTER TABLE jobs ADD cost numeric GENERATED ALWAYS AS (hours * rate) STORED",
        "ALTER TABLE jobs ADD cost numeric; UPDATE jobs SET cost = hours * rate",
        **managing(),
    ),
    "index_beside_a_new_column": changed(
        lambda *both: differs("indexes_differ", *both, **managing()),
        "ALTER TABLE jobs ADD twice int GENERATED ALWAYS AS (hours * 2) STORED; CREATE INDEX i ON jobs ({})",
        "twice",
        "rate",
    ),
    "running_clock": changed(
        right, "INSERT INTO log (job_id, at) VALUES (1, {}())", "now", "clock_timestamp", **managing()
    ),
    "column_default": differs(
        "writes_differ", *(f"ALTER TABLE jobs ALTER weight SET DEFAULT {n}" for n in (1, 2)), **managing()
    ),
    "not_materialized": differs(
        "views_differ",
        *(f"CREATE {kind} VIEW v AS TABLE jobs" for kind in ("MATERIALIZED", "")),
        **managing(),
    ),
    "function": (
        {"gold": FUNCTION.format("sum(hours) " + WORKED.format("= 'done'")), **managing()},
        FUNCTION.format(
            "sum(hours) " + WORKED.format("IN ('done', 'open') AND (state = 'done' OR hours > 9)")
        ),
        ("accepted_but_differs", "functions_differ_on_other_data"),
    ),
    "function_meets_a_null": changed(
        lambda *both: elsewhere("functions_differ", *both, **managing()),
        FUNCTION.format("count({}) FROM parts WHERE price > 21"),
        "*",
        "note",
    ),
    "same_function": changed(
        right, FUNCTION.format("sum(hours) " + WORKED), "= 'done'", "IN ('done')", **managing()
    ),
    "any_list_order": changed(
        lambda *both: right(*both, "rejected_but_agrees"),
        "SELECT string_agg(state || id, ', '{}) FROM jobs",
        "",
        " ORDER BY id DESC",
    ),
    "gold_rounds_a_float": right("SELECT ROUND(weight, 2) FROM jobs", "SELECT weight FROM jobs"),
    "new_enum_value": differs(
        "tables_differ",
        *(
            ["CREATE TYPE e AS ENUM ('a')", "ALTER TABLE jobs ADD e e", "ALTER TYPE e ADD VALUE 'b'", update]
            for update in ("UPDATE jobs SET e = 'b' WHERE id = 1", "UPDATE jobs SET e = 'b'")
        ),
        **managing(),
    ),
}


def cases_on(dialect):
    trigger = SQLITE_TRIGGER if dialect == "sqlite" else POSTGRES_TRIGGER
    gold, looser, same = map(trigger.format, ("NEW.hours > 30", "NEW.hours >= 30", "NOT (NEW.hours <= 30)"))
    triggers = {
        "trigger": differs("writes_differ", gold, looser, **managing()),
        "same_trigger": right(gold, same, **managing()),
    }
    return CASES | triggers | (ON_POSTGRESQL if dialect == "postgresql" else ON_SQLITE)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_submission_gets_its_finding(run_pytest, run_birdi, tmp_path, dialect):
    cases = cases_on(dialect)
    (tmp_path / "yard.sql").write_text(YARD.format(json="text" if dialect == "sqlite" else "jsonb"))
    tasks = [{"id": name, "request": "Tell me.", **task} for name, (task, _, _) in cases.items()]
    document = {
        "grading": "official",
        "database": {"name": "yard", "dialect": dialect, "sql": "yard.sql"},
        "tasks": tasks,
    }
    (tmp_path / "yard.yaml").write_text(yaml.safe_dump(document))
    predictions = [{"instance_id": name, "pred_sqls": sql} for name, (_, sql, _) in cases.items()]
    (tmp_path / "sql.jsonl").write_text("\n".join(map(json.dumps, predictions)))
    run = run_pytest(f"--birdi-set={tmp_path / 'yard.yaml'}", f"--birdi-predictions={tmp_path / 'sql.jsonl'}")

    result = run_birdi("recheck", run.run_dir, "--json", tmp_path / "found.json")
    assert result.code == 0, result.err + run.output
    found = json.loads((tmp_path / "found.json").read_text())["submissions"]
    kinds = {each["instance_id"]: (each["finding"], each["kind"]) for each in found}
    # A later write can show the difference on the real rows, or only on altered ones.
    kinds["trigger"] = (kinds["trigger"][0], kinds["trigger"][1].removesuffix("_on_other_data"))
    assert kinds == {name: expected for name, (_, _, expected) in cases.items()}
