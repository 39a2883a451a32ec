"""pytest --birdi-set=demo --birdi-model=gpt-5.4 --birdi-agent=examples/agents/simple.py:agent"""

from pytest_birdinteract import Interaction, Message


def agent(task: Interaction) -> None:
    brief = f"Answer in {task.dialect} SQL with submit_sql. Ask if anything is unclear.\n\n{task.request}"
    messages: list[Message] = [{"role": "user", "content": brief}]
    while not task.done:
        reply = task.complete(messages, task.tools)
        if not reply.tool_calls:
            return
        messages.append(reply.message)
        for call in reply.tool_calls:
            result = task.call(call.name, call.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
