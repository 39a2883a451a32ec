"""Under corrected grading a query passes against itself, and a changed cell fails."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)

TRAPS = [
    "round(",
    "ROUND(1, 2)",
    " distinct ",
    "--",
    "/*",
    "*/",
    "\n\n",
    "'",
    '"',
    ";",
    "%s",
    "\\",
    "$$",
    ")",
]
characters = st.characters(codec="utf-8", exclude_characters="\0")
texts = st.lists(st.sampled_from(TRAPS) | characters, max_size=6).map("".join)
comments = st.sampled_from([" ", "\n\n", " /* round(' */ ", " -- it's ) distinct \n", "/**/"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
conditions = st.fixed_dictionaries(
    {"order": st.booleans(), "distinct": st.booleans(), "decimal": st.none() | st.integers(0, 30)}
)


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def typed(values, kind):
    return values.map(lambda value: f"{quoted(str(value))}::{kind}")


def literals(dialect):
    shared = [
        st.just("NULL"),
        texts.map(quoted),
        st.integers().map(str),
        st.decimals(-(10**9), 10**9, places=4).map(lambda number: f"ROUND({number} + 1, 1) * 2"),
    ]
    if dialect == "sqlite":
        floats = st.floats(allow_nan=False, allow_infinity=False).map(repr)
        return st.one_of(
            *shared, floats, st.just("9e999"), st.binary(max_size=4).map(lambda b: f"x'{b.hex()}'")
        )
    scalars = st.one_of(
        typed(st.floats(), "float8"),
        typed(st.decimals(allow_nan=False) | st.just("NaN"), "numeric"),
        typed(st.dates(), "date"),
        typed(st.datetimes(), "timestamptz"),
        typed(st.times(), "timetz"),
        typed(st.integers(-(10**9), 10**9), "interval"),
        typed(st.binary(max_size=4).map(lambda b: f"\\x{b.hex()}"), "bytea"),
        typed(st.uuids(), "uuid"),
        typed(st.sampled_from(["empty", "[1.5,NaN)", "(,3]"]), "numrange"),
        typed(json_values.map(json.dumps), "jsonb"),
    )
    return st.one_of(*shared, scalars, scalars.map("ARRAY[{}, NULL]".format))


def select(cells, comment, rows=1):
    return f"SELECT{comment}{f',{comment}'.join(cells)} FROM sites WHERE id <= {rows} ORDER BY id{comment}"


@seeded
@given(data=st.data(), comment=comments, rows=st.integers(0, 3), conditions=conditions)
def test_a_query_passes_against_itself(depot, data, comment, rows, conditions):
    sql = select(data.draw(st.lists(literals(depot.dialect), min_size=1, max_size=5)), comment, rows)
    verdict = depot.grade(sql, sql, "corrected", **conditions)
    assert verdict.passed, verdict


@seeded
@given(data=st.data(), comment=comments, conditions=conditions)
def test_a_changed_cell_fails(depot, data, comment, conditions):
    cells = data.draw(st.lists(literals(depot.dialect), max_size=3))
    position = data.draw(st.integers(0, len(cells)))
    changes = [
        st.tuples(texts, texts).filter(lambda pair: pair[0] != pair[1]).map(lambda pair: map(quoted, pair)),
        st.decimals(-(10**9), 10**9, places=3).map(lambda number: (str(number), str(number + 2))),
        st.sampled_from([("NULL", "''"), ("0", "NULL")]),
    ]
    values = tuple(data.draw(st.one_of(changes)))
    gold, submission = (select([*cells[:position], value, *cells[position:]], comment) for value in values)
    verdict = depot.grade(submission, gold, "corrected", **conditions)
    assert (verdict.passed, verdict.sql_error, verdict.task_at_fault) == (False, None, False)
    assert f"column {position + 1}." in verdict.explanation
