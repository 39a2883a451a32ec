"""The SQL of the servers that only a live database can be on."""

import re
from dataclasses import replace

from pytest_birdinteract.core.dialects import PLAIN_STRING, QUOTED_NAME, SHARED_TOKENS, Dialect

_ESCAPED = r"'(?:[^'\\]++|\\.?|'')*+'?"
_ESCAPED_DOUBLE = _ESCAPED.replace("'", '"')
_BACKTICKS = QUOTED_NAME.replace('"', "`")
_ESCAPED_BACKTICKS = _ESCAPED.replace("'", "`")
_DOLLARS = r"(?P<tag>\$\w*\$).*?(?:(?P=tag)|\Z)"
_TRIPLE = r"""(?P<three>'{3}|"{3})(?:\\.|[^\\])*?(?:(?P=three)|\Z)"""
_BLOCK = r"/\*.*?(?:\*/|\Z)"
_COMMENTS = rf"--[^\n\r]*|{_BLOCK}"
_CLOCK = re.compile(
    r"\b(?:(?:current|utc)_(?:date|time|timestamp|datetime)|localtime(?:stamp)?|sysdate)\b"
    r"|\b(?:now|curdate|curtime|today|yesterday|getdate|unix_timestamp)\s*\(\s*\d?\s*\)",
    re.IGNORECASE,
)


def _reads_clock(sql: str) -> bool:
    return bool(_CLOCK.search(sql))


def _dialect(
    name: str, title: str, strings: str = PLAIN_STRING, names: str = QUOTED_NAME, comments: str = _COMMENTS
) -> Dialect:
    """`name` is sqlglot's too."""
    pattern = rf"(?P<comment>{comments})|(?P<string>{strings})|(?P<quoted>{names}){SHARED_TOKENS}"
    return Dialect(name, title, name, pattern, _reads_clock)


_MYSQL = _dialect(
    "mysql",
    "MySQL",
    f"{_ESCAPED}|{_ESCAPED_DOUBLE}",
    _BACKTICKS,
    rf"(?:--(?![^\x00-\x20\x7f])|\#)[^\n]*|{_BLOCK}",
)
OWN_DIALECTS = (
    replace(
        _MYSQL,
        # A quotient has four more places than its dividend.
        quotient_places=range(4, 31),
        short_floats_query="""SELECT lower(column_name) FROM information_schema.columns
            WHERE data_type = 'float' UNION SELECT 'float'""",
    ),
    _dialect(
        "clickhouse",
        "ClickHouse",
        f"{_ESCAPED}|{_DOLLARS}",
        f"{_ESCAPED_DOUBLE}|{_ESCAPED_BACKTICKS}",
        rf"(?:--|//|\#)[^\n]*|{_BLOCK}",
    ),
    _dialect("trino", "Trino"),
    _dialect("athena", "Athena"),
    _dialect("snowflake", "Snowflake", f"{_ESCAPED}|{_DOLLARS}", comments=rf"//[^\n\r]*|{_COMMENTS}"),
    _dialect(
        "bigquery",
        "BigQuery",
        f"{_TRIPLE}|{_ESCAPED}|{_ESCAPED_DOUBLE}",
        _ESCAPED_BACKTICKS,
        rf"\#[^\n\r]*|{_COMMENTS}",
    ),
    _dialect("redshift", "Redshift", f"{_ESCAPED}|{_DOLLARS}"),
    _dialect("databricks", "Databricks SQL", f"{_ESCAPED}|{_ESCAPED_DOUBLE}", _BACKTICKS),
    _dialect("tsql", "SQL Server", names=rf"{QUOTED_NAME}|\[(?:[^\]]++|\]\])*+\]?"),
    _dialect("oracle", "Oracle"),
)
