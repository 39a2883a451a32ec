"""Builds a database cache as the releases laid it out, without the code that writes one today.

A cluster is large and fits only the server that built it, so a release's record keeps only the index.
This puts a new cluster under that index's names. The layout, roles and hashes here are the released ones:
never update them.
"""

import hashlib
import json
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from pytest_birdinteract.engines.postgres.hosting.installation import (
    find_binaries,
    has_sources,
    installed_locale,
)


def lay_out_cache(home, index, dump):
    """Cache `dump` as the index's one database, whose one table is `customers`. Returns the index's path."""
    binaries = find_binaries(None)
    cache = home / "postgres" / _folder_name(binaries)
    ((key, database),) = index["databases"].items()
    with tempfile.TemporaryDirectory() as server:
        _make_cluster(binaries, Path(server), key, dump)
        loaded = max(Path(server, "data/base").iterdir(), key=lambda folder: int(folder.name))
        database["place"] = str(loaded.relative_to(server))
        shutil.move(loaded, cache / database["folder"])
        shutil.copytree(server, cache / index["rest"]["folder"])
    for part in (index["rest"], database):
        part["signature"] = _signature(cache / part["folder"])
    (cache / "index.json").write_text(json.dumps(index | {"locale": "C"}))
    return cache / "index.json"


def _make_cluster(binaries, server, key, dump):
    def run(program, *words, sql=""):
        command = [binaries.folder / program, *words]
        subprocess.run(command, input=sql.encode(), check=True, cwd=server, **binaries.as_account)

    server.chmod(0o777)
    run("initdb", "-Ddata", "-Uroot", "--auth=trust", "--no-sync", "--wal-segsize=1", "-EUTF8", "--locale=C")
    method = "scram-sha-256" if binaries.major_version >= 16 else "md5"
    (server / "data/pg_hba.conf").write_text(f"host all all 127.0.0.1/32 {method}\n")
    # A server numbers what users make from here on, and single-user mode does not.
    run("pg_resetwal", "--next-oid=16384", "data")
    single_user = ("postgres", "--single", "-Ddata", "-F", "--exit-on-error=on")
    run(*single_user, "postgres", sql=f"CREATE ROLE stock_owner\nCREATE DATABASE {key} TEMPLATE template0\n")
    run(*single_user, key, sql=f"{dump}\nALTER TABLE customers OWNER TO stock_owner\n")


def _folder_name(binaries):
    libc = " ".join(platform.libc_ver()) if platform.system() == "Linux" else platform.release()
    build = (
        str(binaries.folder),
        binaries.version,
        platform.machine(),
        libc,
        installed_locale(),
        has_sources(),
    )
    return "v1-" + _digest(build)[:16]


def _signature(folder):
    sizes = ((p.name, _signature(p) if p.is_dir() else str(p.stat().st_size)) for p in folder.iterdir())
    return _digest(sorted(sizes))


def _digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()
