"""Starting and stopping `birdi serve`, and the run that it leaves."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.services.adk import AGENT, DATABASE, USER, Served
from tests.support.background import free_base_port, wait_until
from tests.support.environment import PROJECT
from tests.support.shop import FIRST, SECOND

CONFORMANCE = PROJECT / "tests/data/conformance"


def test_the_run_is_marked_as_tallied_and_does_not_score_open_episodes(tmp_path, big_shop, run_birdi):
    with Served(tmp_path, big_shop, token="open-sesame") as served:
        for task_id, sqls in {"shop_1": (FIRST, SECOND), "shop_2": (FIRST,)}.items():
            served.init(task_id)
            for sql in sqls:
                served.submit(task_id, sql)
        served.clean_up("shop_1")
        for header in ({"Accept": "*/*"}, {"Authorization": "Bearer open"}):
            assert served.send(DATABASE, "/cleanup_task", {"task_id": "shop_2"}, header)[0] == 401
            assert served.send(DATABASE, "/health", None, header)[0] == 200

    report = served.report()
    assert report["run"]["budget_enforced"] is False
    assert (report["summary"]["planned"], report["summary"]["reward"]) == (2, 50)
    assert (report["summary"]["complete"], report["summary"]["errors"]) == (False, 1)
    printed = " ".join(served.output.split())
    assert "the budget was tallied, not enforced" in printed
    assert "2 of the set's 60 tasks" in printed
    assert "stopped while the episode was open" in printed
    assert "open-sesame" not in printed + json.dumps(report)
    assert run_birdi("report", served.runs["a"], "--fail-under=50").code == 1


def test_the_database_alone_drops_an_abandoned_episode(tmp_path, big_shop):
    with Served(tmp_path, big_shop, "--only=database", "--idle-timeout=0.2") as served:
        served.init("shop_1", services=[DATABASE])
        wait_until(lambda: "abandoned" in served.output)
        assert served.send(DATABASE, "/submit", {"task_id": "shop_1", "sql": FIRST})[0] == 404
        for service in (AGENT, USER):
            with pytest.raises(ConnectionRefusedError):
                served.send(service, "/health")
    assert served.report()["tasks"][0]["stop_reason"] == "abandoned"


def test_the_user_alone_is_back_in_phase_one_when_a_task_starts_again(tmp_path, big_shop, telling_user):
    with Served(tmp_path, big_shop, "--only=user", telling_user) as served:
        served.init("shop_1", services=[USER])
        served.post(USER, "/phase_transition", "shop_1")
        served.init("shop_1", services=[USER])
        assert served.ask("shop_1", "Which?") == "Phase 1 of shop_1."
    assert not served.runs


@pytest.mark.postgres
def test_thirty_two_postgresql_episodes_get_the_official_verdicts(tmp_path, existing_server):
    def by_id(name):
        rows = map(json.loads, (CONFORMANCE / name).read_text(encoding="utf-8").splitlines())
        return {row["instance_id"]: row for row in rows}

    predictions, expected = by_id("predictions.jsonl"), by_id("expected.jsonl")
    task_ids, all_open = list(expected)[:96:3], Barrier(32, timeout=60)

    def play(task_id):
        served.init(task_id)
        all_open.wait()
        passed = served.submit(task_id, predictions[task_id]["subtask_1_predicted_sql"])["passed"]
        served.clean_up(task_id)
        return passed

    options = f"--gold={CONFORMANCE / 'gold.jsonl'}", f"--db={existing_server.url}"
    with Served(tmp_path, CONFORMANCE, *options) as served, ThreadPoolExecutor(32) as pool:
        verdicts = list(pool.map(play, task_ids))
    assert verdicts == [expected[task_id]["official"][0] for task_id in task_ids]
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "--host=0.0.0.0"], "needs a token"),
        (["demo", "--host="], "needs a token"),
        (["demo", "--base-port=65535"], "give a port from 1"),
        (["demo", "--idle-timeout=0"], "above 0"),
        (["demo", "--user-url=http://127.0.0.1:1"], "--only agent"),
        (["demo", "--only=agent", "--database-url=6002"], "takes a URL"),
        (["demo", "--only=user", "--run-dir=kept"], "records no run"),
        (["demo", "--patience=0,3"], "one value"),
        (["demo-guard"], "Name a task set"),
    ],
)
def test_bad_input_is_refused_with_the_fix(run_birdi, pytester, monkeypatch, arguments, message):
    monkeypatch.delenv("BIRDI_SERVE_TOKEN", raising=False)
    create_server = socket.create_server

    def on_loopback_only(address, **options):
        assert address[0] == "127.0.0.1"
        return create_server(address, **options)

    monkeypatch.setattr(socket, "create_server", on_loopback_only)
    result = run_birdi("serve", f"--base-port={free_base_port()}", *arguments)
    assert result.code == 2
    assert message in result.err


def test_a_port_in_use_is_named(run_birdi, pytester):
    base = free_base_port()
    with socket.create_server(("127.0.0.1", base + 1)):
        result = run_birdi("serve", "demo", f"--base-port={base}")
    assert result.code == 2
    assert f"Port {base + 1} on 127.0.0.1 is in use" in result.err
