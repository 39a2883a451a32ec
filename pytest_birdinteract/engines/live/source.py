"""A live database for `birdi init`, which writes its URL and makes no copy."""

import os
import re
from collections.abc import Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.errors import DatabaseError, UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.engines.host_request import emptiness
from pytest_birdinteract.engines.interface import Access, SqlResult
from pytest_birdinteract.engines.live.access import LiveAccess
from pytest_birdinteract.engines.live.address import dialect_of_url, filled_in, spells_a_secret
from pytest_birdinteract.engines.live.database import LiveOpener
from pytest_birdinteract.engines.live.hosting import examined, tables_with_rows
from pytest_birdinteract.engines.snapshot import Snapshot


class LiveSource:
    """The database at a URL. One that holds a secret goes into the set as the name of a variable."""

    file_name = None

    def __init__(self, db: str) -> None:
        self.dialect = dialect_of_url(filled_in(db))
        path = filled_in(db).partition("://")[2].rpartition("@")[2].partition("?")[0].partition("/")[2]
        self.name = plain_name(Path(unquote(path)).stem, "main")
        self._notes = ["The database is read where it is, and no copy is made."]
        self._url = f"${{{self._variable_for(db)}}}" if spells_a_secret(db) else db

    def _variable_for(self, url: str) -> str:
        """One that holds the URL already, or else a new one, which is set for the check that follows."""
        if name := next(
            (name for name in sorted(os.environ) if os.environ[name] == url and name != "_"), None
        ):
            self._notes.append(f"The set takes its URL from the environment variable {name}.")
            return name
        stem = re.sub(r"^(?=\d)", "DB_", re.sub(r"\W", "_", self.name.upper(), flags=re.ASCII))
        names = (f"{stem}_URL{f'_{number}' if number > 1 else ''}" for number in count(1))
        name = next(name for name in names if name not in os.environ)
        os.environ[name] = url
        self._notes.append(
            f"The set holds no password. Before you use it, put the URL in {name}: export {name}=..."
        )
        return name

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        if excluded:
            raise UsageError(
                "--exclude-table leaves tables out of a copy, and a live database has none. To hide a table, "
                "revoke the login's right to read it. To shorten the schema text, write `tables` in the set."
            )
        try:
            return Snapshot(self._filled_table(), self._notes, {"url": self._url})
        except DatabaseError as error:
            raise UsageError(str(error)) from None

    def _filled_table(self) -> str:
        live, _ = examined(LiveAccess(self._url), self.dialect)
        with closing(LiveOpener(Access("live", self.dialect, details=to_plain({self.name: live})))) as opener:
            database = opener.open(self.name)
            if not (table := next(tables_with_rows(database), None)):
                fault = emptiness(len(database.tables()), has_rows=False)
                raise UsageError(f"As this login sees it, {self.name} {fault}. Grant it SELECT on the data.")
            with database.transaction() as link:
                return table.spelled(link.server.quote)

    def read(self, queries: Sequence[str], seconds: float) -> SqlResult:
        raise UsageError("A live database has no copy to compare with it.")

    def close(self) -> None:
        return
