"""sqlglot's syntax trees, for golds and other SQL from a set's author.

Never `parse` an agent's SQL. The parser's time doubles with each nested `date(` or each JOIN without ON, so
200 characters can hold it for hours. Only `why_no_query` bounds its work. Importing this module takes a tenth
of a second: do so where it is used.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import sqlglot
from sqlglot import exp

from pytest_birdinteract.core.dialects import DIALECTS, DialectName

# With one more for every two characters. A query that needs no second try at any part has far fewer.
_MOST_NODES = 10_000
_NO_PART_OF_A_QUERY = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock)


def parse(sql: str, dialect: DialectName) -> list[exp.Expression] | None:
    """A tree for each statement, or None if sqlglot cannot parse the text.

    A statement that sqlglot does not know is one `exp.Command`, and a routine's body stays a string.
    """
    try:
        with _muted():
            trees = sqlglot.parse(sql, DIALECTS[dialect].sqlglot_name)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return [tree for tree in trees if isinstance(tree, exp.Expression)]


def why_no_query(sql: str, dialect: DialectName) -> str | None:
    """Why sqlglot does not read the text as one query that only reads. None if it does."""
    reader = sqlglot.Dialect.get_or_raise(DIALECTS[dialect].sqlglot_name)
    try:
        with _muted():
            tree, *others = reader.parse(sql, max_nodes=_MOST_NODES + len(sql) // 2)
    except RecursionError:
        return "it is nested too deeply."
    except sqlglot.errors.ParseError as error:
        first = next(iter(error.errors), {})
        if "AST nodes" in str(error):
            return "it is nested too deeply."
        return f"there is a syntax error at line {first.get('line', 1)}, near {first.get('highlight', '')!r}."
    except Exception:
        # Some of its builders fail in their own ways on a call with the wrong arguments.
        return "a quote is not closed, or a function has the wrong arguments."
    if others or not isinstance(tree, exp.Query | exp.Values) or tree.find(*_NO_PART_OF_A_QUERY):
        return "it is not one SELECT that only reads."
    return None


@contextmanager
def _muted() -> Iterator[None]:
    """sqlglot's warning about a statement that it does not know quotes it, and it may be hidden gold."""
    logger, mute = logging.getLogger("sqlglot"), logging.Filter(__name__)
    logger.addFilter(mute)
    try:
        yield
    finally:
        logger.removeFilter(mute)
