"""SQL cut into its clauses, as a simulator's prompts show the gold.

The official simulator cuts at sqlglot's tokens, so our own lexer cannot serve here.
"""

from collections.abc import Set

from pytest_birdinteract.core.dialects import DIALECTS, DialectName

CLAUSE_TOKENS = frozenset(
    {"SELECT", "FROM", "JOIN", "WHERE", "GROUP_BY", "HAVING", "ORDER_BY", "LIMIT", "OFFSET"}
)


def in_clauses(
    sql: str, dialect: DialectName, *, split_unreadable: bool, cut_at: Set[str] = CLAUSE_TOKENS
) -> str:
    """Each clause under its name. `cut_at` has sqlglot's names of the tokens that start one.

    With `split_unreadable`, SQL that sqlglot cannot tokenize is cut at its semicolons.
    """
    import sqlglot

    try:
        tokens = sqlglot.tokenize(sql, read=DIALECTS[dialect].sqlglot_name)
    except sqlglot.errors.TokenError:
        if split_unreadable:
            return "\n\n".join(f"STATEMENT:\n{part.strip()};" for part in sql.split(";") if part.strip())
        tokens = []
    cuts = [token for token in tokens if token.token_type.name in cut_at]
    if not cuts:
        return f"STATEMENT:\n{sql.strip()}"
    ends = [*(token.start for token in cuts[1:]), len(sql)]
    return "\n\n".join(
        f"{token.token_type.name.replace('_', ' ')}:\n{sql[token.start : end].strip()}"
        for token, end in zip(cuts, ends, strict=True)
    )
