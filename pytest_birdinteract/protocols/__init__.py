"""The protocols. Each sub-package has a `PROTOCOL`, whose name is a value of `--birdi-protocol`."""

from importlib import import_module

from pytest_birdinteract.protocols.base import Protocol
from pytest_birdinteract.values.errors import UsageError

NATIVE = Protocol()


def find_protocol(name: str) -> Protocol:
    if name == NATIVE.name:
        return NATIVE
    module = f"{__name__}.{name}"
    try:
        protocol: Protocol = import_module(module).PROTOCOL
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise UsageError(
            f"This installation has no protocol {name!r}. Use the release of pytest-birdinteract that has it."
        ) from None
    return protocol
