"""Lets SQL call a copy of a database by the database's real name.

One server holds many copies at once, so each has a generated name. SQL is translated on its way in, and text
on its way out. Code that the SQL stores never gets a generated name, so it also works in the next copy.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pytest_birdinteract.engines.postgres.bodies import is_code, rewrite_body
from pytest_birdinteract.sql.tokens import (
    Edit,
    Token,
    key_at,
    quote_name,
    quote_text,
    statements_in,
    with_replacements,
)

_MEETS_THE_NAME = re.compile(r"current_(?:database|catalog)|information_schema|datname|_database", re.I)
_BUILT_IN_SCHEMAS = ("public", "pg_catalog", "information_schema", "pg_temp")
_CATALOG_COLUMN = re.compile(r"(?!pg_|current_)\w+_catalog|catalog_name")
_CURRENT = "pg_catalog.current_database()"

# These patterns match the tokens before or after a string, as `_outline` writes them.
_AROUND = 40
_HOLDER = r"(?:current_database \( \)|current_catalog|NAME)"
_CAST = r"(?:(?:::|as) (?:text|name|varchar) |\) )*"
_OPENING = r"(?:(?:lower|cast|any|all|array|\(|\[) )*"
_EQUALS = r"(?:=|< >|! =|is (?:not )?distinct from)"
_COMPARED_BEFORE = re.compile(
    rf"(?:{_HOLDER} {_CAST}(?:{_EQUALS}|when|(?:not )?(?:in|(?P<like>i?like)))"
    rf" (?:{_OPENING}[(\[] (?:' , )*)?"
    r"|\b(?:pg_database_size \(|has_database_privilege \((?: \S+ ,)?) )$"
)
_COMPARED_AFTER = re.compile(rf"{_CAST}{_EQUALS} {_OPENING}(?:\S+ \. )*{_HOLDER} ")
_OBJECT_BEFORE = re.compile(r"\b(?:to_reg\w+|pg_\w+|(?:next|curr|set)val) \( $|_privilege \( (?:\S+ , )?$")
_OBJECT_AFTER = re.compile(r"(?:::|as) reg(?:class|type|proc|procedure) ")
_BEFORE_DATABASE = ("alter", "drop", "on", "in")


def may_meet_the_name(sql: str) -> bool:
    """Whether SQL may read its database's name from the server, or compare something with it."""
    return bool(_MEETS_THE_NAME.search(sql))


@dataclass(frozen=True)
class RealName:
    """The translation for one connection, whose database the server calls `generated`.

    `is_schema` says whether `name.x` means a schema `x` of this database, and not a table of a schema `name`.
    """

    name: str
    generated: str
    is_schema: Callable[[str], bool]

    def translate(self, sql: str) -> str:
        if not re.search(rf"""(?<!\w){re.escape(self.name)}(?:['%]|"?\s*\.)|database\s""", sql, re.I):
            return sql
        statements = statements_in(sql, "postgresql")
        made = {name for statement in statements for name in _schemas_made(statement)}
        edits = (edit for statement in statements for edit in self._edits(statement, made))
        return with_replacements(sql, edits)

    def _edits(self, tokens: Sequence[Token], new_schemas: set[str]) -> Iterator[Edit]:
        names = {token.name or "" for token in tokens}
        for index, token in enumerate(tokens):
            if token.kind == "string" and self.name.lower() in token.text.lower():
                yield token.start, token.end, self._string(tokens, index, names)
            elif token.name != self.name or key_at(tokens, index - 1) == ".":
                continue
            elif self._qualifies_a_schema(tokens, index, new_schemas):
                yield token.start, tokens[index + 1].end, ""
            elif key_at(tokens, index - 1) == "database" and key_at(tokens, index - 2) in _BEFORE_DATABASE:
                yield token.start, token.end, quote_name(self.generated)

    def _qualifies_a_schema(self, tokens: Sequence[Token], index: int, new_schemas: set[str]) -> bool:
        if (key_at(tokens, index + 1), key_at(tokens, index + 3)) != (".", "."):
            return False
        schema = tokens[index + 2].name or ""
        has_four_parts = key_at(tokens, index + 5) == "."
        return has_four_parts or schema in (*_BUILT_IN_SCHEMAS, *new_schemas) or self.is_schema(schema)

    def _string(self, tokens: Sequence[Token], index: int, names: set[str]) -> str:
        quoted = tokens[index].text
        if is_code(tokens, index):
            return rewrite_body(quoted, self.translate)
        if not quoted.startswith("'"):
            return quoted
        before = _outline(tokens[max(index - _AROUND, 0) : index], names)
        after = _outline(tokens[index + 1 : index + _AROUND], names)
        compared = _COMPARED_BEFORE.search(before)
        if quoted == quote_text(self.name) and (compared or _COMPARED_AFTER.match(after)):
            return _CURRENT
        if compared and compared["like"] and re.fullmatch(rf"'%?{re.escape(self.name)}%?'", quoted):
            start, _, end = quoted.partition(self.name)
            return f"({start}' || {_CURRENT} || '{end})"
        if _OBJECT_BEFORE.search(before) or _OBJECT_AFTER.match(after):
            return rewrite_body(quoted, self.translate)
        return quoted


def _outline(part: Sequence[Token], names: set[str]) -> str:
    """Part of a statement that uses these `names`.

    It has `'` for a string, and NAME for a system column that holds a database's name.
    """

    def word(token: Token) -> str:
        name = token.name or ""
        if name == "datname":
            return "NAME" if any(each.startswith("pg_") for each in names) else name
        if _CATALOG_COLUMN.fullmatch(name):
            return "NAME" if "information_schema" in names else name
        return "'" if token.kind == "string" else token.key

    return "".join(f"{word(token)} " for token in part)


def _schemas_made(tokens: Sequence[Token]) -> Iterator[str]:
    if (key_at(tokens, 0), key_at(tokens, 1)) == ("create", "schema"):
        yield from (token.name or "" for token in tokens[5 if key_at(tokens, 2) == "if" else 2 :][:1])
