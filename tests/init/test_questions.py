"""`birdi init` on a SQLite file, with questions as people save them."""

import codecs
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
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


def workbook(sheets, merged=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "Old" else "visible"
        for row in rows:
            sheet.append(row)
    if merged:
        sheet.merge_cells(merged)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


HEADINGS = ("Question", "SQL")
SAVED = {
    "book.xlsx": workbook({"Q": [["Q4"], [], [None, *HEADINGS], [None, *COUNT], [], [None, *KOELN]]}),
    "sheets.xlsx": workbook(
        {"Notes": [["Hi"]], "Old": [HEADINGS, COUNT], "A": [HEADINGS, COUNT], "B": [HEADINGS, KOELN]}
    ),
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


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Сколько клиентов в Москве?"),
        ("cp1250", "Ilu klientów mieszka w Łodzi?"),
        ("gb18030", "北京有多少客户"),
        ("cp932", "東京の顧客は何人ですか"),
    ],
)
def test_a_code_page_is_read_and_named_even_after_many_rows_in_english(init, encoding, text):
    rows = ["question,sql", *[",".join(COUNT)] * 20, f"{text},SELECT 1"]
    done = init(questions="\n".join(rows).encode(encoding))
    assert f"Read q.csv as {encoding}" in done.out
    assert as_loaded()[-1] == (text, "SELECT 1")


def test_the_encoding_can_be_named(init):
    sheet = "question,sql\nKöln,SELECT 1".encode("cp850")
    assert "'klingon' is not an encoding" in init("--encoding", "klingon", questions=sheet).err
    assert "q.csv:2: the text is not valid UTF-8" in init("--encoding", "UTF8", questions=sheet).err
    assert "Read q.csv as cp850." in init("--encoding", "cp850", questions=sheet).out
    assert as_loaded() == [("Köln", "SELECT 1")]


def test_what_was_ignored_is_named(init):
    rows = [
        ["Owner", *HEADINGS, None, "Clarification", "Follow-up SQL"],
        ["Ada", *COUNT, "a note", "All", "SELECT 1"],
    ]
    done = init(questions=workbook({"Notes": [["Hi"]], "Old": rows, "Q": rows}), name="q.xlsx")
    assert "Ignored these sheets of q.xlsx: 'Notes', 'Old'." in done.out
    assert (
        "Ignored these columns of q.xlsx: 'Owner', 'Clarification', 'Follow-up SQL', 'column 4'." in done.out
    )


def test_a_row_with_no_id_does_not_take_another_rows(init):
    rows = [("ID", *HEADINGS), (2, *COUNT)]
    done = init(questions=workbook({"A": rows, "B": [rows[0], (2, *KOELN)]}), name="q.xlsx")
    assert "sheet 'B', row 2: the id 'shop_2' is repeated from sheet 'A', row 2." in done.err
    assert init(questions=workbook({"A": rows, "B": [HEADINGS, KOELN]}), name="q.xlsx").code == 0
    assert as_loaded() == [COUNT, KOELN]


def test_a_sheet_with_a_cell_in_its_far_corner_is_refused(init):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "question", "x"
    book.save("q.xlsx")
    done = init("--questions", "q.xlsx")
    assert (done.code, "Delete the stray cells." in done.err) == (2, True)


def test_a_failed_formula_is_no_question(init):
    done = init(questions=workbook({"Q": [HEADINGS, ["#REF!", "SELECT 1"]]}), name="q.xlsx")
    assert (done.code, "sheet 'Q', row 2: a cell holds the error '#REF!'" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("row", "cell"),
    [(['="How " & "many?"', "SELECT 1"], "A3"), (["=A2", "=B2"], "B3"), ([*COUNT, "=1"], None)],
)
def test_a_formula_that_was_never_calculated_is_named_if_its_column_is_read(init, row, cell):
    done = init(questions=workbook({"Q": [[*HEADINGS, "Colour"], KOELN, row]}), name="q.xlsx")
    assert (done.code, f"row 3: the formula in {cell} was never" in done.err) == (
        (2, True) if cell else (0, False)
    )


TALK = {
    "id": "shop_1",
    "request": "Big ones?",
    "gold": "SELECT 1",
    "ambiguities": [{"term": "big", "answer": "Over ten."}, {"term": "ones", "answer": "Orders."}],
    "follow_up": [{"request": "And now?", "gold": "SELECT 2"}, {"request": "Why?", "expect": "refusal"}],
}
TALKS = {
    "named.csv": """Conversation,Turn,Question,SQL,Term,Answer,Expect
        1,1,Big ones?,SELECT 1,big,Over ten.,
        ,,,,ones,Orders.,
        2,1,Other,SELECT 3,,,
        1,3,Why?,,,,refusal
        1,2,And now?,SELECT 2,,,""",
    "numbered.csv": """turn,question,sql,term 1,clarification 1,Term2,Clarification2,Should refuse?
        0,Big ones?,SELECT 1,big,Over ten.,ones,Orders.,no
        1,And now?,SELECT 2,,,,,
        2,Why?,,,,,,yes
        0,Other,SELECT 3,,,,,""",
    "wide.csv": """Question,SQL,Term,Answer,Follow-up,Follow-up SQL,Follow-up 2,Follow-up 2 SQL
        Big ones?,SELECT 1,big,Over ten.,And now?,SELECT 2,Why?,Refusal
        Big ones?,SELECT 1,ones,Orders.,,,,
        Other,SELECT 3,,,,,,""",
    "merged.xlsx": workbook(
        {
            "Q": [
                ["Dialogue", *HEADINGS, "Term", "Answer"],
                [1, "Big ones?", "SELECT 1", "big", "Over ten."],
                [None, None, None, "ones", "Orders."],
                [None, "And now?", "SELECT 2"],
                [None, "Why?", "refusal"],
                [None, "Other", "SELECT 3"],
            ]
        },
        merged="A2:A5",
    ),
}


@pytest.mark.parametrize("name", TALKS)
def test_every_way_to_write_a_conversation_gives_the_same_tasks(init, name):
    done = init(questions=TALKS[name], name=name)
    assert done.code == 0, done
    assert "The tasks have 2 follow-ups, 2 ambiguous terms, 1 refusal." in done.out
    assert written()["tasks"] == [TALK, {"id": "shop_2", "request": "Other", "gold": "SELECT 3"}]


def test_an_apology_that_the_instructions_dictate_is_a_refusal(init):
    gold = "SELECT 'I can''t say.' AS answer;"
    init(questions=f"question,instructions,query\nWhy?,If in doubt return '{gold}',{gold}\nSay it,,{gold}")
    why, other = written()["tasks"]
    assert (why, other["gold"]) == ({"id": "shop_1", "request": "Why?", "expect": "refusal"}, gold)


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
        ("q.xlsx", "PK", "cannot be read as a workbook"),
        ("q.csv", "question,sql,turn\nA,SELECT 1,1\nB,SELECT 2,3\n", "row 3: it is turn 3, where"),
        ("q.csv", "question,sql,chat,turn\nA,SELECT 1,a,1\nB,SELECT 2,a,1\n", "row 3: it is turn 1, where"),
        ("q.csv", "question,sql,turn\nA,SELECT 1,left\n", "row 2: the turn 'left' is not a number"),
        ("q.csv", "question,sql,term,answer\nA,SELECT 1,,Ten\n", "row 2: the answer 'Ten' has no term"),
        ("q.csv", "question,sql,refusal\nA,SELECT 1,yes\n", "row 2: it is marked as a refusal, and has SQL"),
        ("q.csv", "question,sql,follow-up,follow-up sql\nA,SELECT 1,B,\n", "row 2: 'B' has no SQL"),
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
        (["--db", __file__], "a postgresql:// URL, a SQLite file, or the URL of another server, such as"),
        (["--db", "redis://ada:hunter22@127.0.0.1/shop"], "cannot have a redis:// URL"),
    ],
)
def test_a_source_that_cannot_be_copied_leaves_nothing(init, options, message):
    done = init(*options)
    assert (done.code, message in done.err, "hunter22" in done.err) == (2, True, False), done
    assert not Path("ours").exists()
