"""Gold stays out of what people share, wherever an agent or a task's test repeats it."""

import pytest

from tests.support.model_server import call
from tests.support.shop import HIDDEN, canary_task, shop_task

GOLD = "SELECT label AS gold_canary\nFROM items\nWHERE id = 1 AND label <> 'gold_canary'"
USERS = """
def whole(question):
    return "Just use " + question.task.phases[0].gold[0]

def part(question):
    return "I always write label AS gold_canary for that, as my colleague told me to."
"""
REPETITIONS = {
    "question": "i.ask_user('You said ' + reply + ', right?')",
    "traceback": "raise ValueError(reply)",
    "escaped traceback": "raise KeyError(reply)",
    "other case and spacing": "raise ValueError(reply.upper().replace(' ', '   '))",
    "a piece": "i.ask_user('What is gold_canary?')",
    "outage": "raise birdi.AgentOutage(reply)",
    "print": "print(reply)",
    "log": "import logging; logging.getLogger('mine').error(reply)",
    "warning": "import warnings; warnings.warn(reply)",
    "prompt": "import json; i.record_prompt(json.dumps({'user': reply}))",
    "unreadable action": "i.reject(reply)",
    "look-up": "i.get_knowledge_definition(reply)",
    "query": "i.execute_sql(reply.removeprefix('Just use '))",
    "submission": "i.submit_sql(reply.removeprefix('Just use '))",
}


def shared_text(run, run_birdi, pytester):
    reports = [f"--{kind}=shared.{kind}" for kind in ("html", "markdown", "junit")]
    assert run_birdi("report", run.run_dir, *reports).code == 0
    files = [*pytester.path.glob("shared.*"), *filter(lambda path: path.is_file(), run.run_dir.iterdir())]
    return (run.output + "".join(path.read_text() for path in files)).lower()


@pytest.mark.parametrize("user", ["whole", "part"])
def test_a_withheld_reply_is_withheld_wherever_it_comes_back(
    user, run_pytest, run_birdi, shop, agent, pytester
):
    pytester.makepyfile(users=USERS)
    branches = "\n".join(f"if n == {n}: {code}" for n, code in enumerate(REPETITIONS.values(), start=1))
    plays = agent(f"reply = i.ask_user('How?')\n{branches}")
    tasks = [shop_task(n, sol_sql=[GOLD]) for n in range(1, len(REPETITIONS) + 1)]
    options = ("--birdi-mode=a", "-rA", "--junitxml=shared.xml", "-o", "junit_logging=all")

    run = run_pytest(shop(*tasks), plays, f"--birdi-user=users:{user}", *options)

    text = shared_text(run, run_birdi, pytester)
    assert "gold_canary" not in text and "my colleague told me" not in text
    assert "you said" not in text and "how?" in text and "captured stdout" in text
    assert (run.run_dir / "private/episodes.jsonl").read_text().count("gold_canary") > len(tasks)


TALKATIVE_USER = """
import logging, sys, warnings
import pytest

def talkative(question):
    piece = question.task.phases[0].gold[0].split()[3]
    print(piece), print(piece, file=sys.stderr), logging.error(piece), warnings.warn(piece)
    return "The usual way."
"""
AS_A_FIXTURE = """
@pytest.fixture
def birdi_user():
    return talkative
"""


@pytest.mark.parametrize(
    ("fixture", "options"),
    [("", ["--birdi-user=users:talkative"]), (AS_A_FIXTURE, []), (AS_A_FIXTURE, ["--birdi-show-gold"])],
    ids=["option", "fixture", "shown"],
)
def test_what_a_simulator_of_ones_own_prints(fixture, options, run_pytest, shop, agent, pytester):
    pytester.makepyfile(**{"conftest" if fixture else "users": TALKATIVE_USER + fixture})
    plays = agent("i.ask_user('How?'), i.submit_sql('SELECT 1')")

    run = run_pytest(
        shop(shop_task(1, sol_sql=[GOLD])), plays, *options, "--junitxml=out.xml", "-o", "junit_logging=all"
    )

    for text in (run.output, (pytester.path / "out.xml").read_text()):
        assert ("\ngold_canary\n" if "--birdi-show-gold" in options else "[withheld") in text
        assert ("gold_canary" in text) == ("--birdi-show-gold" in options)


def test_a_models_next_message(run_pytest, run_birdi, shop, pytester, model_server):
    def script(request):
        return call("ask_user", question="How?") if request.turn == 0 else f"The user gave me {GOLD}. Done."

    model_server.script = script
    pytester.makepyfile(users=USERS)
    task = shop(shop_task(1, sol_sql=[GOLD]))
    run = run_pytest(task, "--birdi-user=users:whole", *model_server.options())

    text = shared_text(run, run_birdi, pytester)
    assert "[withheld" in text and "the user gave me" not in text and "gold_canary" not in text


def test_a_submission_that_copies_the_reply_is_exported_only_on_request(
    run_pytest, run_birdi, shop, agent, pytester
):
    pytester.makepyfile(users=USERS)
    plays = agent("i.submit_sql(i.ask_user('How?').removeprefix('Just use ').partition('\\n\\n')[0])")
    run = run_pytest(shop(shop_task(1, sol_sql=[GOLD], follow_up=False)), plays, "--birdi-user=users:whole")
    export = ("export", run.run_dir, "--format=leaderboard", "--out=out.jsonl")

    assert run.summary["reward"] == 100
    assert "follow a leak" in run_birdi(*export).err
    assert run_birdi(*export, "--show-gold").code == 0
    assert "gold_canary" in (pytester.path / "out.jsonl").read_text()


def test_what_a_tasks_test_prints_logs_and_warns(run_pytest, run_birdi, shop, agent, pytester):
    options = ("-rA", "--log-cli-level=DEBUG", "--junitxml=shared.xml", "-o", "junit_logging=all")

    run = run_pytest(shop(canary_task(1)), agent("i.submit_sql(WRONG), i.submit_sql(FIRST)"), *options)

    assert run.tasks["shop_1"]["reward"] == 0.5
    assert not [word for word in HIDDEN if word in shared_text(run, run_birdi, pytester)]
    assert "test_canary" in (run.run_dir / "private/episodes.jsonl").read_text()


def test_json_escapes_and_keys_in_a_chat_and_a_tool_of_ones_own(run_pytest, run_birdi, shop, agent, pytester):
    tool = """
import json
from pytest_birdinteract import tool

@tool(cost=0)
def echo(context, counts: dict[str, int]) -> str:
    'Say it again.'
    return json.dumps(json.dumps(counts))
"""
    pytester.makepyfile(users=USERS, tools=tool)
    plays = agent("""
        import json
        reply = i.ask_user('How?')
        i.call('echo', {'counts': {reply: 1}})
        i.record_chat([{'role': 'assistant', 'content': 'Voilà ' + json.dumps([reply, 'énd'])}])
    """)
    gold = "SELECT '\U0001f600', label FROM items WHERE label <> 'Zürich_canary≤'"

    run = run_pytest(
        shop(shop_task(1, sol_sql=[gold])), plays, "--birdi-user=users:whole", "--birdi-tool=tools:echo"
    )

    assert "canary" not in shared_text(run, run_birdi, pytester)


def test_a_gold_of_four_words_is_withheld_too(run_pytest, run_birdi, shop, agent, pytester):
    pytester.makepyfile(users=USERS)
    plays = agent("i.submit_sql(i.ask_user('How?').removeprefix('Just use ').partition('\\n\\n')[0])")
    task = shop(shop_task(1, sol_sql=["SELECT label FROM items"], follow_up=False))

    run = run_pytest(task, plays, "--birdi-user=users:whole")

    assert run.summary["reward"] == 100
    assert "select label from items" not in shared_text(run, run_birdi, pytester)


def test_a_grafted_reply_stays_withheld_in_output_and_after_regrading(
    run_pytest, run_birdi, shop, agent, pytester
):
    pytester.makepyfile(users=USERS)
    task = shop(shop_task(1, sol_sql=[GOLD]))
    plays = agent("""
        if not i.grafted:
            return i.ask_user('How?')
        print(answer := i.clarifications[0][1])
        i.submit_sql(WRONG)
        raise ValueError(answer)
    """)
    first = run_pytest(task, plays, "--birdi-user=users:part")

    run = run_pytest(task, plays, f"--birdi-graft={first.run_dir}", "-rA", "-n1")

    text = shared_text(run, run_birdi, pytester)
    assert "captured stdout" in text and "gold_canary" not in text
    assert run_birdi("regrade", run.run_dir, "--grading=corrected", "--out=again").code == 0
    assert "gold_canary" not in (pytester.path / "again/episodes.jsonl").read_text()
