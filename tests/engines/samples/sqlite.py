import sqlite3
from contextlib import closing, contextmanager

MARKS = []


@contextmanager
def source(request, folder, script):
    with closing(sqlite3.connect(folder / "pantry.sqlite")) as connection:
        connection.executescript(script)
    yield folder / "pantry.sqlite"
