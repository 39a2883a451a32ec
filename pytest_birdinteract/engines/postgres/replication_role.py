"""Lets unprivileged SQL set session_replication_role on PostgreSQL 14, as two official tasks do.

Later versions can grant that right. On 14 each template gets a function that has it, and SQL calls that.
"""

from collections.abc import Iterator, Sequence

from pytest_birdinteract.engines.postgres.bodies import is_code, rewrite_body
from pytest_birdinteract.sql.tokens import Edit, Token, code_tokens, key_at, quote_text, with_replacements

REPLICATION_ROLE = "session_replication_role"
FIRST_VERSION_TO_GRANT = 15

# In pg_catalog, it is left out of every list of the database's own objects.
_SETTER = "pg_catalog.birdi_set_replication_role"
CREATE_SETTER = f"""CREATE FUNCTION {_SETTER}(value text, is_local bool) RETURNS text
    LANGUAGE sql SECURITY DEFINER RETURN pg_catalog.set_config('{REPLICATION_ROLE}', value, is_local);
    GRANT EXECUTE ON FUNCTION {_SETTER} TO PUBLIC"""
_BEFORE_A_STATEMENT = ("", ";", "begin", "then", "else", "loop")


def through_setter(sql: str) -> str:
    if REPLICATION_ROLE not in sql.lower():
        return sql
    return with_replacements(sql, _edits(code_tokens(sql, "postgresql")))


def _edits(tokens: Sequence[Token]) -> Iterator[Edit]:
    for index, token in enumerate(tokens):
        if token.kind == "string" and is_code(tokens, index):
            yield token.start, token.end, rewrite_body(token.text, through_setter)
        elif token.name == "set_config" and _is_its_call(tokens, index):
            first = tokens[index - 2] if key_at(tokens, index - 1) == "." else token
            yield first.start, tokens[index + 3].end, f"{_SETTER}("
        elif token.name == REPLICATION_ROLE and (edit := _statement(tokens, index)):
            yield edit


def _is_its_call(tokens: Sequence[Token], index: int) -> bool:
    after = [key_at(tokens, index + ahead).lower() for ahead in (1, 2, 3)]
    return after == ["(", quote_text(REPLICATION_ROLE), ","]


def _statement(tokens: Sequence[Token], name: int) -> Edit | None:
    """The replacement for a SET or RESET of the setting that is named at this index."""
    scope = key_at(tokens, name - 1)
    first = name - (2 if scope in ("local", "session") else 1)
    is_set = key_at(tokens, first) == "set" and key_at(tokens, name + 1) in ("=", "to")
    last = name + 2 if is_set else name
    if not (is_set or scope == "reset") or last >= len(tokens):
        return None
    if key_at(tokens, first - 1) not in _BEFORE_A_STATEMENT or key_at(tokens, last + 1) not in ("", ";"):
        return None
    value = tokens[last]
    text = quote_text(value.name) if value.name else value.text
    if not is_set or value.key == "default":
        text = "NULL"
    # Like SET, a DO block returns no rows.
    body = f"BEGIN PERFORM {_SETTER}({text}, {scope == 'local'}); END"
    return tokens[first].start, value.end, f"DO {quote_text(body)}"
