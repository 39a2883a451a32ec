"""The offline user on model-written questions. Run this file with Python to print the figures."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from pytest_birdinteract.core.task import Ambiguity, Database, Phase, Task
from pytest_birdinteract.episode.simulator.question import Question
from pytest_birdinteract.episode.simulator.users import built_in_user
from pytest_birdinteract.protocols.words.prompts import load_prompts
from pytest_birdinteract.sets.loading import load_task_set

FOLDER = Path(__file__).parents[1] / "data" / "questions"
offline = built_in_user("offline", load_prompts(None))


class Asked(NamedTuple):
    kind: str
    text: str
    about: str | None
    answered: tuple[str, ...]


def ask(kind, text, task, database, about=None):
    return Asked(kind, text, about, offline(Question(text, task, 1, database, None)).terms)


def own_task(request, answers):
    labels = tuple(Ambiguity(term, "critical", answer=answer) for term, answer in answers.items())
    return Task("own", "own", (Phase(request, ambiguities=labels),)), Database("own", "sqlite", "")


def tuning():
    demo, written = load_task_set("demo"), yaml.safe_load((FOLDER / "tuning.yaml").read_text("utf-8"))
    demos = {task.instance_id: (task, demo.databases[task.database]) for task in demo.tasks}
    for entry in written["tasks"]:
        task = demos.get(entry["id"]) or own_task(entry["request"], entry["ambiguities"])
        for term, texts in entry["asks"].items():
            yield from (ask("fair", text, *task, term) for text in texts)
        yield from (ask("refuse", text.format(term=term), *task) for text in written["refuse"])
        yield from (ask("refuse", text, *task) for text in entry.get("unrelated", ()))
        yield from (ask("vague", text, *task) for text in written["vague"])


def held_out():
    for entry in map(json.loads, (FOLDER / "held_out.jsonl").read_text("utf-8").splitlines()):
        task = own_task(entry["request"], {each["term"]: each["answer"] for each in entry["ambiguities"]})
        yield from (ask("fair", each["text"], *task, each["about"]) for each in entry["questions"])
        yield from (ask("refuse", text, *task) for text in entry["must_refuse"])
        yield from (ask("vague", text, *task) for text in entry["vague"])


GOALS = {
    "gets its answer": ("fair", lambda asked: asked.about in asked.answered, 0.8),
    "gets its answer and no other": ("fair", lambda asked: asked.answered == (asked.about,), 0.8),
    "is declined": ("refuse", lambda asked: not asked.answered, 1),
    "gets one answer at most": ("vague", lambda asked: len(asked.answered) <= 1, 1),
}


@pytest.mark.parametrize("questions", [tuning, held_out])
def test_natural_questions_get_their_answers_and_others_do_not(questions):
    asked = list(questions())
    assert sum(each.kind == "fair" for each in asked) >= 100
    for goal, (kind, met, least) in GOALS.items():
        group = [each for each in asked if each.kind == kind]
        assert sum(map(met, group)) >= least * len(group), (goal, [each for each in group if not met(each)])


def print_figures(questions):
    asked = list(questions())
    for goal, (kind, met, _) in GOALS.items():
        group = [each for each in asked if each.kind == kind]
        print(f"{questions.__name__}, {kind}: {sum(map(met, group))} of {len(group)} {goal}")
        print(*(f"    {each.text} {each.about} {each.answered}\n" for each in group if not met(each)), sep="")


if __name__ == "__main__":
    print_figures(tuning)
    print_figures(held_out)
