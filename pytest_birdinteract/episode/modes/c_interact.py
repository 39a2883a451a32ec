"""c-Interact: the agent has the documentation, a few questions, and two tries at each phase."""

from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.tools import ASK, DOCUMENTATION_TOOLS, SUBMIT

RULESET = Ruleset(
    name="c",
    title="c-Interact",
    on_leaderboard=True,
    tools=(*DOCUMENTATION_TOOLS, ASK, SUBMIT),
    costs={"ask_user": 1},
    unit="questions",
    budget=lambda ambiguities, patience: ambiguities + patience,
    submissions=2,
    rewards={(1, 1): (1.0, 0.5), (1, 2): (0.7, 0.5), (2, 2): (0.3, 0.2)},
    instructions="agent_c",
)
