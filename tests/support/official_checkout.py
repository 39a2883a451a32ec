"""A look-alike of the official repository: its paths, constants and placeholders, with our own words."""

ADK_SIMULATOR = "BIRD-Interact-ADK/user_simulator/prompts.py"
ADK_AGENT = "BIRD-Interact-ADK/system_agent/agent.py"
GUARD_SIMULATOR = "usersim-guard/user_simulator/prompts.py"
GUARD_JUDGE = "usersim-guard/user_simulator/llm_as_judge.py"

_NEVER_RUN = 'import a_package_that_is_not_installed\nraise SystemExit("This file was run.")\n'
_FILES = {
    ADK_SIMULATOR: r'''
v1_action_parser = "v1 classify [[clarification_Q]] <s>"
v1_response_generator = "v1 answer [[clarification_Q]] [[Action]] <s>"
v2_action_parser = """v2 classify [[clarification_Q]] {braces} \d
[[amb_json]] [[SQL_Glot]] <s>"""
_START = "v2 answer "
v2_response_generator: str = _START + "[[clarification_Q]] [[Action]] [[clear_query]] "
v2_response_generator += "[[GT_SQL]] <s>"
''',
    ADK_AGENT: """
CINTERACT_INSTRUCTION = "c agent {db_name} {max_turn} {{x}} {db_schema} {external_kg}"
AINTERACT_INSTRUCTION = ' a agent {db_name} {"a": {"b": 1}} '.strip()
""",
    GUARD_SIMULATOR: """
USER_SIMULATOR_BASE = "guard base {clarification_question} {db_name} {user_query} {correct_sql} <s>"
USER_SIMULATOR_STEP1 = "guard classify {clarification_question} {ambiguities_json} {sql_segments} <s>"
USER_SIMULATOR_STEP2 = "guard answer {clarification_question} {action} {user_query} {db_schema} <s>"
""",
    GUARD_JUDGE: """
JUDGE_PROMPT_TEMPLATE = "judge fair {clarification_question} {user_answer} <think>"
JUDGE_PROMPT_TEMPLATE_UNA = "judge refusal {clarification_question} {user_answer} <think>"
""",
}


def write_checkout(folder, *, without=()):
    for name, source in _FILES.items():
        if name not in without:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(_NEVER_RUN + source, encoding="utf-8")
    return folder
