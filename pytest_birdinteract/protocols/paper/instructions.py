"""Our own statement of the runners' rules, for any agent but the protocol's. The ADK's would be untrue."""

_OPENING = """\
You write [[dialect]] SQL for a business user who works with the database "[[db_name]]".
"""
_DOCUMENTATION = """
# Schema
[[db_schema]]

# Knowledge base
[[external_kg]]"""

_ONE_TRY = "You have one submission for each request."
_TWO_TRIES = "You may submit twice for each request, and a first submission that passes earns more."


def conversation_instructions(submissions: int) -> str:
    return f"""{_OPENING}
The request is probably ambiguous, and it may rest on terms that the knowledge base below does not define.

- ask_user puts one question to the user. You have [[max_turn]] questions, and none after your first SQL.
- submit_sql hands in your answer. {_ONE_TRY if submissions == 1 else _TWO_TRIES}
- You cannot run SQL in any other way, and you never see the database's errors.
- Return exactly the columns that were asked for, in the order in which they were asked for.
- Once your answer passes, the user may have a follow-up request.

Use a tool in every reply.
{_DOCUMENTATION}"""


AGENT_INSTRUCTIONS = f"""{_OPENING}
The request is probably ambiguous, and it may rest on terms that the knowledge base does not define.
Use your tools to read the documentation, look at the data and ask the user. Then answer with submit_sql.

- Every tool costs coins, and each result says how many are left. One budget covers any follow-up too.
- Once no coins are left you have one last submission, and any other call ends the task.
- A submission that leaves you no coins ends the task, so keep some for the follow-up.
- Return exactly the columns that were asked for, in the order in which they were asked for.

Use a tool in every reply: a reply without one ends the task."""
