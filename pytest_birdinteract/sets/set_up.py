"""What `birdi setup` keeps for each official set.

A set's folder holds `setup.json` and the files that it names. Those are never changed once it names them,
and it is replaced in one step, so a set-up that fails or is killed leaves the earlier one working.
"""

from dataclasses import dataclass, field
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import birdi_home, write_atomically
from pytest_birdinteract.core.formats.versioned import Format, NewerFormat
from pytest_birdinteract.core.releases import RELEASES, Release, how_to_get_databases, how_to_get_gold

RECORD_NAME = "setup.json"


@dataclass(frozen=True)
class SetUp:
    """The stored record of what `birdi setup` keeps for one set.

    `data`, `gold` and `dumps` are names in the set's folder. `source` is where the data came from.
    """

    data: str
    source: str
    gold: str | None = None
    dumps: str | None = None
    db_url: str | None = field(default=None, repr=False)


SET_UP = Format(SetUp)


def store_folder(name: str) -> Path:
    return birdi_home() / "sets" / name


def read_set_up(name: str) -> SetUp | None:
    path = store_folder(name) / RECORD_NAME
    try:
        return SET_UP.read(path.read_bytes(), SetUp)
    except NewerFormat:
        raise UsageError(f"{path} was written by a newer pytest-birdinteract. Upgrade to use it.") from None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check BIRDI_HOME.") from None
    except ValueError:
        raise UsageError(f"{path} is damaged. Delete it, and run `birdi setup {name}` again.") from None


def write_set_up(name: str, set_up: SetUp) -> None:
    write_atomically(store_folder(name) / RECORD_NAME, SET_UP.write(set_up, indent=2), private=True)


def require_set_up(name: str) -> SetUp:
    set_up = read_set_up(name)
    if set_up is None or not (store_folder(name) / set_up.data).is_dir():
        raise UsageError(_not_set_up(RELEASES[name]))
    return set_up


def set_up_folder(name: str) -> Path:
    """The folder of a release's public files. Raises `UsageError`, with the way to get them, if absent."""
    return store_folder(name) / require_set_up(name).data


def _not_set_up(release: Release) -> str:
    needs = [f"the public files: `birdi setup {release.name}` downloads {release.repo}, or takes --from DIR"]
    command = f"birdi setup {release.name}"
    if release.gold_subject:
        needs.append(f"the gold: {how_to_get_gold(release.name)}")
        command += " --gold FILE"
    else:
        needs.append("Lite's tasks and gold, but not its databases: `birdi setup lite --gold FILE`")
    if release.dumps_url:
        needs.append(f"the databases: {how_to_get_databases(release)}")
        command += " --dumps ZIP"
    return "\n".join(
        [
            f"The set {release.name} is not set up in {birdi_home()}. It needs:",
            *(f"  - {need}" for need in needs),
            f"Then run: {command}",
            "To try the plugin with no set-up, use the set demo.",
        ]
    )
