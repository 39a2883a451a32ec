"""An async agent: it drafts three queries at once, and submits the most common.

pytest --birdi-set=demo --birdi-model=gpt-5.4 --birdi-model-arg=temperature=0.8 \\
    --birdi-agent=examples/agents/voting.py:agent
"""

import asyncio
from collections import Counter

from pytest_birdinteract import Interaction

DRAFTS = 3


async def agent(task: Interaction) -> None:
    notes = [task.get_schema(), task.get_all_knowledge_definitions(), f"Request: {task.request}"]
    notes.append(await task.acall("ask_user", {"question": f"What exactly do you mean by: {task.request}"}))
    while not task.done:
        prompt = "\n\n".join([*notes, f"Reply with {task.dialect} SQL only, with no code fence."])
        drafts = [task.acomplete([{"role": "user", "content": prompt}]) for _ in range(DRAFTS)]
        [(sql, _)] = Counter(reply.content.strip() for reply in await asyncio.gather(*drafts)).most_common(1)
        notes += [f"You submitted: {sql}", await task.acall("submit_sql", {"sql": sql})]
