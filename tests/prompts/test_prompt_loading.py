import shutil

import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.episode.prompts.library import BUILT_IN
from pytest_birdinteract.protocols.words.prompts import load_prompts
from tests.support.official_checkout import (
    ADK_AGENT,
    ADK_SIMULATOR,
    GUARD_JUDGE,
    GUARD_SIMULATOR,
    write_checkout,
)

OURS = load_prompts(None)


def test_every_template_can_be_overridden_by_a_copy_of_itself(tmp_path):
    prompts = load_prompts(shutil.copytree(BUILT_IN, tmp_path / "copy"))
    assert (prompts.templates, prompts.source, prompts.warnings) == (OURS.templates, "custom", ())


def test_a_template_in_a_code_page_is_read_with_a_warning(tmp_path):
    (tmp_path / "user_refusal.txt").write_text(text := "Извините, на этот вопрос ответить нельзя.", "cp1251")
    prompts = load_prompts(tmp_path)
    assert prompts.templates["user_refusal"] == text
    assert "user_refusal.txt was read as cp1251, as in 'Извините" in prompts.warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_template_is_read_as_people_save_it(tmp_path, encoding):
    (tmp_path / "User_Answer.TXT").write_bytes("Café\r\n[[clarification_Q]]\r\n<s> \r\n".encode(encoding))
    for clutter in (".DS_Store", "README.md", "user_answer.txt~"):
        (tmp_path / clutter).write_bytes(b"\xff")
    assert load_prompts(tmp_path).templates == {
        **OURS.templates,
        "user_answer": "Café\n[[clarification_Q]]\n<s>",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (".keep", b"", "has no templates. Copy the templates"),
        ("user_anwser.txt", b"Hi.", "Did you mean 'user_answer.txt'?"),
        ("user_answer.md", b"Hi.", "Did you mean 'user_answer.txt'?"),
        ("user_answer.txt", b"[[gt_sql]]", "Did you mean '[[GT_SQL]]'?"),
        ("user_answer.txt", b" \n", "is empty"),
        ("user_answer.txt", b"caf\xc3\xa9 caf\xe9", "Save it as UTF-8"),
        ("user_answer.txt", "Hi.".encode("utf-32-be"), "Save it as UTF-8"),
        ("user_classify.txt", b"[[Action]]", "unknown placeholder [[Action]]"),
        ("judge_answer.txt", b"[[GT_SQL]]", "unknown placeholder [[GT_SQL]]"),
        ("agent_c.txt", b"[[GT_SQL]]", "holds gold"),
        ("agent_request.txt", b"[[clear_query]]", "holds gold"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError) as refusal:
        load_prompts(tmp_path)
    assert message in str(refusal.value)
    assert str(tmp_path) in str(refusal.value)


def test_a_template_without_the_question_is_warned_of(tmp_path):
    (tmp_path / "user_answer.txt").write_text("Answer {clarification_Q}", encoding="utf-8")
    (warning,) = load_prompts(tmp_path).warnings
    assert "leaves out [[clarification_Q]]" in warning


def test_options_that_would_do_nothing_are_refused(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        load_prompts(tmp_path / "absent")
    with pytest.raises(UsageError, match="Only the official prompts have a v1"):
        load_prompts(None, "v1")


def test_a_checkout_is_read_and_never_run(tmp_path):
    prompts = load_prompts(write_checkout(tmp_path))
    assert (prompts.source, prompts.warnings) == ("official-v2", ())
    assert {name: text for name, text in prompts.templates.items() if text != OURS.templates.get(name)} == {
        "user_classify": "v2 classify [[clarification_Q]] {braces} \\d\n[[amb_json]] [[SQL_Glot]] <s>",
        "user_answer": "v2 answer [[clarification_Q]] [[Action]] [[clear_query]] [[GT_SQL]] <s>",
        "agent_c": "c agent [[db_name]] [[max_turn]] {x} [[db_schema]] [[external_kg]]",
        "agent_a": 'a agent [[db_name]] {"a": {"b": 1}}',
        "user_baseline": "guard base [[clarification_Q]] [[db_name]] [[clear_query]] [[GT_SQL]] <s>",
        "guard_classify": "guard classify [[clarification_Q]] [[amb_json]] [[SQL_Glot]] <s>",
        "guard_answer": "guard answer [[clarification_Q]] [[Action]] [[clear_query]] [[DB_schema]] <s>",
        "judge_answer": "judge fair [[clarification_question]] [[user_answer]] <think>",
        "judge_refusal": "judge refusal [[clarification_question]] [[user_answer]] <think>",
    }


def test_v1_is_read_on_request_and_from_the_adks_own_folder(tmp_path):
    prompts = load_prompts(write_checkout(tmp_path) / "BIRD-Interact-ADK", "v1")
    assert (prompts.source, prompts.templates["user_classify"][:2]) == ("official-v1", "v1")


@pytest.mark.parametrize(
    ("missing", "for_tasks", "for_guard"),
    [(ADK_AGENT, "custom", "official-v2"), (GUARD_JUDGE, "official-v2", "custom")],
)
def test_a_checkout_is_official_only_if_it_has_all_that_the_run_reads(
    tmp_path, missing, for_tasks, for_guard
):
    write_checkout(tmp_path, without=[missing])
    for kind, source in (("tasks", for_tasks), ("guard", for_guard)):
        prompts = load_prompts(tmp_path, kind=kind)
        assert prompts.source == source
        assert (missing in " ".join(prompts.warnings)) == (source == "custom")


def test_a_checkout_with_nothing_for_the_run_is_refused(tmp_path):
    with pytest.raises(UsageError, match="has neither usersim-guard"):
        load_prompts(write_checkout(tmp_path, without=[GUARD_JUDGE, GUARD_SIMULATOR]), kind="guard")


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        (ADK_SIMULATOR, "v2_action_parser = build()", "v2_action_parser is not a plain string"),
        (ADK_SIMULATOR, "def broken(", "is not valid Python"),
        (ADK_AGENT, "CINTERACT_INSTRUCTION = '{correct_sql}'", "unknown placeholder {correct_sql}"),
        (ADK_AGENT, "AINTERACT_INSTRUCTION = '[[GT_SQL]]'", "holds gold"),
    ],
)
def test_a_changed_checkout_is_refused(tmp_path, file, addition, message):
    with (write_checkout(tmp_path) / file).open("a", encoding="utf-8") as source:
        source.write(addition)
    with pytest.raises(UsageError) as refusal:
        load_prompts(tmp_path)
    assert message in str(refusal.value)
    assert file in str(refusal.value)
