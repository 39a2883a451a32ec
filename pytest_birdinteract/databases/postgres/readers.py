"""Read-only links, which are used again from one plain query to the next."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from pytest_birdinteract.databases.postgres.admin import Admin, server_faults
from pytest_birdinteract.databases.postgres.copies import Copies, Copy
from pytest_birdinteract.databases.postgres.link import SECONDS_TO_ANSWER, Link
from pytest_birdinteract.databases.postgres.logins import Logins
from pytest_birdinteract.databases.postgres.plain_queries import VOLATILE_BUILT_INS, Hazards, find_hazards
from pytest_birdinteract.databases.sql_tokens import quote_name
from pytest_birdinteract.values.errors import DatabaseError


class Readers:
    def __init__(self, admin: Admin, logins: Logins, copies: Copies) -> None:
        self._admin = admin
        self._logins = logins
        self._copies = copies
        self._lock = threading.Lock()
        self._role: str | None = None
        self._hazards: dict[str, Hazards] = {}

    @contextmanager
    def link(self, source: str | Copy) -> Iterator[Link]:
        """To a shared copy, by its name, or to an episode's own."""
        name = source if isinstance(source, str) else source.name
        link = self._admin.idle.take(name) or self._connect(source)
        try:
            yield link
        except BaseException:
            link.close()
            raise
        if link.usable:
            self._admin.idle.put(name, link)
        else:
            link.close()

    def hazards(self, link: Link) -> Hazards:
        name = link.connection.info.dbname
        if name not in self._hazards:
            with server_faults():
                self._hazards[name] = find_hazards(link.query, self._volatile_built_ins)
                with link.relay.limit(SECONDS_TO_ANSWER):
                    link.connection.rollback()
        return self._hazards[name]

    def leave(self, copy: Copy) -> None:
        """Before the copy is changed, copied or dropped: any connection to it would be in the way."""
        while link := self._admin.idle.take(copy.name):
            link.close()
            link.relay.wait_for_exit()
        self._hazards.pop(copy.name, None)

    def close(self) -> None:
        if self._role:
            self._admin.run(f"DROP ROLE IF EXISTS {quote_name(self._role)}")

    @cached_property
    def _volatile_built_ins(self) -> list[str]:
        return [name.lower() for (name,) in self._admin.run(VOLATILE_BUILT_INS)]

    def _connect(self, source: str | Copy) -> Link:
        if isinstance(source, Copy):
            link = self._copies.connect(source)
        else:
            role = self._shared_role()
            try:
                link = self._logins.connect(role, source)
            except DatabaseError as error:
                if role not in str(error):
                    raise
                # A crash of the server can take a new role with it.
                link = self._logins.connect(self._shared_role(renew=True), source)
        link.connection.readonly = True
        return link

    def _shared_role(self, *, renew: bool = False) -> str:
        """One serves all threads, since a plain query can neither see nor signal another connection."""
        with self._lock:
            if renew or not self._role:
                role = self._copies.new_name()
                self._admin.run(self._logins.creation_sql(role))
                self._role = role
            return self._role
