import pytest

from tests.support.shop import shop_task

ORACLE = "--birdi-agent=oracle"


def assert_refused(run, *phrases):
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR, run.output
    assert "Traceback" not in run.output
    for phrase in phrases:
        assert phrase in run.output


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ([], "--birdi-model=NAME"),
        (["--birdi-set=nope", ORACLE], "nope"),
        (["--birdi-mode=b"], "choose one of c, a, single"),
        (["--birdi-agent=orakel"], "MODULE:NAME"),
        (["--birdi-agent=no_such_module:play"], "Cannot import no_such_module"),
        (["--birdi-agent=json:nothing"], "no callable named 'nothing'"),
        (["--birdi-agent=json:loads", "--birdi-user=strict"], "--birdi-user-model=NAME"),
        ([ORACLE, "--birdi-predictions=x"], "Give only one"),
        (["--birdi-fail-under=0.35"], "For 35%, give 35"),
        (["--birdi-fail-under=nan"], "give a number"),
        (["--birdi-fail-under=101"], "0 to 100"),
        (["--birdi-shard=0/2"], "I from 1 to N"),
        (["--birdi-repeats=0"], "at least 1"),
        (["--birdi-patience=3,-1"], "at least 0"),
        (["--birdi-clock=yesterday"], "YYYY-MM-DD"),
        (["--birdi-model=m", "--birdi-model-arg=temperature"], "KEY=VALUE"),
        (["--birdi-model=m", "--birdi-model-arg=timeout=30s"], "timeout must be a number"),
        (["--birdi-model=m", "--birdi-model-arg=extra_headers={a:b}"], "must be a JSON object"),
        (["--birdi-price=m=1"], "MODEL=IN,OUT"),
        ([ORACLE, "--birdi-guard-gate"], "only to a guard set"),
        ([ORACLE, "--birdi-report=shop"], "Cannot write"),
        ([ORACLE, "--birdi-resume"], "no run to resume"),
        ([ORACLE, "--birdi-graft=shop"], "is not a run"),
        ([ORACLE, "--birdi-cache=~nobody_here/cache"], "no such home folder"),
        ([ORACLE, "shop_1"], "shop_1 is neither"),
        ([ORACLE, "test_task[shop_1]"], "Select tasks with -k"),
        ([ORACLE, "--birdi-patience", "0", "3"], "3 is neither"),
    ],
)
def test_a_bad_option_stops_the_run_and_leaves_no_folder(run_pytest, shop, options, phrase):
    run = run_pytest(shop(1), *options)
    assert_refused(run, phrase)
    assert not run.run_dir.exists()


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_only_selected_tasks_need_gold(run_pytest, shop, model_server, workers):
    options = shop(shop_task(1), shop_task(2, sol_sql=[])), *model_server.options(), workers
    assert_refused(run_pytest(*options), "shop_2", "--birdi-gold")
    assert model_server.requests == []
    assert run_pytest(*options, "-k", "shop_1").summary["scored"] == 1


def test_a_folder_in_use_is_never_overwritten(run_pytest, shop):
    first = run_pytest(shop(1), ORACLE, run_dir="kept")
    report = first.report
    assert_refused(run_pytest(shop(1), ORACLE, run_dir="kept"), "--birdi-resume")
    assert_refused(run_pytest(shop(1), ORACLE, run_dir="shop"), "never overwritten")
    assert first.report == report
