"""`birdi init` on a SQLite file, with questions as people save them."""

import codecs
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from pytest_birdinteract.sets.loading import load_task_set
from tests.support.made_sets import write_sqlite

SHOP = """
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
    INSERT INTO customers VALUES (1, 'Ada', 'Köln'), (2, 'Bo', 'Oslo');
    CREATE TABLE cards (customer INT REFERENCES customers, number TEXT);
    INSERT INTO cards VALUES (1, 'CARDNUMBER');
"""
COUNT = ("How many customers?", "SELECT count(*) FROM customers")
KOELN = ("Who’s in Köln; and why?", "SELECT id, name -- both\nFROM customers\nWHERE city = 'Köln';")  # noqa: RUF001


def table(delimiter, headings=("question", "sql"), before="", between=""):
    rows = [delimiter.join(f'"{cell}"' for cell in row) for row in (headings, COUNT, KOELN)]
    return f"{before}{rows[0]}\n{rows[1]}\n{between}{rows[2]}\n{between}"


def lines_of_json(request, gold):
    return "".join(json.dumps({request: text, gold: sql}) + "\n" for text, sql in (COUNT, KOELN))


SAVED = {
    "plain.csv": table(",").encode(),
    "bom.csv": codecs.BOM_UTF8 + table(",", ("Request ", " Gold SQL")).encode(),
    "excel.csv": table(";", ("Question (English)", "Query"), "sep=;\nQ4, draft;\n;\n", ";\n\n")
    .replace("\n", "\r\n")
    .encode("cp1252"),
    "unicode.txt": table("\t", ("QUESTION", "gold")).encode("utf-16"),
    "query_is_the_question.tsv": table("\t", ("query", "SQL")).encode(),
    "headings_again.csv": table(",", between="question,sql\n").encode(),
    "lines.jsonl": lines_of_json("request", "query").encode(),
    "array.json": json.dumps([{"question": text, "SQL": [sql]} for text, sql in (COUNT, KOELN)]).encode(),
}


@pytest.fixture
def shop(pytester):
    return write_sqlite(Path("shop.db"), SHOP)


@pytest.fixture
def init(shop, run_birdi):
    def run(*options, questions=None, name="q.csv"):
        if questions is not None:
            Path(name).write_bytes(questions if isinstance(questions, bytes) else questions.encode())
            options = (*options, "--questions", name)
        return run_birdi("init", "ours", "--db", shop, *options)

    return run


def written():
    return yaml.safe_load(Path("ours/tasks.yaml").read_text(encoding="utf-8"))


def as_loaded():
    return [(task.phases[0].request, *task.phases[0].gold) for task in load_task_set("ours").tasks]


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_the_questions_gives_the_same_tasks(init, name):
    done = init(questions=SAVED[name], name=name)
    assert done.code == 0, done
    assert as_loaded() == [COUNT, KOELN]


def test_a_folder_of_sql_files_has_its_questions_in_comments(init):
    Path("q/places").mkdir(parents=True)
    Path("q/count.sql").write_text(f"-- Author: Ada\n-- Question: How many\n-- customers?\n\n{COUNT[1]}\n")
    Path("q/places/Köln.SQL").write_bytes(f"/*\n * {KOELN[0]}\n */\n{KOELN[1]}".encode("cp1252"))
    assert init("--questions", "q").code == 0
    assert as_loaded() == [COUNT, KOELN]
    assert [task["id"] for task in written()["tasks"]] == ["count", "places_Koln"]


@pytest.mark.parametrize(
    "text", ["no", "null", "007", "a: b", "Our #1?", "- x", "a\n b \n\tc", "a\u2028b", "*x"]
)
def test_text_stays_as_it_was_typed(init, text):
    gold = f"SELECT '{text}' -- it's\n, 1"
    assert init(questions=json.dumps({"question": text, "sql": gold}), name="q.jsonl").code == 0
    assert as_loaded() == [(text, gold)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "Title\nquestion,sql\n\nWho?,\n", "q.csv:4: row 4: 'Who?' has no SQL"),
        ("q.csv", 'question,sql\nA,"SELECT\n1"\n,SELECT 2\n', "q.csv:4: row 3: it has no question"),
        ("q.csv", "question,sql\nA,SELECT id, name FROM customers\n", "row 2: it has more cells"),
        ("q.csv", 'question,sql\n"A,SELECT 1\n"B",SELECT 2\n', "row 2: its quotes do not pair up"),
        ("q.csv", 'question,sql\nA,"SELECT 1\n', "row 2: its quotes do not pair up"),
        ("q.csv", "question,sql,gold\nA,SELECT 1,SELECT 2\n", "row 1: 'sql' and 'gold' could each be"),
        ("q.csv", "Frage,Antwort\nA,SELECT 1\n", "This one reads 'Frage,Antwort'"),
        ("q.csv", "id,question,sql\na,A,SELECT 1\nA,B,SELECT 2\n", "row 3: the id 'A' is repeated"),
        ("q.csv", "question,sql,order\nA,SELECT 1,3\n", "row 2: `order` says whether"),
        ("q.csv", "db,question,sql\na,A,SELECT 1\nb,B,SELECT 2\n", "about a, b, and --db names shop"),
        ("q.csv", "question,sql\nKöln,".encode() + b"\xe4\n", "q.csv:2: the text is not valid UTF-8"),
        ("q.csv", "question,sql\n", "there are no questions"),
        ("q.jsonl", '\n{"question": "A"}\n', "q.jsonl:2: row 1: it needs the keys"),
        ("q.sql", "SELECT 1", "q.sql:1: there is no question"),
        ("q.xlsx", "PK", "Save its sheet of questions as CSV"),
    ],
)
def test_what_is_unclear_is_named_and_nothing_is_written(init, name, text, message):
    done = init(questions=text, name=name)
    assert done.code == 2
    assert message in done.err
    assert not Path("ours").exists()


def test_a_stray_quote_is_read_as_a_spreadsheet_reads_it(init):
    done = init(questions='question,sql\n"Who is "active" now?",SELECT 1\nB,SELECT 2\n')
    assert "q.csv:2: row 2: a stray quote" in done.out
    assert [gold for _, gold in as_loaded()] == ["SELECT 1", "SELECT 2"]


def test_other_columns_and_several_golds_are_carried_over_and_graded(init, run_pytest):
    done = init(
        questions="""id|db_name|question|instructions|query|order|tags|owner
        7|shop|Who?|Skip none.|SELECT {id, name} FROM customers GROUP BY {}; SELECT ';{a,b}'||sales, 2024|Ada
        8|depot|Where?||SELECT nothing|||
        last|shop|Names, sorted||SELECT name FROM customers ORDER BY 1|yes||
        |shop|Forget Bo||WITH b AS (SELECT 2) DELETE FROM customers WHERE id IN b|||"""
    )
    assert done.code == 0, done
    assert "Left out 1 question about other databases" in done.out
    who, last, forget = written()["tasks"]
    assert who == {
        "id": "shop_7",
        "request": "Who?\n\nSkip none.",
        "tags": ["sales", "tag_2024"],
        "conditions": {"columns": "extra"},
        "gold": "SELECT id FROM customers GROUP BY id",
        "also_right": [
            "SELECT name FROM customers GROUP BY name",
            "SELECT id, name FROM customers GROUP BY id, name",
            "SELECT ';{a,b}'",
        ],
    }
    assert (last["conditions"], forget["category"]) == ({"order": True}, "Management")
    answers = {
        "shop_7": "SELECT city, name FROM customers",
        "last": "SELECT name FROM customers ORDER BY 1 DESC",
        "shop_3": "DELETE FROM customers WHERE name = 'Bo'",
    }
    lines = (json.dumps({"instance_id": key, "pred_sqls": [sql]}) for key, sql in answers.items())
    Path("p.jsonl").write_text("\n".join(lines))
    run = run_pytest("--birdi-set=ours", "--birdi-predictions=p.jsonl")
    assert {key: task["status"] for key, task in run.tasks.items()} == {
        "shop_7": "passed",
        "last": "failed",
        "shop_3": "passed",
    }


def test_a_gold_that_does_not_run_is_reported_with_its_row(init):
    done = init(questions="question,sql\nA,SELECT 1\n\nB,SELECT * FROM clients\n")
    assert done.code == 1
    assert "no such table: clients. (From q.csv, row 4.)" in done.out
    assert "birdi validate ours" in done.out
    assert len(written()["tasks"]) == 2


def test_with_no_questions_the_printed_command_passes_a_sample_task(init, run_pytest):
    done = init()
    assert "go to the model's provider" in done.out
    assert written()["grading"] == "strict"
    command, *options = done.out.splitlines()[-1].removeprefix("Next: ").split()
    assert command == "pytest"
    run_pytest(*options).result.assert_outcomes(passed=1)


@pytest.mark.parametrize("name", ["tasks.yaml", "shop.sqlite"])
def test_nothing_is_overwritten(init, name):
    Path("ours").mkdir()
    Path("ours", name).write_text("mine")
    done = init()
    assert (done.code, "already exists" in done.err) == (2, True)
    assert {path.name: path.read_text() for path in Path("ours").iterdir()} == {name: "mine"}


def test_a_folder_that_holds_the_source_and_other_yaml_gets_a_set_that_runs(shop, run_birdi):
    shop.rename("shop.sqlite")
    Path("compose.yml").write_text("services: {}")
    done = run_birdi("init", ".", "--db", "shop.sqlite")
    assert "Next: pytest --birdi-set=tasks.yaml" in done.out


def test_a_file_in_use_is_copied_with_its_latest_rows_and_left_as_it_was(init, shop):
    with closing(sqlite3.connect(shop)) as live:
        live.executescript("PRAGMA journal_mode = WAL; INSERT INTO customers VALUES (3, 'Cy', 'Rome')")
        before = {path: path.read_bytes() for path in Path().glob("shop.db*")}
        assert init().code == 0
        assert {path: path.read_bytes() for path in Path().glob("shop.db*")} == before
    assert sorted(path.name for path in Path("ours").iterdir()) == ["shop.sqlite", "tasks.yaml"]
    with closing(sqlite3.connect("ours/shop.sqlite")) as copy:
        assert copy.execute(COUNT[1]).fetchall() == [(3,)]


def test_a_table_that_is_left_out_leaves_no_trace(init, shop):
    with closing(sqlite3.connect(shop)) as connection:
        connection.create_collation("own", lambda one, other: (one < other) - (one > other))
        connection.executescript(
            """CREATE VIEW numbers AS SELECT number FROM cards; CREATE VIEW again AS SELECT * FROM numbers;
            CREATE VIEW cities AS SELECT city FROM customers; CREATE INDEX i ON customers (name COLLATE own);
            CREATE TABLE plain AS SELECT 1 AS n;
            CREATE VIRTUAL TABLE found USING fts5(number, content='cards');
            INSERT INTO found (found) VALUES ('rebuild')"""
        )
    done = init("--exclude-table", "CARD*")
    assert done.code == 0, done
    assert "since they need those: again, found, numbers." in done.out
    copy = Path("ours/shop.sqlite").read_bytes().lower()
    assert b"cardnumber" not in copy
    assert b"cities" in copy


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--exclude-table", "card"], "Did you mean 'cards'?"),
        (["--exclude-table", "*"], "would have no rows"),
        (["--db", "gone.db"], "Cannot read gone.db"),
        (["--db", __file__], "is not a SQLite database"),
        (["--db", "mysql://ada:hunter22@127.0.0.1/shop"], "not a mysql:// URL"),
    ],
)
def test_a_source_that_cannot_be_copied_leaves_nothing(init, options, message):
    done = init(*options)
    assert (done.code, message in done.err, "hunter22" in done.err) == (2, True, False), done
    assert not Path("ours").exists()
