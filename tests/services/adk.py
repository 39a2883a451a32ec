"""`birdi serve` in the background, and a look-alike of the official orchestrator to drive it."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from threading import Event

from pytest_birdinteract.runs.store.log import read_run
from tests.support.background import free_base_port, wait_until

AGENT, USER, DATABASE = range(3)
BIRDI = [str(Path(sys.executable).with_name("birdi"))]


def model_options(model_server):
    return [option.replace("--birdi-", "--") for option in model_server.options()]


class Client:
    def __init__(self, base_port, token=None):
        self.base_port = base_port
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def url(self, service):
        return f"http://127.0.0.1:{self.base_port + service}"

    def send(self, service, route, body=None, headers=None):
        """The status and the JSON of the reply. Bytes are sent as they are, and no body makes it a GET."""
        connection = HTTPConnection("127.0.0.1", self.base_port + service, timeout=120)
        try:
            payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request("GET" if body is None else "POST", route, payload, headers or self._headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def post(self, service, route, task_id, **fields):
        status, reply = self.send(service, route, {"task_id": task_id, **fields})
        assert status == 200, reply
        return reply

    def init(self, task_id, mode="a", services=(DATABASE, USER), **task_data):
        for service in services:
            data = task_data | {"_interact_mode": f"{mode}-interact"}
            assert self.post(service, "/init_task", task_id, task_data=data) == {
                "status": "ok",
                "task_id": task_id,
            }

    def submit(self, task_id, sql):
        return self.post(DATABASE, "/submit", task_id, sql=sql)

    def ask(self, task_id, question):
        return self.post(USER, "/ask", task_id, question=question)["answer"]

    def clean_up(self, task_id):
        return self.post(DATABASE, "/cleanup_task", task_id)


class Served(Client):
    """Works in `folder`. Leaving its `with` block stops it."""

    def __init__(self, folder, *arguments, base_port=None, token=None, launcher=()):
        super().__init__(base_port or free_base_port(), token)
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self._log = folder / "served.txt"
        command = [*launcher, *BIRDI, "serve", *map(str, arguments), f"--base-port={self.base_port}"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | {"BIRDI_SERVE_TOKEN": token or ""},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.process_id = self._process.pid

    def __enter__(self):
        try:
            wait_until(lambda: "Ready." in self.output or self._process.poll() is not None)
            assert self._process.poll() is None, self.output
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *_exception):
        self._process.terminate()
        try:
            assert self._process.wait(60) == 0, self.output
        finally:
            self._process.kill()
        assert "Traceback" not in self.output

    @property
    def output(self):
        return self._log.read_text()

    @property
    def runs(self):
        """The run folders, by mode."""
        folders = [path.parent for path in self.folder.glob("birdi-runs/*/run.json")]
        return {read_run(folder).manifest.settings.mode: folder for folder in folders}

    def records(self, mode="a"):
        return read_run(self.runs[mode]).records

    def report(self, mode="a"):
        return json.loads((self.runs[mode] / "report.json").read_text())


def while_serving_here(run_birdi, client, use, *arguments):
    """Return `use()`, with an agent service in this process, which saves importing litellm again."""
    ended = Event()

    def is_up():
        with suppress(OSError):
            return client.send(AGENT, "/health")[0] == 200

    def use_and_stop():
        wait_until(lambda: ended.is_set() or is_up())
        try:
            return None if ended.is_set() else use()
        finally:
            if not ended.is_set():
                signal.raise_signal(signal.SIGINT)

    with ThreadPoolExecutor() as pool:
        used = pool.submit(use_and_stop)
        try:
            result = run_birdi("serve", *arguments, f"--base-port={client.base_port}")
        finally:
            ended.set()
    assert result.code == 0, result.err
    return used.result()


def orchestrate(client, task, mode, **state):
    """Play one task as the official orchestrator does, and return the session's last state."""
    task_id, name = task["instance_id"], f"{mode}-interact"

    def say(message):
        return client.post(AGENT, "/run_session", task_id, mode=name, message=message)["state"]

    def with_debugging(message, passed):
        after = say(message)
        if after[passed]:
            return after
        if "[exec_err_flg]" in after["_last_submit_raw"]:
            return say(f"Your SQL did not run: {after['_last_submit_raw']}")
        return say("That was wrong. Submit once more.")

    client.init(task_id, mode, **task)
    try:
        if mode == "c":
            state["db_schema"] = client.post(DATABASE, "/schema", task_id)["schema"]
            state["external_kg"] = client.post(DATABASE, "/knowledge", task_id)["knowledge"]
        client.post(AGENT, "/init_session", task_id, mode=name, state=state, reset=True)
        if mode == "a":
            return say(f"User Query:\n{task['amb_user_query']}")
        last = with_debugging(f"User Query:\n{task['amb_user_query']}", "phase1_completed")
        if last["phase1_completed"] and "follow_up" in task:
            client.post(USER, "/phase_transition", task_id)
            last = with_debugging(f"Follow-up:\n{task['follow_up']['query']}", "phase2_completed")
        return last
    finally:
        client.clean_up(task_id)
