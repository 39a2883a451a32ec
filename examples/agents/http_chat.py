"""pytest --birdi-set=demo --birdi-agent=examples/agents/http_chat.py:agent

CHAT_URL names an endpoint that takes {"messages": [...]}. It replies with {"question": ...}, {"sql": ...},
{"rows": [...]} or {"decline": ...}, and may add its "usage". It hears only what a user would say: nothing of
phases, rewards or budgets.
"""

import json
import os
import re
import urllib.error
import urllib.request

from pytest_birdinteract import AgentOutage, Interaction


def agent(task: Interaction) -> None:
    messages = [{"role": "user", "content": task.request}]
    while not task.done:
        reply = post({"messages": messages})
        if "usage" in reply:
            task.add_usage(**reply["usage"])
        kind = next(key for key in ("question", "sql", "rows", "decline") if key in reply)
        said = reply[kind] if isinstance(reply[kind], str) else json.dumps(reply[kind])
        answer = ask(task, said) if kind == "question" else judge(task, kind, reply[kind])
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": answer}]


def ask(task: Interaction, question: str) -> str:
    # The tool's text ends with the budget, and starts with "Refused:" once the user takes no more questions.
    answer = re.sub(r"\n\n\[.*\]\Z", "", task.ask_user(question))
    return "I have nothing to add. Please go ahead." if answer.startswith("Refused:") else answer


def judge(task: Interaction, kind: str, answer) -> str:
    submit = {"sql": task.submit_sql, "rows": task.submit_rows, "decline": task.decline}[kind]
    return submit(answer).follow_up or "That is not what I meant. Please try again."


def post(body: dict) -> dict:
    """A service that is down gives an ERROR, which can be played again. A crash in it fails the task."""
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["CHAT_URL"], json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            if error.code in (429, 502, 503, 504):
                raise AgentOutage(f"The chat service answered {error.code}.") from None
            raise
    except OSError as error:
        raise AgentOutage(f"The chat service cannot be reached: {error}") from None
