import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.engines.shop import counting

HUGE = {
    "sqlite": [
        "SELECT zeroblob(900000000)",
        "SELECT " + ", ".join(["hex(zeroblob(7000000))"] * 100),
        counting("sqlite", 10**6, "json_group_array(hex(zeroblob(100000)))"),
    ],
    "postgresql": [
        "SELECT repeat('x', 100000000)",
        "SELECT repeat('x', 2000000000)",
        "SELECT ('[' || repeat('{},', 4000000) || '{}]')::json",
        "DO $$ BEGIN RAISE '%', repeat('x', 20000000); END $$",
        "DO $$ BEGIN LOOP RAISE NOTICE '%', repeat('x', 100000); END LOOP; END $$",
        "COPY (SELECT repeat('x', 100000) FROM generate_series(1, 1000000)) TO STDOUT",
    ],
}


def test_huge_results_get_a_verdict_within_500_megabytes_and_big_ones_their_rows(access, dialect):
    too_large = [(counting(dialect, 10**8), True), *((sql, False) for sql in HUGE[dialect])]
    too_large.append((counting(dialect, 10**8, ", ".join(["n"] * 40)), False))
    ordinary = [
        (counting(dialect, 300_000, "n, n * 1.5, 'a name'"), every_row) for every_row in (False, True)
    ]
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("measure_memory.py")],
        input=pickle.dumps((access, too_large + ordinary)),
        stdout=subprocess.PIPE,
        check=True,
    )
    verdicts, megabytes = json.loads(done.stdout)
    assert [str(verdict)[:16] for verdict in verdicts[:-2]] == ["Result too large"] * len(too_large)
    assert verdicts[-2:] == [10_000, 300_000]
    assert 0 < megabytes < 500


@pytest.mark.postgres
@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_long_error_is_shortened_and_a_reader_recovers(database):
    assert len(database.read(["SELECT repeat('x', 1000000)::int"]).error) < 11_000
    assert database.read(["SELECT repeat('x', 20000000)"]).too_large
    assert database.read(["SELECT 1"]).rows == [(1,)]


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_thread_is_not_blamed_for_the_memory_of_another(engine):
    fitting = "SELECT " + ", ".join(["length(hex(zeroblob(5000000)))"] * 6)

    def play(sql):
        with closing(engine.open("shop")) as database:
            outcome = database.read([sql])
            return outcome.too_large or outcome.rows

    with ThreadPoolExecutor(4) as threads:
        played = list(threads.map(play, [HUGE["sqlite"][2], fitting, fitting, fitting]))
    assert played == [True, *[[(10**7,) * 6]] * 3]
