"""The values of the simulator's placeholders, in the official formats."""

import json
from functools import lru_cache

from pytest_birdinteract.simulator.question import Question
from pytest_birdinteract.values.task import Dialect

_CLAUSE_TOKENS = frozenset(
    {"SELECT", "FROM", "JOIN", "WHERE", "GROUP_BY", "HAVING", "ORDER_BY", "LIMIT", "OFFSET"}
)


def briefing(question: Question) -> dict[str, str]:
    task, database = question.task, question.database
    gold = task.phases[question.phase - 1].gold
    return {
        "clarification_Q": question.text,
        "amb_json": _labels(question),
        "SQL_Glot": "\n===\n".join(_clauses(sql, database.dialect) for sql in gold),
        "GT_SQL": "\n".join(gold),
        # The official simulator keeps the first request in phase 2.
        "clear_query": task.clear_request or task.phases[0].request,
        "DB_schema": database.schema or "",
        "db_name": database.name,
    }


def _labels(question: Question) -> str:
    if question.phase > 1:
        return "{}"
    absent: dict[str, object] = {"user_query_ambiguity": {}, "knowledge_ambiguity": []}
    return "\n\n".join(
        f"{name}: \n{json.dumps(question.task.labels.get(name, empty), indent=4)}"
        for name, empty in absent.items()
    )


@lru_cache(maxsize=64)
def _clauses(sql: str, dialect: Dialect) -> str:
    import sqlglot

    try:
        tokens = sqlglot.tokenize(sql, read="postgres" if dialect == "postgresql" else "sqlite")
    except sqlglot.errors.TokenError:
        tokens = []
    cuts = [token for token in tokens if token.token_type.name in _CLAUSE_TOKENS]
    if not cuts:
        return f"STATEMENT:\n{sql.strip()}"
    ends = [*(token.start for token in cuts[1:]), len(sql)]
    return "\n\n".join(
        f"{token.token_type.name.replace('_', ' ')}:\n{sql[token.start : end].strip()}"
        for token, end in zip(cuts, ends, strict=True)
    )
