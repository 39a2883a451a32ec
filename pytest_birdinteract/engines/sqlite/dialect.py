"""SQLite's SQL."""

from pytest_birdinteract.core.dialects import PLAIN_STRING, QUOTED_NAME, SHARED_TOKENS, Dialect
from pytest_birdinteract.engines.sqlite.clock import reads_clock

SQLITE = Dialect(
    name="sqlite",
    title="SQLite",
    sqlglot_name="sqlite",
    token_pattern=rf"""
        (?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))
        |(?P<string>[xX]?{PLAIN_STRING})
        |(?P<quoted>{QUOTED_NAME}|`(?:[^`]++|``)*+`?|\[[^\]]*\]?)
        {SHARED_TOKENS}""",
    reads_clock=reads_clock,
    own_syntax=(
        r"`|\b(?:autoincrement|sqlite_master)\b|\b(?:strftime|julianday|datetime|json_extract|group_concat"
        r"|json_group_\w+|ifnull|iif|instr|printf|typeof)\s*\("
    ),
    limit_words=("limit",),
    has_pragmas=True,
    plain_values_only=True,
    loose_sort_keys=True,
    loose_types=True,
    repeats_row_order=True,
)

OWN_DIALECTS = (SQLITE,)
