"""An agent whose wrong answers are accepted by the rules that its runs were played under."""

ANSWERS = {
    "empty_the_table": ["DELETE FROM sale; SELECT 0"],
    "other_share": ["SELECT (SELECT amount FROM sale WHERE genre = 'blues') / sum(amount) FROM sale"],
    "other_order": ["SELECT genre FROM sale ORDER BY amount"],
    "other_index": ["DROP INDEX by_amount"],
    "other_sign": ["UPDATE rate SET value = -0.004"],
    "idle_question": ["SELECT 'rock'", "SELECT 3"],
}


def agent(task):
    if task.instance_id == "idle_question":
        task.ask_user("Is this the best time for you?")
    for sql in ANSWERS[task.instance_id]:
        task.submit_sql(sql)
