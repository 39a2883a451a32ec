"""Whether a statement can run on a shared copy of the database, judged by its text.

It adds PostgreSQL's own hazards to `sql.effects`. In doubt it asks for a private copy, which costs only time.
"""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from pytest_birdinteract.sql.effects import QUERY_STARTS, ROW_WRITES, holds_a_write
from pytest_birdinteract.sql.tokens import Token, closing_of, code_tokens, key_at, statements_in


class Sees(IntEnum):
    """The most that a statement can see."""

    DATA = 0
    """What is the same in every copy: rows, and the database's own catalogs."""
    CONNECTION = 1
    """Also its connection's names and settings, and plans."""
    SERVER = 2
    """Also what differs on a shared copy, or what others have done there."""


class Reading(NamedTuple):
    """One statement that changes nothing, unless one of its `names` leads to code that does."""

    names: set[str]
    sees: Sees


# These functions are declared volatile, since two calls may differ, but they leave nothing behind.
HARMLESS_VOLATILE = re.compile(
    r"""random(_normal)?|array_(sample|shuffle)|gen_random_uuid|uuidv[47]|bernoulli|system
    |clock_timestamp|timeofday|pg_sleep(_for|_until)?|pg_is_in_recovery|pg_sequence_last_value
    |pg_(database|indexes|relation|table|total_relation)_size|pg_partition_(ancestors|tree)""",
    re.VERBOSE,
)

_ANALYZE = ("analyze", "analyse")
# Names that lock rows (FOR UPDATE), that run other SQL, or that the server may cut down to another name.
_ACTING_NAME = re.compile(r"update|.*_to_xml.*|.{64,}|(?=.*[^ -~]).{16,}", re.DOTALL)
# How each of PostgreSQL's commands starts, but for queries and those that only shape a transaction.
_COMMAND = re.compile(
    r"""\b(alter|analy[sz]e|call|checkpoint|cluster|comment|commit|copy|create|delete|do|drop|execute|explain
    |grant|import|insert|listen|load|lock|merge|notify|prepare|reassign|refresh|reindex|repack|reset|revoke
    |security|set|share|truncate|update|vacuum)\b""",
    re.VERBOSE | re.IGNORECASE,
)

# The first pattern that matches a name decides. One that matches none is the database's own.
_NAMES = {
    Sees.CONNECTION: r"""information_schema|user|(session|system)_user|current_(catalog|database|role|user)
        |has_(any_column|column|function|language|schema|sequence|table|type)_privilege|pg_has_role
        |pg_database_size|inet_server_(addr|port)""",
    Sees.DATA: rf"""{HARMLESS_VOLATILE.pattern}
        |pg_(catalog|aggregate|am|amop|amproc|attrdef|attribute|cast|class|collation|constraint|conversion
            |default_acl|depend|description|enum|event_trigger|extension|foreign_(data_wrapper|server|table)
            |index|inherits|language|namespace|opclass|operator|opfamily|partitioned_table|policy|proc|range
            |rewrite|sequence|statistic_ext|trigger|ts_(config|config_map|dict|parser|template)|type)
        |pg_(available_extension(s|_versions)|indexes|matviews|policies|rules|sequences|stats(_ext(_exprs)?)?
            |tables|timezone_(abbrevs|names)|views)
        |pg_get_((constraint|function|index|partkey|rule|statisticsobj|trigger|view)def|expr|keywords
            |function_(arguments|identity_arguments|result)|serial_sequence|userbyid)
        |pg_(\w+_is_visible|client_encoding|collation_for|column_size|describe_object|encoding_to_char
            |identify_object|input_is_valid|partition_root|size_(bytes|pretty)|typeof)""",
    Sees.SERVER: r"current_(query|setting)|(pg|txid|inet)_.*|has_.*_privilege",
}
_PATTERNS = [(sees, re.compile(pattern, re.VERBOSE)) for sees, pattern in _NAMES.items()]
# These settings differ on a shared copy, which is read in a read-only transaction.
_OTHER_SETTING = re.compile(r"all|transaction_read_only", re.IGNORECASE)
_PLAIN_STRING = re.compile(r"'([\w.]+)'", re.ASCII)
# From this version on, EXPLAIN ANALYZE reports buffers unasked.
_BUFFERS_BY_DEFAULT = 180000


def names_of_one_query(sql: str) -> set[str] | None:
    """The names in `sql`, or None unless it is surely one query that does nothing by itself."""
    tokens = _one_statement(sql)
    return harmless_names(tokens) if key_at(tokens, 0) in QUERY_STARTS else None


def as_reading(sql: str, server_version: int) -> Reading | None:
    """None unless it is surely one query, EXPLAIN or SHOW that does nothing by itself."""
    tokens = _one_statement(sql)
    first = key_at(tokens, 0)
    if first == "explain":
        return _explained(tokens, server_version)
    if first == "show" and (names := harmless_names(tokens)) is not None:
        return Reading(set(), max(map(_setting_sees, names)))
    return _reading(tokens, Sees.DATA) if first in QUERY_STARTS else None


def names_of_computing_body(body: str) -> set[str] | None:
    """The names in the body of an SQL or PL/pgSQL function, or None unless it surely only queries."""
    # What a backslash means depends on a setting of the session that calls the function.
    if "\\" in body or _COMMAND.search(body):
        return None
    return harmless_names(code_tokens(body, "postgresql"))


def harmless_names(tokens: Sequence[Token]) -> set[str] | None:
    """The names in these tokens, or None if they write or if a name may hide an effect."""
    if holds_a_write(tokens) or any(token.kind == "quoted" and token.text[0] != '"' for token in tokens):
        return None
    names = {name.lower() for token in tokens if (name := token.name)}
    return None if any(map(_ACTING_NAME.fullmatch, names)) else names


def seen_through(names: Iterable[str]) -> Sees:
    """The most that a statement with these names can see."""
    return max(map(_name_sees, names), default=Sees.DATA)


@lru_cache(1024)
def _name_sees(name: str) -> Sees:
    return next((sees for sees, pattern in _PATTERNS if pattern.fullmatch(name)), Sees.DATA)


def _one_statement(sql: str) -> list[Token]:
    statements = statements_in(sql, "postgresql")
    # A second statement could leave the read-only transaction, and `\` or `$` could hide one from us.
    if len(statements) != 1 or (";" in sql.rstrip("; \t\r\n") and ("\\" in sql or "$" in sql)):
        return []
    return statements[0]


def _reading(tokens: Sequence[Token], least: Sees) -> Reading | None:
    if (names := harmless_names(tokens)) is None:
        return None
    sees = seen_through(names - {"current_setting"})
    settings = _settings_read(tokens) if "current_setting" in names else ()
    return Reading(names, max(least, sees, *settings))


def _settings_read(tokens: Sequence[Token]) -> Iterable[Sees]:
    for index, token in enumerate(tokens):
        if (token.name or "").lower() == "current_setting":
            name = _PLAIN_STRING.fullmatch(key_at(tokens, index + 2))
            is_call = key_at(tokens, index + 1) == "(" and key_at(tokens, index + 3) in (",", ")")
            yield _setting_sees(name[1]) if name and is_call else Sees.SERVER


def _setting_sees(name: str) -> Sees:
    return Sees.SERVER if _OTHER_SETTING.fullmatch(name) else Sees.CONNECTION


def _explained(tokens: Sequence[Token], server_version: int) -> Reading | None:
    start = 1
    if key_at(tokens, 1) == "(" and key_at(tokens, 2) not in QUERY_STARTS:
        start = (closing_of(tokens, 1) or len(tokens)) + 1
    while key_at(tokens, start) in (*_ANALYZE, "verbose"):
        start += 1
    if (options := harmless_names(tokens[:start])) is None:
        return None
    runs, statement = not options.isdisjoint(_ANALYZE), tokens[start:]
    if key_at(statement, 0) not in (*QUERY_STARTS, *ROW_WRITES):
        return None
    if not runs:
        statement = [token for token in statement if token.key not in ("into", *ROW_WRITES)]
    # Which pages are in memory tells which tables others have read, the gold among them.
    counts_pages = runs and server_version >= _BUFFERS_BY_DEFAULT
    if "buffers" in options:
        keys = [
            ((token.name or "").lower(), key_at(tokens, at + 1)) for at, token in enumerate(tokens[:start])
        ]
        counts_pages = any(value not in ("off", "false") for name, value in keys if name == "buffers")
    return _reading(statement, Sees.SERVER if counts_pages else Sees.CONNECTION)
