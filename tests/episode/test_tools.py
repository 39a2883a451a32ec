from tests.support.shop import results, shop_task

RICH = ("--birdi-mode=a", "--birdi-patience=50")


def bodies(record, tool):
    return [text.rpartition("\n\n[Coins left")[0] for text in results(record, tool)]


def test_documentation_hides_what_the_task_deleted(run_pytest, shop, agent):
    plays = agent("""
        i.get_all_external_knowledge_names(), i.get_all_knowledge_definitions()
        for name in ["Star Item", "No Such Item", "plain item", "Plain Item"]:
            i.get_knowledge_definition(name)
        i.get_column_meaning("ITEMS", "label"), i.get_column_meaning("items", "price")
    """)
    record = run_pytest(shop(1), plays, *RICH).records["shop_1"]
    entry = '{"id": 3, "knowledge": "Plain Item", "description": "", "definition": "Any other."}'
    assert bodies(record, "get_all_external_knowledge_names") == ['["Plain Item"]']
    assert bodies(record, "get_all_knowledge_definitions") == [f"[{entry}]"]
    assert bodies(record, "get_knowledge_definition") == ["That knowledge entry was not found."] * 3 + [entry]
    assert bodies(record, "get_column_meaning") == ["Its näme.", "That column's meaning was not found."]
    assert record.budget.total - record.budget.left == 4.5


def test_execute_sql_reads_and_never_writes(run_pytest, shop, agent):
    plays = agent("""
        count = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c WHERE x < 300) SELECT "
        for sql in [
            "/* a */ -- b\\n select id, label FROM items",
            "DELETE FROM items",
            "WITH x AS (SELECT 1) DELETE FROM items",
            "SELECT 1; DROP TABLE items",
            "SELECT count(*) AS n FROM items",
            "PRAGMA table_info(items)",
            "PRAGMA user_version = 5",
            "PRAGMA user_version(5)",
            "SELECT nope",
            count + "x FROM c",
            count + "'a b c d e f g h' AS words FROM c",
            "SELECT printf('%.500c', 'x') AS wide",
            "SELECT '\\0'",
        ]:
            i.execute_sql(sql)
        i.submit_sql(FIRST)
    """)
    record = run_pytest(shop(1), plays, *RICH).records["shop_1"]
    rows, delete, _, _, count, info, *pragmas, error, long, wordy, wide, nul = bodies(record, "execute_sql")
    assert rows == "id | label\n1 | one\n2 | two"
    assert [text.partition(":")[0] for text in (delete, *pragmas)] == ["Refused"] * 3
    assert count == "n\n2"
    assert "label" in info
    assert error.startswith("Error: no such column")
    assert long.splitlines()[-2:] == ["100", "(truncated)"]
    assert len(wordy.removesuffix("(truncated)").split()) == 500
    assert wide == "wide\n" + "x" * 100
    assert nul.startswith("Error")
    assert (record.reward, record.budget.total - record.budget.left) == (0.7, 13 + 3)


def test_a_failed_submission_tells_only_the_databases_error(run_pytest, shop, agent):
    test = "def test_case(a, b, c, d):\n    assert False, 'test_canary'"
    tasks = shop_task(1), shop_task(2, category="Management", test_cases=[test])
    plays = agent("i.submit_sql('SELECT nope'), i.submit_sql(WRONG)")
    for record in run_pytest(shop(*tasks), plays).records.values():
        assert results(record, "submit_sql") == [
            "[exec_err_flg] Error executing the submitted SQL: no such column: nope",
            "Your SQL is not correct.",
        ]


def test_set_up_and_clean_up_shape_each_phase(run_pytest, shop, agent):
    change = "INSERT INTO items VALUES (4, 'four')"
    test = "def test_case(a, b, db, conn):\n    execute_queries('DELETE FROM items', db, conn)"
    tasks = [
        shop_task(
            1,
            category="Management",
            test_cases=[test],
            preprocess_sql=["INSERT INTO items VALUES (3, 'three')"],
            clean_up_sqls=["DELETE FROM items WHERE id = 1"],
        ),
        shop_task(2, preprocess_sql=["DROP TABLE no_a"], clean_up_sqls=["DROP TABLE no_b"]),
    ]
    plays = agent(f"""
        ids = "SELECT group_concat(id) AS ids FROM items"
        i.execute_sql(ids), i.submit_sql({change!r}), i.execute_sql(ids)
    """)
    changed, broken = run_pytest(shop(*tasks), plays, *RICH).records.values()
    assert bodies(changed, "execute_sql") == ["ids\n1,2,3", "ids\n2,3,4"]
    assert bodies(broken, "execute_sql") == ["ids\n1,2", "ids\n1,2"]
    assert broken.status == "failed"
    assert broken.warnings == (
        "preprocess_sql failed: no such table: no_a",
        "clean_up_sqls failed: no such table: no_b",
    )
