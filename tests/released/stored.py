"""The files that the releases stored: where they are, how each run was played, and how to compare."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.model_server import Reply, call

# Oldest first.
RELEASES = {name: Path(__file__).parents[1] / "data/released" / name for name in ("v1", "v2")}
DATA = RELEASES["v1"]
PLACEHOLDER = b"@FOLDER@"

SHOP = "--birdi-set=sets/shop"
GUARD = ("--birdi-set=sets/questions", "--birdi-guard-tasks=sets/shop")
MODES = ("a", "c", "single")

# The options of each way in which the scripted model plays.
PLAYS = {
    **{
        f"{agent}-{mode}": (SHOP, f"--birdi-agent={agent}", f"--birdi-mode={mode}")
        for agent in ("tools", "text")
        for mode in MODES
    },
    "strict-user": (SHOP, "--birdi-mode=c", "--birdi-user=strict", "-k", "big_orders"),
    "baseline-user": (SHOP, "--birdi-mode=c", "--birdi-user=baseline", "-k", "best_customers"),
    "repeats": (SHOP, "--birdi-mode=c", "--birdi-repeats=2", "--birdi-patience=0,1", "--birdi-sample=1"),
    "guard": GUARD,
}
UNFINISHED = ("tools-a", "tools-c", "tools-single", "text-c", "guard")
# The others send requests that v1 has already, so later releases are recorded without them.
LATER_PLAYS = ("tools-a", "text-c", "guard")

# YAML sets with no `grading` and with `grading: strict`, and an agent whose wrong answers they accepted.
LUCKY = {
    name: (f"--birdi-set=sets/sales/{name}.yaml", "--birdi-agent=sets/sales/lucky.py:agent")
    for name in ("unstated", "strict")
}

_MEAN = "SELECT round(avg(total), 1) FROM orders WHERE total > 90"
_BEST = (
    "SELECT name FROM customers JOIN orders USING (customer_id) WHERE status = 'shipped' "
    "GROUP BY customer_id ORDER BY sum(total - refunded) DESC LIMIT 2"
)


def _ask(question):
    return "ask_user", {"question": question}


def _submit(sql):
    return "submit_sql", {"sql": sql}


def _execute(sql):
    return "execute_sql", {"sql": sql}


# What the agent does in each task, by words of the request. Text is a reply with no action.
_ACTIONS = {
    ("How many customers",): [
        ("get_schema", {}),
        ("get_all_column_meanings", {}),
        ("get_column_meaning", {"table_name": "orders", "column_name": "status"}),
        ("get_all_external_knowledge_names", {}),
        ("get_all_knowledge_definitions", {}),
        _execute("SELECT * FROM customers ORDER BY 1"),
        _execute("SELECT missing FROM customers"),
        _submit("SELECT count(*) FROM customers"),
    ],
    ("our best customers", "the two customers"): [
        ("get_knowledge_definition", {"knowledge_name": "Sale"}),
        ("get_knowledge_definition", {"knowledge_name": "Net Revenue"}),
        _ask("Who counts as one of the best customers?"),
        _ask("How should I sort them?"),
        _submit("SELECT name FROM customers"),
        _submit(_BEST),
        _submit("SELECT sum(total - refunded) FROM orders WHERE status = 'shipped'"),
    ],
    ("dead orders",): [
        _execute("DELETE FROM orders"),
        _ask("Which table should I read?"),
        ("no_such_tool", {}),
        "Let me think.",
        _submit("DELETE FROM missing"),
        _submit("DELETE FROM orders WHERE status = 'cancelled'"),
    ],
    ("big orders", "orders above 90"): [
        _ask("What are big orders?"),
        # Official grading accepts the repeated row, and corrected grading does not.
        _submit(f"{_MEAN} UNION ALL {_MEAN}"),
        *[_ask("How should I sort them?")] * 5,
        *[_submit("SELECT 0")] * 3,
    ],
}
_TOOLS_OF_MODE = {"c": ("ask_user", "submit_sql"), "single": ("submit_sql",)}


def role_of(request):
    if "You are rating" in request.text:
        return "judge"
    return "user" if "<question>" in request.last and "<labels>" in request.last else "agent"


def scripted_model(options):
    """The agent, the simulator and the judge. A reply depends only on its request."""
    mode = next((each for each in MODES if f"--birdi-mode={each}" in options), None)

    def script(request):
        role = role_of(request)
        if role == "agent":
            return _agent_reply(request, mode)
        return "Fine.</reasoning><s>A</s>" if role == "judge" else f"<s>{_user_reply(request.text)}</s>"

    return script


def _agent_reply(request, mode):
    actions = next(each for words, each in _ACTIONS.items() if any(word in request.text for word in words))
    if mode != "a":
        actions = [action for action in actions if action[0] in _TOOLS_OF_MODE[mode]]
    action = actions[request.turn] if request.turn < len(actions) else "I give up."
    if isinstance(action, str):
        return Reply(action)
    tool, arguments = action
    if request.tools:
        return call(tool, **arguments)
    return f"<tool>{tool}</tool>" + "".join(f"<{name}>{text}</{name}>" for name, text in arguments.items())


def _user_reply(prompt):
    question = prompt.rpartition("<question>")[2].partition("</question>")[0].lower()
    term = next((term for term in ("best customers", "big orders") if term in question), None)
    if "Pick exactly one action" in prompt:
        if term:
            return f'labeled("{term}")'
        return "unanswerable()" if "table" in question else 'unlabeled("ORDER BY")'
    if term == "big orders" and "<draft>" not in prompt:
        return f"Use {_MEAN}"
    return "The two who bring in the most." if term == "best customers" else "The larger ones come first."


def calls_of(requests):
    """Names each call by its role and its place in the conversation."""
    return [f"{role_of(request)} {request.turn}" for request in requests]


def copy_into(folder, release="v1"):
    """A copy that can be written to, with `folder` where the release stored an absolute path."""
    shutil.copytree(RELEASES[release], folder, dirs_exist_ok=True)
    for path in folder.rglob("*.json*"):
        if PLACEHOLDER in (content := path.read_bytes()):
            path.write_bytes(content.replace(PLACEHOLDER, json.dumps(str(folder))[1:-1].encode()))


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def differences(released, current, place=""):
    """Where `current` lacks a key of `released`, or has another value. It may have more keys."""
    if isinstance(released, dict) and isinstance(current, dict):
        return [
            line
            for key, value in released.items()
            for line in differences(value, current.get(key, "(no such key)"), f"{place}.{key}")
        ]
    if place.endswith(".not_comparable") and isinstance(current, list):
        # The release left out reasons, such as the native protocol. None that it gave may go,
        # but the paper's judge is not the one that it named.
        given = [reason for reason in released if reason != "a judge other than GPT-4o"]
        return [f"{place}: lacks {reason!r}" for reason in given if reason not in current]
    if isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        pairs = enumerate(zip(released, current, strict=True))
        return [line for index, pair in pairs for line in differences(*pair, f"{place}[{index}]")]
    same = current == (pytest.approx(released, rel=1e-9) if isinstance(released, float) else released)
    return [] if same else [f"{place}: was {released!r}, is {current!r}"]


def assert_holds(released, current):
    found = differences(released, current)
    assert not found, "\n".join(found)


def outcome_of(report):
    """The part of a report that does not depend on when, where or how fast the run was played."""
    run = {key: report["run"][key] for key in ("kind", "set", "mode", "agent", "user", "grading", "hashes")}
    return _without_times(report | {"run": run})


def _without_times(value):
    if isinstance(value, dict):
        return {key: _without_times(each) for key, each in value.items() if "seconds" not in key}
    return [_without_times(each) for each in value] if isinstance(value, list) else value
