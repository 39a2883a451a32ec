"""Where the paper's runners keep their words, and the names that we give them.

Most are strings inside functions. Each is found by its position among the strings that are given to one
variable, and any other number of those is refused.
"""

import ast
from collections.abc import Callable
from copy import copy as shallow_copy
from dataclasses import replace

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.settings import Mode
from pytest_birdinteract.episode.prompts.library import fill
from pytest_birdinteract.protocols.words.official_copy import Function, OfficialCopy, templates

_CONVERSATION = "bird_interact_conv"
_AGENT = "bird_interact_agent"
_MINI_CONVERSATION = "mini_interact/knowledge_based/mini_interact_conv"
_MINI_AGENT = "mini_interact/knowledge_based/mini_interact_agent"

Words = dict[str, str]


def read_words(copy: OfficialCopy, mode: Mode, dialect: DialectName, version: str) -> Words:
    """Raises `UnreadableCopy`."""
    mini = dialect == "sqlite"
    if mode == "a":
        return _react_words(copy, _MINI_AGENT if mini else _AGENT, dialect, version)
    if mini:
        words = _turn_words(copy, f"{_MINI_CONVERSATION}/code/infer_api_system_sqlite.py")
        prompts = f"{_MINI_CONVERSATION}/prompts/prompts.py"
    else:
        words = _turn_words(copy, f"{_CONVERSATION}/code/infer_api_system.py") | _error_words(copy)
        prompts = f"{_CONVERSATION}/prompts/prompts{'' if version == 'v1' else '_for_bird_interact_full'}.py"
    if mode == "single":
        # Mini has no single-turn prompt, so SQLite gets the paper's with the dialect's name changed.
        opening = copy.file(f"{_CONVERSATION}/prompts/prompts.py").constant("system_single")
        opening = opening.replace("PostgreSQL", DIALECTS[dialect].title).replace("postgresql", dialect)
        return words | {"opening": opening}
    constant = copy.file(prompts).constant
    return words | {
        "opening": constant("system_react"),
        "classify": constant("user_simulator_encoder"),
        "answer": constant("user_simulator_decoder"),
    }


def _turn_words(copy: OfficialCopy, path: str) -> Words:
    function = copy.file(path).function("wrap_up_prompt")
    turns = {
        7: "user_says",
        8: "next_turn",
        12: "last_turn",
        17: "open_answer",
        18: "shown_answer",
        21: "debugging",
        24: "after_debugging",
        32: "follow_up",
        35: "after_follow_up",
    }
    return {
        **templates(function.literals("prompt", count=36), turns),
        **templates(function.literals("error_msg", count=3), {0: "did_not_run", 2: "wrong"}),
    }


def _error_words(copy: OfficialCopy) -> Words:
    function = copy.file("evaluation/src/eval_bird_interact_batch.py").function("batch_eval")
    return {
        **templates(function.literals("error_msg", count=6), {3: "flagged reason"}),
        **templates(_raised_in(function).literals(count=2), {0: "sql_error error", 1: "sql_timed_out"}),
    }


def _react_words(copy: OfficialCopy, root: str, dialect: DialectName, version: str) -> Words:
    mini = dialect == "sqlite"
    batch, ending = f"{root}/batch_run_bird_interact", "_sqlite" * mini
    simulator = copy.file(f"{root}/src/envs/user_simulator/prompts.py")
    suffix = "" if version == "v1" else "_v2"
    handler = copy.file(f"{batch}/action_handler{ending}.py")
    loop = copy.file(f"{batch}/main.py").function("run_batch_evaluation")
    history = copy.file(f"{batch}/sample_status.py").function("SampleStatus.get_full_interaction_prompt")
    row_test = copy.file(f"{root}/src/envs/bird_interact_env/test_case_utils{ending}/test_utils.py")
    notes = (
        {3: "unreadable_submit", 4: "unknown_target", 5: "unreadable_ask", 7: "follow_up request"}
        if mini
        else {3: "unknown_target", 5: "follow_up request"}
    )
    return {
        "opening": _react_opening(copy, root, dialect),
        "classify": simulator.constant(f"user_simulator_encoder{suffix}"),
        "answer": simulator.constant(f"user_simulator_decoder{suffix}"),
        **templates(history.literals("prompt", count=1), {0: "turn thought target action observation"}),
        **templates(loop.literals("status.last_observation", count=8 if mini else 6), notes),
        **templates(loop.literals("budget_prompt", count=7), {0: "budget left total", 1: "must_submit"}),
        **templates(row_test.function("test_case_default").literals(count=1), {0: "rows_differ result"}),
        **_observations(handler.function("execute_env_action"), mini=mini),
        **_verdicts(handler.function("execute_submit_action")),
    }


def _react_opening(copy: OfficialCopy, root: str, dialect: DialectName) -> str:
    prompts = copy.file(f"{root}/experiments/utils/prompts.py")
    builder = copy.file(f"{root}/batch_run_bird_interact/prompt_utils.py")

    def text(method: str, *fields: str) -> str:
        function = prompts.function(f"TemplateReActUserBirdInteract.{method}")
        return function.literals(count=1)[0].template(*fields)

    title = DIALECTS[dialect].title
    rules = text("get_init_msg", "setting", *["language"] * (dialect == "sqlite"))
    (budget,) = builder.function("build_initial_agent_prompt").literals("budget_prompt", count=1)
    return (
        fill(rules, {"setting": f"{title} Database", "language": title.upper()})
        + text("get_demos")
        + text("get_query_msg", "request")
        + budget.template("total")
    )


def _observations(function: Function, *, mini: bool) -> Words:
    literals = function.literals("observation", count=22 if mini else 24)
    results = {4: "no_rows"} if mini else {4: "one_value value", 5: "no_rows", 11: "no_result"}
    # The two runners' last strings are the same.
    return templates(
        literals,
        {
            1: "sql_error error",
            2: "sql_timed_out",
            **results,
            -9: "no_meaning",
            -8: "not_two_names",
            -7: "names_not_text error",
            -6: "unreadable_column",
            -5: "no_knowledge",
            -4: "unreadable_knowledge",
            -3: "unknown_action action",
        },
    )


def _verdicts(function: Function) -> Words:
    reasons = {
        2: "did_not_run error",
        3: "timed_out",
        5: "rows_failed error",
        6: "rows_raised error",
        8: "tests_failed",
    }
    of_tests = _only(
        function, lambda node: ast.unparse(getattr(node, "func", node)) == "failure_messages.append"
    )
    return {
        **templates(
            function.literals("observation", count=6), {1: "passed reward", 4: "failed phase reason"}
        ),
        **templates(function.literals("message", count=11), reasons),
        **templates(
            of_tests.literals(count=2), {0: "test_failed number error", 1: "test_raised number error"}
        ),
        **templates(_raised_in(function).literals(count=4), {3: "no_test_function number"}),
    }


def _raised_in(function: Function) -> Function:
    return _only(function, lambda node: isinstance(node, ast.Raise))


def _only(function: Function, wanted: Callable[[ast.AST], bool]) -> Function:
    """The function with only those calls and `raise` statements that are wanted."""
    node = shallow_copy(function.node)
    found = (each for each in ast.walk(node) if isinstance(each, ast.Call | ast.Raise) and wanted(each))
    node.body = [ast.Expr(each) if isinstance(each, ast.Call) else each for each in found]
    return replace(function, node=node)
