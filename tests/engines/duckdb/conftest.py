from contextlib import closing

import pytest

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.registry import connect
from tests.engines.duckdb.warehouse import make_warehouse
from tests.hosting.hosted import host


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    pytest.importorskip("duckdb", reason="pip install 'pytest-birdinteract[duckdb]'")
    return make_warehouse(tmp_path_factory.mktemp("dbt") / "dev.duckdb")


@pytest.fixture(scope="session")
def duckdb_shop(warehouse):
    before = warehouse.read_bytes()
    with (
        host(Database("shop", "duckdb", file=warehouse)) as hosted,
        closing(connect(hosted.access)) as opener,
    ):
        yield hosted.access, opener
    assert warehouse.read_bytes() == before
    assert list(warehouse.parent.iterdir()) == [warehouse]


@pytest.fixture
def dialect():
    return "duckdb"
