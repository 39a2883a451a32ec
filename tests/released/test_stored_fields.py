"""The stored files are written from classes, so renaming a field would silently drop what old files hold."""

import pytest
from msgspec import inspect

from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.models.journal import CallResult, JournalEntry
from pytest_birdinteract.runs.store.plan_changes import PlanChange
from pytest_birdinteract.sets.set_up import SetUp

# The names in each object of a file, by the object's place. One that a file may leave out ends in `?`.
# Add a new field here with a `?`. To rename or remove one, raise the format's version and migrate old files.
ITEM = """id instance_id database repeat? patience? category? phase_count? difficulty?
    ambiguity_types? dimension? style? question_id? tags?"""
USAGE = """calls? input_tokens? output_tokens? cached_input_tokens? cached_calls?
    cut_off_replies? cost_usd?"""
RUN = {
    "": """id created kind set_name set_size dialect settings provenance planned
        official_set? subset? other_shards? budget_enforced? resumable? regraded_from?
        warnings? written_in_yaml? published_size? format_version?""",
    "settings": """set gold? db? postgresql_exec? mode? models? agent? agent_cmd? predictions?
        user? patience? prompts? prompts_version? graft? grading? clock? superuser?
        run_dir? resume? accept_errors? report? show_gold? timeout? sql_timeout? fail_under? repeats?
        sample? seed? shard? max_cost? prices? rpm? retries? cache? fast_paths?
        guard_tasks? guard_responses? guard_gate? protocol? budget? given? tools? label? against?""",
    "settings.models": "name args? defaulted?",
    "settings.prices": "input output",
    "provenance": """agent user prompts? hashes? versions? server? model_notes? edited_files? tools?
        grading_revision? commit? uncommitted_changes?""",
    "planned": ITEM,
    "other_shards": ITEM,
}
EPISODES = {
    "": """item_id status stop_reason reward? error? agent_traceback? phases? budget?
        steps? usage? warnings? seconds? guard? used_database_url? asking? chat? heard?""",
    "phases": "request category attempts? reward?",
    "phases.attempts": "sql verdict",
    "phases.attempts.verdict": """passed cause? explanation? sql_error? timed_out? task_at_fault?
        disagreement? gold_detail? warning?""",
    "phases.attempts.verdict.disagreement": "rule reason",
    "budget": "total? left?",
    "asking": "ambiguities? can_ask? useful? repeated? refused? unknown?",
    "asking.ambiguities": "term type asked",
    "chat": "messages tools?",
    "steps": """phase tool args? result? cost? budget_left? refused? leaks? input_tokens?
        output_tokens? footer? action? terms?""",
    "usage": USAGE,
    "guard": "question reply rating reasoning? action? leaks?",
}
CACHE = {
    "": "usage? reply? overflow? unusable? notes? warnings?",
    "usage": USAGE,
    "reply": """content tool_calls? message? cut_off? input_tokens? output_tokens? reasoning? null_content?
        with_thinking?""",
    "reply.tool_calls": "id name arguments",
}
JOURNAL = {
    "": "item_id role key outcome format_version?",
    **{f"outcome.{place}".rstrip("."): names for place, names in CACHE.items()},
}
PLAN = {"": "added? removed? player?", "added": ITEM}
SET_UP = {
    "": "data source gold? dumps? db_url? format_version?",
}


def stored_names(kind, place=""):
    if isinstance(kind, inspect.DataclassType):
        yield place, {field.encode_name + "?" * (not field.required) for field in kind.fields}
        for field in kind.fields:
            yield from stored_names(field.type, f"{place}.{field.encode_name}".lstrip("."))
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from stored_names(member, place)
    elif inner := getattr(kind, "item_type", None) or getattr(kind, "value_type", None):
        yield from stored_names(inner, place)


@pytest.mark.parametrize(
    ("kind", "pinned"),
    [
        pytest.param(Manifest, RUN, id="run.json"),
        pytest.param(PlanChange, PLAN, id="plan.jsonl"),
        pytest.param(EpisodeRecord, EPISODES, id="episodes.jsonl"),
        pytest.param(JournalEntry, JOURNAL, id="journal"),
        pytest.param(CallResult, CACHE, id="cache"),
        pytest.param(SetUp, SET_UP, id="setup.json"),
    ],
)
def test_stored_names_stay(kind, pinned):
    expected = {place: set(names.split()) for place, names in pinned.items()}
    assert dict(stored_names(inspect.type_info(kind))) == expected
