from contextlib import contextmanager

import pytest

MARKS = []


@contextmanager
def source(request, folder, script):
    server = request.getfixturevalue("live_mysql")
    server.load("pantry", script)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PANTRY_URL", server.url("pantry"))
        yield server.url("pantry")
    server.admin("DROP DATABASE pantry")
