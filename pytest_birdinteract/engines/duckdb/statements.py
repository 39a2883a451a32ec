"""Which statements DuckDB is given, and which of them only read. Its own parser says what kind each is."""

import re
from itertools import takewhile
from typing import NamedTuple

from pytest_birdinteract.sql.effects import QUERY_STARTS, WRITES, is_query
from pytest_birdinteract.sql.tokens import Token, closing_of, code_tokens, is_being_named, key_at

_WRITING = ("INSERT", "UPDATE", "DELETE", "MERGE_INTO", "ALTER", "DROP", "VACUUM", "ANALYZE")
_READING = ("SELECT", "EXPLAIN", "CALL")
_ALLOWED = (*_WRITING, *_READING, "CREATE", "MULTI", "PRAGMA", "TRANSACTION", "SET", "PREPARE", "EXECUTE")
_MODIFIERS = ("or", "replace", "temp", "temporary", "persistent")
_OUTSIDE = frozenset({"copy", "export", "import", "attach", "detach", "load", "install", "secret"})
# They change the whole instance, take a pointer, or run SQL that was never looked at.
_FORBIDDEN = re.compile(
    r"external_resource(?:_type)?\b|grammar_extension\b|\b(?:pandas_scan|(?:python_)?arrow_scan(?:_dumb)?"
    r"|python_map_function|add_parquet_key|write_log|json_execute_serialized_sql)\b",
    re.IGNORECASE,
)
_READING_PRAGMA = re.compile(r"show\w*|\w+_(?:info|list|size)|version|platform|functions|collations")
_STAY_INSIDE = "SQL cannot reach files, extensions, other databases or DuckDB's own workings."


class Statement(NamedTuple):
    """One statement, and the name of its type in DuckDB."""

    kind: str
    text: str

    @property
    def tokens(self) -> list[Token]:
        return code_tokens(self.text, "duckdb")

    @property
    def word(self) -> str:
        return key_at(self.tokens, 0)

    @property
    def _leading_words(self) -> list[str]:
        """Of a CREATE statement: how long the object lasts, and its kind."""
        keys = [token.key for token in self.tokens[1:6]]
        return keys[: len(list(takewhile(_MODIFIERS.__contains__, keys))) + 1]

    @property
    def refusal(self) -> str | None:
        """Why it may not run. These are the ways out that no setting closes."""
        tokens = self.tokens
        if self.kind not in _ALLOWED:
            return f"{self.word.upper()} is not allowed here. {_STAY_INSIDE}"
        if self.kind == "CREATE" and "secret" in self._leading_words:
            return f"CREATE SECRET is not allowed here. {_STAY_INSIDE}"
        if self.kind in ("EXPLAIN", "PREPARE"):
            for token in takewhile(lambda each: each.key not in ("select", "from", *WRITES), tokens):
                if token.key in _OUTSIDE:
                    return f"{token.key.upper()} is not allowed here. {_STAY_INSIDE}"
        for at in (at for at, token in enumerate(tokens) if token.name and key_at(tokens, at + 1) == "("):
            name = (tokens[at].name or "").lower()
            is_dynamic = name == "query" and not is_being_named(tokens, at, closing_of(tokens, at + 1) or at)
            if is_dynamic or _FORBIDDEN.search(name):
                return f"{name}() is not allowed here. {_STAY_INSIDE}"
        return None

    @property
    def only_reads(self) -> bool:
        """If it writes even so, as `nextval` does, a read-only database refuses it."""
        if self.kind == "PRAGMA":
            return bool(_READING_PRAGMA.fullmatch(key_at(self.tokens, 1)))
        if self.kind == "MULTI":  # As a PIVOT is, which first lists its values.
            return is_query(self.tokens)
        if self.kind == "EXPLAIN" and any(token.key in ("create", "set", "use") for token in self.tokens):
            return False
        return self.kind in _READING and "setseed" not in self.text.lower()

    @property
    def surely_writes(self) -> bool:
        if self.kind in ("CREATE", "MULTI") and self.word not in QUERY_STARTS:
            return {"temp", "temporary"}.isdisjoint(self._leading_words)
        return self.kind in _WRITING

    def has_result(self, columns: tuple[str, ...]) -> bool:
        """DuckDB answers a statement that has none with a count, or with an empty table."""
        if columns not in (("Count",), ("Success",), ()):
            return True
        return is_query(self.tokens) or any(token.key == "returning" for token in self.tokens)
