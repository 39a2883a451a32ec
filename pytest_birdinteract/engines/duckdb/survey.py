"""The survey of a DuckDB database, and the parts of its schema."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_birdinteract.engines.duckdb.catalog import Entry, Schema, Table, label_of, read_schema
from pytest_birdinteract.engines.duckdb.process import Failed
from pytest_birdinteract.engines.duckdb.session import as_ours
from pytest_birdinteract.engines.interface import SqlResult, SqlSession
from pytest_birdinteract.engines.parts import Part, as_part, plain_default
from pytest_birdinteract.engines.survey import Definition, Survey, SurveyedRelation, Unreadable, read_rows
from pytest_birdinteract.sql.tokens import call_arguments, code_tokens, quote_name

# A sum does not depend on the order of the rows. Text keeps apart what a collation would not.
_DIGEST = """SELECT system.main.count_star(),
    system.main.sum(system.main.md5_number_lower(system.main.row({})::TEXT)) FROM {}"""
_CAST = re.compile(r"CAST\(('(?:[^']|'')*') AS [\w ]+\)")
_TRUTHS = {"CAST('t' AS BOOLEAN)": "true", "CAST('f' AS BOOLEAN)": "false"}


@dataclass(frozen=True)
class _Surveyed(Survey):
    """A survey that keeps the schema, from which the parts are made."""

    schema: Schema = field(compare=False)


def take_survey(session: SqlSession) -> Survey:
    try:
        as_ours(session).reconnect()
    except Failed as error:
        raise Unreadable(str(error)) from None
    schema, relations = read_schema(lambda sql: SqlResult(read_rows(session, sql))), {}
    for each in schema.relations:
        digest, names = each.sql, [column.name for column in each.columns]
        if each.kind == "table":
            rows = read_rows(session, _DIGEST.format(", ".join(map(quote_name, names)), each.quoted))
            digest = f"{names} {rows}"
        relations[each.label] = SurveyedRelation(each.kind, f"SELECT * FROM {each.quoted}", digest)
    definitions = [
        *(Definition(each.kind, each.label, each.sql) for each in schema.relations),
        *(Definition(e.kind, label_of(e.schema, e.name), f"{e.sql} {e.detail}") for e in schema.entries),
        *_comments(schema),
    ]
    return _Surveyed(relations, frozenset(definitions), schema)


def parts_of(survey: Survey) -> Iterator[Part]:
    assert isinstance(survey, _Surveyed)
    schema = survey.schema
    yield from map(as_part, _comments(schema))
    for each in schema.relations:
        yield Part(each.kind, each.label, each.label, "", each.sql if each.kind == "view" else "")
    for table in schema.tables:
        yield from (*_columns(table), *_constraints(table))
    for entry in schema.entries:
        yield from _entry(entry)


def index_keys(index: Entry) -> list[str]:
    tokens = code_tokens(index.sql, "duckdb")
    items, _ = call_arguments(tokens, next(at for at, t in enumerate(tokens) if t.key == "(")) or ([], 0)
    return [" ".join((t.name or t.text).lower() if t.name else t.text for t in item) for item in items]


def _comments(schema: Schema) -> Iterator[Definition]:
    found = [(label_of(each.schema, each.name), each.comment) for each in schema.entries]
    for each in schema.relations:
        found += [(each.label, each.comment)]
        found += [(f"{each.label}.{name.lower()}", text) for name, text in each.comments.items()]
    return (Definition("comment", name, text) for name, text in found if text)


def _columns(table: Table) -> Iterator[Part]:
    for column in table.columns:
        name, default = column.name.lower(), _TRUTHS.get(column.default or "", column.default or "")
        filled = "generated" if column.generated else plain_default(_CAST.sub(r"\1", default))
        type_name = column.type if column.type.startswith("ENUM") else column.type.lower()
        yield Part("column", name, table.label, f"{name} {column.nullable} {filled}", type_name)


def _constraints(table: Table) -> Iterator[Part]:
    for each in table.constraints:
        columns = [name.lower() for name in each.columns]
        if each.kind == "CHECK":
            yield from (
                Part("check", "", table.label, name, each.condition or "") for name in columns or [""]
            )
        elif each.kind == "UNIQUE":
            yield Part("index", "", table.label, f"true {sorted(columns)}")
        else:
            pairs = sorted(zip(columns, each.parent_columns or columns, strict=True))
            yield Part("constraint", "", table.label, f"{each.kind} {each.parent} {pairs}".lower())


def _entry(entry: Entry) -> Iterator[Part]:
    name, table = label_of(entry.schema, entry.name), label_of(entry.schema, entry.table)
    if entry.kind == "index":
        keys, (unique,) = index_keys(entry), entry.detail
        yield Part(
            "index", entry.name.lower(), table, f"{unique} {sorted(keys) if unique == 'true' else keys}"
        )
    elif entry.kind == "trigger":
        code = re.sub(r"^.*? (?=BEFORE|AFTER|INSTEAD)", "", entry.sql)
        yield Part("trigger", entry.name.lower(), table, entry.detail[0].lower(), code)
    elif entry.kind.endswith("macro"):
        role = f"{name} {entry.kind} {len(entry.detail)}"
        yield Part("routine", entry.name.lower(), "", role, f"{entry.detail} {entry.sql}")
    elif entry.kind == "sequence":
        # Its statement starts it where it now stands.
        yield Part("sequence", name, "", f"{name} {entry.detail}")
        yield Part("counter", name, "", f"{name} {entry.sql.rpartition(' START ')[2]}")
    else:
        yield as_part(Definition(entry.kind, name, f"{entry.sql} {entry.detail}".lower()))
