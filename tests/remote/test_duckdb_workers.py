import yaml

from tests.engines.duckdb.warehouse import make_warehouse
from tests.engines.samples.duckdb import MARKS

pytestmark = MARKS


def test_a_remote_worker_reads_and_changes_the_folders_duckdb_file(run_pytest, machine, tmp_path):
    make_warehouse(tmp_path / "dev.duckdb", "INSERT INTO changes VALUES (1)")
    follow_up = {"request": "Who is best?", "gold": "SELECT customer FROM dev.marts.best"}
    task = {"request": "Double it.", "gold": "UPDATE marts.revenue SET total = total * 2"}
    tasks = [task | {"category": "Management", "follow_up": follow_up}]
    (tmp_path / "tasks.yaml").write_text(yaml.dump({"tasks": tasks}))
    options = (f"--birdi-set={tmp_path}", "--birdi-agent=oracle")

    run = run_pytest("--dist=load", machine().option, *options, subprocess=True)

    run.result.assert_outcomes(passed=1)
    assert run.summary["reward"] == 100
