import pickle
import subprocess
import sys

_WORKER = """
import pickle, sys
from contextlib import closing
from pytest_birdinteract.engines.registry import connect

with closing(connect(pickle.load(sys.stdin.buffer))) as engine, closing(engine.open("shop")) as database:
    assert database.read(["SELECT 1"]).rows == [(1,)]
print(*sys.modules)
"""


def test_a_worker_loads_its_own_driver_and_no_hosting(access):
    output = subprocess.check_output([sys.executable, "-c", _WORKER], input=pickle.dumps(access))
    modules = output.decode().split()
    assert ("psycopg2" in modules) == (access.dialect == "postgresql")
    assert not [name for name in modules if name.startswith("pytest_birdinteract") and ".hosting" in name]
