from contextlib import contextmanager

MARKS = []


@contextmanager
def source(request, folder, script):
    (folder / "pantry.toy").write_text(f"-- toy\n{script}")
    yield f"toy://{folder}/pantry.toy"
