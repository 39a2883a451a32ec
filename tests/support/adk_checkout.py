"""A look-alike of the ADK's files: the functions and variables that hold its words, with words of our own."""

from tests.support.official_checkout import ADK_AGENT, write_checkout

_DOCUMENTED = ("get_schema", "get_all_column_meanings", "get_all_external_knowledge_names")
_FILES = {
    "system_agent/tools.py": "".join(
        f'def {name}():\n    "About {name}."\n' for name in (*_DOCUMENTED, "get_all_knowledge_definitions")
    )
    + '''
def execute_sql(sql):
    """Try a query.

    Second paragraph.
    """
    return f"Status {reply.code}, body {reply.text[:200]}"
    return data.get("key", "unused")
    return f"Query trouble: {data.get('error') or 'nothing'}"
    return f"unused {e}"
def get_column_meaning():
    "About one column."
    return data.get("key", "Odd column."), "unused"
def get_knowledge_definition():
    "About one entry."
    return data.get("key", "Odd entry."), "unused"
def ask_user():
    "Put a question."
    answer = data.get("key", "Odd question.")
def submit_sql():
    "Hand in SQL."
    parts.append(f"Earned {data['reward']}")
    parts.append(f"Next: {data['next']}")
    parts.append(f"Purse {budget}")
''',
    "orchestrator/ainteract.py": """
async def run_single_task():
    initial_message = f"In {db}, task {task}: " f"{request} Spend {budget:.1f}."
""",
    "orchestrator/cinteract.py": """
async def run_single_task():
    phase1_msg = f"Wanted: {request} Ask {turns} times, {turns} at most."
    debug_msg = f"It broke: {error}" if error else "Try again."
    fu_msg = f"Also wanted: {request}"
    p2_debug_msg = f"It broke again: {error}" if error else "Try once more."
""",
    "system_agent/callbacks.py": """
async def before_tool_callback():
    return {"error": f"Only {left:.1f} left. " "Hand in."}
async def after_tool_callback():
    budget_note = f" ({left:.1f} of {total:.1f} coins)"
""",
    "system_agent/callbacks_cinteract.py": """
async def before_model_callback():
    return [Part(text="unused"), Part(text="unused"), Part(text="Handed in.")]
async def after_tool_callback():
    return str(reply) + f" ({left} of {total} questions)"
""",
    "db_environment/server.py": """
def _format_result():
    return "It ran." if rows is None else "Nothing found."
def _execute_sql_sync():
    return Reply(error=f"db says {error}"), Reply(error="Too slow.")
async def execute_sql_endpoint():
    return Reply(error="Queries only.")
def _submit_sql_sync():
    message = "unused", f"[exec_err_flg] Broke: {error}", "[exec_err_flg] Too slow.", "unused", "Wrong."
    message = "unused", "unused", "unused", "unused"
    Reply(message=f"Good, {reward}, and more to come.")
    Reply(message=f"Good, {reward}, and that is all.")
    Reply(message=f"Good again, {reward}.")
    Reply(message=f"Part {phase} is bad. {message}")
    Reply(message="unused")
async def get_column_meaning():
    meaning = found.get(key, "No such column.")
async def get_knowledge():
    return {"knowledge": "No such entry."}
""",
    "user_simulator/server.py": """
def _generate_response():
    return ["unused", "unused", "unused", "unused", "Pardon?"]
""",
}
_BUILD_AGENT = """
def build_agent():
    Agent(name="explorer", description="It explores.")
    Agent(name="talker", description="It talks.")
"""


def write_adk_checkout(folder):
    """`write_checkout` has only the prompts. This adds the rest of what the `adk` protocol reads."""
    write_checkout(folder)
    with (folder / ADK_AGENT).open("a", encoding="utf-8") as file:
        file.write(_BUILD_AGENT)
    for name, source in _FILES.items():
        path = folder / "BIRD-Interact-ADK" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(source, encoding="utf-8")
    return folder
