"""pytest --birdi-set=demo --birdi-agent=examples/agents/http_chat.py:agent

CHAT_URL names an endpoint that takes {"messages": [...]}. It replies with {"question": ...} or {"sql": ...},
and may add its "usage".
"""

import json
import os
import urllib.error
import urllib.request

from pytest_birdinteract import AgentOutage, Interaction


def agent(task: Interaction) -> None:
    messages = [{"role": "user", "content": task.request}]
    while not task.done:
        reply = post({"messages": messages})
        if "usage" in reply:
            task.add_usage(**reply["usage"])
        if "question" in reply:
            said, answer = reply["question"], task.ask_user(reply["question"])
        else:
            said, answer = reply["sql"], task.submit_sql(reply["sql"]).message
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": answer}]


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
