from contextlib import closing, contextmanager
from importlib.util import find_spec

import pytest

MARKS = [pytest.mark.skipif(not find_spec("duckdb"), reason="pip install 'pytest-birdinteract[duckdb]'")]


def connected(file, **options):
    """A user's own connection. Left to itself, DuckDB downloads the extensions that SQL needs."""
    import duckdb

    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return closing(duckdb.connect(file, config=config, **options))


@contextmanager
def source(request, folder, script):
    with connected(folder / "pantry.duckdb") as connection:
        connection.execute(script)
    yield folder / "pantry.duckdb"
