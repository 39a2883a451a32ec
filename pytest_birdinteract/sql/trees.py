"""sqlglot's syntax trees, for golds and other SQL from a set's author.

Never parse an agent's SQL. The parser's time doubles with each nested `date(` or each JOIN without ON, so
200 characters can hold it for hours. Importing this module takes a tenth of a second: do so where it is used.
"""

import logging

import sqlglot
from sqlglot import exp

from pytest_birdinteract.core.dialects import DIALECTS, DialectName


def parse(sql: str, dialect: DialectName) -> list[exp.Expression] | None:
    """A tree for each statement, or None if sqlglot cannot parse the text.

    A statement that sqlglot does not know is one `exp.Command`, and a routine's body stays a string.
    """
    # sqlglot's warning about such a statement quotes it, and it may be hidden gold.
    logger, mute = logging.getLogger("sqlglot"), logging.Filter(__name__)
    logger.addFilter(mute)
    try:
        trees = sqlglot.parse(sql, DIALECTS[dialect].sqlglot_name)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    finally:
        logger.removeFilter(mute)
    return [tree for tree in trees if isinstance(tree, exp.Expression)]
