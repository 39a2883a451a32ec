"""A server keeps the plays of different players in different runs."""

import json

from tests.protocols.paper.look_alike import write_look_alike
from tests.services.adk import DATABASE, Served
from tests.support.background import free_base_port
from tests.support.made_sets import gold_record, task_record, write_set
from tests.support.shop import FIRST, SECOND, canary_task, write_shop


def test_the_oracles_plays_are_not_added_to_an_agents(tmp_path):
    write_shop(tmp_path / "shop", [canary_task(1), canary_task(2)])
    with Served(tmp_path / "served", tmp_path / "shop") as served:
        served.init("shop_1", services=[DATABASE])
        served.submit("shop_1", FIRST)
        served.submit("shop_1", SECOND)
        served.clean_up("shop_1")
        for task_id in ("shop_1", "shop_2"):
            served.init(task_id)
            served.submit(task_id, FIRST)
            served.clean_up(task_id)

    files = sorted(served.folder.glob("birdi-runs/*/report.json"), key=lambda file: file.parent.name)
    oracle, agent = (json.loads(file.read_text()) for file in files)
    assert files[1].parent.name.endswith("-a-agent")
    assert [task["reward"] for task in oracle["tasks"]] == [1]
    assert [(task["reward"], task["repeat"]) for task in agent["tasks"]] == [(0.7, 0), (0.7, 0)]
    assert (oracle["summary"]["subset"], agent["summary"]["subset"]) == (True, False)


def test_a_set_that_defaults_to_the_paper_protocol_is_served_with_a_warning(tmp_path):
    folder = write_set(tmp_path / "set", [task_record() | gold_record()], dialect="sqlite")
    with Served(tmp_path / "served", folder, f"--prompts={write_look_alike(tmp_path / 'copy')}") as served:
        assert "The server follows native" in served.output


def test_the_paper_protocol_is_not_served(run_birdi):
    result = run_birdi("serve", "demo", "--protocol=paper", f"--base-port={free_base_port()}")
    assert result.code != 0 and "--protocol=adk or native" in result.err
