"""A script that runs one program, and ends all that it started when it exits or the harness lets go.

Usage: keeper.py LINE FOLDER WORD... LINE is a socket to the harness. It closes however the harness ends,
SIGKILL included, and carries back the program's exit status, or else why there is none.
"""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_TIDYING_SECONDS = 1


def main(line: int, folder: str, words: list[str]) -> None:
    if sys.platform == "linux":
        # Orphaned daemons then become our children instead of init's, so we can find them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        report = _watch(line, words)
    except OSError as error:
        report = f"could not be started: {error.strerror}"
    if sys.platform != "linux" or _has_children():
        _end_descendants()
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        os.write(line, report.encode())


def _watch(line: int, words: list[str]) -> str:
    signalled = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: signalled.append(True))
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # A blocked signal is inherited, and would never wake us.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    program = subprocess.Popen(words, start_new_session=True)
    while program.poll() is None and not signalled and line not in select.select([line, woken], [], [])[0]:
        os.read(woken, 1024)
    status = program.returncode
    if status and (-status in _STOP_SIGNALS or status - 128 in _STOP_SIGNALS):
        # If something is signalling every process, as a CI runner may, it will reach this one too.
        time.sleep(_TIDYING_SECONDS / 2)
    return "was stopped from outside" if signalled or status is None else str(status)


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _end_descendants() -> None:
    # Most programs leave none, and this import is a third of the script's start.
    import psutil

    keeper = psutil.Process()

    def descendants() -> list[psutil.Process]:
        found = set(keeper.children(recursive=True))
        if sys.platform != "linux":
            # Here a daemon can be recognised only by the environment that it inherited.
            token = os.environ["BIRDI_MCP_TOKEN"]
            others = psutil.process_iter(["environ"], ad_value={})
            found |= {each for each in others if each.info["environ"].get("BIRDI_MCP_TOKEN") == token}
        return list(found - {keeper})

    for number in (signal.SIGTERM, *[signal.SIGKILL] * 20):
        if not (alive := descendants()):
            return
        for process in alive:
            with suppress(psutil.Error):
                process.send_signal(number)
        psutil.wait_procs(alive, _TIDYING_SECONDS)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
