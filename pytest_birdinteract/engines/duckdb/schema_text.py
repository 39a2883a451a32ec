"""CREATE statements for a DuckDB database, with its comments and a few rows of each table."""

import re
from contextlib import suppress

from pytest_birdinteract.engines.duckdb.catalog import Entry, Read, Schema, Table
from pytest_birdinteract.engines.duckdb.process import Failed
from pytest_birdinteract.engines.running import SAMPLE_SIZE, with_sample
from pytest_birdinteract.sql.tokens import call_arguments, code_tokens, quote_name


def describe(schema: Schema, read_samples: Read | None) -> str:
    """A column's type spells out its enum, so types are not listed."""
    relations = [_relation(each, read_samples) for each in schema.relations]
    others = map(_entry, schema.entries_of("sequence", "index", "trigger", "macro", "table_macro"))
    return "\n\n".join([*relations, *others])


def _relation(table: Table, read_samples: Read | None) -> str:
    text = _comment(table.comment) + (_table(table) if table.kind == "table" else _view(table))
    if read_samples and table.kind == "table":
        # The statement is of use even if a value is too large to read.
        with suppress(Failed):
            found = read_samples(f"SELECT COLUMNS(*)::TEXT FROM {table.quoted} LIMIT {SAMPLE_SIZE}")
            return with_sample(text, [column.name for column in table.columns], found.rows or ())
    return text


def _table(table: Table) -> str:
    """DuckDB's own statement, with a line for each column and constraint."""
    tokens = code_tokens(table.sql, "duckdb")
    opening = next(at for at, token in enumerate(tokens) if token.key == "(")
    items, _ = call_arguments(tokens, opening) or ([], 0)
    lines = [f"{table.sql[: tokens[opening].start]} ("]
    for at, item in enumerate(items):
        remark = _remark(table.columns[at].comment) if at < len(table.columns) else ""
        lines.append(f"    {table.sql[item[0].start : item[-1].end]}{',' * (at < len(items) - 1)}{remark}")
    return "\n".join([*lines, ");"])


def _view(view: Table) -> str:
    """With its columns, which `SELECT *` would hide."""
    columns = (f"--   {each.name} {each.type}{_remark(each.comment)}" for each in view.columns)
    return "\n".join(
        [view.sql.strip(), "-- Its columns:", *(" ".join(line.splitlines()) for line in columns)]
    )


def _entry(entry: Entry) -> str:
    sql = entry.sql.strip()
    if entry.kind.endswith("macro"):
        name = ".".join(map(_name, (entry.schema, entry.name))).removeprefix("main.")
        sql = f"CREATE MACRO {name}({', '.join(entry.detail)}) AS {'TABLE ' * (entry.kind != 'macro')}{sql};"
    return _comment(entry.comment) + sql


def _name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else quote_name(name)


def _comment(text: str | None) -> str:
    return "".join(f"-- {line}\n" for line in (text or "").splitlines())


def _remark(text: str | None) -> str:
    return f" -- {' '.join(text.split())}" if text else ""
