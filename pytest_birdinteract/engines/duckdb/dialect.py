"""DuckDB's SQL."""

from pytest_birdinteract.core.dialects import LETTER, PLAIN_STRING, QUOTED_NAME, SHARED_TOKENS, Dialect
from pytest_birdinteract.engines.duckdb.clock import reads_clock

DUCKDB = Dialect(
    name="duckdb",
    title="DuckDB",
    sqlglot_name="duckdb",
    # Block comments nest, so only their opening is matched. The lexer finds the end.
    token_pattern=rf"""
        (?P<comment>--[^\n\r]*|/\*)
        |(?P<string>[eE]'(?:[^'\\]++|\\.?|'')*+'?
            |[bBxX]?{PLAIN_STRING}
            |(?P<tag>\$(?:[{LETTER}][{LETTER}0-9]*)?\$).*?(?:(?P=tag)|\Z))
        |(?P<quoted>{QUOTED_NAME})
        {SHARED_TOKENS}""",
    reads_clock=reads_clock,
    own_query_words=("from", "pivot", "unpivot", "describe", "summarize", "show"),
    short_floats_query=r"""SELECT lower(column_name) FROM duckdb_columns()
        WHERE NOT internal AND regexp_matches(data_type, '\bFLOAT\b')
        UNION VALUES ('real'), ('float'), ('float4')""",
    time_zone_query="SELECT current_setting('TimeZone')",
    loose_sort_keys=True,
    repeats_row_order=True,
)

OWN_DIALECTS = (DUCKDB,)
