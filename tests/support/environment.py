"""Keeps tests away from the developer's keys and data, and skips those whose needs are missing."""

import os
import shutil
import signal
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared"

# A copy of the official repository, for the tests that need its real files.
CHECKOUT = os.environ.get("BIRDI_OFFICIAL_CHECKOUT")
needs_checkout = pytest.mark.skipif(not CHECKOUT, reason="BIRDI_OFFICIAL_CHECKOUT names no checkout")

# Plugins of the test environment that a user would not have, and that slow every worker's start.
WITHOUT_OTHER_PLUGINS = ("-p", "no:hypothesispytest", "-p", "no:anyio")

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"

# A shell starts a background job with SIGINT ignored. The commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def require(found, what, install):
    """Skip without a program that the test needs. Under CI that would hide a gap, so fail there."""
    if not found:
        message = f"{what} is not installed. Install it with: {install}"
        if os.environ.get("CI"):
            pytest.fail(message, pytrace=False)
        pytest.skip(message)


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        pytest.skip("the outside data in ../shared is absent")
    if item.get_closest_marker("postgres"):
        found = shutil.which("pg_ctl") or list(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        require(found, "PostgreSQL", "apt-get install postgresql (or: brew install postgresql)")


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """One BIRDI_HOME serves a whole session, so that its loaded databases are reused."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIRDI_HOME", str(tmp_path_factory.mktemp("birdi-home")))
        # No test may reach for the real repository.
        patch.setenv("BIRDI_OFFICIAL_URL", (tmp_path_factory.getbasetemp() / "no-archive").as_uri())
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_", "PYTEST_XDIST_")):
                patch.delenv(name)
        yield
