"""A program that plays over MCP. It knows one query; yours would give the task and tools to a model.

pytest --birdi-set=demo -k roastery_2 --birdi-agent-cmd='python examples/agents/mcp_program.py'
"""

import asyncio
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

SQL = """SELECT name, 100 * SUM(green_kg - roasted_kg) / SUM(green_kg) AS loss
FROM roasts JOIN green_lots USING (lot_id) JOIN coffees USING (coffee_id) GROUP BY name ORDER BY loss DESC"""


async def main() -> None:
    task = sys.stdin.read()
    print(f"{len(task):,} characters of instructions. The request: {os.environ['BIRDI_REQUEST']}")
    headers = {"Authorization": f"Bearer {os.environ['BIRDI_MCP_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=600) as http,
        Client(streamable_http_client(os.environ["BIRDI_MCP_URL"], http_client=http)) as tools,
    ):
        print("Tools:", ", ".join(tool.name for tool in (await tools.list_tools()).tools))
        await tools.call_tool("ask_user", {"question": "What do you mean by shrink?"})
        submission = await tools.call_tool("submit_sql", {"sql": SQL})
        print(submission.structured_content)


asyncio.run(main())
