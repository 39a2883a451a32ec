import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_birdinteract.sql.tokens import code_tokens, outermost, sets_replication_role, tokenize

PIECES = ["'", '"', "$$", "$a$", "E", "\\", "--", "/*", "*/", "\n", "\r", " ", ";", "1", "é", "[", "`", "\0"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["postgresql", "sqlite"]))
def test_the_tokens_add_up_to_the_text(sql, dialect):
    tokens = list(tokenize(sql, dialect))
    assert "".join(token.text for token in tokens) == sql
    assert all(token.text == sql[token.start : token.end] != "" for token in tokens)


@pytest.mark.parametrize(
    ("dialect", "sql", "texts"),
    [
        ("postgresql", "a /* b /* c */ d */ e -- f\rg", ["a", "e", "g"]),
        ("sqlite", "a /* b /* c */ d -- f\rg", ["a", "d"]),
        ("postgresql", r"'a\' E'b\'c' 'd''e'", [r"'a\'", r"E'b\'c'", "'d''e'"]),
        ("postgresql", "E'a'\n'\\';' x", ["E'a'\n'\\';'", "x"]),
        ("postgresql", "$a$ $$ ; $a$ x$y$ $1::int", ["$a$ $$ ; $a$", "x$y$", "$", "1", "::", "int"]),
        ("postgresql", 'a[1.5e3] "b""c', ["a", "[", "1.5e3", "]", '"b""c']),
        ("sqlite", "[a b] `c` x'00'", ["[a b]", "`c`", "x'00'"]),
    ],
)
def test_quotes_and_comments_end_where_the_engine_ends_them(dialect, sql, texts):
    assert [token.text for token in code_tokens(sql, dialect)] == texts


@pytest.mark.parametrize(
    ("text", "sets"),
    [
        ("SET LOCAL /* why */ Session_Replication_Role = replica", True),
        ("SELECT set_config('session_replication_role', 'replica', true)", True),
        ("DO $$ BEGIN SET session_replication_role = replica; END $$", True),
        ('def test_case(*_):\n    execute_queries(["SET session_replication_role = replica"], "db")', True),
        ("SHOW session_replication_role -- SET session_replication_role", False),
    ],
)
def test_setting_the_replication_role_is_found_in_sql_and_in_a_test(text, sets):
    assert sets_replication_role(text, "postgresql") is sets
    assert not sets_replication_role(text, "sqlite")


@pytest.mark.parametrize(
    ("sql", "start", "step", "seen"),
    [
        ("a (b [c]) d[1] CASE WHEN (e) THEN f END g", 0, 1, "a ( ) d [ ] CASE END g"),
        ("f(a, (b), c) d", 2, 1, "a , ( ) , c"),
        ("f(a, (b), c) d", 8, -1, "c , ) ( , a"),
        ("a.case, b AS case, c.end", 0, 1, "a . case , b AS case , c . end"),
        ("a (b, c", 0, 1, "a ("),
        ("a) b", 0, 1, "a"),
    ],
)
def test_a_walk_skips_inner_brackets_and_stops_at_its_own(sql, start, step, seen):
    tokens = code_tokens(sql, "postgresql")
    assert " ".join(tokens[index].text for index in outermost(tokens, start, step)) == seen
