"""Downloads a release's public files."""

import os
from pathlib import Path

from pytest_birdinteract.datasets.releases import Release
from pytest_birdinteract.support.secrets import hide_passwords
from pytest_birdinteract.values.errors import UsageError


def download(release: Release, cache: Path) -> Path:
    """Returns the folder of the files. What an earlier attempt left in `cache` is not fetched again."""
    from huggingface_hub import HfApi

    hub = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    try:
        # With no connection, `snapshot_download` may pass off a half-filled cache as the release.
        expected = hub.list_repo_files(release.repo, repo_type="dataset", revision=release.revision)
        folder = Path(
            hub.snapshot_download(
                release.repo, repo_type="dataset", revision=release.revision, cache_dir=cache
            )
        )
    except Exception as error:  # Its HTTP library, and so its errors, differ between versions.
        reason = hide_passwords(" ".join(str(error).split())) or type(error).__name__
        raise _failure(release, reason) from None
    if missing := [name for name in expected if not (folder / name).exists()]:
        raise _failure(release, f"{missing[0]} did not arrive")
    return folder


def _failure(release: Release, reason: str) -> UsageError:
    revision = f" at revision {release.revision}" if release.revision else ""
    return UsageError(
        f"Cannot download the Hugging Face dataset {release.repo}{revision}: {reason.rstrip('.')}.\n"
        "Run the command again to go on where it stopped, or get the files another way and pass --from DIR."
    )
