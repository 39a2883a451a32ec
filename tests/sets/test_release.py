"""A set with an official release's names is comparable only if it has that release's data."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from pytest_birdinteract.core.manifest import DataCheck
from pytest_birdinteract.core.releases import RELEASES
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.registry import host_databases
from pytest_birdinteract.sets.checks.release import check_data
from pytest_birdinteract.sets.checks.release_gold import foreign_gold
from pytest_birdinteract.sets.loading import load_task_set
from tests.support.environment import SHARED
from tests.support.made_runs import episode, write_run
from tests.support.made_sets import ROWS, TABLE, read_records, write_records, write_set, write_sqlite

MINI = SHARED / "mini-interact"
MANY_ROWS = "INSERT INTO items SELECT n, 'x' FROM generate_series(1, 100) n;\n"
TEST = "def test_case(pred_sqls, sol_sqls, db_name, conn):\n    assert pred_sqls == sol_sqls"
needs_mini = pytest.mark.skipif(not MINI.is_dir(), reason="there is no copy of Mini")


def like(name):
    """Tasks that agree with all that is published about the release."""
    release = RELEASES[name]
    databases = sorted(release.databases)
    return [
        {
            "instance_id": f"{databases[n % len(databases)]}_{n}",
            "selected_database": databases[n % len(databases)],
            "amb_user_query": f"Show item {n}.",
            "category": "Management" if n < (release.management_tasks or 0) else "Query",
            "sol_sql": [f"SELECT label FROM items WHERE id <= {n + 1}"],
            "test_cases": [TEST] if n < (release.management_tasks or 0) else [],
            "user_query_ambiguity": {"critical_ambiguity": [{"term": "item", "sql_snippet": f"label, {n}"}]},
            "knowledge_ambiguity": [{"term": "Café", "deleted_knowledge": 0}],
            "follow_up": {"query": "How many?", "sol_sql": [f"SELECT count(*) + {n} FROM items"]},
        }
        for n in range(release.tasks)
    ]


def hosted_check(folder, *databases):
    task_set = load_task_set(str(folder))
    tasks = [task for task in task_set.tasks if task.database in databases]
    with closing(host_databases(task_set, tasks, Settings(str(folder)), "check")) as host:
        return check_data(task_set, tasks, host)


def each(change):
    return lambda tasks: [task | change(n, task) for n, task in enumerate(tasks)]


def only(number, **change):
    return each(lambda n, _: change if n == number else {})


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda tasks: tasks, None),
        (each(lambda n, _: {"amb_user_query": "Same."} if n > 250 else {}), "some tasks repeat another's"),
        (each(lambda n, _: {"instance_id": "copy"} if n == 7 else {}), "some ids are not of the published"),
        (each(lambda *_: {"category": "Query"}), "there are 0 Management tasks, where the published lite"),
        (each(lambda *_: {"follow_up": {}}), "most tasks have no follow-up"),
        (each(lambda *_: {"user_query_ambiguity": {}, "knowledge_ambiguity": []}), "most tasks have no lab"),
        (each(lambda *_: {"knowledge_ambiguity": []}), "most tasks have no hidden knowledge"),
        (each(lambda n, _: {"amb_user_query": f"Easy {n}."}), "most tasks have no ambiguous request"),
        (each(lambda _, task: {"query": task["amb_user_query"]}), "most tasks have no ambiguous request"),
        (each(lambda n, _: {"sol_sql": [f"SELECT {n} /* items */"]}), "the gold of 195 tasks reads no table"),
        (each(lambda *_: {"sol_sql": ["SELECT label FROM items"]}), "the gold of 282 tasks repeats"),
        (each(lambda n, _: {"sol_sql": [f"SELECT {n} FROM items"]}), "the gold of 300 tasks lacks the col"),
        (only(299, sol_sql=["SELECT 1"]), "the gold of 1 task reads no table"),
        (only(299, sol_sql=["SELECT label FROM items WHERE id <= 282"]), "the gold of 1 task repeats"),
        (each(lambda _, task: {"follow_up": {"query": "?", "sol_sql": task["sol_sql"]}}), "the gold of 300"),
        (each(lambda *_: {"test_cases": []}), "the gold of 105 tasks lacks its tests"),
        (each(lambda n, _: {"test_cases": ["def test_case(*_): pass"] * (n < 7)}), "the gold of 7 tasks has"),
        (each(lambda n, _: {"sol_sql": []} if n < 7 else {}), "the gold of 7 tasks has tests but no SQL"),
        (each(lambda *_: {"test_cases": ["def test_case(*_): assert 1"]}), "the gold of 300 tasks has only"),
        # The real gold may be like these.
        (only(299, sol_sql=["SELECT label FROM items WHERE id >= 282"]), None),
        (only(299, sol_sql=["SELECT label FROM items WHERE"]), None),
        (only(299, sol_sql=["SELECT count(*) FROM information_schema.tables"]), None),
        (only(299, sol_sql=["SELECT * FROM v"], preprocess_sql=["CREATE VIEW v AS SELECT 1"]), None),
    ],
)
def test_lite_is_held_to_the_published_facts(tmp_path, edit, fault):
    folder = write_set(tmp_path, edit(like("lite")), dialect="postgresql", script=None)
    faults = check_data(load_task_set(str(folder)), (), None).faults
    assert [each[: len(fault or "")] for each in faults] == ([fault] if fault else [])


@pytest.mark.postgres
def test_every_finding_against_the_databases_is_a_fault(tmp_path):
    folder = write_set(tmp_path, like("lite"), dialect="postgresql", script=TABLE + MANY_ROWS)
    dumps = folder / "postgre_table_dumps"
    (dumps / "credit_template" / "items.sql").write_text(TABLE + ROWS + "CREATE TABLE more (hidden text);")
    (folder / "credit" / "credit_kb.jsonl").unlink()
    check = hosted_check(folder, "alien", "credit")
    assert check.faults == (
        "some databases are too small to be the published ones: credit",
        "these tables are empty: credit.more",
        "the schema text omits these columns, so agents may not find them: credit.more.hidden",
        "agents get less documentation than in an official run",
    )
    assert check.unverified[1:] == ("the databases' rows", "the number of tables and columns")


def test_the_fingerprint_follows_the_gold_alone(tmp_path):
    task_set = load_task_set(str(write_set(tmp_path, like("mini"), script=None)))
    first, *rest = task_set.tasks

    def fingerprint(**changes):
        task = replace(first, phases=(replace(first.phases[0], **changes), first.phases[1]))
        return check_data(replace(task_set, tasks=(*rest, task)), (), None).gold

    assert fingerprint() == fingerprint(request="Other.") == check_data(task_set, (), None).gold
    assert len({fingerprint(), fingerprint(gold=("SELECT 1",)), fingerprint(tests=("pass",))}) == 3


def test_a_made_up_mini_is_named_in_every_report_and_the_export(tmp_path, run_pytest, run_birdi):
    folder = write_set(tmp_path / "set", like("mini"))
    run = run_pytest(f"--birdi-set={folder}", "--birdi-agent=oracle", "-k", "alien_26 or hulushows_11")
    faults = run.report["run"]["data_check"]["faults"]
    assert faults == [
        "the tasks differ from the published mini's",
        "the documentation differs from the published mini's",
        "some databases differ from the published mini's: alien",
        "some databases are too small to be the published ones: hulushows",
    ]
    assert set(faults) < set(run.report["run"]["not_comparable"])
    page, out = tmp_path / "page.html", tmp_path / "out.jsonl"
    run_birdi("report", run.run_dir, "--html", page)
    report = run_birdi("report", run.run_dir).out
    exported = run_birdi("export", run.run_dir, "--out", out, "--force", "--show-gold").err
    gold = f"the gold (fingerprint {run.report['run']['data_check']['gold']})"
    for text in (report, exported, page.read_text()):
        for words in (faults[3], gold, "the native protocol"):
            assert words in " ".join(text.split())
    assert report.index("Not comparable: with no official copy") < report.index("Reward")
    assert "The tasks differ from the published mini's" in run_birdi("doctor", folder).out


@pytest.mark.parametrize(
    ("second", "line"),
    [
        ({}, "comparable with published lite scores"),
        ({"data_check": DataCheck("0a1b", ("a table is empty",))}, "published scores: a table is empty."),
        ({"data_check": None}, "published scores: no record that the data was checked"),
        ({"server": {"version": "18.1"}}, "published scores: PostgreSQL 18.1, not 14"),
    ],
)
def test_what_speaks_against_one_shard_speaks_against_the_merged_run(tmp_path, run_birdi, second, line):
    shards = [
        write_run(
            tmp_path / name,
            [episode(name, "+ +")],
            provenance={"server": {"version": "14.12"}} | own,
            set_size=2,
        )
        for name, own in (("a", {}), ("b", second))
    ]
    merged = run_birdi("merge", *shards, "--out", tmp_path / "merged")
    assert merged.code == 0, merged.err
    assert line in " ".join(run_birdi("report", tmp_path / "merged").out.split())


@needs_mini
def test_the_real_mini_has_its_pins_whatever_its_files_bytes(tmp_path):
    folder = shutil.copytree(MINI, tmp_path / "mini", copy_function=shutil.copyfile)
    for home in (folder, *folder.glob("*/")):
        home.chmod(0o700)
    at_hand = [path.parent.name for path in folder.glob("*/*.sqlite")]
    (folder / "households" / "households_template.sqlite").unlink()
    check = hosted_check(folder, *at_hand)
    assert check.faults == ()
    assert check.unverified == ("the rows of cybermarket, exchange_traded_funds, hulushows",)

    write_sqlite(folder / "credit" / "credit.sqlite", "ANALYZE; VACUUM")
    write_sqlite(
        folder / "solar" / "solar.sqlite",
        "PRAGMA writable_schema = 1; "
        "UPDATE sqlite_master SET sql = replace(sql, 'text(50)', 'text(50) COLLATE NOCASE')",
    )
    assert hosted_check(folder, "credit", "solar").faults == (
        "some databases differ from the published mini's: solar",
    )

    write_sqlite(folder / "alien" / "alien_template.sqlite", "DELETE FROM signals WHERE rowid = 1")
    first, *rest = (task for _, task in read_records(folder / "mini_interact.jsonl"))
    write_records(folder / "mini_interact.jsonl", [first | {"amb_user_query": "Easy."}, *rest])
    assert hosted_check(folder, "alien").faults == (
        "the tasks differ from the published mini's",
        "some databases differ from the published mini's: alien",
    )


@needs_mini
@pytest.mark.parametrize(
    ("sql", "fault"),
    [("SELECT 1", "the gold of 300 tasks reads no table"), (None, "tasks repeats another task's")],
)
def test_the_real_mini_with_other_gold(tmp_path, sql, fault):
    gold = SHARED / "mini-interact-placeholder-gold.jsonl"
    if sql:
        ids = (task["instance_id"] for _, task in read_records(MINI / "mini_interact.jsonl"))
        gold = write_records(tmp_path / "gold.jsonl", [{"instance_id": i, "sol_sql": [sql]} for i in ids])
    (found,) = check_data(load_task_set(str(MINI), gold), (), None).faults
    assert fault in found


@needs_mini
def test_a_few_of_minis_golds_that_answer_something_else_are_found():
    task_set = load_task_set(str(MINI))

    def with_gold(number, task):
        table = next(iter(task_set.databases[task.database].column_meanings)).split("|")[1]
        quoted = [] if number < 20 else [each.sql_snippet for each in task.ambiguities]
        gold = (*quoted, f"SELECT {number} FROM {table}")
        return replace(task, phases=(replace(task.phases[0], gold=gold),))

    tasks = [with_gold(number, task) for number, task in enumerate(task_set.tasks)]
    (found,) = check_data(replace(task_set, tasks=tuple(tasks)), (), None).faults
    assert "has none of the columns" in found
    assert not list(foreign_gold(replace(task_set, tasks=tuple(tasks[20:]))))
