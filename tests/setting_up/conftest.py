"""A stand-in for the Hugging Face hub on loopback, and an empty store for each test."""

import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

HEAD_COMMIT = "1" * 40
_ROUTE = re.compile(r"(?:/api)?/datasets/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)")


class Hub(ThreadingHTTPServer):
    """`repos` maps a dataset's name to a folder. Files whose names are in `failing` get a 403."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repos, self.failing, self.revisions, self.downloads = {}, set(), set(), []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        repo, kind, revision, name = _ROUTE.fullmatch(unquote(urlsplit(self.path).path)).groups()
        if repo not in self.server.repos:
            return self._send(404, b"", {"X-Error-Code": "RepoNotFound"})
        self.server.revisions.add(revision)
        commit = HEAD_COMMIT if revision == "main" else revision
        folder = self.server.repos[repo]
        files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        if kind == "resolve":
            return self._send_file(name, files[name], commit)
        tree = [
            {"type": "file", "path": n, "size": len(data), "oid": _etag(data)} for n, data in files.items()
        ]
        info = {"id": repo, "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        return self._send(200, json.dumps(tree if kind == "tree" else info).encode(), {})

    def do_HEAD(self):
        self.do_GET()

    def _send_file(self, name, data, commit):
        if name in self.server.failing:
            return self._send(403, b"", {})
        if self.command == "GET":
            self.server.downloads.append(name)
        return self._send(200, data, {"X-Repo-Commit": commit, "ETag": f'"{_etag(data)}"'})

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_arguments):
        pass


def _etag(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """Every test here has it, so that none can reach the real hub."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """It shares the session's cache of loaded databases, which saves an initdb for each test."""
    cache = Path(os.environ["BIRDI_HOME"]) / "postgres"
    cache.mkdir(exist_ok=True)
    home = tmp_path / "home"
    home.mkdir()
    (home / "postgres").symlink_to(cache)
    monkeypatch.setenv("BIRDI_HOME", str(home))
    return home
