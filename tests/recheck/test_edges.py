"""What a difference needs decides whether it costs reward. On the real rows, each pair gives the same."""

import pytest
import yaml

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.grading.recheck.checking import Checker
from pytest_birdinteract.review.database_pool import open_pool
from pytest_birdinteract.sets.loading import load_task_set

CLUB = """
CREATE TABLE n AS WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 60) SELECT i FROM n;
CREATE TABLE teams (id integer PRIMARY KEY, code integer, name text, land text, founded date, goals integer);
INSERT INTO teams
    SELECT i, 500 + i, 'team' || max(i, 2), 'land' || (i % 3), date('2000-01-01', (i * 90) || ' days'), 0
    FROM n WHERE i <= 12;
CREATE TABLE pitches (id integer PRIMARY KEY, land text);
INSERT INTO pitches SELECT i, 'land' || (i % 3) FROM n WHERE i <= 9;
CREATE TABLE games (
    id integer PRIMARY KEY, team integer REFERENCES teams, team_code integer, team_name text,
    pitch integer REFERENCES pitches, day date, scored integer, state text, minutes integer, crowd integer);
INSERT INTO games
    SELECT i, t.id, t.code, upper(t.name), i % 3 + 3 * (i % 2) + 3, date(t.founded, (i * 7) || ' days'),
    i * 37 % 101, iif(i % 5 < 2, 'open', 'done'), iif(i % 5 < 2, NULL, 60 + i), iif(i < 4, NULL, i * 13 % 50)
    FROM n JOIN teams t ON t.id = iif(i > 54, 9 + i % 3, (i - 1) % 12 + 1);
UPDATE teams SET goals = (SELECT sum(scored) FROM games WHERE team = teams.id);
CREATE TABLE fans (id integer PRIMARY KEY, team integer REFERENCES teams, mark text, joined date);
INSERT INTO fans
    SELECT i, 3 + i % 7, iif(i % 2, '+', '-'), date('2010-01-01', i || ' days') FROM n WHERE i <= 20;
CREATE TABLE cups (id integer PRIMARY KEY, team integer REFERENCES teams, winner text);
INSERT INTO cups SELECT i, 1 + i % 11, 'winner' || (i % 11) FROM n WHERE i <= 20;
CREATE TABLE gifts (id integer PRIMARY KEY, team integer REFERENCES teams, worth integer);
INSERT INTO gifts VALUES (1, 5, 20), (2, 5, 4), (3, 2, 5), (4, 3, 24), (5, 3, 3), (6, 4, 3);
CREATE TABLE bans (id integer PRIMARY KEY, land text NOT NULL REFERENCES lands, weeks integer);
CREATE TABLE lands (name text PRIMARY KEY);
INSERT INTO lands SELECT DISTINCT land FROM teams;
CREATE TABLE staff (id integer PRIMARY KEY, team integer REFERENCES teams, role text, month integer);
INSERT INTO staff
    SELECT a.i * 2 + b.i, 1 + a.i % 12, iif(b.i = 1 AND a.i <= 12, 'coach', 'helper'), month
    FROM n a, n b, (SELECT i % 15 AS k, 201301 + i % 15 + 88 * (i % 15 / 12) AS month FROM n WHERE i <= 15)
    WHERE b.i <= 2 AND k = a.i % 15;
CREATE TABLE shops AS
    SELECT i AS id, 'town' || (i % 9) AS town, 'land' || max(i % 9, 3) AS land FROM n WHERE i <= 14;
CREATE TABLE moves (
    id integer PRIMARY KEY, seller integer REFERENCES teams, buyer integer REFERENCES teams, fee real);
INSERT INTO moves SELECT i, 1 + i % 12, 1 + (i + 1 + i / 12) % 12, 0.99 + i % 2 FROM n WHERE i <= 30;
"""
PLAYED = "SELECT {} FROM games g JOIN teams t ON t.id = g.team {}"
LATE = "SELECT {} FROM games WHERE id * id > 20 AND scored > 74"
BEST = "SELECT id FROM games ORDER BY scored DESC LIMIT 1"
# Unlike `scored`, `crowd` repeats, though not at the top.
FULLEST = "SELECT id FROM games ORDER BY crowd DESC, id LIMIT 1"
TOP = "SELECT {} FROM games g WHERE crowd = (SELECT max(crowd) FROM games {})"
NUMBERED = (
    "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY team ORDER BY {}) n FROM games) WHERE n = 1"
)

EDGES = {
    "namesake": [PLAYED.format("count(*)", f"WHERE t.goals > 270 GROUP BY t.{by}") for by in ("id", "name")],
    "namesake_in_a_set": [
        "SELECT name FROM teams WHERE code > 504 EXCEPT SELECT name FROM teams t JOIN fans ON team = t.id",
        "SELECT name FROM teams WHERE code > 504 AND id NOT IN (SELECT team FROM fans)",
    ],
    "null": [LATE.format("count(*)"), LATE.format("count(crowd)")],
    "guard_against_null": [LATE.format("crowd") + " AND crowd IS NOT NULL", LATE.format("crowd")],
    "null_that_follows": [
        "SELECT count(minutes) FROM games",
        "SELECT count(*) FROM games WHERE state = 'done'",
    ],
    "null_reference": [
        "SELECT id FROM teams WHERE id NOT IN (SELECT team FROM fans)",
        "SELECT t.id FROM teams t LEFT JOIN fans f ON f.team = t.id WHERE f.id IS NULL",
    ],
    "equal_across_a_join": [PLAYED.format(code, "") for code in ("t.code", "g.team_code")],
    "follows_across_a_join": [PLAYED.format(name, "") for name in ("upper(t.name)", "g.team_name")],
    "two_parents_agree": [
        PLAYED.format(f"g.id, {each}.land", "JOIN pitches p ON p.id = g.pitch") for each in "tp"
    ],
    "later_than_its_parent": [PLAYED.format("g.id", where) for where in ("", "WHERE g.day > t.founded")],
    "joined_by_another_key": [
        f"SELECT g.id, t.land FROM games g JOIN teams t ON {on}" for on in ("t.id = team", "code = team_code")
    ],
    "stored_total": ["SELECT id, goals FROM teams", "SELECT team, sum(scored) FROM games GROUP BY team"],
    "every_row_finds_a_partner": [
        "SELECT id FROM fans",
        "SELECT id FROM fans WHERE team IN (SELECT team FROM games)",
    ],
    "one_for_each_parent": [
        f"SELECT count({d} team) FROM staff WHERE role = 'coach'" for d in ("DISTINCT", "")
    ],
    "codes": [f"SELECT id FROM staff WHERE month {c}" for c in ("/ 100 = 2013", "< 201313")],
    "follows_for_new_values": [
        "SELECT count(DISTINCT winner) FROM cups WHERE id > 2",
        "SELECT count(DISTINCT team) FROM cups c JOIN teams t ON t.id = c.team WHERE c.id > 2",
    ],
    "time_of_day": [
        f"SELECT id FROM fans WHERE {c}"
        for c in ("date(joined) > '2010-01-09'", "joined > '2010-01-09 00:00:00'")
    ],
    "gold_repeats": [PLAYED.format(land, "") for land in ("land", "DISTINCT land")],
    "tie_broken_by_the_gold": [FULLEST, TOP.format("id", "")],
    "tie_broken_by_the_submission": [TOP.format("id", ""), FULLEST],
    "tie_broken_in_a_window": [NUMBERED.format("crowd DESC, id"), TOP.format("id", "WHERE team = g.team")],
    "tie_broken_two_ways": [NUMBERED.format(f"crowd DESC, id {way}") for way in ("ASC", "DESC")],
    "tie_in_a_running_total": [
        f"SELECT id, sum(id) OVER (ORDER BY {keys}) FROM games WHERE team = 5"
        for keys in ("crowd, id", "crowd")
    ],
    "each_row_at_the_maximum": ["SELECT max(crowd) FROM games", TOP.format("crowd", "")],
    "each_row_beside_the_maximum": ["SELECT id, max(crowd) FROM games", TOP.format("id, crowd", "")],
    "each_row_at_a_groups_maximum": [
        "SELECT * FROM (SELECT team, max(crowd) FROM games GROUP BY team)",
        TOP.format("team, crowd", "WHERE team = g.team"),
    ],
    "follows_in_few_rows": [
        f"SELECT id FROM shops WHERE town = 'town2' {more}" for more in ("", "AND land = 'land3'")
    ],
    "few_prices": [f"SELECT id FROM moves WHERE fee {c}" for c in ("> 0.99", "= 1.99")],
    "references_that_never_meet": [
        "SELECT count(*) FROM moves WHERE seller = 3 OR buyer = 3",
        "SELECT sum(seller = 3) + sum(buyer = 3) FROM moves",
    ],
    "never_negative": [f"SELECT {worth} FROM gifts" for worth in ("abs(worth)", "worth")],
    "reference_with_no_parent": [f"SELECT id FROM gifts WHERE team = {n}" for n in (98, 99)],
}
COSTLY = {
    "another_first_sort_key": [BEST.replace("DESC", "DESC, id"), BEST.replace("scored", "scored * (id > 9)")],
    "join_repeats_rows_of_a_maximum": [
        PLAYED.format("t.id", "GROUP BY t.id HAVING max(crowd) > 47"),
        PLAYED.format("t.id", "WHERE crowd > 47"),
    ],
    "maximum_of_more_groups": [
        "SELECT team, max(crowd) FROM games GROUP BY team HAVING count(*) > 1",
        TOP.format("team, crowd", "WHERE team = g.team"),
    ],
    "number_for_a_text": [f"SELECT id FROM teams WHERE {name} = 7" for name in ("name", "land")],
    "asks_for_null": [LATE.format("id") + " AND crowd IS NULL", LATE.format("id") + " AND scored < 0"],
    "gives_null_a_value": [LATE.format("coalesce(crowd, 0)"), LATE.format("crowd")],
    "asks_for_distinct_names": [f"SELECT {d} name FROM teams WHERE code > 504" for d in ("DISTINCT", "")],
    "join_repeats_rows": [
        "SELECT id FROM teams WHERE id IN (SELECT team FROM games WHERE crowd > 47)",
        PLAYED.format("t.id", "WHERE crowd > 47"),
    ],
    "drops_repeats_and_more": [
        PLAYED.format("land", "WHERE scored > 50"),
        PLAYED.format("DISTINCT land", "WHERE scored > 60"),
    ],
    "boundary_beside_a_total": [
        PLAYED.format("g.id, t.goals", f"WHERE scored {sign} 45") for sign in (">", ">=")
    ],
    "another_extreme": [BEST, "SELECT id FROM games WHERE state = 'open' ORDER BY scored DESC LIMIT 1"],
    "many_for_each_parent": [f"SELECT count({d} team) FROM games WHERE crowd > 47" for d in ("DISTINCT", "")],
    "sum_for_the_highest": [
        "SELECT t.code FROM teams t JOIN gifts g ON g.team = t.id " + end
        for end in ("ORDER BY worth DESC LIMIT 1", "GROUP BY t.id ORDER BY sum(worth) DESC LIMIT 1")
    ],
    "empty_table_with_a_parent": [
        f"SELECT count(*) FROM bans WHERE land = 'land1' AND weeks {sign} 2" for sign in (">", ">=")
    ],
    "sign_as_a_value": [
        f"SELECT id FROM fans WHERE mark = '-' AND joined {sign} '2010-01-10'" for sign in (">", ">=")
    ],
}
CASES = EDGES | COSTLY


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("club")
    (folder / "club.sql").write_text(CLUB)
    tasks = [{"id": name, "request": "Tell me.", "gold": gold} for name, (gold, _) in CASES.items()]
    (folder / "club.yaml").write_text(
        yaml.safe_dump({"database": {"sql": "club.sql", "dialect": "sqlite"}, "tasks": tasks})
    )
    task_set, agreements = load_task_set(str(folder / "club.yaml")), {}
    with open_pool(task_set, task_set.tasks, Settings(str(folder))) as pool:
        for task in task_set.tasks:
            with pool.state_at(task) as state:
                checker = Checker(task.phases[0], state.database, 60)
                agreements[task.instance_id] = checker.check([CASES[task.instance_id][1]])
    return agreements


@pytest.mark.parametrize("name", CASES)
def test_only_a_difference_on_data_like_the_real_costs_reward(found, name):
    agreement = found[name]
    assert (agreement.answer, agreement.at_an_edge) == ("differs", name in EDGES), agreement.example
    assert agreement.kind.endswith("_on_other_data") != (name == "gold_repeats"), agreement.example
