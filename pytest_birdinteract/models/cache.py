"""The model cache: results of model calls that outlive a run, a file each, named by a hash of the call."""

import re
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.files import write_atomically
from pytest_birdinteract.core.fingerprints import cache_key
from pytest_birdinteract.core.formats.calls import CACHE_ENTRY
from pytest_birdinteract.core.formats.versioned import NewerFormat
from pytest_birdinteract.core.secrets import MASK, hide_secret_args
from pytest_birdinteract.core.settings import ModelSpec
from pytest_birdinteract.models.calls import Call
from pytest_birdinteract.models.results import CallResult

ADDRESS_ARGS = ("api_base", "base_url")
_TRANSPORT_ARGS = ("timeout", "request_timeout", "max_retries", "num_retries", "ssl_verify")
_PRICE_ARGS = ("input_cost_per_token", "output_cost_per_token")

# Each format has its own subfolder, so that versions can share a cache.
_FORMAT = "v1"
_LOOPBACK = re.compile(r"//(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:\d+)?(?=/|$)")


def deciding_args(spec: ModelSpec) -> dict[str, Any]:
    """All but keys, timeouts, retries and prices, which change between jobs of one experiment."""
    return {
        name: value
        for name, value in hide_secret_args(spec.args).items()
        if name not in _TRANSPORT_ARGS + _PRICE_ARGS and value != MASK
    }


def has_entries(folder: Path) -> bool:
    return any((folder / _FORMAT).glob("*/*.json"))


def entry_path(folder: Path, spec: ModelSpec, call: Call) -> Path:
    key = cache_key(spec.name, _keyed_args(spec), call.fingerprint, call.repeat, call.occurrence)
    return folder / _FORMAT / key[:2] / f"{key[2:]}.json"


def read_entry(path: Path) -> CallResult | None:
    """A damaged entry is a miss."""
    try:
        result = CACHE_ENTRY.read(path.read_bytes(), CallResult)
    except (OSError, ValueError, NewerFormat):
        return None
    return result if result.reply or result.overflow else None


def write_entry(path: Path, result: CallResult) -> None:
    """Raises `OSError`."""
    write_atomically(path, CACHE_ENTRY.write(result))


def _keyed_args(spec: ModelSpec) -> dict[str, Any]:
    """A local server's port changes between jobs, and does not change a reply."""
    return {"temperature": 0} | {
        name: _LOOPBACK.sub("//localhost", str(value)).rstrip("/")
        if name in ADDRESS_ARGS and value
        else value
        for name, value in deciding_args(spec).items()
    }
