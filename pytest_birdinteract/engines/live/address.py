"""A live database's URL. A set holds it with `${NAME}` for its secrets, which each process fills in."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.secrets import MASK
from pytest_birdinteract.engines.live.dialect import OWN_DIALECTS

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

_SCHEME = re.compile(r"([a-z]\w*)(?:\+\w+)?://", re.IGNORECASE)
_SECRETS = (
    re.compile(r"://[^/:]*:(.*)@", re.DOTALL),
    re.compile(
        r"[?&][\w.-]*(?:passw|pwd|secret|token|key|credentials_base64|odbc)\w*=([^&]*)", re.IGNORECASE
    ),
)
_DIALECT_OF_SCHEME = {
    each.name: each.name for each in OWN_DIALECTS if each.name not in ("tsql", "athena")
} | {
    "awsathena": "athena",
    "mariadb": "mysql",
    "mssql": "tsql",
    "postgres": "postgresql",
    "postgresql": "postgresql",
    "sqlite": "sqlite",
}


def filled_in(written: str) -> str:
    """The URL with its variables' values. One that stands for a secret alone is escaped."""
    secrets = [found.span(1) for pattern in _SECRETS for found in pattern.finditer(written)]

    def value_of(variable: re.Match[str]) -> str:
        if not (value := os.environ.get(variable[1], "")):
            raise UsageError(f"The database's `url` needs the environment variable {variable[1]}. Set it.")
        return quote(value, safe="") if variable.span() in secrets else value.strip()

    return VARIABLE.sub(value_of, written.strip())


def secrets_in(url: str) -> Iterator[str]:
    for pattern in _SECRETS:
        yield from filter(None, pattern.findall(url))


def spells_a_secret(written: str) -> bool:
    return any(not VARIABLE.fullmatch(secret) for secret in secrets_in(written))


def without_secrets(text: str, url: str) -> str:
    forms = {form for secret in secrets_in(url) for form in (secret, unquote(secret))}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, MASK)
    return text


def variables_behind(written: str) -> list[str]:
    """The variables that the URL names, the drivers' own, and any other that holds the same password."""
    secrets = {form for secret in secrets_in(filled_in(written)) for form in (secret, unquote(secret))}
    alike = [
        name for name, value in os.environ.items() if not secrets.isdisjoint([value, *secrets_in(value)])
    ]
    return [*VARIABLE.findall(written), "MYSQL_PWD", "PGPASSWORD", "PGPASSFILE", *alike]


def dialect_of_url(url: str) -> DialectName:
    if not (scheme := _SCHEME.match(url)):
        raise UsageError("The database's URL must look like mysql://user:password@host/database.")
    if (name := scheme[1].lower()) not in _DIALECT_OF_SCHEME:
        known = ", ".join(sorted(_DIALECT_OF_SCHEME))
        raise UsageError(f"A live database cannot have a {name}:// URL. These are known: {known}.")
    if any("@" in secret for secret in _SECRETS[0].findall(url)):
        # The rest of the password would be taken for the host, and shown in the error.
        raise UsageError(
            "The database's URL has more than one @. Write each but the one before the host as %40."
        )
    return _DIALECT_OF_SCHEME[name]
