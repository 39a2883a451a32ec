import sys

import pytest

from tests.support.shop import FIRST

OWN_AGENT = f"""
    import pytest

    @pytest.fixture
    def sql():
        return {FIRST!r}

    @pytest.fixture
    def birdi_agent(sql):
        return lambda interaction: interaction.submit_sql(sql)
"""


def test_without_a_set_nothing_heavy_is_imported(pytester):
    pytester.makepyfile("""
        import sys

        def test_mine():
            assert "pytest_birdinteract.entry.plugin" in sys.modules
            heavy = {"litellm", "sqlglot", "psycopg2", "yaml", "jsonschema", "msgspec"}
            assert not heavy & set(sys.modules)
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    assert "birdi:" not in result.stdout.str()
    assert not (pytester.path / "birdi-runs").exists()


def test_the_projects_tests_and_settings_are_left_alone(run_pytest, shop, pytester):
    pytester.makeini("""
        [pytest]
        testpaths = tests
        python_functions = check_*
        addopts = --strict-markers --strict-config
        filterwarnings = error
    """)
    pytester.makepyfile(**{"tests/test_mine": "raise RuntimeError('collected')"})
    run_pytest(shop(2), "--birdi-agent=oracle", "-m", "shop and follow_up").result.assert_outcomes(passed=2)


@pytest.mark.parametrize(("conftest", "workers"), [("conftest", "-n0"), ("tests/conftest", "-n1")])
def test_a_conftest_supplies_the_agent(run_pytest, shop, pytester, conftest, workers):
    pytester.makepyfile(**{conftest: OWN_AGENT})
    run = run_pytest(shop(1), workers)
    assert run.summary["reward"] == 70
    assert "agent fixture" in run.output


def test_fixtures_can_be_wrapped(run_pytest, shop, pytester):
    pytester.makeconftest("""
        import pytest

        @pytest.fixture
        def birdi_database(birdi_database, birdi_task):
            if birdi_task.instance_id == "shop_2":
                raise OSError("no licence server")
            return birdi_database
    """)
    run = run_pytest(shop(2), "--birdi-agent=oracle")
    run.result.assert_outcomes(passed=1, errors=1)
    assert "no licence server" in run.tasks["shop_2"]["error"]
    assert "overrides the fixture birdi_database" in run.output


def test_ini_keys_are_defaults_and_paths_are_relative_to_the_ini_file(
    run_pytest, shop, pytester, monkeypatch
):
    shop(1)
    pytester.makeini("[pytest]\nbirdi_set = shop\nbirdi_mode = a\nbirdi_patience = 0\nbirdi_agent = oracle")
    mine = pytester.makepyfile(**{"tests/test_mine": "def test_mine(): assert 1 + 1 == 2"})
    monkeypatch.chdir(mine.parent)
    assert run_pytest("--birdi-patience=1").tasks["shop_1"]["budget"]["total"] == 12
    own = run_pytest(mine)
    own.result.assert_outcomes(passed=1)
    assert not own.run_dir.exists()


def test_it_runs_without_xdist_or_the_cache(run_pytest, shop):
    run = run_pytest(shop(1), "--birdi-agent=oracle", "-p", "no:xdist", "-p", "no:cacheprovider")
    run.result.assert_outcomes(passed=1)


def test_a_projects_own_pytester_tests_can_run_a_yaml_set_twice(pytester):
    pytester.makepyfile("""
        def test_twice(pytester):
            for _ in range(2):
                words = ["--birdi-set=demo", "--birdi-agent=oracle", "--birdi-sample=1"]
                pytester.runpytest_inprocess(*words).assert_outcomes(passed=1)
    """)
    pytester.runpytest_subprocess("-p", "pytester").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("conftest", "options", "loaded"),
    [(False, [], False), (True, [], True), (False, ["--postgresql-exec=unused"], True)],
)
def test_workers_load_pytest_postgresql_only_where_it_can_be_used(
    run_pytest, shop, agent, pytester, conftest, options, loaded
):
    if conftest:
        pytester.makeconftest("")
    plays = agent(f"import sys\nassert ('pytest_postgresql' in sys.modules) == {loaded}\ni.submit_sql(FIRST)")
    assert run_pytest(shop(1), plays, "-n1", *options).summary["reward"] == 70


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize(
    "words", [["--postgresql-exec", "/absent/pg_ctl"], ["-opostgresql_exec=/absent/pg_ctl"]]
)
@pytest.mark.postgres
def test_the_server_can_be_named_with_or_without_pytest_postgresql(pytester, monkeypatch, installed, words):
    if not installed:
        monkeypatch.setitem(sys.modules, "pytest_postgresql", None)
        words = ["-pno:pytest_postgresql", *words]
    result = pytester.runpytest_inprocess("--birdi-set=demo-pg", "--birdi-agent=oracle", *words)
    result.stderr.fnmatch_lines(["*--postgresql-exec=/absent/pg_ctl: there is no such file*"])


def test_what_an_agent_leaves_in_its_thread_does_not_reach_the_next_episode(run_pytest, shop, agent):
    plays = agent("""
        import threading
        local = globals().setdefault("local", threading.local())
        assert not vars(local)
        local.used = True
        i.submit_sql(FIRST)
    """)
    assert run_pytest(shop(3), plays).summary["reward"] == 70
