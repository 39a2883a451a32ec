"""Whether SQL only reads, as far as its text can tell. A function that it calls may still write."""

from collections.abc import Sequence
from itertools import pairwise

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.tokens import Token, code_tokens, key_at, statements_in

QUERY_STARTS = ("select", "with", "values", "table", "(", "from", "pivot", "unpivot")
ROW_WRITES = ("insert", "update", "delete", "merge")
WRITES = (*ROW_WRITES, "replace", "truncate", "create", "alter", "drop", "refresh")
_RANDOM_FUNCTIONS = frozenset(
    {"random", "random_normal", "randomblob", "rand", "gen_random_uuid", "uuid", "uuidv4", "uuidv7", "newid"}
)


def only_reads(sql: str, dialect: DialectName) -> bool:
    """Whether every statement is a query or a SHOW. In doubt, the answer is no."""
    return all(is_query(each) or each[0].key == "show" for each in statements_in(sql, dialect))


def is_query(statement: Sequence[Token]) -> bool:
    return key_at(statement, 0) in QUERY_STARTS and not holds_a_write(statement)


def draws_lots(sql: str, dialect: DialectName) -> bool:
    """Whether it calls for a random value, or for a sample of a table."""
    return any(
        word.key == "tablesample" or (word.key in _RANDOM_FUNCTIONS and after.key == "(")
        for word, after in pairwise(code_tokens(sql, dialect))
    )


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
