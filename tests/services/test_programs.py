"""`--birdi-agent-cmd`: an outside program that plays over MCP."""

import json
import shlex
import shutil
import signal
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from tests.support.background import wait_until
from tests.support.shop import FIRST, FOLLOW_UP, HIDDEN, SECOND, WRONG, canary_task, results

# The second is a daemon: it has left its parent and its session, and ignores SIGTERM.
START_CHILDREN = """
os.fork() or time.sleep(600)
if not os.fork():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.setsid()
    os.fork() or time.sleep(600)
    os._exit(0)
os.wait()
"""


@pytest.fixture
def program(pytester):
    """`program(body, ...)` writes a program, and returns its option. `FOLDER` is the test's."""

    def write(*parts, arguments=""):
        shutil.copy(Path(__file__).with_name("plain_program.py"), pytester.path)
        pytester.makepyfile(
            program="import json, os, pathlib, signal, sys, time\nfrom plain_program import *\n"
            f"FIRST, SECOND, WRONG, FOLDER = {FIRST!r}, {SECOND!r}, {WRONG!r}, {str(pytester.path)!r}\n"
            + "".join(map(textwrap.dedent, parts))
        )
        return f"--birdi-agent-cmd={shlex.quote(sys.executable)} program.py {arguments}"

    return write


def survivors(folder):
    """The program's children are forks, so they have its arguments."""
    script = str(folder / "program.py")
    return [each for each in psutil.process_iter(["cmdline"]) if script in (each.info["cmdline"] or ())]


def printed(record):
    return json.loads(results(record, "output")[0])


def test_the_sdks_client_plays_under_xdist(run_pytest, shop, program):
    plays = program(
        """
        import asyncio, httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        async def main():
            server = json.load(open(sys.argv[1]))["mcpServers"]["birdi"]
            async with (
                httpx2.AsyncClient(headers=server["headers"], timeout=120) as http,
                Client(streamable_http_client(server["url"], http_client=http)) as tools,
            ):
                names = [tool.name for tool in (await tools.list_tools()).tools]
                sqls = (FIRST, SECOND) if NUMBER == 1 else (WRONG, FIRST)
                replies = [await tools.call_tool("submit_sql", {"sql": sql}) for sql in sqls]
                print(json.dumps([names, [reply.structured_content for reply in replies]]))

        asyncio.run(main())
        """,
        arguments="{mcp_config}",
    )
    run = run_pytest(shop(2), plays, "-n2")

    assert [task["reward"] for task in run.report["tasks"]] == [1.0, 0.5]
    names, replies = printed(run.records["shop_1"])
    assert {"ask_user", "submit_sql"} <= set(names) and "execute_sql" not in names
    assert [(each["passed"], each["follow_up"], each["done"]) for each in replies] == [
        (True, FOLLOW_UP, False),
        (True, None, True),
    ]


def test_it_gets_the_task_as_it_is_and_nothing_hidden(run_pytest, shop, program, pytester):
    mark = pytester.path / "ran"
    request = f"'; touch {mark}; \" $(touch {mark}) `touch {mark}` {{mcp_url}} $HOME\nnäxt"
    plays = program(
        """
        replies = [call("get_all_knowledge_definitions"), call("get_schema"), call("nothing")]
        replies += [call("get_knowledge_definition", knowledge_name="Star Item"), call("submit_sql")]
        replies += [call("submit_sql", sql=WRONG), call("ask_user", question="Which?")]
        time.sleep(0.3)  # Longer than the harness takes to see that the episode has ended.
        told = {name: value for name, value in os.environ.items() if name.startswith("BIRDI_")}
        files = [path.read_text() for path in pathlib.Path("..").glob("*.*")]
        print(json.dumps([told, sys.stdin.read(), sys.argv[1:], os.getcwd(), os.listdir(), replies, files]))
        """,
        arguments="'$BIRDI_REQUEST'",
    )
    pytester.makepyfile(users="user = lambda question: str(int(question.task.phases[0].gold[0]))")
    run = run_pytest(shop(canary_task(1, amb_user_query=request)), plays, "--birdi-user=users:user")

    record = run.records["shop_1"]
    told, stdin, arguments, folder, files, replies, _ = seen = printed(record)
    assert told["BIRDI_REQUEST"] == request and request in stdin
    assert (told["BIRDI_MODE"], told["BIRDI_DIALECT"]) == ("c", "sqlite")
    assert arguments == ["$BIRDI_REQUEST"] and not mark.exists()
    assert files == [] and not Path(folder).exists()
    assert "BIRDI_HOME" not in told and set(told["BIRDI_MCP_TOKEN"]) == {"*"}
    assert [reply["isError"] for reply in replies] == [False, False, True, False, True, False, True]
    assert record.stop_reason == "simulator_error"
    assert "test_canary" in (run.run_dir / "private/episodes.jsonl").read_text()
    assert not [word for word in HIDDEN if word in str(seen)]


def test_a_submission_counts_though_the_program_exits_without_its_reply(run_pytest, shop, program):
    hasty = program(
        """
        HTTPConnection.getresponse = lambda _: os._exit(0)
        call("submit_sql", sql=FIRST)
        """
    )

    assert [task["reward"] for task in run_pytest(shop(5), hasty).report["tasks"]] == [0.7] * 5


def test_only_the_episodes_own_token_is_taken(run_pytest, shop, program):
    plays = program("""
        earlier = pathlib.Path(FOLDER, "token")
        tokens = [None, "guess", earlier.read_text() if earlier.exists() else "none yet"]
        earlier.write_text(os.environ["BIRDI_MCP_TOKEN"])
        submit = {"name": "submit_sql", "arguments": {"sql": FIRST}}
        print(json.dumps([os.environ["BIRDI_MCP_URL"], [send("tools/call", submit, t)[0] for t in tokens]]))
    """)
    record = run_pytest(shop(2), plays).records["shop_2"]

    url, statuses = printed(record)
    assert url.startswith("http://127.0.0.1:")
    assert (statuses, record.phases[0].attempts) == ([401] * 3, ())


def test_its_exit_decides_who_is_at_fault(run_pytest, shop, program):
    plays = program("""
        call("submit_sql", sql=FIRST)
        print("x" * 1_000_000 * (NUMBER == 1), "last words", flush=True)
        if NUMBER == 4:
            os.kill(os.getpid(), 9)
        while NUMBER == 5:
            call("submit_sql", sql=SECOND)
        sys.exit({1: 0, 2: 3, 3: 75}[NUMBER])
    """)
    run = run_pytest(shop(5), plays)

    assert [(task["status"], task["stop_reason"], task["reward"]) for task in run.report["tasks"]] == [
        ("failed", "agent_finished", 0.7),
        ("failed", "agent_exception", 0.7),
        ("error", "agent_outage", 0),
        ("failed", "agent_exception", 0.7),
        ("passed", "solved", 1.0),
    ]
    [output] = results(run.records["shop_1"], "output")
    assert len(output) < 70_000 and "bytes left out" in output and output.endswith("last words\n")
    assert run.records["shop_2"].agent_traceback == "last words\nThe program exited with status 3."
    assert "killed by signal 9" in run.output
    assert "went on calling" in run.records["shop_5"].warnings[0]


@pytest.mark.parametrize(
    ("ending", "timeout", "reason"), [("", 600, "agent_finished"), ("time.sleep(600)", 2, "deadline")]
)
def test_its_process_tree_ends_with_the_episode(run_pytest, shop, program, pytester, ending, timeout, reason):
    plays = program(START_CHILDREN, f"print('started', flush=True)\n{ending}")
    record = run_pytest(shop(1), plays, f"--birdi-timeout={timeout}").records["shop_1"]

    assert (record.stop_reason, results(record, "output")) == (reason, ["started\n"])
    assert not survivors(pytester.path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_its_process_tree_ends_with_pytest(start_pytest, shop, program, pytester, number):
    plays = program(START_CHILDREN, "pathlib.Path(FOLDER, 'started').touch()\ntime.sleep(600)")
    run = start_pytest(shop(1), plays)
    run.wait_until((pytester.path / "started").exists)
    assert len(survivors(pytester.path)) >= 3

    run.process.send_signal(number)
    run.process.wait(60)
    wait_until(lambda: not survivors(pytester.path))
    log = run.run_dir / "episodes.jsonl"
    assert not log.exists() or '"failed"' not in log.read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program", "is not a program on PATH"),
        ("sh missing.sh", "there is no script missing.sh"),
        ("sh -c 'open", "Check its quotes"),
        ("cat | sh", "not run by a shell"),
        ("KEY=value sh", "not run by a shell"),
    ],
)
def test_a_command_that_cannot_start_stops_the_run_first(run_pytest, shop, command, message):
    run = run_pytest(shop(1), f"--birdi-agent-cmd={command}")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in run.output


def test_a_program_that_the_system_cannot_run_is_an_error(run_pytest, shop, pytester):
    pytester.makefile("", broken="#!/no/such/interpreter").chmod(0o755)
    task = run_pytest(shop(1), "--birdi-agent-cmd=./broken").tasks["shop_1"]
    assert task["status"] == "error" and "could not be started" in task["error"]


def test_tools_are_annotated_and_a_program_that_calls_none_is_pointed_out(run_pytest, shop, program):
    plays = program(
        """
        print(json.dumps(send("tools/list", {})[1]["result"]["tools"]))
        NUMBER == 1 or call("get_schema")
        """
    )
    run = run_pytest(shop(2), plays, "--birdi-mode=a")
    hints = {tool["name"]: tool["annotations"] for tool in printed(run.records["shop_1"])}
    assert {(each["destructiveHint"], each["openWorldHint"]) for each in hints.values()} == {(False, False)}
    assert {name for name, each in hints.items() if not each["readOnlyHint"]} == {"ask_user", "submit_sql"}
    assert "it called no tool in 1 episode." in run.output
    assert [len(record.warnings) for record in run.records.values()] == [1, 0]


def test_a_prefix_in_the_url_renames_the_tools(run_pytest, shop, program):
    plays = program(
        """
        tools = send("tools/list", {}, query="?prefix=db_")[1]["result"]["tools"]
        print(json.dumps([tool["name"] for tool in tools]))
        send("tools/call", {"name": "db_submit_sql", "arguments": {"sql": FIRST}}, query="?prefix=db_")
        """
    )
    record = run_pytest(shop(1), plays).records["shop_1"]
    assert "db_ask_user" in printed(record)
    assert record.reward == 0.7
