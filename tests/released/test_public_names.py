"""Every name that a release made public is still there. Later releases may add more."""

import json
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

import pytest_birdinteract
from pytest_birdinteract import AgentOutage, Benchmark, BirdiError, Reply, tool
from tests.released import surface
from tests.released.stored import RELEASES, SHOP, read_json
from tests.support.background import free_base_port, wait_until
from tests.support.model_server import call

SURFACES = {release: read_json(folder / "expected/surface.json") for release, folder in RELEASES.items()}

# These follow the released manual, which says that only the members that it lists are the API.
INTERACTION = """instance_id database dialect mode request phase done budget_left clarifications tools
    ask_user execute_sql get_schema get_all_column_meanings get_column_meaning submit_sql call acall
    get_all_external_knowledge_names get_knowledge_definition get_all_knowledge_definitions
    complete acomplete submissions_left grafted database_url add_usage instructions model_tools prompt
    record_prompt record_chat reject stop"""
MEMBERS = {
    "Benchmark": "task_ids tasks play episode aplay aepisode close",
    "Interaction": INTERACTION,
    "OpenEpisode": f"{INTERACTION} reward close record messages step_tools step_arguments step astep aclose",
    "Submission": "passed message follow_up",
    "ModelReply": "content tool_calls message cut_off input_tokens output_tokens",
    "Question": "text phase task database agent_words ask_model aask_model",
    "Reply": "text action",
    "TaskInfo": "instance_id database category has_follow_up",
    "OwnToolContext": "documentation query aquery execute_sql aexecute_sql database dialect request",
    "EpisodeRecord": """item_id status stop_reason reward error agent_traceback phases steps budget usage
        warnings seconds""",
    "tool call": "id name arguments",
    "task": "instance_id database phases clear_request ambiguities labels",
    "task's phase": "request gold",
    "database": "name dialect schema column_meanings knowledge",
    "documentation": """schema column_meanings column_meaning knowledge_names knowledge_entries
        knowledge_entry""",
    "record's phase": "request category passed reward attempts",
    "attempt": "sql verdict",
    "verdict": "passed cause explanation sql_error timed_out",
    "step": "phase tool args result plain cost budget_left refused",
    "budget": "total left",
    "usage": "calls input_tokens output_tokens cost_usd",
}
BENCHMARK_KEYWORDS = """tasks user gold db postgresql_exec clock superuser sql_timeout no_fast_paths mode
    patience grading timeout prompts prompts_version graft run_dir agent agent_cmd predictions model
    user_model max_cost rpm retries cache model_arg user_model_arg price protocol budget label"""
FIXTURES = "birdi_task birdi_database birdi_user birdi_agent birdi_episode"

# By the port's distance from the base port.
SERVICES = {
    0: ("system_agent", "init_session run_session"),
    1: ("user_simulator", "init_task ask phase_transition"),
    2: (
        "db_environment",
        """init_task execute submit schema all_column_meanings column_meaning knowledge_names knowledge
        cleanup_task""",
    ),
}

MODE = """
from dataclasses import replace
from pytest_birdinteract.episode.modes import c_interact
from pytest_birdinteract.episode.tools import EXECUTE, Tool, ToolContext, ToolResult

def search(context: ToolContext, word: str) -> ToolResult:
    if word not in context.documentation.schema:
        return ToolResult("No line has that word.", succeeded=False)
    return EXECUTE.run(context, f"SELECT name FROM {word}")

BASE = c_interact.RULESET
KEPT = "costs unit may_overdraw ends_with_budget documentation_in_prompt wording".split()
RULESET = replace(
    BASE, name="sudden", title="sudden-death", on_leaderboard=False, budget=lambda ambiguities, patience: 1,
    submissions=1, rewards={(1, 1): (1.0,), (1, 2): (0.6,), (2, 2): (0.4,)}, instructions="agent_sudden",
    templates={"agent_sudden": "Write [[dialect]] SQL. [[db_schema]] [[external_kg]]"},
    tools=(*BASE.tools, Tool("search", "Find a table.", search, {"word": "The word to find."})),
    **{name: getattr(BASE, name) for name in KEPT},
)
"""
PLAYER = """
from pytest_birdinteract import Benchmark
from pytest_birdinteract.episode import modes

modes.__path__.append("modes")
with Benchmark("sets/shop", mode="sudden") as bench, bench.episode("big_orders") as episode:
    assert "Harbour Books" in episode.call("search", {"word": "customers"})
    for sql in ("SELECT round(avg(total), 1) FROM orders WHERE total > 90", "SELECT count(*) FROM orders"):
        print(episode.submit_sql(sql).passed, episode.reward)
"""


def missing(released, current):
    return [name for name in released if name not in current]


def of_each_release(part):
    return [(release, name) for release, names in SURFACES.items() for name in names[part]]


def released(part):
    return [name for _, name in of_each_release(part)]


def test_pytest_options_and_ini_keys(pytester):
    help_text = pytester.runpytest_inprocess("--help").stdout.str()
    assert not missing([*released("options"), "--postgresql-exec="], surface.flags_in(help_text))
    assert not missing(released("ini_keys"), surface.ini_keys(help_text))


@pytest.mark.parametrize(("release", "command"), of_each_release("commands"))
def test_commands_and_their_flags(run_birdi, release, command):
    result = run_birdi(command, "--help")
    assert result.code == 0, result.err
    assert not missing(SURFACES[release]["commands"][command], surface.flags_in(result.out))


def test_fixtures(stored, pytester, run_pytest):
    pytester.makeconftest(
        f"""
        import pytest

        @pytest.fixture(autouse=True)
        def uses_all({", ".join(FIXTURES.split())}):
            assert (birdi_task.instance_id, birdi_task.database) == ("shop_1", "shop")
            assert len(birdi_task.phases) == len(birdi_episode.phases) == 1
            assert callable(birdi_user) and callable(birdi_agent)
            assert (birdi_episode.status, birdi_episode.reward) == ("passed", 1) and birdi_episode.steps
            print("All five were given.")
        """
    )
    run = run_pytest(SHOP, "--birdi-agent=oracle", "-k", "shop_1", "-s")
    assert run.result.ret == 0 and "All five were given." in run.output, run.output


def test_exports():
    assert not missing(released("exports"), pytest_birdinteract.__all__)
    assert [name for name in released("exports") if not hasattr(pytest_birdinteract, name)] == []
    assert isinstance(AgentOutage("The index is down."), BirdiError)


@pytest.mark.parametrize(("release", "name"), of_each_release("parameters"))
def test_parameters_keep_their_names_order_and_defaults(release, name):
    released, current = SURFACES[release]["parameters"][name], surface.parameters_of(name)
    positional = [each for each in released if not each.startswith("*")]
    assert current[: len(positional)] == positional
    assert not missing([each for each in released if not each.startswith("**")], current)
    assert [each for each in missing(current, released) if "=" not in each and "**" not in each] == []


def test_benchmark_keywords(stored):
    with Benchmark("sets/shop", **dict.fromkeys(BENCHMARK_KEYWORDS.split())) as bench:
        assert "shop_1" in bench.task_ids
    with pytest.raises((BirdiError, TypeError), match="no_such_keyword"):
        Benchmark("sets/shop", no_such_keyword=None)


def test_members_of_the_objects_that_a_user_is_given(stored, model_server):
    model_server.script = lambda request: call("get_schema")
    given = {}

    def user(question):
        given["Question"], given["Reply"] = question, Reply("The top two.", action="labeled")
        return given["Reply"]

    @tool(cost=0)
    def peek(context):
        """Keeps its context."""
        given["OwnToolContext"] = context
        return "Seen."

    def agent(task):
        given["Interaction"] = task
        task.call("peek", {})
        task.ask_user("Who are the best?")
        given["ModelReply"] = task.complete([{"role": "user", "content": "Go."}], task.tools)
        given["Submission"] = task.submit_sql("SELECT 1")

    model = {"model": "openai/gpt-4o", "model_arg": model_server.args()}
    with Benchmark("sets/shop", user=user, tools=[peek], **model) as bench:
        record = bench.play("best_customers", agent)
        assert record.stop_reason == "agent_finished", record.agent_traceback
        with bench.episode("shop_1") as episode:
            given |= {
                "Benchmark": bench,
                "OpenEpisode": episode,
                "EpisodeRecord": record,
                "TaskInfo": bench.tasks[0],
            }
            assert not [name for name, each in given.items() if not is_exported_as(name, each)]
            given |= {
                "tool call": given["ModelReply"].tool_calls[0],
                "task": given["Question"].task,
                "task's phase": given["Question"].task.phases[0],
                "database": given["Question"].database,
                "documentation": given["OwnToolContext"].documentation,
                "record's phase": record.phases[0],
                "attempt": record.phases[0].attempts[0],
                "verdict": record.phases[0].attempts[0].verdict,
                "step": record.steps[0],
                "budget": record.budget,
                "usage": record.usage["agent"],
            }
            pairs = [(owner, name) for owner, names in MEMBERS.items() for name in names.split()]
            assert [(owner, name) for owner, name in pairs if name not in dir(given[owner])] == []


def is_exported_as(name, value):
    return isinstance(value, getattr(pytest_birdinteract, name))


def test_a_mode_and_a_tool_as_the_released_manual_wrote_them(stored, pytester):
    """In a process of its own, since the modes are found once."""
    Path("modes").mkdir()
    Path("modes/sudden_death.py").write_text(MODE)

    result = pytester.runpython_c(PLAYER)

    assert result.outlines == ["True 0.6", "True 1.0"], result.stderr.str()


def test_served_routes(stored):
    base_port, log = free_base_port(), stored / "served.txt"

    def send(service, route, body=None):
        with closing(HTTPConnection("127.0.0.1", base_port + service, timeout=60)) as connection:
            connection.request("POST" if body else "GET", f"/{route}", body)
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())

    command = [Path(sys.executable).with_name("birdi"), "serve", "sets/shop", f"--base-port={base_port}"]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            wait_until(lambda: "Ready." in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            for service, (name, routes) in SERVICES.items():
                assert send(service, "health")[1].items() >= {"status": "healthy", "service": name}.items()
                # A route that exists refuses a request with no task_id, and any other is not found.
                statuses = {route: send(service, route, "{}")[0] for route in (*routes.split(), "other")}
                assert statuses == dict.fromkeys(routes.split(), 422) | {"other": 404}
        finally:
            process.terminate()
