"""a-Interact with no limit on coins."""

import pytest

SPENDTHRIFT = """
    for _ in range(30):
        assert "Refused" not in i.execute_sql(FIRST) + i.ask_user("Which?")
        i.submit_sql(WRONG)
    i.submit_sql(FIRST), i.submit_sql(SECOND)
"""


def test_coins_are_counted_and_never_run_out(run_pytest, shop, agent):
    run = run_pytest(shop(1), agent(SPENDTHRIFT), "--birdi-mode=a", "--birdi-budget=free")

    record = run.records["shop_1"]
    assert record.reward == 1
    assert sum(step.cost for step in record.steps) == record.budget.total - record.budget.left == 186
    assert "a-Interact in Free mode" in run.output

    resumed = run_pytest(shop(1), agent(SPENDTHRIFT), "--birdi-mode=a", "--birdi-resume", run_dir="run-1")
    assert "budget: free against stress" in resumed.output


@pytest.mark.parametrize(
    ("options", "words"),
    [([], "needs --birdi-mode=a"), (["--birdi-mode=a", "--birdi-patience=0,3"], "patience changes nothing")],
)
def test_it_is_refused_where_it_would_do_nothing(options, words, run_pytest, shop):
    run = run_pytest(shop(1), "--birdi-agent=oracle", "--birdi-budget=free", *options)

    assert run.result.ret == pytest.ExitCode.USAGE_ERROR and words in run.output
