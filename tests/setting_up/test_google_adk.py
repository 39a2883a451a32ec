"""How `birdi setup official` gets google-adk's files, with the real pip and a folder as its only index."""

import os
import shutil
import zipfile
from importlib.metadata import distribution

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.protocols.words import google_adk
from pytest_birdinteract.sets.setup import official
from tests.setting_up.test_official_copy import archive, checkout, files_of  # noqa: F401
from tests.support.adk_checkout import write_adk_checkout
from tests.support.made_sets import gold_record, task_record, write_set

INFO = "google_adk-2.17.1.dist-info"
METADATA = "Metadata-Version: 2.1\nName: google-adk\nVersion: 2.17.1\nRequires-Dist: absent\n"
PUBLISHED = {name: distribution("google-adk").locate_file(name).read_bytes() for name in google_adk.HASHES}

pytestmark = pytest.mark.usefixtures("archive")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Hides the installed google-adk, and puts a wheel with the given files in an empty index."""
    index = tmp_path / "index"
    index.mkdir()
    monkeypatch.setattr(google_adk, "distributions", lambda name: [])
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    (tmp_path / "uv.toml").write_text(f"no-index = true\nno-cache = true\nfind-links = ['{index}']\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))

    def write(files):
        about = {
            f"{INFO}/METADATA": METADATA,
            f"{INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{INFO}/RECORD": "",
        }
        with zipfile.ZipFile(index / "google_adk-2.17.1-py3-none-any.whl", "w") as wheel:
            for name, content in {**files, **about, "google/adk/other.py": ""}.items():
                wheel.writestr(name, content)

    return write


@pytest.mark.postgres
def test_a_run_stops_until_the_files_are_fetched(run_birdi, publish, tmp_path):
    folder = write_set(tmp_path / "set", [task_record() | gold_record()], dialect="postgresql")
    prompts = write_adk_checkout(tmp_path / "copy")

    def reward():
        with Benchmark(folder, prompts=prompts) as bench, bench.episode(bench.task_ids[0]) as episode:
            episode.submit_sql(gold_record()["sol_sql"][0])
            return episode.reward

    with pytest.raises(UsageError, match="Run `birdi setup official`"):
        reward()
    publish(PUBLISHED)
    assert run_birdi("setup", "official").code == 0
    assert files_of(google_adk.stored_folder()) == PUBLISHED
    assert reward() == 0.7

    (google_adk.stored_folder() / google_adk.IDENTITY).write_text("changed = 1")
    with pytest.raises(UsageError, match="missing or changed"):
        reward()


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_uv_fetches_them_where_there_is_no_pip(run_birdi, publish, monkeypatch):
    monkeypatch.setattr(official, "find_spec", lambda name: None)
    monkeypatch.delenv("PIP_FIND_LINKS")
    publish(PUBLISHED)
    assert run_birdi("setup", "official").code == 0
    assert files_of(google_adk.stored_folder()) == PUBLISHED


def test_an_installation_is_copied_even_if_the_repository_is_out_of_reach(run_birdi, archive):  # noqa: F811
    archive.status = 503
    assert run_birdi("setup", "official").code == 2
    assert files_of(google_adk.stored_folder()).keys() == {*PUBLISHED, f"{INFO}/licenses/LICENSE"}


@pytest.mark.parametrize("phrase", ["No matching distribution", "other hashes", "without pip or uv"])
def test_a_failed_fetch_says_why_and_keeps_the_official_copy(run_birdi, publish, monkeypatch, phrase):
    if phrase == "other hashes":
        publish(PUBLISHED | {google_adk.IDENTITY: b"changed = 1"})
    if phrase == "without pip or uv":
        monkeypatch.setattr(official, "find_spec", lambda name: None)
        monkeypatch.delenv("UV", raising=False)
        monkeypatch.setenv("PATH", "")

    done = run_birdi("setup", "official")

    assert (done.code, phrase in done.err) == (2, True), done.err
    assert official.has_official_copy() and not google_adk.stored_folder().exists()
