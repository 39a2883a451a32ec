"""A query's own clauses, without those of its subqueries. Its text is never generated again, only sliced."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.sql.tokens import (
    Token,
    closing_of,
    key_at,
    outermost,
    split_at_commas,
    statements_in,
)

_SET_OPERATIONS = ("union", "intersect", "except")
_AFTER_SELECT_LIST = (
    "from",
    "select",
    "into",
    "where",
    "group",
    "having",
    "window",
    "order",
    *_SET_OPERATIONS,
)


class Query:
    """One query or subquery, `sql[start:end]`. Positions are indexes into `tokens`.

    `tokens` lack the brackets of `(SELECT ...) LIMIT 1`, which mean nothing and would hide its clauses.
    """

    def __init__(self, sql: str, tokens: Sequence[Token], dialect: DialectName) -> None:
        self.sql = sql
        self.dialect = dialect
        self.start, self.end = (tokens[0].start, tokens[-1].end) if tokens else (0, 0)
        self.tokens = list(tokens)
        while True:
            self._keywords = {i: self.tokens[i].key for i in outermost(self.tokens) if self._is_keyword(i)}
            if not (brackets := self._brackets_around_select()):
                break
            del self.tokens[brackets[1]], self.tokens[brackets[0]]

    @classmethod
    def last_of(cls, sql: str, dialect: DialectName) -> "Query":
        statements = statements_in(sql, dialect)
        return cls(sql, statements[-1] if statements else [], dialect)

    @property
    def is_compound(self) -> bool:
        return self._find(_SET_OPERATIONS) is not None

    @property
    def keywords(self) -> list[str]:
        """The words outside all brackets, in lower case."""
        return list(self._keywords.values())

    @property
    def is_distinct(self) -> bool:
        """Whether it says SELECT DISTINCT itself, as opposed to in a subquery."""
        return ("select", "distinct") in pairwise(self.keywords)

    @property
    def limit(self) -> int | None:
        """Where LIMIT, OFFSET or FETCH starts."""
        return self._find(DIALECTS[self.dialect].limit_words)

    @property
    def offset(self) -> Token | None:
        """The number of rows to skip, if it is written as a whole number."""
        tail = [] if self.limit is None else self.tokens[self.limit :]
        # SQLite also has `LIMIT skipped, kept`.
        is_pair = [token.text for token in tail[2:3]] == [","]
        counts = (token for word, token in pairwise(tail) if word.key == ("limit" if is_pair else "offset"))
        return next((token for token in counts if token.text.isdecimal()), None)

    @property
    def sort_terms(self) -> list[Sequence[Token]]:
        """The terms of its own ORDER BY, each with its direction."""
        start = self._find(["order"])
        if start is None:
            return []
        end = self._find([*DIALECTS[self.dialect].limit_words, "for"], after=start)
        return [term for term in split_at_commas(self.tokens[start + 2 : end]) if term]

    @property
    def is_sorted(self) -> bool:
        """Whether it has an ORDER BY that does more than shuffle."""
        return any(term[0].key not in ("random", "rand") for term in self.sort_terms[:1])

    @property
    def select_lists(self) -> Iterator[list[Sequence[Token]]]:
        """The items of the SELECT, or of each SELECT of a set operation."""
        for position, key in self._keywords.items():
            if key == "select":
                end = self._find([*_AFTER_SELECT_LIST, *DIALECTS[self.dialect].limit_words], after=position)
                start = position + 1 + (key_at(self.tokens, position + 1) in ("distinct", "all"))
                yield [item for item in split_at_commas(self.tokens[start:end]) if item]

    def subqueries(self) -> Iterator["Query"]:
        for index, token in enumerate(self.tokens):
            if token.key in ("select", "with") and (closing := closing_of(self.tokens, index - 1)):
                yield Query(self.sql, self.tokens[index:closing], self.dialect)

    def text(self, tokens: Sequence[Token]) -> str:
        return self.sql[tokens[0].start : tokens[-1].end] if tokens else ""

    def _brackets_around_select(self) -> tuple[int, int] | None:
        if self._find(["select", *_SET_OPERATIONS]) is None:
            # They open the query, or follow the body of its last CTE.
            for start in [0, *(i + 1 for i in outermost(self.tokens) if self.tokens[i].text == ")")]:
                if closing := closing_of(self.tokens, start):
                    return start, closing
        return None

    def _find(self, keys: Collection[str], after: int = -1) -> int | None:
        return next((i for i in outermost(self.tokens, after + 1) if self._keywords.get(i) in keys), None)

    def _is_keyword(self, index: int) -> bool:
        before = [token.key for token in self.tokens[max(index - 2, 0) : index]]
        if self.tokens[index].key == "from" and before in (["is", "distinct"], ["not", "distinct"]):
            return False
        if self.tokens[index].key == "select" and self.tokens[0].key == "create":
            return True
        return self.tokens[index].kind == "word" and before[-1:] not in (["."], ["as"], ["within"])
