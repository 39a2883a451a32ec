"""`birdi setup official`, with a stand-in for the archive on loopback."""

import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_birdinteract.protocols.words.official_copy import file_hash, stored_copy
from pytest_birdinteract.sets.setup import official
from tests.setting_up.test_setup import gold, mini  # noqa: F401
from tests.support.environment import CHECKOUT, needs_checkout
from tests.support.official_checkout import ADK_AGENT, write_checkout


class Archive(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def packed(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"repository-abc/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A look-alike, whose hashes stand in for the pinned ones."""
    folder = write_checkout(tmp_path / "checkout")
    hashes = {name: file_hash(content) for name, content in files_of(folder).items()}
    monkeypatch.setattr(official, "pinned_hashes", lambda: hashes)
    return folder


@pytest.fixture
def archive(checkout, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Archive) as server:
        server.status, server.requests = 200, 0
        server.body = packed({**files_of(checkout), "../outside.py": b"", "picture.png": b""})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("BIRDI_OFFICIAL_URL", f"http://127.0.0.1:{server.server_port}/archive.tar.gz")
        yield server
        server.shutdown()


def test_it_downloads_once_and_keeps_only_the_known_files(run_birdi, archive, checkout):
    assert [run_birdi("setup", "official").code for _ in range(2)] == [0, 0]
    assert (archive.requests, files_of(stored_copy())) == (1, files_of(checkout))

    (stored_copy() / ADK_AGENT).write_text("changed = 1")
    assert run_birdi("setup", "official").code == 0
    assert files_of(stored_copy()) == files_of(checkout)


@pytest.mark.parametrize("fault", ["status", "cut short", "a page", "another commit"])
def test_a_bad_download_is_refused_with_another_way(fault, run_birdi, archive, checkout):
    bodies = {
        "cut short": archive.body[:-200],
        "a page": b"<html>",
        "another commit": packed({ADK_AGENT: b""}),
    }
    archive.status, archive.body = 503 if fault == "status" else 200, bodies.get(fault, b"")

    done = run_birdi("setup", "official")

    assert (done.code, stored_copy()) == (2, None)
    assert "birdi setup official --from DIR" in done.err


def test_a_folder_with_windows_line_ends_is_taken_and_an_edited_one_is_not(run_birdi, checkout):
    for name, content in files_of(checkout).items():
        (checkout / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert run_birdi("setup", "official", "--from", checkout).code == 0
    kept = files_of(stored_copy())

    (checkout / ADK_AGENT).write_text("changed = 1")
    done = run_birdi("setup", "official", "--from", checkout)

    assert done.code == 2 and f"Missing or changed: {ADK_AGENT}" in done.err
    assert files_of(stored_copy()) == kept


def test_setting_up_a_set_gets_the_copy_or_says_how(run_birdi, run_pytest, archive, mini, gold):  # noqa: F811
    archive.status = 503
    done = run_birdi("setup", "mini", "--from", mini, "--gold", gold)
    assert done.code == 0 and "will run under the native protocol" in done.out
    run = run_pytest("--birdi-set=mini", "--birdi-agent=oracle")
    assert run.report["run"]["protocol"] == "native"
    assert "run `birdi setup official`" in " ".join(run.output.split())
    chosen = run_pytest("--birdi-set=mini", "--birdi-agent=oracle", "--birdi-protocol=native")
    assert "setup official" not in " ".join(chosen.output.split())

    archive.status = 200
    assert "native" not in run_birdi("setup", "mini").out
    assert stored_copy()


def test_an_official_set_that_lacks_tasks_is_not_comparable(run_birdi, run_pytest, archive, mini, gold):  # noqa: F811
    assert run_birdi("setup", "mini", "--from", mini, "--gold", gold).code == 0
    run = run_pytest("--birdi-set=mini", "--birdi-agent=oracle", "--birdi-protocol=native")
    reason = f"a set of {len(run.tasks)} tasks, where the published one has 300"
    assert reason in run.report["run"]["not_comparable"]


@needs_checkout
def test_the_real_copy_makes_an_official_set_follow_its_protocol(run_birdi, run_pytest, mini, gold):  # noqa: F811
    assert run_birdi("setup", "official", "--from", CHECKOUT).code == 0
    assert run_birdi("setup", "mini", "--from", mini, "--gold", gold).code == 0

    protocols = [
        run_pytest(f"--birdi-set={name}", "--birdi-agent=oracle", "--birdi-sample=1").report["run"][
            "protocol"
        ]
        for name in ("mini", "demo")
    ]

    assert protocols == ["paper", "native"]
