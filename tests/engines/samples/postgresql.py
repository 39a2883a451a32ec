from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

MARKS = [pytest.mark.postgres]


@contextmanager
def source(request, folder, script):
    server = request.getfixturevalue("existing_server")
    server.query("CREATE DATABASE pantry")
    server.query(script, "pantry")
    yield urlsplit(server.url)._replace(path="/pantry").geturl()
    server.query("DROP DATABASE pantry")
