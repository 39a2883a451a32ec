"""The old name of `registry.py`, until its last importers have moved."""

from pytest_birdinteract.engines.registry import (
    ENGINES,
    connect,
    host_databases,
    read_catalog,
    require_connections,
    server_url,
)

BACKENDS = ENGINES
__all__ = ["BACKENDS", "connect", "host_databases", "read_catalog", "require_connections", "server_url"]
