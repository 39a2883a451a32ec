"""The SQL dialects, as data. Code outside `engines/` asks a `Dialect`, and does not compare its name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

DialectName = Literal["postgresql", "sqlite"]


@dataclass(frozen=True)
class Dialect:
    """One engine's SQL: what it is called, and where its text differs from another's."""

    name: DialectName
    title: str
    sqlglot_name: str
    # A verbose pattern with one named group for each kind of token.
    token_pattern: str = field(repr=False)
    # A pattern for lower-case SQL that the other dialects would refuse.
    own_syntax: str = field(repr=False)
    # The words that open a clause which limits the rows.
    limit_words: tuple[str, ...]
    # None if a connection has no time zone.
    time_zone_query: str | None
    has_pragmas: bool
    has_replication_role: bool
    # ORDER BY finds a result column in any letter case and through COLLATE or a plus sign, and may use
    # an alias inside an expression.
    loose_sort_keys: bool
    # Fetching rows is an error after a statement that returned no result.
    fetch_needs_result: bool
    # The same SQL on the same history gives its rows in the same order, whatever else is running.
    repeats_row_order: bool


_LETTER = r"A-Za-z_\x80-\U0010ffff"
_SHARED_TOKENS = rf"""
    |(?P<space>[ \t\n\r\f\v]+)
    |(?P<word>[{_LETTER}][{_LETTER}0-9$]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<symbol>::|.)
"""
_PLAIN_STRING = r"'(?:[^']++|'')*+'?"
_QUOTED_NAME = r'"(?:[^"]++|"")*+"?'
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
            |(?:[bBxXnN]|[uU]&)?{_PLAIN_STRING}
            |(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$).*?(?:(?P=tag)|\Z))
        |(?P<quoted>(?:[uU]&)?{_QUOTED_NAME})
        {_SHARED_TOKENS}""",
    own_syntax=(
        r"::|#>|\$\$|\b(?:ilike|distinct\s+on|within\s+group|lateral|plpgsql)\b|\binterval\s*''|\barray\s*\["
        r"|\b(?:extract|date_trunc|date_part|to_char|to_date|now|array_agg|unnest|stddev\w*|greatest|least"
        r"|split_part|regexp_replace|jsonb?_(?:build_\w+|agg|object_agg|array_elements\w*))\s*\("
    ),
    limit_words=("limit", "offset", "fetch"),
    time_zone_query="SELECT current_setting('TimeZone')",
    has_pragmas=False,
    has_replication_role=True,
    loose_sort_keys=False,
    fetch_needs_result=True,
    repeats_row_order=False,
)

SQLITE = Dialect(
    name="sqlite",
    title="SQLite",
    sqlglot_name="sqlite",
    token_pattern=rf"""
        (?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))
        |(?P<string>[xX]?{_PLAIN_STRING})
        |(?P<quoted>{_QUOTED_NAME}|`(?:[^`]++|``)*+`?|\[[^\]]*\]?)
        {_SHARED_TOKENS}""",
    own_syntax=(
        r"`|\b(?:autoincrement|sqlite_master)\b|\b(?:strftime|julianday|datetime|json_extract|group_concat"
        r"|json_group_\w+|ifnull|iif|instr|printf|typeof)\s*\("
    ),
    limit_words=("limit",),
    time_zone_query=None,
    has_pragmas=True,
    has_replication_role=False,
    loose_sort_keys=True,
    fetch_needs_result=False,
    repeats_row_order=True,
)

DIALECTS: Mapping[DialectName, Dialect] = {dialect.name: dialect for dialect in (POSTGRESQL, SQLITE)}
