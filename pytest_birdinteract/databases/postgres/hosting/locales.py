"""Gets the official collation for a private server."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from pytest_birdinteract.databases.postgres.hosting.templates import OFFICIAL_COLLATION

_FALLBACKS = ("C.UTF-8", "C")


def installed_locale() -> str:
    """The official locale as this system spells it, or the best one that it has."""
    try:
        listed = subprocess.run(["locale", "-a"], capture_output=True, env=_environment()).stdout
    except OSError:
        listed = b""
    by_key = {_key(name): name for name in listed.decode(errors="replace").split()}
    return next((by_key[_key(n)] for n in (OFFICIAL_COLLATION, *_FALLBACKS) if _key(n) in by_key), "C")


def is_official(locale: str) -> bool:
    return _key(locale) == _key(OFFICIAL_COLLATION)


def has_sources() -> bool:
    return bool(shutil.which("localedef")) and Path("/usr/share/i18n/locales/en_US").exists()


def compile_official_locale(folder: Path) -> bool:
    """Put the official locale in `folder`, for LOCPATH, if this system has its sources."""
    target = folder / OFFICIAL_COLLATION
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        command = ["localedef", "-i", "en_US", "-f", "UTF-8", str(target)]
        # Status 1 means warnings, with the locale written.
        if (
            subprocess.run(command, capture_output=True).returncode in (0, 1)
            and (target / "LC_COLLATE").exists()
        ):
            return True
    shutil.rmtree(folder, ignore_errors=True)
    return False


def _environment() -> dict[str, str]:
    """The server does not see the user's LOCPATH, so this search must not."""
    return {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}


def _key(name: str) -> str:
    return name.lower().replace("-", "")
