"""Finds the git commit that a run is started from."""

import os
import re
import subprocess

_STATUS = ("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no")
_COMMIT = re.compile(r"[0-9a-f]{40,64}")
# A CI job's container may lack git, or git may refuse a checkout that another user owns.
_CI_VARIABLES = ("GITHUB_SHA", "CI_COMMIT_SHA")
_SECONDS = 10


def current_commit() -> tuple[str | None, bool]:
    """The working folder's commit, if it has one, and whether a tracked file differs from it."""
    try:
        status = subprocess.run(
            _STATUS, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=True
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        named = (os.environ.get(name, "") for name in _CI_VARIABLES)
        return next(filter(_COMMIT.fullmatch, named), None), False
    lines = status.splitlines()
    heads = (line.removeprefix("# branch.oid ") for line in lines)
    commit = next(filter(_COMMIT.fullmatch, heads), None)
    return commit, commit is not None and not all(line.startswith("#") for line in lines)
