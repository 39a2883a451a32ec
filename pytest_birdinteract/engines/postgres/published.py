"""The copy of an episode's database that an agent connects to by itself."""

import secrets
from collections.abc import Mapping
from urllib.parse import quote, urlencode

from psycopg2 import extensions

from pytest_birdinteract.engines.postgres.connections import AdminPool, as_options, server_faults
from pytest_birdinteract.engines.postgres.copies import Copies, Copy
from pytest_birdinteract.sql.tokens import quote_name

# How the server is reached, without anything that says who the admin is.
_ADDRESS = ("hostaddr", "sslmode", "sslrootcert")
# What decides how the episode's own SQL is read and shown.
_SETTINGS = """SELECT name, setting FROM pg_catalog.pg_settings WHERE name IN
    ('TimeZone', 'DateStyle', 'IntervalStyle', 'search_path', 'statement_timeout')"""
_GRANTS = """SELECT pg_catalog.format('GRANT USAGE ON SCHEMA %%I TO %%I', nspname, %(role)s::text)
    FROM pg_catalog.pg_namespace
    WHERE nspname !~ '^pg_' AND pg_catalog.has_schema_privilege(oid, 'USAGE WITH GRANT OPTION')
    -- On version 14, everybody may create there.
    UNION ALL SELECT 'REVOKE CREATE ON SCHEMA public FROM PUBLIC' FROM pg_catalog.pg_namespace
    WHERE nspname = 'public' AND pg_catalog.has_schema_privilege(oid, 'CREATE WITH GRANT OPTION')
    UNION ALL SELECT pg_catalog.format('GRANT SELECT ON %%s TO %%I', c.oid::regclass, %(role)s::text)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname !~ '^pg_|^information_schema$'
    AND pg_catalog.has_table_privilege(c.oid, 'SELECT WITH GRANT OPTION')"""


class PublishedCopy:
    """A database and a login that may only read it, at one address for the whole episode.

    The login is no member of the owner's role, so it cannot see the gold that other connections run.
    """

    def __init__(self, admin: AdminPool, copies: Copies, dsn: str, own_settings: Mapping[str, str]) -> None:
        self._admin = admin
        self._copies = copies
        self._name = copies.new_name()
        self._copy: Copy | None = None
        password = secrets.token_hex(16)
        power = "BYPASSRLS" if admin.facts.admin_is_superuser else "ROLE CURRENT_USER"
        role = quote_name(self._name)
        admin.run(
            f"""CREATE ROLE {role} LOGIN PASSWORD '{password}' {power};
            ALTER ROLE {role} SET default_transaction_read_only = on"""
        )
        with admin.borrow() as connection:
            host, port = connection.raw.info.host, connection.raw.info.port
        options = {key: value for key, value in extensions.parse_dsn(dsn).items() if key in _ADDRESS}
        if host.startswith("/"):
            place, options = "", {"host": host, "port": port}
        else:
            place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        # Only a superuser could store an application's own setting with the role.
        if others := {name: value for name, value in own_settings.items() if f"'{name}'" not in _SETTINGS}:
            options["options"] = as_options(others)
        query = f"?{urlencode(options, safe='/', quote_via=quote)}" if options else ""
        self.url = f"postgresql://{self._name}:{password}@{place}/{self._name}{query}"

    def show(self, copy: Copy) -> None:
        """Put this new copy at the address. Connections to the one before it are closed."""
        name = quote_name(self._name)
        self._admin.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        self._drop_copy()
        self._copy = copy
        connection = self._copies.connect(copy)
        try:
            with server_faults():
                settings = connection.query(_SETTINGS)
                grants = [sql for (sql,) in connection.query(_GRANTS, {"role": self._name})]
                connection.query("; ".join([*grants, "COMMIT"]))
        finally:
            connection.close()
            connection.relay.wait_for_exit()
        self._admin.run(f"ALTER DATABASE {quote_name(copy.name)} RENAME TO {name}")
        self._admin.run(
            f"REVOKE ALL ON DATABASE {name} FROM PUBLIC; GRANT CONNECT ON DATABASE {name} TO {name}"
        )
        for setting, value in settings:
            # A list such as the search path cannot be given as one quoted value.
            self._admin.run(
                "BEGIN; SELECT pg_catalog.set_config(%s, %s, true); "
                f"ALTER ROLE {name} SET {quote_name(setting)} FROM CURRENT; COMMIT",
                (setting, value),
            )

    def close(self) -> None:
        self._copies.drop(self._name)
        self._drop_copy()

    def _drop_copy(self) -> None:
        if self._copy:
            self._copies.drop(self._copy.name)
