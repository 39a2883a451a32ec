"""Finds the files of the google-adk library from which the `adk` protocol reads four sentences."""

from importlib.metadata import distributions
from pathlib import Path

from pytest_birdinteract.core.files import birdi_home
from pytest_birdinteract.protocols.words.official_copy import file_hash

VERSION = "2.17.1"
IDENTITY = "google/adk/flows/llm_flows/prompt/_identity.py"
ERROR_HANDLER = "google/adk/flows/llm_flows/tools/_error_handler.py"
FUNCTION_TOOL = "google/adk/tools/function_tool.py"
HASHES = {
    IDENTITY: "5d5c4469f870dd14a2df721a19140c3604d45eebe544a008d5e8256e85734bc0",
    ERROR_HANDLER: "f3b71277565142ef9e15f9167ba457bfc9cf210de89ec7e3d0d69a960948c52f",
    FUNCTION_TOOL: "7341d9928511a2a2aae33fb36c9d0c1597fc7e7217783261f87ea184bb8a8ce5",
}


def stored_folder() -> Path:
    """Where `birdi setup official` keeps the files. The name holds the version of that folder's format."""
    return birdi_home() / "official" / f"v1-google-adk-{VERSION}"


def find_files() -> Path | None:
    """The folder that has the files unchanged: the stored one, or else an installation's."""
    installed = (Path(str(each.locate_file(""))) for each in distributions(name="google-adk"))
    return stored_folder() if has_files(stored_folder()) else next(filter(has_files, installed), None)


def has_files(folder: Path) -> bool:
    try:
        return all(file_hash((folder / name).read_bytes()) == pinned for name, pinned in HASHES.items())
    except OSError:
        return False
