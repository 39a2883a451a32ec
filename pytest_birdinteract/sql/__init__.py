"""Reads SQL text. Nothing here runs it.

tokens     the lexer, and walking brackets
effects    whether it only reads
query      a query's own clauses; `sort_keys` has the terms of its ORDER BY
text       names, literals and comparisons; `rounding` has the calls of ROUND
rewrites   what grading takes out of it; `tie_breaks` adds to its ORDER BY
trees      sqlglot's syntax trees, for golds only
"""
