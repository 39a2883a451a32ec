"""The single-turn baseline: the clear request, the whole knowledge base, and one try at each phase."""

from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.tools import DOCUMENTATION_TOOLS, SUBMIT

RULESET = Ruleset(
    name="single",
    title="single-turn",
    tools=(*DOCUMENTATION_TOOLS, SUBMIT),
    costs={},
    unit=None,
    budget=lambda ambiguities, patience: 0,
    submissions=1,
    rewards={(1, 1): (1.0,), (1, 2): (0.7,), (2, 2): (0.3,)},
    clear_request=True,
    hides_knowledge=False,
    instructions="agent_single",
)
