"""The example for Ray. It runs in a process of its own, because it must be the first to import Ray."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.environment import PROJECT

SCRIPT = """
import json, psutil
from examples.training.ray_rollouts import local_ray, play_on, players
from tests.support.shop import FIRST, WRONG

def policy(episode):
    return f"<tool>submit_sql</tool><sql>{FIRST if episode.instance_id == 'shop_1' else WRONG}</sql>"

with local_ray(cores=2), players("shop", 2) as actors:
    rewards = play_on(actors, ["shop_1", "shop_2"] * 2, policy, chunk=1)
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in family if process.is_running() for each in process.net_connections()]
    hosts = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
with open("seen.json", "w") as file:
    json.dump([rewards, sorted(host.removeprefix("::ffff:") for host in hosts)], file)
"""


@pytest.mark.skipif(not find_spec("ray"), reason="needs ray")
def test_two_actors_play_one_set_on_loopback(folder):
    environment = {**os.environ, "PYTHONPATH": str(PROJECT)}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True, timeout=400)
    rewards, hosts = json.loads((folder.parent / "seen.json").read_text())
    assert rewards == [0.7, 0, 0.7, 0]
    assert hosts and set(hosts) <= {"127.0.0.1", "::1"}
