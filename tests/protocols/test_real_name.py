"""Under every official protocol, SQL and tests can use a PostgreSQL database's real name."""

import pytest

from pytest_birdinteract import Benchmark
from tests.protocols.paper.look_alike import write_look_alike
from tests.support.adk_checkout import write_adk_checkout
from tests.support.made_sets import write_set

TEST = """def test_case(pred_sqls, sol_sqls, db_name, conn):
    sql = "SELECT 1 FROM information_schema.tables WHERE table_name = 'notes' AND table_catalog = '%s'"
    for name in ("shop", db_name):
        assert execute_queries([sql % name], db_name, conn)[0] == [(1,)]
"""
TASK = {
    "instance_id": "shop_M_1",
    "selected_database": "shop",
    "amb_user_query": "Add a table of notes.",
    "category": "Management",
    "sol_sql": ["CREATE TABLE notes (id int)"],
    "test_cases": [TEST],
    "follow_up": {
        "query": "Count the items.",
        "category": "Query",
        "sol_sql": ["SELECT count(*) FROM items"],
    },
}


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("protocol", "mode", "write_copy"),
    [("adk", "a", write_adk_checkout), ("paper", "a", write_look_alike), ("paper", "c", write_look_alike)],
)
def test_answers_and_tests_that_use_the_name_pass(tmp_path, protocol, mode, write_copy):
    folder = write_set(tmp_path / "set", [TASK], dialect="postgresql")
    options = {"protocol": protocol, "mode": mode, "prompts": write_copy(tmp_path / "copy")}
    with Benchmark(folder, user="offline", **options) as bench, bench.episode("shop_M_1") as episode:
        assert episode.submit_sql("CREATE TABLE shop.public.notes (id int)").passed
        assert episode.submit_sql("SELECT count(*) FROM shop.public.items").passed
