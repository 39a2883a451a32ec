import pytest

from tests.released.stored import copy_into


@pytest.fixture
def stored(pytester, monkeypatch):
    """The working folder, holding a copy of the release's files. Its `home` is BIRDI_HOME."""
    copy_into(pytester.path)
    monkeypatch.setenv("BIRDI_HOME", str(pytester.path / "home"))
    return pytester.path
