import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_birdinteract.sql.rewrites import unwrap_round_calls, without_round
from pytest_birdinteract.sql.text import SqlText
from pytest_birdinteract.sql.tie_breaks import later_sort_keys

PIECES = st.sampled_from(["ROUND(", "round", "rOu", "nd", "(", ")", ",", " ", "\n", "\xa0", "a", "'"])
TEXTS = st.recursive(
    PIECES,
    lambda inner: st.lists(inner, max_size=4).map("".join) | st.builds("ROUND({},{})".format, inner, inner),
    max_leaves=20,
)


def one_call_at_a_time(sql):
    """The official rule, done literally: rewrite the leftmost call, and start again."""
    while opening := re.search(r"(?i)round\s*\(", sql):
        depth, ends = 1, []
        for position in range(opening.end(), len(sql)):
            if depth == 1 and sql[position] in ",)":
                ends.append(position)
            if not (depth := depth + (sql[position] == "(") - (sql[position] == ")")):
                break
        if depth:
            break
        sql = sql[: opening.start()] + sql[opening.end() : ends[0]].strip() + sql[ends[-1] + 1 :]
    return sql


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(TEXTS)
@example("rouROUND(nd, 1)(x, 2)")
@example("round ROUND((x, 1), 2)")
@example("ROUND(ROUND(, 1) a ROUND(, 1) , 2)")
@example("ROUND(a, 1), ROUND(ROUND(b, 1)")
@example("around(a, ROUND(b, 1))")
def test_removing_round_in_one_pass_equals_removing_one_call_at_a_time(sql):
    assert without_round(sql) == one_call_at_a_time(sql)


def test_round_is_removed_at_any_depth():
    sql = "ROUND(" * 5000 + "a" + ", 2)" * 5000
    assert without_round(sql) == "a"
    assert unwrap_round_calls(sql, "sqlite") == "(" * 5000 + "a" + ")" * 5000


@pytest.mark.parametrize(
    ("sql", "unwrapped"),
    [
        ("round(CASE WHEN a THEN f(b, c) END, 1) * 2", "(CASE WHEN a THEN f(b, c) END) * 2"),
        ("pg_catalog.round(a[1], 2), own.round(a, 2)", "(a[1]), own.round(a, 2)"),
        ("substring(a FROM round(b, 0)) FROM round(1.5)", "substring(a FROM (b)) FROM round(1.5)"),
        ("'round(a, 1)', round(), round(a, 1]", "'round(a, 1)', round(), round(a, 1]"),
    ],
)
def test_only_calls_of_round_are_unwrapped(sql, unwrapped):
    assert unwrap_round_calls(f"SELECT {sql}", "postgresql") == f"SELECT {unwrapped}"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT a, b FROM t ORDER BY coalesce(a, b) DESC LIMIT 1", []),
        ("SELECT (SELECT a FROM t ORDER BY a, b DESC LIMIT 1) FROM u ORDER BY 1, 2", [", 2", ", b desc"]),
        ("SELECT sum(a) OVER (PARTITION BY b, c ORDER BY d, e ROWS 1 PRECEDING) FROM t", [", e"]),
        ("SELECT DISTINCT ON (a, b) a FROM t ORDER BY a, b, c DESC, d", [", d"]),
        ("INSERT INTO u SELECT a FROM t ORDER BY a, b RETURNING a, b", [", b"]),
    ],
)
def test_the_sort_keys_that_only_break_ties(sql, expected):
    text = SqlText(sql, "postgresql")
    assert [" ".join(text.of(keys)) for keys in later_sort_keys(text)] == expected
