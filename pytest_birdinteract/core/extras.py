"""Says how to install an optional extra that is missing."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from urllib.parse import unquote

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.secrets import hide_passwords

_PROJECT = "pytest-birdinteract"
_MODULES = {"mcp": ("mcp", "uvicorn"), "serve": ("starlette", "uvicorn")}


def require_extra(extra: str, needed_by: str, modules: Sequence[str] = ()) -> None:
    """`modules` are those of an extra that is not listed here, such as an engine's."""
    missing = [name for name in modules or _MODULES[extra] if find_spec(name) is None]
    if extra == "mcp" and not missing and not _has_mcp_2():
        missing = ["mcp 2"]
    if missing:
        raise UsageError(
            f"{needed_by} needs {' and '.join(missing)}. Install the extra:\n"
            f"  pip install '{_PROJECT}[{extra}]'\n"
            f"or, if {_PROJECT} is to come from a checkout or a git URL:\n"
            f"  pip install {_from_source(extra)}"
        )


def _has_mcp_2() -> bool:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return not version("mcp").startswith(("0.", "1."))
    except PackageNotFoundError:
        return False


def _from_source(extra: str) -> str:
    """pip records where a package came from, unless that was an index."""
    from importlib.metadata import distribution

    origin = json.loads(distribution(_PROJECT).read_text("direct_url.json") or "{}")
    url = hide_passwords(origin.get("url", ""))
    if "vcs_info" in origin:
        return f"'{_PROJECT}[{extra}] @ {origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}'"
    editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
    return f"{editable}'{unquote(url.removeprefix('file://')) if url.startswith('file:') else '.'}[{extra}]'"
