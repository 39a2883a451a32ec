from contextlib import ExitStack
from dataclasses import replace
from functools import cache

import pytest

from tests.grading.depot import DIALECTS, Depot, host_depot


@pytest.fixture(scope="session")
def open_depot(tmp_path_factory):
    """`open_depot("sqlite", fast_paths=False)`. Each engine's server starts once, when first needed."""
    with ExitStack() as resources:

        @cache
        def access_to(dialect):
            return resources.enter_context(host_depot(tmp_path_factory.mktemp("depot"), dialect)).access

        @cache
        def open_with(dialect, **changes):
            depot = Depot(replace(access_to(dialect), **changes))
            resources.callback(depot.engine.close)
            return depot

        yield open_with


@pytest.fixture(scope="session", params=DIALECTS)
def depot(request, open_depot):
    return open_depot(request.param)
