"""Calls an episode's MCP tools with the standard library, which starts much faster than the SDK."""

import json
import os
from http.client import HTTPConnection
from urllib.parse import urlsplit

NUMBER = int(os.environ["BIRDI_INSTANCE_ID"].rpartition("_")[2])


def send(method, params, token=os.environ["BIRDI_MCP_TOKEN"], query=""):
    url = urlsplit(os.environ["BIRDI_MCP_URL"])
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    connection = HTTPConnection(url.hostname, url.port)
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    connection.request("POST", url.path + query, body, headers)
    response = connection.getresponse()
    return response.status, json.load(response)


def call(name, **arguments):
    return send("tools/call", {"name": name, "arguments": arguments})[1]["result"]
