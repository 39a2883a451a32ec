"""Finds a protocol by its name. Each has a folder, whose `protocol.py` defines `PROTOCOL`."""

from importlib import import_module

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.protocols.base import BenchmarkProtocol

NATIVE = BenchmarkProtocol()


def find_protocol(name: str) -> BenchmarkProtocol:
    if name == NATIVE.name:
        return NATIVE
    folder = f"{__package__}.{name}"
    try:
        protocol: BenchmarkProtocol = import_module(f"{folder}.protocol").PROTOCOL
    except ModuleNotFoundError as error:
        if error.name not in (folder, f"{folder}.protocol"):
            raise
        raise UsageError(
            f"This installation has no protocol {name!r}. Use the release of pytest-birdinteract that has it."
        ) from None
    return protocol
