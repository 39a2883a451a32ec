"""The leak check: does a simulator's reply say more than a business user could? It calls no model."""

import re
from collections.abc import Iterable, Iterator

from pytest_birdinteract.episode.simulator.agent_words import (
    AgentWords,
    as_lines,
    pairs_in,
    tokens_in,
    words_in,
)
from pytest_birdinteract.episode.simulator.question import Question
from pytest_birdinteract.episode.simulator.words import SchemaNames, looks_like_code, schema_names
from pytest_birdinteract.grading.answer_kind import kind_of

LEAK_KINDS = {
    "sql": "SQL",
    "gold_fragment": "a fragment of the solution",
    "schema_name": "a table or column name",
    "ground_truth": "talk of the ground truth or the labels",
}

# The patterns are left for `re` to compile on first use, which keeps a worker's start quick.
_SQL = r"""(?x)
    # In capitals, keywords are not English.
      \bSELECT\s+(?:DISTINCT\b|\*|[^\n]{1,300}?\s+FROM\b) | \b(?:GROUP|ORDER|PARTITION)\s+BY\b
    | \b(?:LEFT|RIGHT|INNER|OUTER|CROSS)\s+JOIN\b | \bJOIN\s+[a-z_"]\S*(?:\s+\w+){0,2}\s+(?:ON|USING)\b
    | \b(?:WHERE|HAVING)\s+(?:clause|[\w."]+\s*(?:[<>=!(]|(?:NOT|IN|IS|I?LIKE|BETWEEN)\b))
    | \bCASE\s+WHEN\b | \bIS\s+(?:NOT\s+)?NULL\b | \bLIMIT\s+\d | \bNULLS\s+(?:FIRST|LAST)\b
    | \b(?:INSERT\s+INTO|DELETE\s+FROM|UNION\s+ALL)\b
    | \b(?:CREATE|ALTER|DROP)\s+(?:OR\s+REPLACE|TABLE|VIEW|INDEX|FUNCTION|TRIGGER)\b
    | \b(?:COUNT|SUM|AVG|ROUND|CAST|EXTRACT|RANK)\( | \bOVER\s*\(
    # In any case, only shapes that English does not have.
    | (?i: ```\s*(?:sql|postgres) | \w::(?:numeric|int|text|date|float|decimal) | ->>
    | \b(?:count|sum|avg)\((?!s\))[\w*] | \b(?:coalesce|nullif|ifnull|strftime|julianday)\s?\(
    | \b(?:jsonb?_\w+|\w+_agg|date_\w+|row_number|dense_rank|percentile_\w+|group_concat)\(
    | \bselect\s+(?:distinct\s+)?(?:\*|\w+\.[\w*]+|\w+\([^\n]{0,99}?\))
      (?:\s*,[^\n]{0,300}?|\s+as\s+\w+)?\s+from\s
    | \bupdate\s+[\w."]+\s+set\s+[\w"]+\s*= | \binsert\s+into\s+[\w."]+\s*(?:\(|values\b|select\b)
    | \bfrom\s+[\w."]+(?:\s+\w+)?\s+where\s+[\w."]+\s*[<>=!] | \bjoin\s+\w+(?:\s+\w+){0,2}\s+on\s+\w+\.\w
    | \bcase\s+when\s+[\w."]+\s*[<>=!] | \border\s+by\s+[\w."]+\s+(?:asc|desc)\b
    | \bcreate\s+(?:or\s+replace\s+)?(?:table|view)\s+[\w."]+\s*(?:\(|as\s+select\b) )
    """
_PLAIN_SELECT = r"(?i)\bselect\s+(?:distinct\s+)?(\w+)(?:\s*,\s*\w+)*\s+from\s+(\w+)"

_GROUND_TRUTH = r"""(?ix)
      \bground[\W_]?truth\b | \bgt[\s_]sql\b | \bsol_sql\b | \bsql[\s_](?:snippet|segment)s?\b
    | \b(?:gold(?:en)?|reference|correct|expected|solution|target)\s+(?:sql|quer(?:y|ies))\b
    | \b(?:gold(?:en)?|reference|official)\s+(?:solution|answer)\b | \banswer\s+key\b
    | \btask\s+specification\b | \btext.to.sql\b
    | \b(?:(?:un)?labell?ed|annotated|(?:non.)?critical|knowledge)[\s_]ambiguit(?:y|ies)\b
    | \bambiguity\s+(?:point|label|list|annotation)s?\b | \b(?:(?:un)?labell?ed|unanswerable)\(
    | \b(?:according\s+to|based\s+on)\s+(?:the|my)\s+(?:labels|annotations|solution)\b(?!\s+on\b)
    | \b(?:the|my)\s+(?:labels|annotations)\s+(?:say|state|define|indicate)\b
    """

_STORAGE = r"(?:table|column|field)s?"
_MARK = r"""["'*\u2018\u2019“”]"""

# The ways of writing an ordinary word that show it to be a name.
_USED_AS_NAME = rf"""(?ix) `(\w+)` | \b{_STORAGE}\s+(?:(?:called|named)\s+{_MARK}*|{_MARK}+)(\w+)
    | \b(\w+){_MARK}*\s+{_STORAGE}\b"""

_OPERATORS = frozenset(
    {"+", "-", "*", "/", "<", ">", "=", "<=", ">=", "!=", "<>", "->", "->>", "::", "||", "("}
)

# How many tokens in a row a reply must share with the gold. A short run counts only if it has a coined name
# or a quoted value.
_SHORT_RUN = 3
_LONG_RUN = 9
_RUN_AMID_SQL = 5


def find_leaks(reply: str, question: Question) -> tuple[str, ...]:
    """The keys of `LEAK_KINDS` that apply. They quote nothing, so they can be shared."""
    # Markdown escapes the underscores in names.
    reply = _without_hidden_knowledge(reply, question).replace("\\_", "_")
    # The patterns would try every way to divide a long stretch of spaces.
    reply = re.sub(r"\s{2,}", lambda spaces: "\n" if "\n" in spaces[0] else " ", reply)
    names = schema_names(question.database)
    requests = "\n".join(phase.request for phase in question.task.phases[: question.phase])
    agent = question.heard or AgentWords(question.agent_words, question.text)
    gold = _golds(question)
    gold += [label.sql_snippet for label in question.task.ambiguities]
    has_sql = _has_sql(reply, names, gold)
    requested = words_in(requests)
    new_aliases = (words_in(reply) & _aliases(question)) - names.every - requested - agent.words
    # A request that speaks of orders does not give away that there is an orders table.
    given = _names_used(requests, names) | (requested - names.tables)
    new_names = _names_used(reply, names) - given - agent.words
    new_pairs = _qualified(reply, names) - pairs_in(requests) - agent.pairs
    known = f"\n{as_lines(tokens_in(requests))}{agent.token_lines}"
    found = {
        "sql": has_sql,
        "gold_fragment": new_aliases
        or _holds_a_whole_gold(reply, question, known)
        or _quotes_gold(reply, gold, known, names, has_sql=has_sql),
        "schema_name": new_names or new_pairs,
        "ground_truth": re.search(_GROUND_TRUTH, reply),
    }
    return tuple(kind for kind in LEAK_KINDS if found[kind])


def _golds(question: Question) -> list[str]:
    return [sql for phase in question.task.phases for gold in phase.golds for sql in gold]


def _without_hidden_knowledge(reply: str, question: Question) -> str:
    """Quoting a hidden knowledge entry is no leak, even if it names columns: the agent is meant to ask."""
    for entry in question.database.knowledge:
        if entry.id in question.task.hidden_knowledge:
            for text in filter(None, (entry.definition, entry.description, entry.knowledge)):
                reply = reply.replace(text, " ; ")
    return reply


def _has_sql(reply: str, names: SchemaNames, gold: Iterable[str]) -> bool:
    columns = names.every - names.tables
    of_gold = {found for sql in gold for found in re.findall(_PLAIN_SELECT, sql.lower())}
    return re.search(_SQL, reply) is not None or any(
        (column in columns and table in names.tables) or (column, table) in of_gold
        for column, table in re.findall(_PLAIN_SELECT, reply.lower())
    )


def _aliases(question: Question) -> set[str]:
    """The aliases with an underscore in Query golds. Other golds create names that the user may tell."""
    gold = (sql for phase in question.task.phases if not kind_of(phase).may_write for sql in phase.gold)
    text = " ".join(gold)
    aliases = re.findall(r'(?i)\bAS\s+"?(\w+)', text) + re.findall(r"(?i)\b(\w+)\s+AS\s*\(", text)
    return {alias.lower() for alias in aliases if "_" in alias}


def _names_used(reply: str, names: SchemaNames) -> frozenset[str]:
    marked = {"".join(groups).lower() for groups in re.findall(_USED_AS_NAME, reply)}
    camel_case = {word.lower() for word in re.findall(r"\w+", reply) if looks_like_code(word)}
    return names.every & (marked | camel_case) | names.coined & words_in(reply)


def _qualified(text: str, names: SchemaNames) -> set[tuple[str, str]]:
    pairs = pairs_in(text)
    return {(table, column) for table, column in pairs if table in names.tables and column in names.every}


def _holds_a_whole_gold(reply: str, question: Question, known: str) -> bool:
    """This catches golds that are too short for `_quotes_gold`."""
    said = f"\n{as_lines(tokens_in(reply))}"
    golds = (sql for sql in _golds(question) if len(sql.split()) > 2)
    wholes = (f"\n{as_lines(tokens_in(sql))}" for sql in golds)
    return any(whole in said and whole not in known for whole in wholes)


def _quotes_gold(reply: str, gold: Iterable[str], known: str, names: SchemaNames, *, has_sql: bool) -> bool:
    """Whether the reply shares a run of tokens with the gold, other than one that is `known` to the agent."""
    said = tokens_in(reply)
    sources = [tokens_in(sql) for sql in gold]

    def quoted(length: int) -> set[tuple[str, ...]]:
        secret = {run for source in sources for run in _runs(source, length)}
        return {run for run in secret.intersection(_runs(said, length)) if f"\n{as_lines(run)}" not in known}

    if has_sql and quoted(_RUN_AMID_SQL):
        return True
    return any(_is_code(run, names) for run in quoted(_SHORT_RUN) | quoted(_LONG_RUN))


def _is_code(run: tuple[str, ...], names: SchemaNames) -> bool:
    if _OPERATORS.isdisjoint(run) or names.every.isdisjoint(run):
        return False
    return len(run) == _LONG_RUN or any(token in names.coined or token.startswith("'") for token in run)


def _runs(tokens: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return (tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1))
