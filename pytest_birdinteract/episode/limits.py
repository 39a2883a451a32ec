"""How an episode holds an agent to its ruleset: which calls it refuses, and when it ends."""

from typing import TYPE_CHECKING

from pytest_birdinteract.episode.tools import ASK

if TYPE_CHECKING:
    from pytest_birdinteract.episode.episode import Episode

# Free and refused calls cost nothing, so only this keeps a looping agent's transcript small.
MOST_TOOL_CALLS = 1000


class Limits:
    """The limits that a ruleset states. A runner that applies them in another way subclasses this."""

    stops_late_callers = True
    """Whether an agent that goes on calling after the end is stopped."""

    def takes_calls(self, episode: "Episode") -> bool:
        return not episode.done

    def refusal(self, episode: "Episode", name: str) -> str | None:
        """Why the tool may not be called now, if it may not. Some refusals also end the episode."""
        ruleset, wording = episode.ruleset, episode.wording
        if ruleset.tool(name) is None:
            return wording.unavailable(name)
        if name == ASK.name and not ruleset.asks_after_submitting and episode.progress.opened[0].attempts:
            return wording.too_late_to_ask()
        if not episode.balance.allows(name):
            if ruleset.ends_when_refused:
                episode.stop("out_of_budget")
            return wording.unaffordable(name, ruleset.cost(name), ruleset.unit)
        return None

    def reason_to_stop(self, episode: "Episode") -> str | None:
        """The limit that the last submission reached, if any."""
        if episode.ruleset.ends_with_budget and episode.balance.exhausted:
            return "out_of_budget"
        if not episode.progress.current.passed and episode.progress.submissions_left == 0:
            return "out_of_submissions"
        return None


ENFORCED = Limits()
