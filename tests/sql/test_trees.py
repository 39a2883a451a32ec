from pytest_birdinteract.sql.trees import parse


def test_parsing_gives_a_tree_for_each_statement_and_logs_none_of_the_text(caplog):
    trees = parse("SELECT 1;; VACUUM secret", "postgresql")
    assert [tree.key for tree in trees] == ["select", "command"]
    assert not caplog.records


def test_text_that_cannot_be_parsed_gives_none():
    assert parse("SELECT (1", "sqlite") is None
    assert parse("SELECT 'a", "sqlite") is None
