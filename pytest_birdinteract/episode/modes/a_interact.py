"""a-Interact: the agent explores, asks and submits as it likes, and pays for each call in coins."""

from pytest_birdinteract.episode.ruleset import UNREADABLE, Ruleset
from pytest_birdinteract.episode.tools import TOOLS

RULESET = Ruleset(
    name="a",
    title="a-Interact",
    on_leaderboard=True,
    tools=tuple(TOOLS.values()),
    costs={
        "execute_sql": 1,
        "get_schema": 1,
        "get_all_column_meanings": 1,
        "get_column_meaning": 0.5,
        "get_all_external_knowledge_names": 0.5,
        "get_knowledge_definition": 0.5,
        "get_all_knowledge_definitions": 1,
        "ask_user": 2,
        "submit_sql": 3,
        UNREADABLE: 0.2,
    },
    unit="coins",
    budget=lambda ambiguities, patience: 6 + 2 * ambiguities + 2 * patience,
    ends_with_budget=True,
    submissions=None,
    rewards={(1, 1): (1.0,), (1, 2): (0.7,), (2, 2): (0.3,)},
    documentation_in_prompt=False,
    instructions="agent_a",
)
