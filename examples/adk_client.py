"""An agent that talks to the ADK's services, with the standard library alone.

birdi serve demo
python examples/adk_client.py [BASE_PORT]
"""

import json
import sys
from typing import Any
from urllib.request import Request, urlopen

BASE_PORT = int(sys.argv[1]) if len(sys.argv) > 1 else 6000
USER, DATABASE = BASE_PORT + 1, BASE_PORT + 2
TASK = "roastery_2"


def post(port: int, route: str, **fields: object) -> Any:
    body = json.dumps({"task_id": TASK, **fields}).encode()
    request = Request(f"http://127.0.0.1:{port}{route}", body, {"Content-Type": "application/json"})
    with urlopen(request) as reply:
        return json.load(reply)


for port in (DATABASE, USER):
    post(port, "/init_task", task_data={"_interact_mode": "a-interact"})
print(post(USER, "/ask", question="What do you mean by shrink?")["answer"])
print(post(DATABASE, "/execute", sql="SELECT count(*) AS batches FROM roasts")["result"])
sql = """SELECT name, SUM(green_kg - roasted_kg) * 100 / SUM(green_kg) AS loss
FROM roasts JOIN green_lots USING (lot_id) JOIN coffees USING (coffee_id) GROUP BY name ORDER BY loss DESC"""
print(post(DATABASE, "/submit", sql=sql)["message"])
post(DATABASE, "/cleanup_task")
