import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

# execnet's own server, on a free port of loopback. It ends after one run.
_SERVE = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("main_thread_only")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
open({port_pipe}, "w").write(str(listener.getsockname()[1]))
socketserver.startserver(listener)
"""


@dataclass
class Machine:
    root: Path
    option: str

    @property
    def work(self):
        return self.root / "work"

    def files(self):
        """Less xdist's copy of pytest."""
        copied = {self.work / "pytest", self.work / "_pytest"}
        return [p for p in self.root.rglob("*") if p.is_file() and copied.isdisjoint(p.parents)]


@pytest.fixture
def machine(tmp_path_factory):
    """`machine()` starts a socket worker with its own folders, and none of the test's environment."""
    processes = []

    def start(*python_flags, **environment):
        root = tmp_path_factory.mktemp("machine")
        for name in ("work", "home", "tmp"):
            (root / name).mkdir()
        environment |= {"PATH": os.defpath, "HOME": str(root / "home"), "TMPDIR": str(root / "tmp")}
        reading, writing = os.pipe()
        command = [sys.executable, *python_flags, "-c", _SERVE.format(port_pipe=writing)]
        processes.append(subprocess.Popen(command, cwd=root / "work", env=environment, pass_fds=[writing]))
        os.close(writing)
        with os.fdopen(reading) as port:
            return Machine(root, f"--tx=socket=127.0.0.1:{port.read()}//chdir={root / 'work'}")

    yield start
    for process in processes:
        process.kill()
        process.wait()
