"""Spares the tests work that proves nothing: writing to a disk, and repeating what never changes."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

_MEMORY = Path("/dev/shm")

_LOCALEDEF = """#!/bin/sh
real={real} kept={kept}
[ "$1 $2 $3 $4" = "-i en_US -f UTF-8" ] || exec "$real" "$@"
[ -d "$kept" ] && exec cp -R "$kept/." "$5"
"$real" "$@" || exit
cp -R "$5" "$kept.$$" && mv -T "$kept.$$" "$kept" || rm -rf "$kept.$$"
"""


def _memory_is_usable():
    """A container's is often small, or refuses to run the programs that tests write."""
    return (
        os.access(_MEMORY, os.W_OK)
        and shutil.disk_usage(_MEMORY).free > 2**32
        and not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC
    )


def quick_folder():
    """Each database is 300 files, which some disks take seconds to create and remove."""
    return _MEMORY if _memory_is_usable() else Path("/tmp")


def pytest_configure():
    if "TMPDIR" not in os.environ and _memory_is_usable():
        os.environ["TMPDIR"] = tempfile.tempdir = str(_MEMORY)


@pytest.fixture(scope="session", autouse=True)
def _locale_compiled_once(request, tmp_path_factory):
    """Each new database cache compiles the same locale, for seconds. All but the first get a copy of it."""
    with pytest.MonkeyPatch.context() as patch:
        if real := shutil.which("localedef"):
            own = tmp_path_factory.getbasetemp()
            kept = (own.parent if hasattr(request.config, "workerinput") else own) / "locale"
            program = tmp_path_factory.mktemp("programs") / "localedef"
            program.write_text(_LOCALEDEF.format(real=shlex.quote(real), kept=shlex.quote(str(kept))))
            program.chmod(0o755)
            patch.setenv("PATH", str(program.parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session", autouse=True)
def _plugins_marked_once():
    """A run inside this process would list every plugin's files again, though they are already imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pytest.Config, "_mark_plugins_for_rewrite", lambda *_: None, raising=False)
        yield
