"""`birdi play`: a person as the agent."""

import io
import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from tests.services.adk import BIRDI
from tests.support.shop import FIRST, FOLLOW_UP, HIDDEN, SECOND, WRONG


@pytest.fixture
def play(run_birdi, big_shop, pytester, monkeypatch):
    def run(typed, *options, task="shop_1"):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return run_birdi("play", big_shop, task, *options)

    return run


def test_a_pipe_plays_every_command(play, pytester, telling_user):
    typed = (
        "ask Which?\nschema\ncolumns\ncolumn items label\nnames\ndefine Plain Item\nknowledge\n"
        f"sql SELECT 'a;b'\nAS two_lines\nsubmit {FIRST};\nrequest\nsubmit\n{SECOND}\n\nask Too late?\n"
    )
    result = play(typed, "--mode=a", "--run-dir=run", telling_user)

    assert result.code == 0
    for text in ("User: Phase 1 of", "Its näme.", "Any other.", "two_lines\na;b", f"Request: {FOLLOW_UP}"):
        assert text in result.out
    assert "Solved, reward 1." in result.out and "Too late" not in result.out
    report = json.loads((pytester.path / "run/report.json").read_text())
    assert (report["summary"]["reward"], report["tasks"][0]["budget"]["left"]) == (100, 2.5)


def test_a_slip_costs_nothing_and_gold_stays_hidden(play, pytester):
    result = play(f"dance\ncolumn items\nask\n{FIRST}\nsubmit {WRONG}\n", "--mode=a")

    for text in (
        "no command 'dance'",
        "Usage: column TABLE COLUMN",
        "Usage: ask",
        "Put a command before SQL",
    ):
        assert text in result.out
    assert "[Coins left: 13 of 16]" in result.out and "phase 1 failed, reward 0" in result.out
    assert not [word for word in HIDDEN if word in result.out]
    assert not list(pytester.path.iterdir())


def test_gold_is_shown_on_request_and_only_at_the_end(play):
    during, _, after = play(f"submit {WRONG}\nquit\n", "--show-gold").out.partition("=" * 40)
    assert "gold_canary" in after and "gold_canary" not in during


def test_a_fault_of_the_user_and_an_unknown_task_have_exit_codes(play, telling_user):
    broken, unknown = play("ask Break.\n", telling_user), play("", task="shop1")
    assert broken.code == 1 and "The simulated user raised ValueError" in broken.out
    assert "gold_canary" not in broken.out
    assert unknown.code == 2 and "Did you mean shop_1" in unknown.err


def read_until(terminal, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen.decode()


def test_a_terminal_prompts_for_more_sql_and_ctrl_c_is_no_failure(big_shop, tmp_path):
    terminal, theirs = pty.openpty()
    command = [*BIRDI, "play", big_shop, "shop_1", "--run-dir=run"]
    process = subprocess.Popen(command, cwd=tmp_path, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        assert "Request: Show the star item (1)." in read_until(terminal, "birdi> ")
        os.write(terminal, b"submit SELECT label FROM items\n")
        read_until(terminal, "   ... ")
        os.write(terminal, b"WHERE id = 1;\n")
        assert FOLLOW_UP in read_until(terminal, "birdi> ")
        process.send_signal(signal.SIGINT)
        # Python misses a signal that comes just before it waits for a key, until the next one.
        os.write(terminal, b"\n")
        assert "Traceback" not in read_until(terminal, "interrupted.")
        assert process.wait(60) == 130
    finally:
        process.kill()
        os.close(terminal)
        os.close(theirs)
    assert json.loads((tmp_path / "run/report.json").read_text())["tasks"][0]["status"] == "error"
