"""A small model-written set in the official layout, with one task for each script, and the scripted model."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256

from tests.support.made_sets import write_sqlite

AGENT, USER = "gpt-4.1", "gpt-4o-2024-11-20"
DATABASE = "orchard"
TABLES = """
CREATE TABLE trees (id integer PRIMARY KEY, kind text, height numeric(6,3), planted date);
INSERT INTO trees VALUES (1, 'pear', 2.345, '2020-03-01'), (2, 'plum', 4.5, '2019-04-02'),
    (3, 'pear', 6.126, '2018-05-03'), (4, 'café', NULL, NULL);
"""
MEANINGS = {
    "orchard|Trees|Kind": "The fruit, such as café.",
    "orchard|trees|height": {"column_meaning": "Metres.", "fields_meaning": {"unit": "m"}},
}
KNOWLEDGE = [
    {"id": 0, "knowledge": "Tall", "description": "Hidden.", "definition": "Over 4 m.", "type": "rule"},
    {"id": 1, "knowledge": "Old (≥ 5)", "description": "Âge.", "definition": "Five.", "children": [0]},
    {"knowledge": "Young", "id": 2, "definition": "Not old.", "type": "rule", "children": -1},
]

TALL = "SELECT id, kind FROM trees WHERE height > 4 ORDER BY id"
COUNT = "SELECT count(*) FROM trees WHERE height > 4"
FELL = "DELETE FROM trees WHERE id = 1"
WRONG = "SELECT 99"
BROKEN = "SELECT nothing FROM trees"


def task_test(*lines, before=""):
    body = "".join(f"    {line}\n" for line in lines)
    return f"{before}def test_case(pred_sqls, sol_sqls, db_name, conn):\n{body}"


def trees_left(count):
    return task_test(
        "rows, error, late = execute_queries(['SELECT count(*) FROM trees'], db_name, conn)",
        f"assert rows[0][0] <= {count}, f'wanted {count} trees, found {{rows[0][0]}}'",
    )


@dataclass
class Script:
    """The replies of the agent's model and the user's, and what its task has that others do not.

    The agent's last reply repeats. A `_M_` in the name makes it a Management task.
    """

    name: str
    agent: list
    user: list = field(default_factory=list)
    task: dict = field(default_factory=dict)
    follow_up: dict | None = field(default_factory=dict)

    def record(self, *, follow_ups):
        tag = f"/* script {self.name} */"
        managing = {"category": "Management", "sol_sql": [FELL], "test_cases": [trees_left(3)]}
        label = {"term": "tall", "sql_snippet": "height > 4", "is_mask": False, "type": "knowledge_ambiguity"}
        record = {
            "instance_id": self.name,
            "selected_database": DATABASE,
            "amb_user_query": f"Which trees are tall? {tag}",
            "query": f"Which trees are over four metres? {tag}",
            "preprocess_sql": [],
            "clean_up_sqls": [],
            "sol_sql": [TALL],
            "test_cases": [],
            "category": "Query",
            "conditions": {"decimal": -1, "distinct": False, "order": False},
            "user_query_ambiguity": {
                "critical_ambiguity": [],
                "non_critical_ambiguity": [{**label, "term": "naïve order", "type": "sort_ambiguity"}],
            },
            "knowledge_ambiguity": [{**label, "deleted_knowledge": 0}],
            **(managing if "_M_" in self.name else {}),
            **self.task,
        }
        record["sol_sql"] = [*record["sol_sql"][:-1], f"{record['sol_sql'][-1]} {tag}"]
        if follow_ups and self.follow_up is not None:
            second = {"query": "How many?", "sol_sql": COUNT, "test_cases": [], "category": "Query"}
            second |= {"conditions": {"order": False}, **self.follow_up}
            record["follow_up"] = second | {"sol_sql": f"{second['sol_sql']} {tag}"}
        return {key: value for key, value in record.items() if value is not None}


def write_set(folder, scripts, dialect):
    home = folder / DATABASE
    home.mkdir(parents=True)
    (home / f"{DATABASE}_schema.txt").write_text(TABLES.split("INSERT")[0])
    (home / f"{DATABASE}_column_meaning_base.json").write_text(
        json.dumps(MEANINGS, indent=2, ensure_ascii=False), encoding="utf-8"
    )
    (home / f"{DATABASE}_kb.jsonl").write_text("".join(json.dumps(each) + "\n" for each in KNOWLEDGE))
    if dialect == "sqlite":
        write_sqlite(home / f"{DATABASE}_template.sqlite", TABLES)
    else:
        dumps = folder / "postgre_table_dumps" / f"{DATABASE}_template"
        dumps.mkdir(parents=True)
        (dumps / "trees.sql").write_text(TABLES, encoding="utf-8")
    records = (script.record(follow_ups=dialect != "sqlite") for script in scripts)
    (folder / "bird_interact_data.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    return folder


class ScriptedModels:
    """A script for `ModelServer` that plays both models of every task. `requests` are by script."""

    def __init__(self, scripts):
        self.scripts = {script.name: script for script in scripts}
        self.requests = defaultdict(list)

    def __call__(self, request):
        script = self.scripts[re.search(r"/\* script (\w+) \*/", request.text)[1]]
        earlier = sum(each["model"] == request.model for each in self.requests[script.name])
        sent = ("model", "messages", "tools", "temperature", "max_tokens", "max_completion_tokens", "stop")
        self.requests[script.name].append({key: request.body.get(key) for key in sent})
        if request.model != USER:
            return script.agent[min(earlier, len(script.agent) - 1)]
        usual = ('Fair.</think>\n<s>labeled("tall")</s>', "Over four metres.</s>")[earlier % 2]
        return script.user[earlier] if earlier < len(script.user) else usual

    def prompts(self, name, model=AGENT):
        return [each["messages"][0]["content"] for each in self.requests[name] if each["model"] == model]

    def hashes(self, name):
        return [
            sha256(json.dumps(each, sort_keys=True).encode()).hexdigest()[:12] for each in self.requests[name]
        ]


def play(run_pytest, model_server, folder, scripts, *options, dialect="sqlite", model=AGENT):
    """Returns the finished run and its `ScriptedModels`."""
    if not (folder / "set").exists():
        write_set(folder / "set", scripts, dialect)
    model_server.script = models = ScriptedModels(scripts)
    finished = run_pytest(
        f"--birdi-set={folder / 'set'}",
        "--birdi-protocol=paper",
        *model_server.options(model=f"openai/{model}"),
        *model_server.options(model=f"openai/{USER}", role="user"),
        *options,
    )
    return finished, models
