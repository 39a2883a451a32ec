"""Takes the SQL files out of a zip that came from elsewhere."""

import os
import shutil
import stat
import zipfile
from pathlib import Path, PureWindowsPath

from pytest_birdinteract.datasets.folders import is_clutter
from pytest_birdinteract.datasets.problems import BadInput, Place, quoted, refusal
from pytest_birdinteract.datasets.text import MEGABYTE

_GIGABYTE = 1024 * MEGABYTE
_MAX_BYTES = 20 * _GIGABYTE
_MAX_ENTRIES = 20_000
# SQL text packs about tenfold. Small files are exempt, because they can do no harm.
_MAX_RATIO = 200
_HARMLESS_BYTES = 64 * MEGABYTE


def unpack_sql(archive: Path, target: Path) -> None:
    """Nothing is written unless every entry is safe."""
    try:
        with zipfile.ZipFile(archive) as opened:
            for parts, entry in _sql_entries(opened, archive).items():
                # The detour through bytes keeps accents under a locale that cannot spell them.
                path = target.joinpath(*(os.fsdecode(part.encode()) for part in parts))
                path.parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at an entry's stated size, so the sizes that were checked hold.
                with opened.open(entry) as packed, path.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (OSError, BadInput):
        raise
    except RuntimeError:
        message = "this zip is encrypted or packed in an unknown way. Unpack it, and pass the folder."
        raise refusal(Place(archive), message) from None
    except Exception as error:  # Each way of packing has errors of its own.
        message = f"this is not a whole zip file ({error}). Download it again, in a browser."
        raise refusal(Place(archive), message) from None


def _sql_entries(opened: zipfile.ZipFile, archive: Path) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    entries = opened.infolist()
    size = sum(entry.file_size for entry in entries)
    allowed = min(_MAX_BYTES, max(_HARMLESS_BYTES, archive.stat().st_size * _MAX_RATIO))
    if len(entries) > _MAX_ENTRIES or size > allowed:
        raise refusal(
            Place(archive),
            f"it unpacks to {size // MEGABYTE:,} MB in {len(entries):,} entries. The limits are "
            f"{_MAX_BYTES // _GIGABYTE} GB, {_MAX_RATIO} times its own size, and {_MAX_ENTRIES:,} entries. "
            "If you trust it, unpack it and pass the folder.",
        )
    wanted: dict[tuple[str, ...], zipfile.ZipInfo] = {}
    for entry in entries:
        # Windows' rules see both kinds of slash, and drive letters.
        path = PureWindowsPath(entry.filename)
        if path.anchor or ".." in path.parts or stat.S_ISLNK(entry.external_attr >> 16):
            message = f"the entry {quoted(entry.filename)} escapes its folder, or is a link. Use another zip."
            raise refusal(Place(archive), message)
        if entry.is_dir() or path.suffix.lower() != ".sql" or any(map(is_clutter, path.parts)):
            continue
        if wanted.setdefault(path.parts, entry) is not entry:
            raise refusal(Place(archive), f"it holds {quoted(entry.filename)} twice. Use another zip.")
    return wanted
