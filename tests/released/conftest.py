import pytest

from tests.released.stored import copy_into


@pytest.fixture
def release():
    """Which release's files `stored` holds. A test is parametrized to get another."""
    return "v1"


@pytest.fixture
def stored(pytester, monkeypatch, release):
    """The working folder, holding a copy of the release's files. Its `home` is BIRDI_HOME."""
    copy_into(pytester.path, release)
    monkeypatch.setenv("BIRDI_HOME", str(pytester.path / "home"))
    return pytester.path
