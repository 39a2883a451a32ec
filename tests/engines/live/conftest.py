from contextlib import ExitStack, closing
from itertools import count

import pytest
import yaml

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.registry import connect, host_databases
from pytest_birdinteract.sets.loading import load_task_set

HEAVY = "SELECT name FROM jars WHERE grams > 200"


@pytest.fixture(params=["mysql", pytest.param("postgresql", marks=pytest.mark.postgres), "clickhouse"])
def server(request):
    return request.getfixturevalue(f"live_{request.param}")


@pytest.fixture
def write_set(tmp_path, monkeypatch):
    """`write_set(url, tasks, **keys)` gives the path of a set whose URL is in SHOP_URL."""
    numbers = count()

    def write(address, tasks=({"gold": HEAVY},), **keys):
        monkeypatch.setenv("SHOP_URL", address)
        numbered = [{"id": f"t{at}", "request": "Which?", **task} for at, task in enumerate(tasks)]
        database = {"name": "shop", "url": "${SHOP_URL}", **keys}
        path = tmp_path / f"set{next(numbers)}.yaml"
        path.write_text(yaml.dump({"grading": "strict", "database": database, "tasks": numbered}))
        return str(path)

    return write


@pytest.fixture
def open_live(write_set):
    """`open_live(url, seconds, **keys)` gives an episode's database."""
    with ExitStack() as stack:

        def opened(address, seconds=20, **keys):
            task_set = load_task_set(write_set(address, **keys), None)
            host = host_databases(task_set, task_set.tasks, Settings("any", sql_timeout=seconds), "run")
            return stack.enter_context(closing(connect(host.access))).open("shop")

        yield opened
