"""Look-alikes of the paper's runners: their paths, names and numbers of strings, with our own words."""

from tests.support.official_checkout import write_checkout

TURNS = "bird_interact_conv/code/infer_api_system.py"
_MINI = "mini_interact/knowledge_based/mini_interact"


def _given(target, count, strings):
    """Statements that give `count` strings to the target. Those that nothing should read say so."""
    texts = (strings.get(position, strings.get(position - count, "UNUSED")) for position in range(count))
    return [f"{target} = f{text!r}" for text in texts]


def _function(name, *statements):
    owner, _, name = name.rpartition(".")
    body = "".join(f"  {line}\n" for line in statements)
    return f"{' ' * bool(owner)}def {name}():\n{body}"


def _prompts(name, suffix=""):
    values = "[[clarification_Q]] | [[amb_json]] | [[SQL_Glot]]"
    return (
        f"user_simulator_encoder{suffix} = 'classify {name}: {values}'\n"
        f"user_simulator_decoder{suffix} = 'answer {name}: [[Action]] | [[clear_query]] | [[GT_SQL]]'\n"
    )


def _conversation_prompts(name):
    opening = "[[user_query]] | [[max_turn]] turns | [[external_kg]] | [[column_meanings]]\\nMe: "
    single = "PostgreSQL for [[user_query]] | [[external_kg]] ```postgresql"
    return f"system_react = '{name}: {opening}'\nsystem_single = '{single}'\n{_prompts(name)}"


_TURN_STRINGS = {
    7: "\nThem: ",
    8: "\nTurn [[turn_i]], [[turn_left]] left\nMe: ",
    12: "\nLast turn [[turn_i]]\nMe: <t>",
    17: "Me: <t>",
    18: "Me, in SQL: ",
    21: "\nRetry [[turn_i]]: ",
    24: "\nMe: <t>",
    32: "\nNext [[turn_i]]: ",
    35: "\nMe: <t>",
}
_TURNS = _function(
    "wrap_up_prompt",
    *_given("prompt", 36, _TURN_STRINGS),
    *_given("error_msg", 3, {0: "Broke: ", 2: "Wrong."}),
)


def _agent_files(root, *, mini):
    ending = "_sqlite" * mini
    results = {4: "no rows"} if mini else {4: "one: {x}", 5: "no rows", 11: "ran"}
    looked_up = [
        "no meaning",
        "two names",
        "not text: {x}",
        "bad column",
        "no entry",
        "bad entry",
        "what is {x}",
    ]
    observations = {1: "error: {x}", 2: "late", **results, **dict(enumerate(looked_up, start=-9))}
    notes = (
        {3: "bad submit", 4: "to whom", 5: "bad ask", 7: " then {x}"}
        if mini
        else {3: "to whom", 5: " then {x}"}
    )
    reasons = {2: "broke: {x}", 3: "late", 5: "rows: {x}", 6: "rows raised: {x}", 8: "tests: "}
    return {
        f"{root}/src/envs/user_simulator/prompts.py": _prompts("v1") + _prompts("v2", "_v2"),
        f"{root}/src/envs/bird_interact_env/test_case_utils{ending}/test_utils.py": _function(
            "test_case_default", "assert x, f'score {x}'"
        ),
        f"{root}/experiments/utils/prompts.py": "class TemplateReActUserBirdInteract:\n"
        + _function("_.get_init_msg", "return f'Use {x} in {y}. '" if mini else "return f'Use {x}. '")
        + _function("_.get_demos", "return 'Example. '")
        + _function("_.get_query_msg", "return f'{query}'"),
        f"{root}/batch_run_bird_interact/prompt_utils.py": _function(
            "build_initial_agent_prompt", "budget_prompt = f' with {x:.1f}'"
        ),
        f"{root}/batch_run_bird_interact/sample_status.py": "class SampleStatus:\n"
        + _function("_.get_full_interaction_prompt", r"prompt += f'\n@ {a}; {b}; {c} => {d}'"),
        f"{root}/batch_run_bird_interact/main.py": _function(
            "run_batch_evaluation",
            *_given("status.last_observation", 8 if mini else 6, notes),
            *_given("budget_prompt", 7, {0: " [{x}/{y}]", 1: " submit now"}),
        ),
        f"{root}/batch_run_bird_interact/action_handler{ending}.py": _function(
            "execute_env_action", *_given("observation", 22 if mini else 24, observations)
        )
        + _function(
            "execute_submit_action",
            *_given("observation", 6, {1: "paid {x}", 4: "phase {x} failed, {y}"}),
            *_given("message", 11, reasons),
            *["raise RuntimeError('UNUSED')"] * 3,
            "raise RuntimeError(f'nothing in {x}')",
            "failure_messages.append(f'{x} asserts {y}')",
            "failure_messages.append(f'{x} raises {y}')",
        ),
    }


_FILES = {
    TURNS: _TURNS,
    "bird_interact_conv/prompts/prompts.py": _conversation_prompts("v1"),
    "bird_interact_conv/prompts/prompts_for_bird_interact_full.py": _conversation_prompts("v2"),
    "evaluation/src/eval_bird_interact_batch.py": _function(
        "batch_eval",
        *_given("error_msg", 6, {3: "flag {x}"}),
        "raise RuntimeError(f'error {x}')",
        "raise RuntimeError('late')",
    ),
    f"{_MINI}_conv/code/infer_api_system_sqlite.py": _TURNS,
    f"{_MINI}_conv/prompts/prompts.py": _conversation_prompts("mini"),
    **_agent_files("bird_interact_agent", mini=False),
    **_agent_files(f"{_MINI}_agent", mini=True),
}


def write_look_alike(folder):
    write_checkout(folder)
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f'raise SystemExit("This file was run.")\n{text}')
    return folder
