"""What PostgreSQL keeps of one survey must never hide a change from the next."""

from contextlib import closing
from dataclasses import replace

import pytest

from pytest_birdinteract.engines.registry import connect, engine_of
from pytest_birdinteract.grading.comparer.state import StateComparer
from tests.hosting.hosted import dumped, host

pytestmark = pytest.mark.postgres

LARGE = """CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int); CREATE TABLE small AS SELECT 1 AS id;
    CREATE TABLE t AS SELECT id, 'ok'::mood, repeat('x', 900) AS note FROM generate_series(1, 400) id;
    CREATE TABLE pairs AS SELECT ROW(id)::pair, note FROM t;
    CREATE TABLE names AS SELECT 'small'::regclass, note FROM t;"""
CHANGES = [
    "SELECT 1",
    "UPDATE t SET id = id",
    *(f"DELETE FROM t WHERE id = {n}" for n in (1, 2)),
    *(f"UPDATE t SET id = {n} WHERE id = 1" for n in (-1, -2)),
    *(f"ALTER TABLE t ADD extra int DEFAULT {n}" for n in (1, 2)),
    "ALTER TABLE t DROP id",
    "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'; ALTER TYPE pair ADD ATTRIBUTE b int",
    "ALTER TABLE small RENAME TO tiny",
]


@pytest.fixture(scope="module")
def access(tmp_path_factory):
    with host(dumped(tmp_path_factory.mktemp("large"), "large", LARGE)) as hosted:
        yield hosted.access


def surveys(access):
    with closing(connect(access)) as opener, closing(opener.open("large")) as database:
        for sql in CHANGES:
            with database.fresh_copy() as session:
                assert session.run([sql]).error is None
                yield engine_of(database).survey(session)
        for sql in CHANGES[:3]:
            database.advance([sql])
            yield StateComparer(database).start


def test_every_survey_is_the_one_that_hashes_all_rows(access):
    found = list(surveys(access))
    assert found == list(surveys(replace(access, fast_paths=False)))
    assert len({repr(each.relations) for each in found}) == len(CHANGES) - 1
