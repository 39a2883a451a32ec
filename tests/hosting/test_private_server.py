import os
import shutil
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg2
import pytest

from pytest_birdinteract.core.errors import FatalError
from pytest_birdinteract.core.files import birdi_home
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.postgres.access import server_of
from pytest_birdinteract.engines.postgres.hosting import installation
from pytest_birdinteract.engines.registry import require_connections
from tests.hosting.hosted import DEPOT, ONE_ROW, dumped, host, is_alive, query, read, refusal, wait_until

pytestmark = pytest.mark.postgres


def data_folder(hosted):
    return Path(query(server_of(hosted.access).dsn, "SHOW data_directory")[0][0])


def postmaster(hosted):
    return psutil.Process(int((data_folder(hosted) / "postmaster.pid").read_bytes().split()[0]))


def loads_of(*databases):
    """The databases that had to be loaded from their dumps."""
    messages = []
    with host(*databases, progress=messages.append) as hosted:
        for database in databases:
            assert read(hosted, database.name, "TABLE t") == [(1,)]
    return sorted(message.split()[1] for message in messages if message.startswith("Loaded "))


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    with host(
        DEPOT,
        dumped(tmp_path_factory.mktemp("dumps"), "fleeting", ONE_ROW.replace("TABLE", "UNLOGGED TABLE")),
    ) as hosted:
        yield hosted


@pytest.fixture
def own_home(depot, monkeypatch):
    """A home with a copy of the cache, which spares each test the setting up of a server."""
    with tempfile.TemporaryDirectory() as home:
        locks = shutil.ignore_patterns("*.lock")
        shutil.copytree(birdi_home(), home, copy_function=os.link, ignore=locks, dirs_exist_ok=True)
        monkeypatch.setenv("BIRDI_HOME", home)
        yield Path(home)


def test_it_has_the_official_time_zone(depot):
    assert read(depot, "depot", "SELECT to_timestamp(0)::text") == [("1970-01-01 08:00:00+08",)]


def test_it_sorts_as_the_official_server_or_says_so(depot):
    official = read(depot, "depot", "SELECT name FROM sites ORDER BY 1 LIMIT 3") == [
        ("Alder",),
        ("Åre 東京",),
        ("birch",),
    ]
    assert official or not installation.has_sources()
    assert (depot.facts["collation"] == "en_US.utf8") == official == (not depot.warnings)


def test_another_collation_is_recorded_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "installed_locale", lambda: "C")
    monkeypatch.setenv("PATH", str(installation.find_binaries(None).folder))
    monkeypatch.setattr(installation, "has_sources", lambda: False)
    # A file in the way makes the home unusable, for root too.
    (tmp_path / "home").touch()
    monkeypatch.setenv("BIRDI_HOME", str(tmp_path / "home"))
    with host(DEPOT) as hosted:
        assert read(hosted, "depot", "SELECT count(*) FROM readings") == [(60,)]
        assert hosted.facts["collation"] == "C"
        unkept, collation = hosted.warnings
    assert "BIRDI_HOME" in unkept
    assert "can change verdicts" in collation


def test_strangers_and_templates_get_no_connection(depot):
    access = server_of(depot.access)
    query(access.dsn, "CREATE ROLE stranger LOGIN PASSWORD 'p'")
    query(access.dsn, f"CREATE ROLE member LOGIN PASSWORD 'p' IN ROLE {access.owner_role}")
    shared = access.shared_copies["depot"]
    assert query(access.dsn, "SELECT count(*) FROM sites", user="member", password="p", dbname=shared) == [
        (8,)
    ]
    for parameters, words in [
        ({"password": "guess"}, "authentication failed"),
        ({"user": "stranger", "password": "p", "dbname": shared}, "permission denied"),
        ({"dbname": access.templates["depot"]}, "not currently accepting connections"),
    ]:
        with pytest.raises(psycopg2.OperationalError, match=words):
            query(access.dsn, "SELECT 1", **parameters)
    assert data_folder(depot).parent.stat().st_mode & 0o077 == 0


def test_it_serves_64_workers_out_of_reach_of_ctrl_c(depot):
    require_connections(depot, 64)
    assert os.getsid(postmaster(depot).pid) != os.getsid(0)


@pytest.mark.parametrize("victim", ["postmaster", "backend"])
def test_a_killed_server_comes_back_at_its_address(depot, victim):
    access = server_of(depot.access)
    query(access.dsn, f"CREATE ROLE before_{victim}")

    def spin():
        with suppress(psycopg2.Error):
            query(access.dsn, "DO $$ BEGIN LOOP END LOOP; END $$")

    spinner = threading.Thread(target=spin, daemon=True)
    spinner.start()
    spinning = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'DO %'"
    wait_until(lambda: query(access.dsn, spinning))
    pid = postmaster(depot).pid if victim == "postmaster" else query(access.dsn, spinning)[0][0]
    others = query(access.dsn, "SELECT pid FROM pg_stat_activity WHERE state = 'idle'")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(is_alive(pid) for (pid,) in others))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: depot.ensure_alive(), range(3)))
    wait_until(lambda: not spinner.is_alive())
    assert read(depot, "fleeting", f"SELECT n FROM t, pg_roles WHERE rolname = 'before_{victim}'") == [(1,)]


def test_odd_surroundings_do_no_harm_and_nothing_is_left(depot, tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as outer:
        Path(outer).chmod(0o755)
        odd = Path(outer, "it's a très long name, " * 8)
        odd.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(odd))
        for name, value in {
            "PGSSLMODE": "require",
            "PGDATA": "/nowhere",
            "PGOPTIONS": "-c nothing=1",
        }.items():
            monkeypatch.setenv(name, value)
        with host(DEPOT) as hosted:
            assert data_folder(hosted).is_relative_to(odd.resolve())
            server = postmaster(hosted)
        assert not server.is_running()
        assert not list(odd.iterdir())
    with pytest.raises(FatalError, match="stopped"):
        hosted.ensure_alive()


def test_a_temporary_folder_that_the_server_cannot_use_is_passed_over(depot, tmp_path, monkeypatch):
    (tmp_path / "a:b").mkdir()
    for folder in (tmp_path, tmp_path / "a:b"):
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        with host(DEPOT) as hosted:
            assert hosted.facts == depot.facts


def test_only_what_the_cache_lacks_is_loaded(own_home, tmp_path):
    a, b, c = (dumped(tmp_path, name, ONE_ROW) for name in "abc")
    assert loads_of(a) == ["a"]
    assert "0.sql, line 1" in refusal(b, dumped(tmp_path, "c", ONE_ROW + "nonsense"))
    assert loads_of(a, b, dumped(tmp_path, "c", ONE_ROW)) == ["c"]
    with host(c) as hosted:
        read(hosted, "c", "DELETE FROM t")
    assert loads_of(c, a) == []
    assert loads_of(dumped(tmp_path, "a", ONE_ROW + "-- edited"), b) == ["a"]


def test_a_damaged_or_long_unused_database_is_loaded_again(own_home, tmp_path):
    a = dumped(tmp_path, "a", ONE_ROW)
    old_parts = set(own_home.glob("postgres/*/part-*"))
    for part in old_parts:
        os.utime(part, (0, 0))
    loads_of(a)
    assert not any(part.exists() for part in old_parts)
    [version_file] = own_home.glob("postgres/*/part-*/PG_VERSION")
    version_file.write_bytes(b"")
    assert loads_of(a) == ["a"]


def test_runs_at_once_load_a_database_once(own_home, tmp_path):
    a, b, c = (dumped(tmp_path, name, ONE_ROW) for name in "abc")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda databases: loads_of(*databases), [(a, b), (b, c)])
    assert sorted(first + second) == ["a", "b", "c"]
    assert loads_of(a, b, c) == []


def test_missing_dumps_are_named():
    message = refusal(DEPOT, Database("alien", "postgresql"))
    assert "alien: its dumps are missing (2 tasks: alien_1, alien_2)" in message
    assert "--birdi-db" in message


def test_named_binaries_are_never_replaced_by_others(tmp_path):
    (tmp_path / "pg_ctl").touch()
    assert "no such file" in refusal(DEPOT, postgresql_exec="/nowhere/pg_ctl")
    assert f"{tmp_path} has no postgres" in refusal(DEPOT, postgresql_exec=str(tmp_path / "pg_ctl"))


def test_missing_binaries_come_with_the_install_line(monkeypatch):
    monkeypatch.setattr(installation, "_candidates", list)
    assert "birdi setup postgres" in refusal(DEPOT)
