"""Whether SQL only reads, as far as its text can tell. A function that it calls may still write."""

from collections.abc import Sequence
from itertools import pairwise

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.tokens import Token, key_at, statements_in

QUERY_STARTS = ("select", "with", "values", "table", "(", "from", "pivot", "unpivot")
ROW_WRITES = ("insert", "update", "delete", "merge")
WRITES = (*ROW_WRITES, "replace", "truncate", "create", "alter", "drop", "refresh")


def only_reads(sql: str, dialect: DialectName) -> bool:
    """Whether every statement is a query or a SHOW. In doubt, the answer is no."""
    return all(is_query(each) or each[0].key == "show" for each in statements_in(sql, dialect))


def is_query(statement: Sequence[Token]) -> bool:
    return key_at(statement, 0) in QUERY_STARTS and not holds_a_write(statement)


def changes_data(statement: Sequence[Token]) -> bool:
    """Whether it sets out to change rows or the schema. Some statements, such as SET, are no query either."""
    first = key_at(statement, 0)
    return first in WRITES or (first in QUERY_STARTS and not is_query(statement))


def holds_a_write(tokens: Sequence[Token]) -> bool:
    """As `WITH gone AS (DELETE ...)`, `WITH old AS (...) UPDATE ...` and `SELECT ... INTO` do.

    INSERT, REPLACE and MERGE all need INTO. UPDATE or DELETE alone can be a column's name.
    """
    keys = [token.key for token in tokens]
    deletes = "delete" in keys and ("delete", "from") in pairwise(keys)
    return "into" in keys or deletes or ("update" in keys and "set" in keys)
