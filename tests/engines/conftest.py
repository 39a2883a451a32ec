from contextlib import closing

import pytest

from pytest_birdinteract.engines.registry import connect
from tests.engines.shop import DUMPS
from tests.hosting.hosted import dumped, host


def _hosted(dialect, tmp_path_factory):
    shop = dumped(tmp_path_factory.mktemp(dialect), "shop", DUMPS[dialect], dialect=dialect)
    with host(shop) as hosted, closing(connect(hosted.access)) as engine:
        yield hosted.access, engine


@pytest.fixture(scope="session")
def sqlite_shop(tmp_path_factory):
    yield from _hosted("sqlite", tmp_path_factory)


@pytest.fixture(scope="session")
def postgresql_shop(tmp_path_factory):
    yield from _hosted("postgresql", tmp_path_factory)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def dialect(request):
    """A module about one engine overrides this."""
    return request.param


@pytest.fixture
def access(request, dialect):
    return request.getfixturevalue(f"{dialect}_shop")[0]


@pytest.fixture
def engine(request, dialect):
    return request.getfixturevalue(f"{dialect}_shop")[1]


@pytest.fixture
def database(engine):
    with closing(engine.open("shop")) as opened:
        yield opened
