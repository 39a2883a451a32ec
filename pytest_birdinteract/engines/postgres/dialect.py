"""PostgreSQL's SQL."""

from pytest_birdinteract.core.dialects import LETTER, PLAIN_STRING, QUOTED_NAME, SHARED_TOKENS, Dialect
from pytest_birdinteract.engines.postgres.clock import reads_clock

# An E'...' string goes on, escapes and all, in a string that opens on a later line.
_STRING_GAP = r"'(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+'"

POSTGRESQL = Dialect(
    name="postgresql",
    title="PostgreSQL",
    sqlglot_name="postgres",
    # Block comments nest, so only their opening is matched. The lexer finds the end.
    token_pattern=rf"""
        (?P<comment>--[^\n\r]*|/\*)
        |(?P<string>[eE]'(?:[^'\\]++|\\.?|''|{_STRING_GAP})*+'?
            |(?:[bBxXnN]|[uU]&)?{PLAIN_STRING}
            |(?P<tag>\$(?:[{LETTER}][{LETTER}0-9]*)?\$).*?(?:(?P=tag)|\Z))
        |(?P<quoted>(?:[uU]&)?{QUOTED_NAME})
        {SHARED_TOKENS}""",
    reads_clock=reads_clock,
    own_syntax=(
        r"::|#>|\$\$|\b(?:ilike|distinct\s+on|within\s+group|lateral|plpgsql)\b|\binterval\s*''|\barray\s*\["
        r"|\b(?:extract|date_trunc|date_part|to_char|to_date|now|array_agg|unnest|stddev\w*|greatest|least"
        r"|split_part|regexp_replace|jsonb?_(?:build_\w+|agg|object_agg|array_elements\w*))\s*\("
    ),
    short_floats_query="""SELECT lower(attname) FROM pg_attribute
        WHERE attrelid >= 16384 AND atttypid IN ('real'::regtype, 'real[]'::regtype)
        UNION VALUES ('real'), ('float4')""",
    time_zone_query="SELECT current_setting('TimeZone')",
    has_replication_role=True,
    fetch_needs_result=True,
)

OWN_DIALECTS = (POSTGRESQL,)
