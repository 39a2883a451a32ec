"""Small slips in golds with many conditions, which only a copy that is made for the slip shows."""

import json
from random import Random

import pytest
import yaml

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.grading.recheck.checking import Checker
from pytest_birdinteract.review.database_pool import open_pool
from pytest_birdinteract.sets.loading import load_task_set

FARMS = "FROM farms f JOIN crops c ON c.farm = f.id WHERE f.acres > 250 AND c.kg <= 900 AND f.soil <> 's0'"
OUTPUT = "(f.power -> '{}' ->> 'watts')::numeric"
# Each has a template, the gold's words and the submission's.
SLIPS = {
    "count": (f"SELECT soil, avg(kg) {FARMS} GROUP BY 1 HAVING avg(kg) >= 200 AND count(*) > {{}}", 28, 29),
    "count_by_its_alias": (
        f"WITH g AS (SELECT soil, count(*) AS n {FARMS} GROUP BY 1) SELECT * FROM g WHERE n {{}} 37",
        ">",
        ">=",
    ),
    "mean_of_whole_numbers": (f"SELECT soil {FARMS} GROUP BY 1 HAVING avg(pests) > {{}}", 1.5, 1.575),
    "extreme_for_a_mean": (
        f"SELECT soil {FARMS} GROUP BY 1 HAVING count(*) > 25 AND {{}}(kg) > 150",
        "avg",
        "max",
    ),
    "mean_of_distinct_values": (f"SELECT soil, avg({{}} kg) > 100 {FARMS} GROUP BY 1", "", "DISTINCT"),
    "between_two_constants": (
        f"SELECT count(*) {FARMS} AND ln(1 + kg / acres) * sqrt(kg / acres) > {{}}",
        1.2,
        1.2005,
    ),
    "one_of_two_equal_constants": (
        "SELECT count(*) FILTER (WHERE kg / acres >= {}), sum(kg) FILTER (WHERE kg / acres >= 1.8) " + FARMS,
        1.8,
        1.8001,
    ),
    "two_equal_references": (
        "SELECT soil, count(*) FROM trips JOIN farms f ON f.id = start WHERE acres > 250"
        " AND NOT (start = stop AND km <= {}) GROUP BY 1 HAVING count(*) >= 4",
        2,
        3,
    ),
    "one_branch_of_two": (
        f"SELECT count(*) {FARMS} AND (kg / acres {{}} 0.755 OR {OUTPUT.format('sun')} > 150)",
        ">",
        ">=",
    ),
    "two_paths_with_one_key": (
        f"SELECT count(*) {FARMS} AND ({OUTPUT.format('sun')} + {OUTPUT.format('wind')}) / kg {{}} 4.45",
        ">",
        ">=",
    ),
    "outer_join_behind_a_sum": (
        "SELECT soil, count(*) FROM farms f {} JOIN crops c ON c.farm = f.id WHERE acres > 250"
        " GROUP BY 1 HAVING sum(kg) > 2500",
        "LEFT",
        "",
    ),
}


def farms_sql():
    rng = Random(0)
    lines = [
        "CREATE TABLE farms (id int PRIMARY KEY, soil text, acres numeric, power jsonb)",
        "CREATE TABLE crops (id int PRIMARY KEY, farm int REFERENCES farms, kg numeric, pests int)",
        "CREATE TABLE trips (id int PRIMARY KEY, start int REFERENCES farms,"
        " stop int REFERENCES farms, km int)",
    ]
    for n in range(600):
        power = json.dumps({kind: {"watts": rng.randrange(300_000) / 100} for kind in ("sun", "wind")})
        lines += [
            f"INSERT INTO farms VALUES ({n}, 's{n % 4}', {rng.randrange(1, 90_000) / 100}, '{power}')",
            f"INSERT INTO crops VALUES ({n}, {n}, {rng.randrange(1, 100_000) / 100}, {rng.randrange(6)})",
            f"INSERT INTO trips VALUES ({n}, {n}, {n // 2}, {n % 50})",
        ]
    return ";\n".join(lines)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("farms")
    (folder / "farms.sql").write_text(farms_sql())
    tasks = [
        {"id": name, "request": "Tell me.", "gold": t.format(gold)} for name, (t, gold, _) in SLIPS.items()
    ]
    document = {"database": {"sql": "farms.sql", "dialect": "postgresql"}, "tasks": tasks}
    (folder / "farms.yaml").write_text(yaml.safe_dump(document))
    task_set = load_task_set(str(folder))
    with open_pool(task_set, task_set.tasks, Settings(str(folder))) as pool:

        def check(name, sql):
            task = next(task for task in task_set.tasks if task.instance_id == name)
            with pool.state_at(task) as state:
                return Checker(task.phases[0], state.database, 60).check([sql])

        yield check


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_is_found_on_an_altered_copy(check, name):
    template, _, slip = SLIPS[name]
    assert check(name, template.format(slip)).kind == "rows_differ_on_other_data"


def test_the_same_condition_in_other_words_agrees(check):
    assert check("count", SLIPS["count"][0].format("27 AND count(*) <> 28")).answer == "agrees"
