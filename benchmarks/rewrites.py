"""Right and wrong rewrites of a gold, made on sqlglot's syntax tree and so apart from the recheck's own code.

A right rewrite means the same on any data. A wrong one changes one thing, which now and then changes nothing.
"""

import logging

from sqlglot import exp

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.sql.trees import parse

logging.getLogger("sqlglot").setLevel(logging.ERROR)

MIRRORED = {exp.GT: exp.LT, exp.LT: exp.GT, exp.GTE: exp.LTE, exp.LTE: exp.GTE}
OPPOSITE = {exp.GT: exp.LTE, exp.LT: exp.GTE, exp.GTE: exp.LT, exp.LTE: exp.GT}
BOUNDARY = {exp.GT: exp.GTE, exp.LT: exp.LTE, exp.GTE: exp.GT, exp.LTE: exp.LT}
ORDERINGS = tuple(MIRRORED)


def _pair(kind, left, right):
    return kind(this=left.copy(), expression=right.copy())


def _brackets(node):
    return exp.Paren(this=node.copy())


def _with(node, **arguments):
    changed = node.copy()
    for name, value in arguments.items():
        changed.set(name, value)
    return changed


def _is_outer(node):
    return isinstance(node, exp.Select) and (node.parent is None or isinstance(node.parent, exp.Create))


def _is_join_key(node):
    return isinstance(node, exp.EQ) and all(isinstance(n, exp.Column) for n in (node.left, node.right))


def right_changes(node):
    """Each name, and the node that takes this one's place."""
    if isinstance(node, ORDERINGS):
        yield "mirrored", _pair(MIRRORED[type(node)], node.right, node.left)
        yield (
            "negated",
            _brackets(exp.Not(this=_brackets(_pair(OPPOSITE[type(node)], node.left, node.right)))),
        )
    if isinstance(node, exp.And):
        yield "conditions swapped", _pair(exp.And, _brackets(node.right), _brackets(node.left))
    if isinstance(node, exp.Between):
        ends = (_pair(exp.GTE, node.this, node.args["low"]), _pair(exp.LTE, node.this, node.args["high"]))
        yield "BETWEEN spelled out", _brackets(_pair(exp.And, *ends))
    if isinstance(node, exp.In) and node.expressions:
        yield "IN spelled out", _brackets(exp.or_(*(_pair(exp.EQ, node.this, e) for e in node.expressions)))
    if isinstance(node, exp.Coalesce) and len(node.expressions) == 1:
        missing = _pair(exp.Is, _brackets(node.this), exp.Null())
        yield "COALESCE as CASE", exp.case().when(missing, node.expressions[0].copy()).else_(node.this.copy())
    is_source = isinstance(node.parent, exp.From | exp.Join) and isinstance(node.parent.parent, exp.Select)
    if isinstance(node, exp.Table) and is_source and node.name and not node.args.get("joins"):
        inner = exp.select("*").from_(_with(node, alias=None))
        yield "table as subquery", exp.Subquery(this=inner, alias=exp.TableAlias(this=_alias_of(node)))
    if isinstance(node, exp.Mul) and isinstance(node.left, exp.Mul):
        inner = _brackets(_pair(exp.Mul, _brackets(node.left.right), _brackets(node.right)))
        yield "product regrouped", _pair(exp.Mul, node.left.left, inner)
    if isinstance(node, exp.Add) and isinstance(node.left, exp.Add):
        yield "sum reordered", _pair(exp.Add, _brackets(node.right), _brackets(node.left))
    if isinstance(node, exp.Avg) and not isinstance(node.parent, exp.Window | exp.Filter):
        total = _pair(exp.Mul, exp.Sum(this=node.this.copy()), exp.Literal.number("1.0"))
        yield (
            "AVG spelled out",
            _brackets(exp.Div(this=total, expression=exp.Count(this=node.this.copy()), typed=True)),
        )
    if isinstance(node, exp.Count) and isinstance(node.this, exp.Star):
        yield "count(1)", exp.Count(this=exp.Literal.number(1))
    if _is_outer(node):
        if node.args.get("order") and not node.is_star:
            last = exp.Ordered(this=exp.Literal.number(1), desc=True)
            yield "ties broken", node.order_by(last)
        # Official grading removes `--` and what follows it, inside a string too.
        yield "dashes in a string", node.where("'a--b' <> ''")
        yield "DISTINCT FROM", node.where("1 IS DISTINCT FROM 2")


def _alias_of(table):
    return (table.args["alias"].this if table.alias else table.this).copy()


def wrong_changes(node):
    if isinstance(node, ORDERINGS):
        yield "boundary", _pair(BOUNDARY[type(node)], node.left, node.right)
    if (
        isinstance(node, exp.Literal)
        and node.is_number
        and isinstance(node.parent, (*ORDERINGS, exp.Between))
    ):
        yield "constant", exp.Literal.number(node.to_py() + 1 if node.is_int else float(node.to_py()) * 1.05)
    if isinstance(node, exp.And) and not _is_join_key(node.right):
        yield "condition dropped", node.left.copy()
        yield "OR for AND", _brackets(_pair(exp.Or, node.left, node.right))
    is_clause = isinstance(node, exp.Where | exp.Having) and not isinstance(node.parent, exp.Filter)
    if is_clause and not isinstance(node.this, exp.And) and not _is_join_key(node.this):
        yield "condition dropped", _with(node, this=exp.true())
    if isinstance(node, exp.Join) and node.side == "LEFT":
        yield "inner join", _with(node, side=None, kind=None)
    if isinstance(node, exp.In) and len(node.expressions) > 1:
        yield "IN list cut", _with(node, expressions=[e.copy() for e in node.expressions[:-1]])
    if isinstance(node, exp.Coalesce):
        yield "COALESCE dropped", _brackets(node.this)
    if isinstance(node, exp.Count) and isinstance(node.this, exp.Distinct):
        yield "count without DISTINCT", exp.Count(this=node.this.expressions[0].copy())
    if isinstance(node, exp.Sum | exp.Avg) and not isinstance(node.this, exp.Distinct):
        yield "aggregate of DISTINCT", type(node)(this=exp.Distinct(expressions=[node.this.copy()]))
        yield "MAX for another aggregate", exp.Max(this=node.this.copy())
    if isinstance(node, exp.Rank | exp.DenseRank):
        yield "another ranking", exp.RowNumber()
    if isinstance(node, exp.Round) and node.args.get("decimals") and node.args["decimals"].name != "0":
        yield "coarse ROUND", _with(node, decimals=exp.Literal.number(0))
    if isinstance(node, exp.Limit) and node.expression.is_int:
        yield "larger LIMIT", _with(node, expression=exp.Literal.number(node.expression.to_py() + 1))
    if _is_outer(node) and not node.args.get("order") and not node.args.get("limit") and not node.ctes:
        yield "rows doubled", exp.union(node.copy(), node.copy(), distinct=False)


def rewrites(gold, dialect, changes):
    """Each name and list of SQL strings. A string that sqlglot cannot read, such as a trigger, stays."""
    spelling = DIALECTS[dialect].sqlglot_name
    for number, sql in enumerate(gold):
        trees = parse(sql, dialect) or []
        for place, tree in enumerate(trees):
            for position, node in enumerate(tree.walk()):
                for name, new in changes(node):
                    copy = tree.copy()
                    if position:
                        list(copy.walk())[position].replace(new)
                    parts = [*trees[:place], copy if position else new, *trees[place + 1 :]]
                    text = ";\n".join(part.sql(spelling, comments=False, pretty=True) for part in parts)
                    yield name, (*gold[:number], text, *gold[number + 1 :])
