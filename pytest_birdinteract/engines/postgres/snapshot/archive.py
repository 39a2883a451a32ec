"""Runs pg_dump, and has pg_restore write chosen parts of its archive as SQL."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from psycopg2.extensions import make_dsn

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.engines.postgres.snapshot.catalog import ObjectId

_DUMP_OPTIONS = (
    *("--format=custom", "--compress=1", "--encoding=UTF8", "--no-password", "--enable-row-security"),
    *("--no-blobs", "--no-publications", "--no-subscriptions", "--no-security-labels"),
)
_RESTORE_OPTIONS = ("--no-owner", "--no-privileges", "--no-tablespaces", "--file=-")
_ENTRY = re.compile(r"^(\d+); (\d+) (\d+) (.*)(?:\n;\s*depends on:(.*))?", re.MULTILINE)
_EMPTY_SEARCH_PATH = b"SELECT pg_catalog.set_config('search_path', '', false);\n"
_HEADER_BYTES = 4096


class Archive:
    """What pg_dump wrote, in a private `folder`: it holds objects that the snapshot must not."""

    def __init__(
        self, programs: Path, folder: Path, login: Mapping[str, str], options: Sequence[str]
    ) -> None:
        self._programs, self._file, self._list = programs, folder / "archive", folder / "list"
        password = {"PGPASSWORD": login["password"]} if "password" in login else {}
        self._environment = os.environ | password | {"LANGUAGE": "C"}
        # Every user of the machine can read a command line.
        dsn = make_dsn(None, **{key: value for key, value in login.items() if key != "password"})
        with self._output("pg_dump", *_DUMP_OPTIONS, *options, f"--file={self._file}", f"--dbname={dsn}"):
            pass
        with self._output("pg_restore", "--list", "--verbose", str(self._file)) as listing:
            self._entries = _ENTRY.findall(listing.read().decode(errors="replace"))

    def entries_without(self, objects: set[ObjectId]) -> list[str]:
        """Some entries, such as comments, have no id. They follow the one that they depend on."""
        kept, dropped = [], set[str]()
        for number, catalog, oid, title, needs in self._entries:
            follows = catalog == "0" and not dropped.isdisjoint(needs.split())
            # A user mapping has neither an id nor a dependency.
            if (int(catalog), int(oid)) in objects or follows or title.startswith("USER MAPPING "):
                dropped.add(number)
            else:
                kept.append(number)
        return kept

    def entries_after(self, objects: set[ObjectId]) -> set[str]:
        """The entries of these objects, and of all that the archive puts after them for a reason."""
        found: set[str] = set()
        for number, catalog, oid, _, needs in self._entries:
            if (int(catalog), int(oid)) in objects or not found.isdisjoint(needs.split()):
                found.add(number)
        return found

    def write(self, dump: IO[bytes], entries: Sequence[str], sections: Sequence[str], set_path: str) -> None:
        """pg_restore empties the search path, where a function that runs would not find what it names."""
        self._list.write_text("".join(f"{number};\n" for number in entries), "ascii")
        chosen = (f"--use-list={self._list}", *(f"--section={section}" for section in sections))
        with self._output("pg_restore", *_RESTORE_OPTIONS, *chosen, str(self._file)) as sql:
            dump.write(sql.read(_HEADER_BYTES).replace(_EMPTY_SEARCH_PATH, f"{set_path};\n".encode(), 1))
            shutil.copyfileobj(sql, dump)

    @contextmanager
    def _output(self, program: str, *arguments: str) -> Iterator[IO[bytes]]:
        command = [str(self._programs / program), *arguments]
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, env=self._environment
            ) as running,
        ):
            assert running.stdout
            yield running.stdout
            if running.wait():
                errors.seek(0)
                reason = hide_passwords(errors.read().decode(errors="replace").strip())
                raise UsageError(
                    f"Cannot snapshot the database:\n{reason}\n"
                    "If a table is the cause, leave it out with --exclude-table, or let the login read it."
                )
