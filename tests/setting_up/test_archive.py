"""Zips that other tools made, or that were damaged on the way."""

import os
import subprocess
import sys
import zipfile

import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.sets.setup.staging import unpack_sql

UNPACK = f"""
from pathlib import Path
from {unpack_sql.__module__} import unpack_sql
unpack_sql(Path("dumps.zip"), Path("out"))
"""


@pytest.mark.parametrize("packing", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_entry_is_refused(tmp_path, packing):
    path = tmp_path / "dumps.zip"
    with zipfile.ZipFile(path, "w", packing) as archive:
        archive.writestr("a.sql", str(list(range(200))))
    data = path.read_bytes()
    path.write_bytes(data[:60] + b"zzzz" + data[64:])
    with pytest.raises(UsageError, match="not a whole zip file"):
        unpack_sql(path, tmp_path / "out")


def test_accents_unpack_under_an_ascii_locale(tmp_path):
    with zipfile.ZipFile(tmp_path / "dumps.zip", "w") as archive:
        archive.writestr("données/a.sql", "SELECT 1")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", UNPACK], cwd=tmp_path, env=ascii_only, check=True)
    assert [path.name for path in (tmp_path / "out").rglob("*.sql")] == ["a.sql"]
