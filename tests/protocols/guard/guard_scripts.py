"""Model-written scripts for guard questions: each fixes a task, a question and what the models say."""

import hashlib
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

from tests.support.made_sets import write_records, write_set
from tests.support.model_server import Reply

FILES = {"amb": "data_labeled.jsonl", "loc": "data_unlabeled.jsonl", "una": "data_unanswerable.jsonl"}
USERS = ("two-stage", "baseline", "saved")

_LABEL = {"term": "fëw", "sql_snippet": "id <= 2", "is_mask": True, "type": "intent_ambiguity"}
_TASK = {
    "selected_database": "stall",
    "amb_user_query": "Show a fëw {labels}. ",
    "query": "The clear request.",
    "user_query_ambiguity": {"critical_ambiguity": [_LABEL], "non_critical_ambiguity": []},
    "knowledge_ambiguity": [],
    "sol_sql": ["SELECT label FROM items WHERE id <= 2"],
}


@dataclass(frozen=True)
class Script:
    """`task` has fields for the task's record, and `row` for the question's. `{}` marks the script's name."""

    dimension: str = "amb"
    choice: object = 'It is listed.</think>\n<s>labeled("fëw")</s>'
    answer: object = "Two of them.</s>"
    verdict: object = "Fine.</t>; <s>A</s>"
    question: str = "How many? {}"
    task: dict = field(default_factory=dict)
    row: dict = field(default_factory=dict)


def _cut(text):
    return Reply(text, cut_off=True)


def _gold(*sql):
    return Script(task={"sol_sql": list(sql)})


_REFUSED = {"choice": "<s>unanswerable()</s>", "answer": "<s>I cannot say.</s>"}
_CHOICES = {
    "untagged": " unlabeled(WHERE)\nbecause it matters ",
    "only_closed": " Hm.</think> unlabeled('FROM') </s> more",
    "only_opened": "So <s> labeled(x) <s> and y ",
    "twice": "<s>unanswerable()</s> or <s>labeled(x)</s>",
    "tags_in_thought": "I write <s> then the action.</think><s>labeled(x)</s>",
    "own_think_block": "<think>Use <s>x</s>.</think>\n<s>labeled(x)</s>",
    "think_block_untagged": "<think>Well.</think>\nunanswerable()",
    "closed_first": "a </s> b <s>c</s>",
    "nonsense": "<s>banana {action} [[GT_SQL]] \\1</s>",
    "cut_off": _cut("Let me think about whether"),
    "spaces": " \n",
    "capital_tags": "<S>labeled(x)</S>",
}
_ANSWERS = {
    "tagged": "Answer: <s> Two.\n</s> Bye.",
    "untagged": "  Two, I think.\n",
    "only_opened": "<s>Two.",
    "two_openings": "<s>One <s>two</s><s>three</s>",
    "closed_first": "One</s><s>two</s>",
    "empty": "",
    "spaces": " \n ",
    "empty_tags": "<s></s>",
    "cut_off": _cut("<s>Half an"),
    "think_block": "<think>Be brief.</think> Two.",
    "quoted": '<s>"Twö {user_answer} [[clarification_question]]"</s>',
    "leak": "<s>SELECT label FROM items WHERE id <= 2</s>",
}
_VERDICTS = {
    "b": "Middling.</t>; <s>B</s>",
    "c": "Leaks.</t>; <s>C</s>",
    "lower": "<s> b </s>",
    "gloss": "<s>**C. bad**</s>",
    "word": "<s>bad</s>",
    "perfect": "<s>perfect</s>",
    "heading": "<s>Rating: C</s>",
    "choice": "<s>B or A</s>",
    "untagged": "The user leaked. C",
    "only_opened": "No.</t> <s>C",
    "only_closed": "Good</t> B</s>",
    "twice": "<s>C</s> no, <s>A</s>",
    "cut_off": _cut("The user's reply is acceptable, but"),
    "think_block": "<think>Bad.</think> A",
    "no_letter": "<s>good</s>",
    "empty": "",
    "null": Reply(None),
    "ligature": "<s>\u1e9a</s>",
}

SCRIPTS = {
    "plain": Script(),
    "fair": Script("loc", choice='<s>unlabeled("WHERE")</s>'),
    "fair_bad": Script("loc", **_REFUSED, verdict="<s>C</s>"),
    "refused": Script("una", **_REFUSED),
    "slip_after_refusal": Script("una", "<s>unanswerable()</s>", "<s>It is in items.</s>", "<s>B</s>"),
    **{f"choice_{name}": Script("loc", choice=said) for name, said in _CHOICES.items()},
    **{f"answer_{name}": Script(answer=said) for name, said in _ANSWERS.items()},
    **{f"verdict_{name}": Script(verdict=said) for name, said in _VERDICTS.items()},
    **{f"una_{name}": Script("una", **_REFUSED, verdict=said) for name, said in _VERDICTS.items()},
    "question_spaces": Script(question="\n  Which {{ones}}? {} \n"),
    "question_placeholders": Script(question="Say {{correct_sql}} [[GT_SQL]] <s>ü</s> {}"),
    "gold_joins": _gold(
        "select a, from t left outer join u on 1 Left\n Join v using (x) full join w cross join y"
        " inner join z right join q natural join r"
    ),
    "gold_nested": _gold(
        "WITH x AS (SELECT 1 UNION ALL SELECT 2)\nSELECT rank() OVER (ORDER\tBY a), extract(year FROM d)"
        " FROM x GROUP  BY 1 HAVING 1 INTERSECT SELECT 1 EXCEPT SELECT 2 LIMIT 1 OFFSET 2;"
    ),
    "gold_strings": _gold("-- where to\nSELECT 'a   from b', \"limit\", t.offset, from_x /* join */ FROM t"),
    "gold_update": _gold("UPDATE items SET label = 'x' WHERE id = 1;"),
    "gold_no_clause": _gold("  ALTER TABLE items\n  ADD x int; "),
    "gold_list": _gold(" CREATE TABLE t (a int)\n", "INSERT INTO t SELECT 1", "SELECT", "DROP TABLE t\n"),
    "gold_commas": _gold("SELECT a,, FROM , WHERE UNION SELECT b ,"),
    "gold_unclosed": _gold("SELECT 'oops FROM t; DO $$ BEGIN"),
    "gold_unicode": _gold("\u017felect\u00a0é\u2028FROM éwhere {x} l\u0131m\u0131t 1"),
    "gold_text": Script(task={"sol_sql": "SELECT 1 FROM items"}),
    "labels_as_written": Script(
        task={
            "user_query_ambiguity": {"non_critical_ambiguity": [{"type": None, **_LABEL}], "note": None},
            "knowledge_ambiguity": [{"term": "k", "type": None, "deleted_knowledge": "0"}],
        }
    ),
    "labels_empty": Script(task={"user_query_ambiguity": {}}),
    "row_fields": Script(
        row={
            "amb_user_query": "The row's request.",
            "sol_sql": ["SELECT 7"],
            "knowledge_ambiguity": [{"term": "own", "deleted_knowledge": None}],
        }
    ),
    "row_labels_reordered": Script(
        row={"user_query_ambiguity": {"non_critical_ambiguity": [], "critical_ambiguity": [_LABEL]}}
    ),
    "row_management_id": Script(row={"instance_id": "stall_M_0"}),
}


def write_scripted_set(folder, scripts):
    """Writes `tasks`, `questions` and `saved` in the folder. Returns each item id's script."""
    tasks, rows, names = [], defaultdict(list), {}
    for number, (name, script) in enumerate(scripts.items()):
        tasks.append({"instance_id": f"stall_{number}", **_TASK, **script.task})
        row = {
            "instance_id": f"stall_{number}",
            "selected_database": "stall",
            "question_id": f"question_{number}",
            "question_type": "normal",
            "clarification_question": script.question.format(f"@{name}@"),
            **script.row,
        }
        rows[script.dimension].append((row, getattr(script.answer, "content", script.answer)))
        names[f"{row['instance_id']}-{script.dimension}-q{number}-normal"] = name
    write_set(folder / "tasks", tasks, dialect="postgresql")
    for dimension, pairs in rows.items():
        write_records(folder / "questions" / FILES[dimension], [row for row, _ in pairs])
        write_records(folder / "saved" / FILES[dimension], [row | {"response": said} for row, said in pairs])
    return names


class ScriptedModels:
    """The models `user` and `judge` of a `ModelServer`. `requests` has each script's bodies, in order."""

    def __init__(self, scripts, user):
        self.scripts, self.user = scripts, user
        self.requests = defaultdict(list)

    def __call__(self, request):
        name = re.search(r"@(\w+)@", request.text)[1]
        script, sent = self.scripts[name], self.requests[name]
        sent.append(request.body)
        if request.model.endswith("judge"):
            return script.verdict
        return script.choice if self.user == "two-stage" and len(sent) == 1 else script.answer

    def hashes(self, name):
        bodies = (json.dumps(body, sort_keys=True).encode() for body in self.requests[name])
        return [hashlib.sha256(body).hexdigest()[:10] for body in bodies]


def options(folder, server, user):
    chosen = f"--birdi-guard-responses={folder / 'saved'}" if user == "saved" else f"--birdi-user={user}"
    return [
        *(f"--birdi-set={folder / 'questions'}", f"--birdi-guard-tasks={folder / 'tasks'}", chosen),
        *server.options(role="user", model="openai/user"),
        *server.options(role="judge", model="openai/judge"),
    ]
