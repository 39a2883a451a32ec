"""The parts of a gold query that can be changed one at a time: its constants, outputs, sort key and limit.

It parses, so it is for golds only (see `trees.py`). A changed query is the old text with one span replaced.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.sort_keys import without_direction
from pytest_birdinteract.sql.tokens import (
    Token,
    closing_of,
    code_tokens,
    outermost,
    quote_name,
    with_replacements,
)
from pytest_birdinteract.sql.trees import parse

Span = tuple[int, int]
ColumnsOf = Callable[[str], Sequence[str]]
"""The column names of a table, given as SQL. Empty if there is no such table."""

AGGREGATES = ("avg", "sum", "max", "min")
_OPERATORS = {"eq": "=", "neq": "<>", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_OPPOSITES = {"except": "INTERSECT", "intersect": "EXCEPT", "union": "INTERSECT"}
_CLAUSES = ("where", "group", "having", "window", "order", "limit", *_OPPOSITES)
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}


@dataclass(frozen=True)
class Column:
    """A column of a stored table. `sql` names it in its query, and `table_sql` names the table."""

    name: str
    table: str
    sql: str
    table_sql: str


@dataclass(frozen=True)
class Constant:
    """A text or a number that a condition compares with `subject`, which is SQL.

    `operator` is a comparison, `like`, `in` or `between`. `rows_sql` is what stands before and after a select
    list to read all the rows that the condition chooses among. It is None if `subject` is an aggregate.
    """

    value: str
    is_text: bool
    span: Span
    operator: str
    subject: str
    column: Column | None
    rows_sql: tuple[str, str] | None


@dataclass(frozen=True)
class Term:
    """An item of the outer select list or ORDER BY, without its direction.

    `column` is set for a bare column, and `distinct` for one in `count(DISTINCT ...)`.
    """

    sql: str
    span: Span
    column: Column | None
    distinct: Column | None


@dataclass(frozen=True)
class Aggregate:
    """A call of one of `AGGREGATES`. `span` is that of its name."""

    name: str
    span: Span
    argument: str


class Parts:
    """One query, taken apart. `read` makes it."""

    def __init__(self, query: Query, tree: exp.Query, columns_of: ColumnsOf) -> None:
        self.query, self._tree, self._columns_of = query, tree, columns_of
        self._dialect = DIALECTS[query.dialect].sqlglot_name
        self._columns: dict[int, list[Column]] = {}
        self.sql = query.sql
        self.tables = [table.name for table in tree.find_all(exp.Table)]
        self.constants = sorted(self._constants(), key=lambda constant: constant.span)
        self.aggregates = list(self._aggregates())
        self.is_grouped = bool(tree.args.get("group"))
        lists = list(query.select_lists)
        self.outputs = self._terms(lists[0], tree.selects) if len(lists) == 1 else []
        sorted_by = [each.this for each in tree.args["order"].expressions] if tree.args.get("order") else []
        self.sort_keys = self._terms([without_direction(term) for term in query.sort_terms], sorted_by)
        self.descends = any(token.key == "desc" for term in query.sort_terms[:1] for token in term[-3:])
        tail = [] if query.limit is None else query.tokens[query.limit :]
        self.limit = tail[1] if len(tail) == 2 and tail[0].key == "limit" and tail[1].text.isdigit() else None

    @classmethod
    def read(cls, sql: str, dialect: DialectName, columns_of: ColumnsOf) -> "Parts | None":
        """None unless the text is one query that sqlglot understands."""
        trees = parse(sql, dialect) or []
        if len(trees) != 1 or not isinstance(trees[0], exp.Query):
            return None
        return cls(Query.last_of(sql, dialect), trees[0], columns_of)

    def changed(self, *changes: tuple[Span, str]) -> str:
        return with_replacements(self.sql, [(*span, text) for span, text in sorted(changes)])

    def sorted_by(self, key: str, direction: str) -> str:
        """The query with another first term in its ORDER BY."""
        term = self.query.sort_terms[0]
        return self.changed(((term[0].start, term[-1].end), f"{key} {direction}"))

    def columns(self) -> list[Column]:
        """Every column of the tables that the outer SELECT reads."""
        return [column for table in _tables_of(self._tree) for column in self._columns_in(table)]

    def ungrouped_outputs(self) -> list[Term]:
        """The outputs that SQLite takes from any one row of a group."""
        group = self._tree.args.get("group")
        if not group and not any(each.find(exp.AggFunc) for each in self._tree.selects):
            return []
        keys = {self._column(key) for key in group.expressions} if group else set()
        return [term for term in self.outputs if term.column and term.column not in keys]

    def with_column(self, old: Column, new: Column) -> str:
        """The query with another column of the same table in its select list, GROUP BY and ORDER BY."""
        clauses = [*self._tree.selects, *filter(None, map(self._tree.args.get, ("group", "order")))]
        uses = (use for clause in clauses for use in clause.find_all(exp.Column) if self._column(use) == old)
        spans = [(use.parts[0].meta["start"], use.this.meta["end"] + 1) for use in uses]
        return self.changed(*((span, new.sql) for span in spans))

    def other_filters(self) -> list[str]:
        """The query without its filter, and then with the opposite one. Empty unless it has exactly one.

        A filter is the outer WHERE or HAVING, or the second half of a set operation.
        """
        tokens = self.query.tokens
        marks = [i for i in outermost(tokens) if tokens[i].kind == "word" and tokens[i].key in _CLAUSES]
        ends = [*(tokens[i - 1].end for i in marks[1:]), self.query.end]
        halves = [tokens[i] for i in marks if tokens[i].key in _OPPOSITES]
        if len(halves) == 1 and not self.query.sort_terms:
            word = halves[0]
            opposite = self.changed(((word.start, word.end), _OPPOSITES[word.key]))
            return [
                self.sql[: word.start].rstrip(),
                opposite,
                self.changed(((word.start, word.end), "UNION")),
            ]
        found = [
            (i, end) for i, end in zip(marks, ends, strict=False) if tokens[i].key in ("where", "having")
        ]
        if len(found) != 1 or self.query.is_compound:
            return []
        ((at, end),) = found
        start = tokens[at + 1].start
        opposite = self.changed(((start, end), f"NOT ({self.sql[start:end]})"))
        return [self.changed(((tokens[at - 1].end, end), "")), opposite]

    def other_formulas(self, operator: str) -> list[str]:
        """The query with the sides of its `/` or `-` swapped, and with each alone. Empty unless it has one.

        Unlike the other changes, these are written anew from the tree.
        """
        kind = {"/": exp.Div, "-": exp.Sub}[operator]
        found = list(self._tree.find_all(kind))
        if len(found) != 1:
            return []
        left, right = (exp.paren(side) for side in (found[0].left, found[0].right))
        swapped = type(found[0])(**{**found[0].copy().args, "this": right.copy(), "expression": left.copy()})

        def with_formula(new: exp.Expr) -> str:
            tree = self._tree.transform(lambda node: new if isinstance(node, kind) else node)
            return tree.sql(self._dialect)

        return [with_formula(new) for new in (swapped, left, right)]

    def _distinct_in(self, node: exp.Expr) -> Column | None:
        is_count = isinstance(node, exp.Count) and isinstance(node.this, exp.Distinct)
        return self._column(node.this.expressions[0]) if is_count else None

    def _terms(self, written: Sequence[Sequence[Token]], nodes: Sequence[exp.Expr]) -> list[Term]:
        return [
            Term(
                self.query.text(tokens),
                (tokens[0].start, tokens[-1].end),
                self._column(node),
                self._distinct_in(node.unalias()),
            )
            for tokens, node in zip(written, nodes, strict=False)
        ]

    def _aggregates(self) -> Iterator[Aggregate]:
        tokens = code_tokens(self.sql, self.query.dialect)
        for index, token in enumerate(tokens):
            if token.key in AGGREGATES and (closing := closing_of(tokens, index + 1)):
                argument = self.query.text(tokens[index + 2 : closing])
                yield Aggregate(token.key, (token.start, token.end), argument)

    def _constants(self) -> Iterator[Constant]:
        for node in self._tree.find_all(exp.Literal, exp.Column):
            written = node.this if isinstance(node, exp.Column) else node
            if "start" not in written.meta or (written is not node and not self._is_quoted_text(node)):
                continue
            if compared := _comparison(node):
                operator, subject = compared
                yield Constant(
                    node.name,
                    written is not node or node.is_string,
                    (written.meta["start"], written.meta["end"] + 1),
                    operator,
                    subject.sql(self._dialect),
                    self._column(subject.this if isinstance(subject, exp.Lower | exp.Upper) else subject),
                    None if subject.find(exp.AggFunc) else self._rows_sql(node, subject),
                )

    def _is_quoted_text(self, node: exp.Expr) -> bool:
        """SQLite reads "Napa" as a text if no column has that name, and Spider's golds rely on it."""
        is_right_side = node.arg_key != "this" and not node.text("table")
        if not (is_right_side and node.this.args.get("quoted")):
            return False
        tables = self._tree.find_all(exp.Table)
        names = [column.name for table in tables for column in self._columns_in(table)]
        names += [alias.alias for alias in self._tree.find_all(exp.Alias)]
        return node.name.lower() not in map(str.lower, names)

    def _rows_sql(self, node: exp.Expr, subject: exp.Expr) -> tuple[str, str] | None:
        if not (select := node.find_ancestor(exp.Select)):
            return None
        joins = select.args.get("joins") or []
        sources = [*filter(None, [select.args.get("from_") or select.args.get("from")]), *joins]
        # `FROM a, b WHERE ...` pairs all rows, which only multiplies each value's count.
        if joins and all(map(_pairs_all_rows, joins)) and (column := self._column(subject)):
            owners = (table for table in _tables_of(select) if column in self._columns_in(table))
            sources = [exp.From(this=table.copy()) for table in owners][:1] or sources
        ctes = ", ".join(cte.sql(self._dialect) for cte in self._tree.ctes)
        return f"WITH {ctes} " * bool(ctes), " ".join(each.sql(self._dialect) for each in sources)

    def _column(self, node: exp.Expr) -> Column | None:
        select = node.find_ancestor(exp.Select)
        if not (isinstance(node, exp.Column) and select):
            return None
        owners = [t for t in _tables_of(select) if node.table.lower() in ("", t.alias_or_name.lower())]
        columns = (column for table in owners for column in self._columns_in(table))
        return next((column for column in columns if column.name.lower() == node.name.lower()), None)

    def _columns_in(self, table: exp.Table) -> list[Column]:
        if (known := self._columns.get(id(table))) is None:
            known = self._columns[id(table)] = self._read_columns(table)
        return known

    def _read_columns(self, table: exp.Table) -> list[Column]:
        table_sql = ".".join(part.sql(self._dialect) for part in table.parts)
        owner = (table.args["alias"].this if table.alias else table.this).sql(self._dialect)
        names = self._columns_of(table_sql) if table.name else ()
        return [Column(name, table.name, f"{owner}.{quote_name(name)}", table_sql) for name in names]


def _pairs_all_rows(join: exp.Join) -> bool:
    is_table = isinstance(join.this, exp.Table) and join.this.name
    return bool(is_table) and not any(map(join.args.get, ("on", "using", "method", "side")))


def _tables_of(query: exp.Expr) -> list[exp.Table]:
    return [table for table in query.find_all(exp.Table) if table.parent_select is query and table.name]


def _comparison(node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """The operator and the other side, as if the constant stood on the right."""
    parent = node.parent
    if parent is None or not node.find_ancestor(exp.Where, exp.Having, exp.Join, exp.Case):
        return None
    if operator := _OPERATORS.get(parent.key):
        if node is parent.this:
            return _MIRRORED.get(operator, operator), parent.expression
        return operator, parent.this
    if isinstance(parent, exp.Like | exp.ILike | exp.In | exp.Between) and node is not parent.this:
        return parent.key.removeprefix("i") if "like" in parent.key else parent.key, parent.this
    return None
