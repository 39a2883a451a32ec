import tempfile

import pytest

from tests.support.shortcuts import quick_folder


@pytest.fixture(scope="module", autouse=True)
def _quick_folders(quick_home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIRDI_HOME", quick_home)
        patch.setenv("TMPDIR", str(quick_folder()))
        patch.setattr(tempfile, "tempdir", str(quick_folder()))
        yield


@pytest.fixture(scope="session")
def quick_home(tmp_path_factory):
    """Keeps these tests' many databases out of the cache that other tests share."""
    # pytest picks its own folder on first use, which must not follow the patched TMPDIR.
    tmp_path_factory.getbasetemp()
    with tempfile.TemporaryDirectory(dir=quick_folder()) as home:
        yield home
