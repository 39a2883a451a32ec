"""`birdi setup postgres`, from a channel on loopback whose package wraps this machine's PostgreSQL."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from pytest_birdinteract.engines.postgres.hosting import installation
from pytest_birdinteract.entry.cli import setup
from pytest_birdinteract.entry.cli.main import main
from tests.hosting.hosted import ONE_ROW, dumped, host, read, refusal
from tests.support.made_sets import task_record, write_set

pytest.importorskip("rattler")
pytestmark = pytest.mark.postgres

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
# Like the real programs, it needs a file at the path that the installer writes into it.
WRAPPER = f"""#!/bin/sh
[ "$1" = --version ] && echo 'postgres (PostgreSQL) 14.99' && exit
cat {PLACEHOLDER}/share/zoneinfo >/dev/null && exec '{{}}' "$@"
"""


def package(version, programs):
    files = {f"bin/{name}": WRAPPER.format(programs / name) for name in ("postgres", "initdb")}
    record = {"name": "postgresql", "version": version, "build": "0", "build_number": 0, "subdir": "noarch"}
    files["info/has_prefix"] = "\n".join(files)
    files["share/zoneinfo"] = "zones"
    files["info/files"] = "\n".join(name for name in files if not name.startswith("info/"))
    files["info/index.json"] = json.dumps(record)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text.encode()), 0o700
            archive.addfile(entry, io.BytesIO(text.encode()))
    data = packed.getvalue()
    return data, record | {"depends": [], "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        data = self.server.files.get(urlsplit(self.path).path.removeprefix("/mirror/conda-forge/"))
        if self.path.endswith(".tar.bz2"):
            self.server.downloads.append(self.path)
            self.server.asked.set()
            self.server.may_answer.wait(60)
        self.send_response(200 if data else 404)
        self.send_header("Content-Length", str(len(data or b"")))
        self.end_headers()
        if data and self.command == "GET":
            self.wfile.write(data)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_arguments):
        pass


@contextmanager
def serving(files):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.downloads, server.url = files, [], f"http://127.0.0.1:{server.server_port}"
        server.asked, server.may_answer = threading.Event(), threading.Event()
        server.may_answer.set()
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def condarc(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("CONDA", "MAMBA", "PIXI", "XDG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".condarc"


@pytest.fixture(autouse=True)
def mirror(condarc):
    programs = installation.find_binaries(None).folder
    made = {f"postgresql-{version}-0.tar.bz2": package(version, programs) for version in ("14.99", "18.1")}
    files = {f"noarch/{name}": data for name, (data, _) in made.items()}
    index = {"packages": {name: record for name, (_, record) in made.items()}}
    with serving(files | {"noarch/repodata.json": json.dumps(index).encode()}) as server:
        condarc.write_text(f"channel_alias: {server.url}/mirror\n")
        yield server


def test_private_servers_use_it_wherever_the_home_is_and_other_caches_stay(
    home, tmp_path, monkeypatch, capfd
):
    shop, usual = dumped(tmp_path, "shop", ONE_ROW), installation.find_binaries(None)

    def loads(**settings):
        messages = []
        with host(shop, progress=messages.append, **settings) as hosted:
            assert read(hosted, "shop", "TABLE t") == [(1,)]
        return any(message.startswith("Loaded") for message in messages)

    loads()
    assert main(["setup", "postgres"]) == 0
    assert "PostgreSQL 14.99 is ready" in capfd.readouterr().out
    moved = home.rename(tmp_path / "moved")
    # Under root, the server's user cannot enter it.
    moved.chmod(0o700)
    monkeypatch.setenv("BIRDI_HOME", str(moved))
    assert installation.find_binaries(None).version == "14.99"
    assert loads()
    assert not loads(postgresql_exec=str(usual.folder))


@pytest.mark.parametrize(
    "text",
    [
        "custom_channels: {conda-forge: URL/mirror/}",
        "mirrored_channels: {conda-forge: [URL/mirror/conda-forge]}",
        "channels: [defaults, URL/mirror/conda-forge/]",
    ],
)
def test_each_way_to_name_a_mirror_overrules_the_alias(mirror, condarc, text):
    condarc.write_text(f"channel_alias: {mirror.url}/empty\n{text.replace('URL', mirror.url)}")
    assert main(["setup", "postgres"]) == 0


def test_it_goes_through_condas_proxy(mirror, condarc):
    with serving(mirror.files) as proxy:
        condarc.write_text(f"{condarc.read_text()}proxy_servers: {{http: '{proxy.url}'}}")
        assert main(["setup", "postgres"]) == 0
    assert len(proxy.downloads) == 1 and not mirror.downloads


def test_after_a_kill_two_at_once_install_it_once(mirror, home):
    code = (
        "from pytest_birdinteract.entry.cli.main import main; raise SystemExit(main(['setup', 'postgres']))"
    )
    command = [sys.executable, "-c", code]
    mirror.may_answer.clear()
    with subprocess.Popen(command) as killed:
        assert mirror.asked.wait(60)
        killed.kill()
    assert not installation.find_binaries(None).is_own
    mirror.asked.clear()
    mirror.downloads.clear()
    with subprocess.Popen(command) as first:
        assert mirror.asked.wait(60)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as second:
            waiting = second.stderr.readline()
            mirror.may_answer.set()
    assert waiting.startswith("Waiting for another")
    assert (first.returncode, second.returncode, len(mirror.downloads)) == (0, 0, 1)
    assert not list(home.glob("*.partial"))


def test_a_damaged_installation_is_named_and_mended(home, tmp_path):
    main(["setup", "postgres"])
    shutil.rmtree(home / "postgresql-14/bin")
    assert "Run `birdi setup postgres` again" in refusal(dumped(tmp_path, "shop", ONE_ROW))
    assert main(["setup", "postgres"]) == 0
    assert installation.find_binaries(None).version == "14.99"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("channel_alias: http://me:hunter2@PLACE/empty", "Cannot install postgresql 14"),
        ("channel_alias: http://PLACE/t/hunter2/empty", "Cannot install postgresql 14"),
        ("channel_alias: [http://me:hunter2@PLACE", ".condarc cannot be read"),
    ],
)
def test_a_failure_is_explained_without_the_password(mirror, condarc, home, capfd, text, words):
    condarc.write_text(text.replace("PLACE", urlsplit(mirror.url).netloc))
    assert main(["setup", "postgres"]) != 0
    message = capfd.readouterr().err
    assert words in message and "hunter2" not in message
    assert not list(home.glob("postgresql-14*/"))


@pytest.mark.parametrize("answer", [None, "n", ""])
def test_setting_up_lite_offers_it(tmp_path, monkeypatch, capfd, answer):
    lite = write_set(tmp_path / "lite", [task_record(1)], dialect="postgresql", script=None)
    monkeypatch.setattr(installation, "_candidates", list)
    monkeypatch.setattr(setup, "_is_at_a_terminal", lambda: answer is not None)
    monkeypatch.setattr("builtins.input", lambda _question: answer)
    assert main(["setup", "lite", "--from", str(lite)]) == 0
    out = capfd.readouterr().out
    assert ("14.99 is ready" if answer == "" else "`birdi setup postgres` installs it") in out
